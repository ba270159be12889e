#include "import/onnx/inputs.hpp"

#include <set>
#include <string>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/not_static.hpp"
#include "graph/ops.hpp"
#include "import/onnx/tensors.hpp"

namespace ingot::onnx {
namespace {

using Names = std::set<std::string_view>;
using Dimensions = std::vector<DimensionProto>;

void check_names(const GraphProto& proto, const Names& initialized, const ImportOptions& options) {
  Names declared;
  std::vector<std::string> fed;
  for (const ValueInfoProto& input : proto.inputs) {
    declared.insert(input.name);
    if (!initialized.contains(input.name)) fed.push_back(quote(input.name));
  }
  const auto refuse = [&](std::string_view what, std::string_view name) {
    fail("{} is given for {}, which is not an input; the model's inputs are: {}", what, quote(name),
         fed.empty() ? "none" : fmt::to_string(fmt::join(fed, ", ")));
  };
  for (const auto& [name, shape] : options.input_shapes) {
    if (!declared.contains(name) || initialized.contains(name)) refuse("a shape", name);
  }
  for (const auto& [name, tensor] : options.constants) {
    if (!declared.contains(name)) refuse("a constant", name);
  }
}

/// The input's shape as the user gives it, or else as the model declares it.
std::optional<Dimensions> dimensions_of(const ValueInfoProto& input, const ImportOptions& options) {
  const auto given = options.input_shapes.find(std::string(input.name));
  if (given == options.input_shapes.end()) return input.shape;
  if (input.shape && input.shape->size() != given->second.size()) {
    fail("it has rank {}, but the shape given for it has rank {}", input.shape->size(),
         given->second.size());
  }
  return transformed(given->second, [](const std::variant<int64_t, std::string>& size) {
    if (const auto* name = std::get_if<std::string>(&size)) return DimensionProto{.param = *name};
    if (std::get<int64_t>(size) < 0) {
      fail("the size {} is negative; use a name for a size that is chosen at run time",
           std::get<int64_t>(size));
    }
    return DimensionProto{.value = std::get<int64_t>(size)};
  });
}

bool has_name(const DimensionProto& size) { return !size.param.empty() && size.param != "?"; }

/// Gives each size that has no name one that no other size has.
class SizeNamer {
 public:
  SizeNamer(const GraphProto& proto, const ImportOptions& options) {
    for (const ValueInfoProto& input : proto.inputs) {
      if (!input.shape) continue;
      for (const DimensionProto& size : *input.shape) taken_.emplace(size.param);
    }
    for (const auto& [input, shape] : options.input_shapes) {
      for (const auto& size : shape) {
        if (const auto* name = std::get_if<std::string>(&size)) taken_.insert(*name);
      }
    }
  }

  Shape shape(std::string_view input, const Dimensions& sizes) {
    check_rank(sizes.size());
    return transformed(sequence(0, sizes.size()), [&](int axis) {
      if (sizes[axis].value >= 0) return Sym(sizes[axis].value);
      if (has_name(sizes[axis])) return Sym::dim(std::string(sizes[axis].param));
      std::string name = fmt::format("{}_dim{}", input, axis);
      while (!taken_.insert(name).second) name += '_';
      return Sym::dim(name);
    });
  }

 private:
  std::set<std::string> taken_;
};

void check_constant(const Tensor& tensor, const TensorType& declared) {
  const TensorType given{tensor.dtype(), to_shape(tensor.shape())};
  const auto fits = [](const Sym& size, const Sym& wanted) {
    return !wanted.is_constant() || size == wanted;
  };
  if (given.dtype != declared.dtype || !std::ranges::equal(given.shape, declared.shape, fits)) {
    fail("it is {}, but the constant given for it is {}", declared, given);
  }
}

InputType type_of_input(const ValueInfoProto& input, const ImportOptions& options,
                        SizeNamer& namer) {
  if (!input.is_tensor) fail("an input that is not a tensor is not supported");
  InputType type{std::string(input.name), element_type(input.elem_type)};
  if (const auto sizes = dimensions_of(input, options)) type.shape = namer.shape(type.name, *sizes);
  return type;
}

Value add_input(Graph& graph, const ValueInfoProto& input, const ImportOptions& options,
                SizeNamer& namer) {
  const auto [name, dtype, shape] = type_of_input(input, options, namer);
  if (const auto given = options.constants.find(name); given != options.constants.end()) {
    const Tensor& tensor = given->second;
    check_rank(tensor.shape().size());
    check_constant(tensor, {dtype, shape.value_or(to_shape(tensor.shape()))});
    return constant(graph, tensor);
  }
  if (!shape) {
    throw NotStatic(fmt::format(
        "the model doesn't give its shape; pass one, as in --input-shapes \"{}:[batch,3]\"",
        printable(name)));
  }
  return graph.add_input(name, {dtype, *shape});
}

}  // namespace

Names initialized_names(const GraphProto& proto) {
  Names names;
  for (const TensorProto& tensor : proto.initializers) names.insert(tensor.name);
  for (const SparseTensorProto& tensor : proto.sparse_initializers) {
    names.insert(tensor.values.name);
  }
  return names;
}

std::vector<InputType> required_inputs(const GraphProto& proto, const ImportOptions& options) {
  const Names initialized = initialized_names(proto);
  SizeNamer namer(proto, options);
  std::vector<InputType> inputs;
  for (const ValueInfoProto& input : proto.inputs) {
    if (initialized.contains(input.name) || options.constants.contains(std::string(input.name))) {
      continue;
    }
    inputs.push_back(with_context([&] { return "input " + quote(input.name); },
                                  [&] { return type_of_input(input, options, namer); }));
  }
  return inputs;
}

std::vector<std::pair<std::string_view, Value>> add_inputs(Graph& graph, const GraphProto& proto,
                                                           const ImportOptions& options) {
  const Names initialized = initialized_names(proto);
  check_names(proto, initialized, options);
  SizeNamer namer(proto, options);
  std::vector<std::pair<std::string_view, Value>> inputs;
  for (const ValueInfoProto& input : proto.inputs) {
    if (initialized.contains(input.name) && !options.constants.contains(std::string(input.name))) {
      continue;
    }
    inputs.emplace_back(input.name,
                        with_context([&] { return "input " + quote(input.name); },
                                     [&] { return add_input(graph, input, options, namer); }));
  }
  return inputs;
}

}  // namespace ingot::onnx
