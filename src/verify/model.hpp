// The model under test, in its own terms: nodes, and the named tensors between them.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/file.hpp"
#include "graph/eval/interpreter.hpp"
#include "ingot/compile.hpp"
#include "verify/model_file.hpp"

namespace ingot::verify {

struct ModelTensor {
  enum class Kind : uint8_t { Constant, FromSizes, FromData };

  std::string_view name;
  Value value;
  /// What its elements depend on.
  Kind kind;
};

/// The model, imported for one set of inputs.
class Model {
 public:
  /// The file must outlive this. The graph draws as the first call after `seed` does.
  Model(const ModelFile& file, const CompileOptions& options, std::span<const NamedTensor> inputs,
        uint64_t seed);

  const ModelFile& file() const { return file_; }
  const CustomOperators& operators() const { return operators_; }
  const std::vector<ParameterFile>& parameters() const { return parameters_; }
  uint64_t seed() const { return seed_; }
  bool widens_halves() const { return widens_halves_; }
  const Graph& graph() const { return *graph_; }
  /// In the graph's order.
  const Tensors& inputs() const { return inputs_; }

  /// Each after those that it reads from, and otherwise in the file's order.
  const std::vector<ModelNode>& nodes() const { return nodes_; }
  /// The inputs, the initialisers, and then what the nodes write.
  const std::vector<ModelTensor>& tensors() const { return tensors_; }

  /// Null if there is no such tensor, as for a sequence.
  const ModelTensor* find(std::string_view name) const;
  /// The position of the node that writes it, or -1 for an input or an initialiser.
  int writer(std::string_view name) const;
  std::optional<Origin> origin(std::string_view name) const;

 private:
  void index();
  void find_draws();

  const ModelFile& file_;
  CustomOperators operators_;
  std::vector<ParameterFile> parameters_;
  uint64_t seed_;
  bool widens_halves_;
  std::shared_ptr<const Graph> graph_;
  Tensors inputs_;
  std::vector<ModelNode> nodes_;
  std::vector<ModelTensor> tensors_;
  std::unordered_map<std::string_view, int> positions_;
  std::unordered_map<std::string_view, int> writers_;
};

}  // namespace ingot::verify
