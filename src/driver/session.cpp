#include "driver/session.hpp"

#include <algorithm>
#include <map>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "driver/cache_key.hpp"
#include "import/onnx/inputs.hpp"
#include "runtime/load.hpp"

namespace ingot {
namespace {

/// Each holds its own packed weights.
constexpr size_t kMaxSpecializations = 16;

const Tensor* find_input(std::span<const NamedTensor> inputs, std::string_view name) {
  const auto found = std::ranges::find(inputs, name, &NamedTensor::name);
  return found == inputs.end() ? nullptr : &found->tensor;
}

Session::Call call_module(std::shared_ptr<Module> module, std::span<const NamedTensor> inputs) {
  auto arguments = transformed(module->function().inputs, [&](const TensorInfo& input) {
    return *find_input(inputs, input.name);
  });
  auto outputs = module->call(arguments);
  return {std::move(module), std::move(arguments), std::move(outputs)};
}

}  // namespace

bool Session::Specialization::add(const NotStatic& need) {
  if (need.inputs.empty()) return std::exchange(sizes, Sizes::Fixed) != Sizes::Fixed;
  const size_t before = constants.size();
  constants.insert(need.inputs.begin(), need.inputs.end());
  return constants.size() > before;
}

Session::Session(ModelSource source, SessionOptions options)
    : source_(std::move(source)), options_(std::move(options)) {
  source_.naming_the_file([&] {
    try {
      general_ = load(options_.compile);
    } catch (const NotStatic& need) {
      needed_.add(need);
      source_.detach();
    }
    read_signature();
  });
}

void Session::read_signature() {
  const onnx::ModelProto model = source_.read();
  declarations_ = onnx::read_declarations(model);
  if (general_) {
    signature_ = general_->function();
    return;
  }
  signature_.name = "main";
  const onnx::ImportOptions given{options_.compile.input_shapes, options_.compile.constants};
  for (const auto& [name, dtype, shape] : onnx::required_inputs(*model.graph, given)) {
    if (!shape) shapeless_.insert(name);
    TensorInfo& input = signature_.inputs.emplace_back(TensorInfo{name, dtype});
    for (const Sym& size : shape.value_or(Shape())) {
      input.shape.push_back(size.is_constant() ? size.constant_term() : -1);
      input.dim_names.push_back(size.str());
    }
  }
}

Session::Call Session::call(std::span<const NamedTensor> inputs) {
  check_inputs(inputs);
  const auto call_with = [&](Sizes sizes) {
    try {
      const bool is_plain = sizes == Sizes::AsDeclared && inputs.size() == signature_.inputs.size();
      return general_ && is_plain ? call_module(general_, inputs) : call_specialized(inputs, sizes);
    } catch (const UserError& error) {
      if (std::string_view(error.what()).find(kFixSizesAdvice) == std::string_view::npos) throw;
      return call_specialized(inputs, Sizes::Fixed);
    }
  };
  try {
    return call_with(Sizes::AsDeclared);
  } catch (const UserError& error) {
    // Exporters often give one name to sizes that differ, and other runtimes let that pass.
    if (!options_.compile.input_shapes.empty() || !names_disagree(inputs)) throw;
    return with_context([&] { return error.what(); }, [&] { return call_with(Sizes::Unrelated); });
  }
}

/// A specialisation replaces the declared shapes, so its module can't check them.
void Session::check_inputs(std::span<const NamedTensor> inputs) const {
  const auto refuse = [&](std::string_view name, std::string_view problem) {
    const auto names = transformed(signature_.inputs, [](auto& x) { return quote(x.name); });
    fail("input {} {}; the model's inputs are: {}", quote(name), problem,
         names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
  };
  for (const NamedTensor& input : inputs) {
    const auto has_name = [&](const auto& x) { return x.name == input.name; };
    if (std::ranges::none_of(signature_.inputs, has_name) &&
        std::ranges::none_of(declarations_.optional_inputs, has_name)) {
      refuse(input.name, "is unknown");
    }
  }
  for (const TensorInfo& input : signature_.inputs) {
    const Tensor* tensor = find_input(inputs, input.name);
    if (!tensor) refuse(input.name, "is missing");
    const bool is_shapeless = shapeless_.contains(input.name);
    const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
    if (tensor->dtype() != input.dtype ||
        !(is_shapeless || std::ranges::equal(tensor->shape(), input.shape, fits))) {
      fail("input {} must be {}[{}], but is {}[{}]", quote(input.name), input.dtype,
           is_shapeless ? "..." : printable(fmt::to_string(fmt::join(input.dim_names, ","))),
           tensor->dtype(), fmt::join(tensor->shape(), ","));
    }
  }
}

bool Session::names_disagree(std::span<const NamedTensor> inputs) const {
  std::map<std::string_view, int64_t> sizes;
  for (const TensorInfo& input : signature_.inputs) {
    const std::vector<int64_t>& shape = find_input(inputs, input.name)->shape();
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] >= 0) continue;
      if (sizes.emplace(input.dim_names[axis], shape[axis]).first->second != shape[axis]) {
        return true;
      }
    }
  }
  return false;
}

Session::Call Session::call_specialized(std::span<const NamedTensor> inputs, Sizes sizes) {
  Specialization specialization = [&] {
    const std::lock_guard lock(mutex_);
    return needed_;
  }();
  specialization.sizes = std::max(specialization.sizes, sizes);
  while (true) {
    try {
      return call_module(find_or_load(options_for(inputs, specialization)), inputs);
    } catch (const NotStatic& need) {
      if (!specialization.add(need)) throw;
      const std::lock_guard lock(mutex_);
      needed_.add(need);
    }
  }
}

CompileOptions Session::options_for(std::span<const NamedTensor> inputs,
                                    const Specialization& specialization) const {
  CompileOptions options = options_.compile;
  for (const auto& [name, tensor] : inputs) {
    const auto input = std::ranges::find(signature_.inputs, name, &TensorInfo::name);
    if (input == signature_.inputs.end() || specialization.constants.contains(name)) {
      options.constants[name] = tensor;
    } else if (specialization.sizes == Sizes::Fixed || shapeless_.contains(name)) {
      options.input_shapes[name].assign(tensor.shape().begin(), tensor.shape().end());
    } else if (specialization.sizes == Sizes::Unrelated) {
      // The importer gives a name of its own to each size that has none.
      options.input_shapes[name] = transformed(
          input->shape, [](int64_t size) { return size < 0 ? DimSpec("") : DimSpec(size); });
    }
  }
  return options;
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

std::shared_ptr<Module> Session::load(const CompileOptions& options) const {
  const auto start = [&](std::string_view stage) {
    if (options.on_stage) options.on_stage(stage);
  };
  start("read-cache");
  const emit::Digest key = cache_key(source_.digest(), options);
  // Only a real compile can write the dumps.
  std::shared_ptr<Module> module =
      options.dump_to.empty() ? cache_.load(key, options_.module) : nullptr;
  if (!module) {
    const std::string library = source_.compile(options);
    module = load_module(std::as_bytes(std::span(library)), options_.module);
    start("write-cache");
    cache_.store(key, library);
  }
  if (options_.on_loaded) options_.on_loaded();
  return module;
}

}  // namespace ingot
