#include "verify/model.hpp"

#include <unordered_set>

#include "base/vectors.hpp"
#include "driver/compile.hpp"
#include "driver/formats.hpp"
#include "session/signature.hpp"

namespace ingot::verify {
namespace {

bool reads_random_key(const Node& node) {
  if (const auto* iota = node.as<prim::Iota>())
    return contains(node.graph->random_key(), iota->value);
  return node.control() && std::ranges::any_of(node.control()->bodies, [](const auto& body) {
           return std::ranges::any_of(body->nodes(), reads_random_key);
         });
}

}  // namespace

std::unique_ptr<ModelFile> ModelFile::open(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  return with_context([&] { return printable(path.string()); },
                      [&] {
                        const std::string_view format = format_of(file->bytes()).name;
                        return format == "TFLite" ? open_tflite(file)
                               : format == "StableHLO"
                                   ? open_mlir(file)
                                   : open_onnx(file, absolute(path).parent_path());
                      });
}

Model::Model(const ModelFile& file, const CompileOptions& options,
             std::span<const NamedTensor> inputs, uint64_t seed)
    : file_(file),
      operators_(options.operators),
      parameters_(options.parameters),
      seed_(seed),
      widens_halves_(!find_target(options).core.is_gpu()) {
  const auto note = [&](std::string_view name, Value value) { tensors_.push_back({name, value}); };
  graph_ = file.import({.input_shapes = options.input_shapes,
                        .constants = options.constants,
                        .on_tensor = note,
                        .operators = options.operators,
                        .added_seed = seed,
                        .widens_halves = widens_halves_,
                        .wrong_guesses = options.wrong_guesses,
                        .parameters = parameters_});
  inputs_ = transformed(graph_->inputs(),
                        [&](const NamedValue& x) { return *find_input(inputs, x.name); });
  index();
  find_draws();
}

void Model::index() {
  std::vector<bool> reads_data;
  for (const Node& node : graph_->nodes()) {
    reads_data.push_back(node.as<prim::Input>() || reads_random_key(node) ||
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
  nodes_ = file_.nodes();
  for (int position = 0; ModelNode& node : nodes_) {
    // An operator may ignore an input, or keep its own state in one.
    std::erase_if(node.reads,
                  [&](std::string_view name) { return !find(name) && writer(name) < 0; });
    for (const std::string_view name : node.writes) writers_.emplace(name, position);
    ++position;
  }
}

/// A node draws if the key reaches one of its tensors through no other node's.
void Model::find_draws() {
  std::unordered_set<Value> named;
  for (const ModelTensor& tensor : tensors_) named.insert(tensor.value);
  std::vector<bool> is_reached;
  for (const Node& node : graph_->nodes()) {
    is_reached.push_back(reads_random_key(node) || std::ranges::any_of(node.operands, [&](Value x) {
                           return is_reached[x.node().id] && !named.contains(x);
                         }));
  }
  for (const ModelTensor& tensor : tensors_) {
    if (is_reached[tensor.value.node().id]) nodes_[writer(tensor.name)].draws = true;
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
