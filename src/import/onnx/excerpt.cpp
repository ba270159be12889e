#include "import/onnx/excerpt.hpp"

#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <unordered_map>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "import/onnx/order.hpp"

namespace ingot::onnx {
namespace {

using Writer = protozero::pbf_writer;

/// Before this version, an initialiser had to be an input too.
constexpr int64_t kOldestWrittenVersion = 4;

void add_text(Writer& out, int field, std::string_view text) {
  out.add_bytes(field, text.data(), text.size());
}

/// Elements of 2 and 4 bits share bytes, from the low bits up.
std::string packed_bytes(const Tensor& tensor, int width) {
  std::string bytes((tensor.size() * width + 7) / 8, '\0');
  for (int64_t bit = 0; const uint8_t element : tensor.elements<uint8_t>()) {
    bytes[bit / 8] |= (element & ((1 << width) - 1)) << bit % 8;
    bit += width;
  }
  return bytes;
}

std::string encode_tensor(std::string_view name, const Tensor& tensor) {
  std::string bytes;
  Writer out(bytes);
  for (const int64_t size : tensor.shape()) out.add_int64(1, size);
  out.add_int32(2, element_type_number(tensor.dtype()));
  add_text(out, 8, name);
  const int width = to_abi(tensor.dtype()).bits;
  if (width < 8) {
    add_text(out, 9, packed_bytes(tensor, width));
  } else {
    add_text(out, 9, {static_cast<const char*>(tensor.data()), tensor.byte_size()});
  }
  return bytes;
}

/// Copies messages as they are, but for the tensors in them whose data is external. Each function
/// takes a message's bytes, and what was read from them.
class Embedder {
 public:
  explicit Embedder(TensorReader& tensors) : tensors_(tensors) {}

  std::string copy(std::string_view bytes, const NodeProto& node) {
    return copy_field(bytes, 5, node.attributes);
  }
  std::string copy(std::string_view bytes, const FunctionProto& function) {
    return copy_field(copy_field(bytes, 7, function.nodes), 11, function.defaults);
  }

 private:
  std::string copy(std::string_view bytes, const AttributeProto& attribute) {
    return copy_field(copy_field(copy_field(bytes, 5, attribute.tensors), 6, attribute.graphs), 22,
                      attribute.sparse_tensors);
  }
  std::string copy(std::string_view bytes, const GraphProto& graph) {
    return copy_field(copy_field(copy_field(bytes, 1, graph.nodes), 5, graph.initializers), 15,
                      graph.sparse_initializers);
  }
  std::string copy(std::string_view bytes, const SparseTensorProto& sparse) {
    return copy_field(copy_field(bytes, 1, std::span(&sparse.values, 1)), 2,
                      std::span(&sparse.indices, 1));
  }
  std::string copy(std::string_view bytes, const TensorProto& tensor) {
    return tensor.is_external ? encode_tensor(tensor.name, tensors_.read(tensor))
                              : std::string(bytes);
  }

  /// `items` were read from the occurrences of `field`, in order.
  template <typename Items>
  std::string copy_field(std::string_view bytes, int field, const Items& items) {
    std::string result;
    const char* copied = bytes.data();
    protozero::pbf_reader in(bytes.data(), bytes.size());
    for (auto item = items.begin(); item != items.end();) {
      const char* start = in.data().data();
      if (!in.next()) break;
      if (in.tag() != field || in.wire_type() != protozero::pbf_wire_type::length_delimited) {
        in.skip();
        continue;
      }
      const protozero::data_view inner = in.get_view();
      result.append(copied, start);
      Writer(result).add_bytes(field, copy({inner.data(), inner.size()}, *item++));
      copied = in.data().data();
    }
    return result.append(copied, bytes.data() + bytes.size());
  }

  TensorReader& tensors_;
};

/// Declares inputs and outputs.
class PortWriter {
 public:
  /// Only an input introduces a name. An output's other sizes are left unknown.
  std::string encode(const Excerpt::Port& port, bool is_input) {
    std::string shape;
    for (const Sym& size : port.type.shape) {
      std::string dimension;
      if (size.is_constant()) {
        Writer(dimension).add_int64(1, size.constant_term());
      } else if (is_input || names_.contains(size)) {
        Writer(dimension).add_string(2, name_of(size));
      }
      Writer(shape).add_message(1, dimension);
    }
    std::string tensor;
    Writer(tensor).add_int32(1, element_type_number(port.type.dtype));
    Writer(tensor).add_message(2, shape);
    std::string type;
    Writer(type).add_message(1, tensor);
    std::string info;
    Writer(info).add_string(1, std::string(port.name));
    Writer(info).add_message(2, type);
    return info;
  }

 private:
  const std::string& name_of(const Sym& size) {
    const bool is_users =
        size.atom() && size.atom()->is_variable() && !size.atom()->name.starts_with('?');
    const std::string name =
        is_users ? size.atom()->name : fmt::format("ingot_size{}", names_.size());
    return names_.try_emplace(size, name).first->second;
  }

  std::unordered_map<Sym, std::string> names_;
};

/// The functions that the nodes call, at any depth, in the model's order.
std::set<const FunctionProto*> functions_called(std::vector<const NodeProto*> pending,
                                                const ModelProto& model) {
  std::multimap<std::string_view, const FunctionProto*> by_name;
  for (const FunctionProto& function : model.functions) by_name.emplace(function.name, &function);
  std::set<const FunctionProto*> called;
  const auto add = [&](const std::vector<NodeProto>& nodes) {
    for (const NodeProto& node : nodes) pending.push_back(&node);
  };
  while (!pending.empty()) {
    const NodeProto& node = *pending.back();
    pending.pop_back();
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& graph : attribute.graphs) add(graph.nodes);
    }
    for (auto [entry, end] = by_name.equal_range(node.op_type); entry != end; ++entry) {
      const FunctionProto* function = entry->second;
      if (function->domain == node.domain && called.insert(function).second) add(function->nodes);
    }
  }
  return called;
}

}  // namespace

std::string write_excerpt(const Excerpt& excerpt, const ModelProto& source, TensorReader& tensors) {
  const auto nodes = picked(topological_order(source.graph->nodes), excerpt.nodes);
  Embedder embedder(tensors);
  PortWriter ports;
  std::string bytes;
  Writer model(bytes);
  model.add_int64(1, std::max(source.ir_version, kOldestWrittenVersion));
  model.add_string(2, "ingot");
  {
    Writer graph(model, 7);
    graph.add_string(2, "excerpt");
    for (const NodeProto* node : nodes) graph.add_message(1, embedder.copy(node->bytes, *node));
    for (const auto& [name, tensor] : excerpt.initializers)
      graph.add_message(5, encode_tensor(name, tensor));
    for (const Excerpt::Port& port : excerpt.inputs)
      graph.add_message(11, ports.encode(port, true));
    for (const Excerpt::Port& port : excerpt.outputs)
      graph.add_message(12, ports.encode(port, false));
  }
  // A model from before operator sets uses the first.
  const std::vector<OperatorSetProto> first{{"", 1}};
  for (const OperatorSetProto& opset : source.opsets.empty() ? first : source.opsets) {
    Writer out(model, 8);
    out.add_string(1, std::string(opset.domain));
    out.add_int64(2, opset.version);
  }
  for (const FunctionProto* function : functions_called(nodes, source)) {
    model.add_message(25, embedder.copy(function->bytes, *function));
  }
  return bytes;
}

}  // namespace ingot::onnx
