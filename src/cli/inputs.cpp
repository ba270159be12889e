#include "cli/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/console.hpp"
#include "formats/literal.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "session/signature.hpp"

namespace ingot::cli {
namespace {

std::string describe(const TensorInfo& input) {
  return printable(
      fmt::format("'{}' ({}[{}])", input.name, input.dtype, fmt::join(input.dim_names, ",")));
}

std::string list_inputs(const FunctionInfo& function) {
  std::vector<std::string> inputs;
  for (const TensorInfo& input : function.inputs) inputs.push_back(describe(input));
  return inputs.empty() ? "no inputs" : fmt::to_string(fmt::join(inputs, ", "));
}

size_t position_of(const std::string& name, const FunctionInfo& function, std::string_view flag) {
  const auto found = std::ranges::find(function.inputs, name, &TensorInfo::name);
  if (found == function.inputs.end()) {
    fail("{} has {}, which is not an input; the model takes {}", flag, quote(name),
         list_inputs(function));
  }
  return found - function.inputs.begin();
}

Tensor with_type_of(const TensorInfo& input, const Tensor& untyped) {
  if (!is_saved_as_bytes(input.dtype)) {
    fail("--inputs gives opaque bytes for the input {}", describe(input));
  }
  return decode_raw(input.dtype, untyped.shape(), untyped.bytes());
}

/// The sizes that the model leaves open, by their names.
class OpenSizes {
 public:
  /// A tensor that doesn't fit its input is left for the call to refuse.
  void learn_from(const TensorInfo& input, const Tensor& tensor) {
    if (tensor.shape().size() != input.shape.size()) return;
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] < 0) sizes_.emplace(input.dim_names[axis], tensor.shape()[axis]);
    }
  }

  void learn_from(const TensorInfo& input, const std::vector<DimSpec>& dims) {
    if (dims.size() != input.shape.size()) {
      fail("--input-shapes gives rank {} to the input {}", dims.size(), describe(input));
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const int64_t* size = std::get_if<int64_t>(&dims[axis]);
      if (!size) continue;
      const int64_t known = input.shape[axis] >= 0
                                ? input.shape[axis]
                                : sizes_.emplace(input.dim_names[axis], *size).first->second;
      if (known != *size) {
        fail("--input-shapes gives the size {} to axis {} of the input {}, which must be {}", *size,
             axis, describe(input), known);
      }
    }
  }

  std::vector<int64_t> shape_of(const TensorInfo& input) {
    std::vector<int64_t> shape = input.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      const auto [entry, is_new] = sizes_.emplace(input.dim_names[axis], 1);
      if (is_new) assumed_.push_back(quote(entry->first));
      shape[axis] = entry->second;
    }
    return shape;
  }

  void report_assumptions() const {
    if (assumed_.empty()) return;
    print_to(stderr, "ingot: note: taking 1 for {}; --input-shapes chooses other sizes\n",
             fmt::join(assumed_, ", "));
  }

 private:
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> assumed_;
};

/// Integers are 0 or 1, which are valid as indices and as masks. Floats are uniform in [-1, 1).
Scalar random_element(DType type, std::mt19937& random) {
  if (!is_float(type)) return {type, random() % 2};
  const double draw = static_cast<double>(random()) / (1U << 31) - 1;
  // One float type has no sign.
  return {type, std::isnan(Scalar(type, draw).to_double()) ? -draw : draw};
}

void fill(const Tensor& tensor, std::string_view mode, std::mt19937& random) {
  if (mode == "zeros") return;
  const DType type = tensor.dtype();
  const bool ones = mode == "ones";
  for (int64_t i = 0; i < tensor.size(); ++i) {
    set_element(tensor, i, ones ? Scalar(type, 1) : random_element(type, random));
  }
}

}  // namespace

Inputs::Inputs(const CallFlags& flags, InputShapes shapes)
    : shapes_(std::move(shapes)), fill_mode_(flags.fill_mode) {
  for (const std::string& text : flags.input_values) positional_.push_back(parse_literal(text));
  if (flags.inputs_file.empty()) return;
  named_ = read_npz(flags.inputs_file, [&](const std::string& name) {
    untyped_.insert(name);
    return DType::F8E4M3FN;  // Until the model tells.
  });
}

std::vector<Tensor> Inputs::arrange_for(const FunctionInfo& function) const {
  const std::vector<TensorInfo>& inputs = function.inputs;
  if (positional_.size() > inputs.size()) {
    fail("--input gives {}, and the model takes {}", count_of(positional_.size(), "value"),
         list_inputs(function));
  }
  std::vector<std::optional<Tensor>> given(positional_.begin(), positional_.end());
  given.resize(inputs.size());
  for (const auto& [name, tensor] : named_) {
    const size_t position = position_of(name, function, "--inputs");
    std::optional<Tensor>& slot = given[position];
    if (slot) fail("both --input and --inputs give the input {}", quote(name));
    slot = untyped_.contains(name) ? with_type_of(inputs[position], tensor) : tensor;
  }

  OpenSizes sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (given[i]) {
      sizes.learn_from(inputs[i], *given[i]);
    } else if (fill_mode_.empty()) {
      fail("the input {} is missing; give it with --input or --inputs, or use --fill-mode",
           describe(inputs[i]));
    }
  }
  for (const auto& [name, dims] : shapes_) {
    sizes.learn_from(inputs[position_of(name, function, "--input-shapes")], dims);
  }

  std::mt19937 random;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors.push_back(given[i] ? *given[i] : Tensor(inputs[i].dtype, sizes.shape_of(inputs[i])));
    if (!given[i]) fill(as_parts(tensors.back()), fill_mode_, random);
  }
  if (!std::exchange(is_arranged_, true)) sizes.report_assumptions();
  return tensors;
}

std::vector<NamedTensor> Inputs::arrange_for(const Signature& signature) const {
  const auto& optional = signature.optional;
  std::vector<NamedTensor> arranged;
  Inputs required = *this;
  required.named_.clear();
  for (const auto& [name, tensor] : named_) {
    const auto input = std::ranges::find(optional, name, &Declaration::name);
    if (input == optional.end()) {
      required.named_.push_back({name, tensor});
    } else if (untyped_.contains(name) && input->dtype) {
      arranged.push_back({name, with_type_of({name, *input->dtype}, tensor)});
    } else {
      arranged.push_back({name, tensor});
    }
  }
  const FunctionInfo& function = signature.function;
  const auto given = transformed(named_, std::mem_fn(&NamedTensor::name));
  for (const std::string& name : signature.shapeless) {
    if (position_of(name, function, "") < positional_.size() || contains(given, name)) continue;
    fail(
        "the input {} is missing, and the model doesn't give its shape; give the input, or use "
        "--fill-mode with --input-shapes",
        quote(name));
  }
  for (size_t i = 0; const Tensor& tensor : required.arrange_for(function)) {
    arranged.push_back({function.inputs[i++].name, tensor});
  }
  return arranged;
}

}  // namespace ingot::cli
