// Seeded random graphs, with sizes that are 0, 1, no multiple of any tile, or chosen at run time.
#pragma once

#include <memory>
#include <random>
#include <vector>

#include "graph/eval/interpreter.hpp"
#include "graph/graph.hpp"

namespace ingot::test {

std::unique_ptr<Graph> random_graph(unsigned seed);

/// Small whole numbers, so that sums and products of them are exact in any order.
Tensor random_tensor(std::mt19937& random, DType dtype, std::vector<int64_t> shape);

/// Float32 weights like those that training gives: none is special, and a layer keeps its scale.
Tensor trained_weights(std::mt19937& random, std::vector<int64_t> shape);

/// Inputs for any graph. Dimensions that `dims` leaves out get random sizes.
std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed, DimValues dims = {});

/// How many seeds a property test tries: `usual`, or INGOT_TEST_SEEDS for a longer run.
unsigned seed_count(unsigned usual);

}  // namespace ingot::test
