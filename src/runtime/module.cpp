#include "ingot/module.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/caller.hpp"
#include "runtime/library.hpp"
#include "runtime/load.hpp"
#include "runtime/traits.hpp"

namespace ingot {
namespace {

std::vector<TensorInfo> convert_infos(const IngotTensorInfo* infos, int32_t count) {
  std::vector<TensorInfo> result;
  for (const IngotTensorInfo& info : std::span(infos, count)) {
    const std::optional<DType> dtype = from_abi(info.dtype);
    if (!dtype) fail("{} has a type that this Ingot doesn't know; upgrade it", quote(info.name));
    result.push_back({.name = info.name,
                      .dtype = *dtype,
                      .shape = {info.shape, info.shape + info.ndim},
                      .dim_names = {info.dim_names, info.dim_names + info.ndim}});
  }
  return result;
}

template <typename Named>
std::string list_names(const std::vector<Named>& items) {
  std::string list;
  for (const Named& item : items) list += (list.empty() ? "" : ", ") + quote(item.name);
  return list.empty() ? "none" : list;
}

enum class Role : uint8_t { Input, Output };

/// An output that is not given becomes a tensor without data.
std::vector<Tensor> in_order(std::span<const NamedTensor> given, const FunctionInfo& function,
                             Role role) {
  if (role == Role::Output && given.empty()) return {};
  const std::vector<TensorInfo>& infos = role == Role::Input ? function.inputs : function.outputs;
  const auto refuse = [&](std::string_view name, std::string_view problem) {
    fail("{0} {1} {2}; the model's {0}s are: {3}", role == Role::Input ? "input" : "output",
         quote(name), problem, list_names(infos));
  };
  std::vector<const Tensor*> found(infos.size());
  for (const NamedTensor& x : given) {
    const auto info = std::ranges::find(infos, x.name, &TensorInfo::name);
    if (info == infos.end()) refuse(x.name, "is unknown");
    if (std::exchange(found[info - infos.begin()], &x.tensor)) refuse(x.name, "is given twice");
  }
  std::vector<Tensor> ordered;
  ordered.reserve(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i] && role == Role::Input) refuse(infos[i].name, "is missing");
    ordered.push_back(found[i] ? *found[i] : Tensor());
  }
  return ordered;
}

/// Callers, each free while its mutex is. The list only grows, so it needs no lock of its own,
/// which a fork could leave held.
class CallerList {
 public:
  struct Entry {
    Caller caller;
    std::mutex in_use;
    Entry* next = nullptr;
  };

  ~CallerList() {
    for (Entry* entry = first(); entry;) delete std::exchange(entry, entry->next);
  }

  Entry* first() const { return first_; }

  void add(const IngotArtifact& artifact, IngotPool& pool, const ModuleOptions& options) {
    auto* entry = new Entry{.caller = Caller(artifact, pool, options)};
    while (!first_.compare_exchange_weak(entry->next, entry)) {
    }
  }

 private:
  std::atomic<Entry*> first_ = nullptr;
};

IngotDevice place_of(const Tensor& x) { return x.device(); }
IngotDevice place_of(const IngotTensor& x) { return x.device; }

std::optional<int> first_gpu_of(const OutputAllocator&) { return std::nullopt; }
std::optional<int> first_gpu_of(const std::ranges::range auto& tensors) {
  for (const auto& x : tensors) {
    if (place_of(x).type == INGOT_CUDA) return place_of(x).id;
  }
  return std::nullopt;
}

struct PoolDeleter {
  void operator()(IngotPool* pool) const { pool->destroy(pool); }
};

}  // namespace

struct Module::State {
  State(Library loaded, const ModuleOptions& options)
      : library(std::move(loaded)), options(options) {
    for (const IngotFunctionInfo* info : std::span(library->functions, library->function_count)) {
      functions.push_back({.name = info->name,
                           .inputs = convert_infos(info->inputs, info->input_count),
                           .outputs = convert_infos(info->outputs, info->output_count)});
    }
    traits = read_traits(library->description, functions);
    if (!pool) {
      if (library->create_pool(options.threads, &pool) != INGOT_OK)
        fail("{}", library->last_error(nullptr));
      own_pool.reset(pool);
    }
    // The first context is made now, so that an unfit CPU is refused on loading.
    callers.add(*library, *pool, options);
    if (device_of(*library) == DeviceKind::Cuda) first_gpu = callers.first()->caller.device_id();
  }

  int32_t index_of(const FunctionInfo& function) const {
    return static_cast<int32_t>(&function - functions.data());
  }

  /// A model follows its tensors, unless it has a state or other processes to stay with.
  std::optional<int> gpu_for(const auto&... tensors) const {
    if (!first_gpu) return std::nullopt;
    std::optional<int> found;
    ((found = found ? found : first_gpu_of(tensors)), ...);
    if (found && found != first_gpu && (traits.has_state || traits.exchanges))
      fail("a tensor is on CUDA device {}, but a model with {} stays where it was loaded, on {}",
           *found, traits.has_state ? "a state" : "several processes", *first_gpu);
    return found ? found : first_gpu;
  }

  template <typename Input, typename... Outputs>
  std::vector<Tensor> call(const FunctionInfo& function, std::span<const Input> inputs,
                           const Outputs&... outputs) {
    const std::optional<int> gpu = gpu_for(inputs, outputs...);
    while (true) {
      for (CallerList::Entry* entry = callers.first(); entry; entry = entry->next) {
        if (gpu && entry->caller.device_id() != *gpu) continue;
        const auto lock = traits.has_state ? std::unique_lock(entry->in_use)
                                           : std::unique_lock(entry->in_use, std::try_to_lock);
        // Each process would order such calls in its own way, and mix up their data.
        if (!lock && traits.exchanges)
          fail("a model of several processes takes one call at a time, and another is running");
        if (!lock) continue;
        if (traits.draws) entry->caller.set_key(random->next());
        try {
          return entry->caller.call(index_of(function), function, inputs, outputs...);
        } catch (UserError& error) {
          const auto known = traits.causes.find({index_of(function), entry->caller.failed_check()});
          if (known != traits.causes.end()) error.cause = known->second;
          throw;
        }
      }
      std::optional<CudaDeviceScope> there;
      if (gpu) there.emplace(*gpu);
      callers.add(*library, *pool, options);
    }
  }

  // Each of these three must outlive the next.
  Library library;
  std::unique_ptr<IngotPool, PoolDeleter> own_pool;
  CallerList callers;

  ModuleOptions options;
  IngotPool* pool = options.pool;
  Traits traits{};
  /// On CUDA, the device that it was loaded on.
  std::optional<int> first_gpu;
  std::shared_ptr<RandomSequence> random = std::make_shared<RandomSequence>(options.seed);
  std::vector<FunctionInfo> functions;
};

Module::Module(std::unique_ptr<State> state) : state_(std::move(state)) {}
Module::~Module() = default;

const std::vector<FunctionInfo>& Module::functions() const { return state_->functions; }
std::string_view Module::description() const { return state_->library->description; }
std::span<const std::byte> Module::library() const { return state_->library.file->bytes(); }
std::span<const std::byte> Module::external_weights() const {
  return state_->library.weights ? state_->library.weights->bytes() : std::span<const std::byte>();
}
const ModuleOptions& Module::options() const { return state_->options; }
int Module::threads() const { return state_->pool->threads; }
DeviceKind Module::device() const { return device_of(*state_->library); }

const FunctionInfo& Module::function(std::string_view name) const {
  const auto found = std::ranges::find(functions(), name, &FunctionInfo::name);
  if (found == functions().end()) {
    fail("function {} is unknown; the model's functions are: {}", quote(name),
         list_names(functions()));
  }
  return *found;
}

std::vector<Tensor> Module::call(std::span<const Tensor> inputs, std::string_view name) {
  return state_->call(function(name), inputs);
}

std::vector<Tensor> Module::call(const FunctionInfo& function, std::span<const IngotTensor> inputs,
                                 std::span<const NamedTensor> given_outputs) {
  return state_->call(function, inputs, in_order(given_outputs, function, Role::Output));
}

std::vector<Tensor> Module::call_with_allocator(std::span<const Tensor> inputs,
                                                const OutputAllocator& allocate) {
  return state_->call(function(), inputs, allocate);
}

void Module::call_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                       std::string_view name) {
  state_->call(function(name), inputs, outputs);
}

std::vector<NamedTensor> Module::run(std::span<const NamedTensor> inputs, std::string_view name) {
  return run_into(inputs, {}, name);
}

std::vector<NamedTensor> Module::run_into(std::span<const NamedTensor> inputs,
                                          std::span<const NamedTensor> outputs,
                                          std::string_view name) {
  const FunctionInfo& info = function(name);
  std::vector<Tensor> results = state_->call<Tensor>(info, in_order(inputs, info, Role::Input),
                                                     in_order(outputs, info, Role::Output));
  std::vector<NamedTensor> named;
  named.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    named.push_back({info.outputs[i].name, std::move(results[i])});
  }
  return named;
}

void Module::reset_state() {
  CallerList::Entry& entry = *state_->callers.first();
  const std::scoped_lock lock(entry.in_use);
  if (state_->traits.has_state) entry.caller.renew_context();
  state_->random->forget_calls();
}

void Module::set_seed(std::optional<uint64_t> seed) { state_->random->set_seed(seed); }

void Module::draw_from(std::shared_ptr<RandomSequence> sequence) {
  state_->random = std::move(sequence);
}

std::vector<IngotStepProfile> Module::profile(std::string_view name) const {
  const int32_t index = state_->index_of(function(name));
  std::vector<IngotStepProfile> totals;
  for (CallerList::Entry* entry = state_->callers.first(); entry; entry = entry->next) {
    const std::scoped_lock lock(entry->in_use);
    const std::span<const IngotStepProfile> steps = entry->caller.profile(index);
    totals.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      totals[i].runs += steps[i].runs;
      totals[i].nanoseconds += steps[i].nanoseconds;
      totals[i].flops += steps[i].flops;
      totals[i].bytes += steps[i].bytes;
    }
  }
  return totals;
}

std::shared_ptr<Module> load_module(const std::filesystem::path& path,
                                    const ModuleOptions& options) {
  return std::make_shared<Module>(
      with_context([&] { return printable(path.string()); },
                   [&] { return std::make_unique<Module::State>(load_library(path), options); }));
}

std::shared_ptr<Module> load_module(std::span<const std::byte> library,
                                    const ModuleOptions& options) {
  return std::make_shared<Module>(std::make_unique<Module::State>(load_library(library), options));
}

std::shared_ptr<Module> load_module(const ScratchFile& library, const ModuleOptions& options) {
  return std::make_shared<Module>(
      std::make_unique<Module::State>(load_library(library.path()), options));
}

std::string read_description(const std::filesystem::path& path) {
  const MappedFile file(path);
  return with_context([&] { return printable(path.string()); },
                      [&] { return read_artifact_file(file.bytes()).description; });
}

}  // namespace ingot
