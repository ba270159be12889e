// Some nodes of a model, with the interpreter's values for what they read from the others.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "verify/model.hpp"

namespace ingot::verify {

/// Positions in `Model::nodes`.
using NodeSet = std::set<int>;

/// A part is imported from a model of its own, so that it behaves as its reproducer will.
class Part {
 public:
  struct Imported {
    std::shared_ptr<const Graph> graph;
    Tensors inputs;
  };

  using Given = std::map<std::string_view, Tensor>;

  /// What it takes to compute these tensors from the model's inputs, and from `known`, which
  /// stands for the nodes that write it.
  Part(const Model& model, const Names& outputs, const Given& known = {});

  const NodeSet& nodes() const { return nodes_; }
  /// In the model's order.
  const Names& outputs() const { return outputs_; }
  bool has_open_sizes() const;

  /// The seeds, and the nodes of this part that are at most `steps` before one of them.
  NodeSet ancestors(NodeSet seeds, int steps) const;
  /// The nodes, and those that compute the sizes they read, which would else become constants.
  NodeSet with_sizes(NodeSet nodes) const;
  /// What the nodes write for the rest of this part, or for its outputs.
  Names leaving(const NodeSet& nodes) const;

  /// Those of `nodes` that the outputs need. Outputs that they don't write are left out.
  Part cut(const NodeSet& nodes, const Names& outputs) const;
  Part with_fixed_sizes() const;

  Imported import() const;

  /// Writes all the files of a reproducer, or none.
  void write(const std::filesystem::path& folder) const;

 private:
  /// Keeps the nodes that the outputs need, and returns what they read from others.
  Names select(const NodeSet& available, const Names& outputs);
  bool is_input(std::string_view name) const;
  /// The constants are declared as inputs, unless they are to be embedded.
  std::string encode(bool embed_constants) const;

  const Model* model_;
  NodeSet nodes_;
  Names outputs_;
  Given given_;
  /// The shapes of the inputs are those of `given_`.
  bool fixed_sizes_;
};

}  // namespace ingot::verify
