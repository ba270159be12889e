#include "import/tflite/variables.hpp"

#include <cstring>

#include "base/check.hpp"
#include "base/text.hpp"
#include "import/tflite/operators.hpp"
#include "import/tflite/schema.hpp"

namespace ingot::tflite {
namespace {

constexpr double kMostStateBytes = 1 << 30;

/// The container, and the name within it.
std::vector<std::string> resource_name(const OperatorEntry& handle) {
  return {handle.options.text(0), handle.options.text(1)};
}

bool has_own_seed(const Options& options) {
  return options.type == kRandomOptions &&
         (options.get<uint32_t>(0) | options.get<uint32_t>(1)) != 0;
}

}  // namespace

Variables::Variables(const Model& model) {
  for (const Subgraph& subgraph : model.subgraphs) {
    for (const TensorEntry& tensor : subgraph.tensors) {
      if (!tensor.is_variable) continue;
      const bool starts_at_zero_point = tensor.dtype() == DType::I8 && !tensor.zero_points.empty();
      tensors_[&tensor] = add(tensor, starts_at_zero_point ? tensor.zero_points[0] : 0);
    }

    // A resource has the type of what is first read from it or assigned to it.
    std::map<int, const OperatorEntry*> handles;
    for (const OperatorEntry& op : subgraph.operators) {
      if (has_own_seed(op.options)) generators_[&op] = add({.type = kUInt64Type}, 0);
      with_context([&] { return origin_of(op, subgraph).str(); },
                   [&] { add_own_state(op, subgraph); });
      if (op.name == "VAR_HANDLE" && !op.outputs.empty()) handles[op.outputs[0]] = &op;
      const int held = op.name == "READ_VARIABLE" && !op.inputs.empty() && !op.outputs.empty()
                           ? op.outputs[0]
                       : op.name == "ASSIGN_VARIABLE" && op.inputs.size() > 1 ? op.inputs[1]
                                                                              : -1;
      if (held < 0 || !handles.contains(op.inputs[0])) continue;
      const std::vector<std::string> name = resource_name(*handles[op.inputs[0]]);
      if (!resources_.contains(name)) resources_[name] = add(subgraph.tensors[held], 0);
    }
  }
}

int Variables::of_handle(const OperatorEntry& entry) const {
  const auto found = resources_.find(resource_name(entry));
  if (found == resources_.end())
    fail("nothing tells the type of the variable {}", quote(entry.options.text(1)));
  return found->second;
}

std::optional<int> Variables::of_generator(const OperatorEntry& entry) const {
  return generators_.contains(&entry) ? std::optional(generators_.at(&entry)) : std::nullopt;
}

int Variables::add(const TensorEntry& like, int64_t each_byte) {
  if (like.is_complex())
    fail("the variable {} is complex, which is not supported", quote(like.name));
  return add(like.name, like.dtype(), {like.shape.begin(), like.shape.end()}, each_byte);
}

int Variables::add(std::string_view name, DType type, const std::vector<int64_t>& shape,
                   int64_t each_byte) {
  double bytes = size_of(type);
  for (const int64_t size : shape) bytes *= size;
  if (bytes_ + bytes > kMostStateBytes)
    fail("with the variable {}, the model's state is past the limit of 1 GiB", quote(name));
  const Tensor& tensor = initial.emplace_back(type, shape);
  bytes_ += tensor.byte_size();
  if (each_byte != 0) std::memset(tensor.data(), static_cast<int>(each_byte), tensor.byte_size());
  return initial.size() - 1;
}

void Variables::add_own_state(const OperatorEntry& entry, const Subgraph& subgraph) {
  const auto declare = all_operators().at(entry.name).state;
  if (!declare) return;
  if (entry.inputs.empty() || entry.inputs[0] < 0) fail("input 0 is missing");
  operators_[&entry] = initial.size();
  for (const auto& [type, shape] : declare(entry.options, subgraph.tensors[entry.inputs[0]]))
    add(origin_of(entry, subgraph).name, type, transformed(shape, std::mem_fn(&Sym::constant_term)),
        0);
}

}  // namespace ingot::tflite
