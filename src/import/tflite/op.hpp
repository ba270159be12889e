// One operator of a model, as the function that imports it sees it.
#pragma once

#include "graph/graph.hpp"
#include "import/tflite/grid.hpp"
#include "import/tflite/model.hpp"

namespace ingot::tflite {

class Scope;

class Op {
 public:
  Op(Scope& scope, const OperatorEntry& entry) : scope_(scope), entry_(entry) {}

  Scope& scope() const { return scope_; }
  Graph& graph() const;
  const OperatorEntry& entry() const { return entry_; }

  int input_count() const { return entry_.inputs.size(); }
  int output_count() const { return entry_.outputs.size(); }
  bool has_input(int position) const {
    return position < input_count() && entry_.inputs[position] >= 0;
  }
  const TensorEntry& declared_input(int position) const;
  const TensorEntry& declared_output(int position = 0) const;

  Value input(int position) const;
  /// It must have this rank.
  Value input(int position, int rank) const;
  Values inputs() const;
  /// The floats that an input stands for.
  Value dequantized_input(int position) const;
  /// As floats, where quantised weights serve a float operator.
  Value real_input(int position) const;

  /// The elements of an input that must be known when the model is compiled.
  std::vector<int64_t> integers(int position) const;
  int64_t integer(int position) const;
  /// The elements of an input that may depend on the model's open sizes.
  Shape sizes(int position) const;

  bool is_quantized(int position = 0) const { return declared_input(position).is_quantized(); }
  Grid grid(int position) const;
  Grid output_grid() const;
  /// The scales of weights: one, or one for each of the `count` positions along `axis`.
  std::vector<float> scales(int position, int axis) const;
  /// The same for their zero points, as a value that broadcasts to them.
  Value zero_point(int position, int axis) const;

  template <typename T>
  T option(int field, T otherwise = {}) const {
    return entry_.options.get(field, otherwise);
  }
  /// A stride, a size or the like.
  int positive(int field, int otherwise = 0) const;
  Activation activation(int field) const { return option<Activation>(field); }

 private:
  Value dequantized(Value x, int position) const;

  Scope& scope_;
  const OperatorEntry& entry_;
};

/// It must have one scale and one zero point.
Grid grid_of(const TensorEntry& tensor);

}  // namespace ingot::tflite
