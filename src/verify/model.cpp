#include "verify/model.hpp"

#include "base/vectors.hpp"
#include "driver/pipeline.hpp"
#include "driver/signature.hpp"
#include "import/onnx/order.hpp"

namespace ingot::verify {

ModelFile::ModelFile(const std::filesystem::path& path)
    : bytes(std::make_shared<MappedFile>(path)), folder(absolute(path).parent_path()) {
  with_context([&] { return printable(path.string()); },
               [&] {
                 refuse_foreign(bytes->bytes());
                 proto = onnx::read_model(bytes->bytes());
                 if (!proto.graph) fail("the ONNX file holds no graph; it may be truncated");
               });
}

Model::Model(const ModelFile& file, const CompileOptions& options,
             std::span<const NamedTensor> inputs)
    : file_(file), operators_(options.operators) {
  const auto note = [&](std::string_view name, Value value) { tensors_.push_back({name, value}); };
  graph_ = onnx::import_model(
      file.bytes->bytes(), file.bytes,
      {options.input_shapes, options.constants, file.folder, note, options.operators});
  inputs_ = transformed(graph_->inputs(),
                        [&](const NamedValue& x) { return *find_input(inputs, x.name); });
  index();
}

void Model::index() {
  std::vector<bool> reads_data;
  for (const Node& node : graph_->nodes()) {
    reads_data.push_back(node.as<prim::Input>() ||
                         std::ranges::any_of(node.operands, [&](Value x) -> bool {
                           return reads_data[x.node().id];
                         }));
  }
  for (int position = 0; ModelTensor& tensor : tensors_) {
    using enum ModelTensor::Kind;
    const Node& node = tensor.value.node();
    tensor.kind = reads_data[node.id] ? FromData : node.is_constant ? Constant : FromSizes;
    positions_.emplace(tensor.name, position++);
  }
  for (const onnx::NodeProto* proto : onnx::topological_order(file_.proto.graph->nodes)) {
    Names writes = proto->outputs;
    std::erase(writes, "");
    for (const std::string_view name : writes) writers_.emplace(name, nodes_.size());
    nodes_.push_back({proto, onnx::origin_of(*proto), onnx::names_read(*proto), writes});
  }
}

const ModelTensor* Model::find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &tensors_[found->second];
}

int Model::writer(std::string_view name) const {
  const auto found = writers_.find(name);
  return found == writers_.end() ? -1 : found->second;
}

std::optional<Origin> Model::origin(std::string_view name) const {
  const int node = writer(name);
  return node < 0 ? std::nullopt : std::optional(nodes_[node].origin);
}

}  // namespace ingot::verify
