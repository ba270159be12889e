// The products with constant weights that can trade precision for speed.
#pragma once

#include <memory>
#include <vector>

#include "graph/graph.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {

/// Matmuls, or convolutions with one window, that read the same input and so round it only once.
struct Layer {
  std::vector<const Node*> products;

  Value input() const { return products[0]->operands[0]; }
  /// Its input, or a copy of that, with the channels last.
  Value channels_last(Value x) const;
};

/// Those of the graph itself, and not of its loops or branches.
std::vector<Layer> find_layers(const Graph& graph);

/// For each channel of a layer's input, over real samples.
struct ChannelStatistics {
  std::vector<double> mean;
  std::vector<double> mean_square;
};

struct NarrowType {
  /// Of the weights: BF16, I16 or I8.
  DType weights;
  /// For integers: the type in which the core takes the activations, and what is known of those.
  DType activations = weights;
  const ChannelStatistics* statistics = nullptr;
};

/// The results of the layer's products for this input, which may be in any graph.
Values in_narrow_type(const Layer& layer, Value input, const NarrowType& type);
Values in_float32(const Layer& layer, Value input);

/// `compute` gets the position of a layer, and its input in the new graph.
std::unique_ptr<Graph> replace_layers(const Graph& graph, const std::vector<Layer>& layers,
                                      const std::function<Values(int layer, Value input)>& compute,
                                      const DeclareInputs& declare = {});

}  // namespace ingot
