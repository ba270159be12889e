#include "session/session.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "session/cache_key.hpp"
#include "session/open_model.hpp"
#include "session/status_line.hpp"

namespace ingot {
namespace {

/// Each holds its own packed weights.
constexpr size_t kMaxSpecializations = 16;

Session::Call call_module(std::shared_ptr<Module> module, std::span<const NamedTensor> inputs,
                          const OutputAllocator& allocate) {
  auto arguments = transformed(module->function().inputs, [&](const TensorInfo& input) {
    return *find_input(inputs, input.name);
  });
  auto outputs = module->call_with_allocator(arguments, allocate);
  return {std::move(module), std::move(arguments), std::move(outputs)};
}

}  // namespace

Session::Session(ModelSource source, SessionOptions options)
    : source_(std::move(source)), options_(std::move(options)) {
  source_.naming_the_file([&] {
    try {
      general_ = load(options_.compile);
    } catch (const NotStatic& need) {
      source_.detach();
      read_signature();
      // A missing rank may be all that it needs.
      if (signature_.shapeless.empty()) needed_.add(need);
      return;
    }
    read_signature();
  });
}

void Session::read_signature() {
  declarations_ = source_.declarations();
  signature_ = Signature(declarations_, options_.compile);
  if (!general_) return;
  // A module may give an input sizes of its own, which its declaration still ties to others.
  const std::vector<TensorInfo> declared =
      std::exchange(signature_.function, general_->function()).inputs;
  for (TensorInfo& input : signature_.function.inputs) {
    const auto found = std::ranges::find(declared, input.name, &TensorInfo::name);
    if (found != declared.end() && found->shape == input.shape) input.dim_names = found->dim_names;
  }
}

Session::Call Session::call(std::span<const NamedTensor> inputs, const OutputAllocator& allocate) {
  signature_.check(inputs);
  try {
    return call_with(inputs, Sizes::AsDeclared, allocate);
  } catch (const UserError& error) {
    // Exporters often give one name to sizes that differ, and other runtimes let that pass.
    if (!options_.compile.input_shapes.empty() || !signature_.names_disagree(inputs)) throw;
    return with_context([&] { return error.what(); },
                        [&] { return call_with(inputs, Sizes::Unrelated, allocate); });
  }
}

Session::Call Session::call_with(std::span<const NamedTensor> inputs, Sizes sizes,
                                 const OutputAllocator& allocate) {
  Specialization specialization = [&] {
    const std::lock_guard lock(mutex_);
    return needed_;
  }();
  specialization.sizes = std::max(specialization.sizes, sizes);
  bool is_general =
      general_ && sizes == Sizes::AsDeclared && inputs.size() == signature_.function.inputs.size();
  while (true) {
    try {
      if (std::exchange(is_general, false)) return call_module(general_, inputs, allocate);
      return call_module(
          find_or_load(signature_.specialize(options_.compile, inputs, specialization)), inputs,
          allocate);
    } catch (const NotStatic& need) {
      if (!specialization.add(need)) throw;
      const std::lock_guard lock(mutex_);
      needed_.add(need);
    } catch (const UserError& error) {
      if (!specialization.correct(error.cause)) throw;
    }
  }
}

std::shared_ptr<Module> Session::find(const emit::Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(specialized_, [&](auto& x) { return x.first == key; });
  if (found == specialized_.end()) return nullptr;
  specialized_.splice(specialized_.begin(), specialized_, found);
  return found->second;
}

std::shared_ptr<Module> Session::find_or_load(const CompileOptions& options) {
  const emit::Digest key = digest_of_inputs(options);
  if (auto module = find(key)) return module;
  const std::lock_guard one_at_a_time(loading_);
  if (auto module = find(key)) return module;
  auto module = load(options);
  const std::lock_guard lock(mutex_);
  specialized_.emplace_front(key, module);
  if (specialized_.size() > kMaxSpecializations) specialized_.pop_back();
  return module;
}

std::shared_ptr<Module> Session::load(CompileOptions options) const {
  std::optional<StatusLine> status;
  if (!options_.activity.empty()) status.emplace(options_.activity);
  options.on_stage = [&](std::string_view stage) {
    if (status) status->set_stage(stage);
    if (options_.compile.on_stage) options_.compile.on_stage(stage);
  };
  std::shared_ptr<Module> module = load_through_cache(source_, options, options_.module, cache_);
  module->draw_from(random_);
  if (options_.on_loaded) options_.on_loaded();
  return module;
}

}  // namespace ingot
