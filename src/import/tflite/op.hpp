// One operator of a model, as the function that imports it sees it.
#pragma once

#include "graph/graph.hpp"
#include "import/tflite/grid.hpp"
#include "import/tflite/model.hpp"

namespace ingot::tflite {

class Scope;

class Op {
 public:
  /// With a `complex_part`, 0 or 1, the operator sees only that part of its complex inputs.
  Op(Scope& scope, const OperatorEntry& entry, std::optional<int> complex_part = std::nullopt)
      : scope_(scope), entry_(entry), complex_part_(complex_part) {}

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
  /// It must have this type.
  Value input(int position, DType type, std::optional<int> rank = std::nullopt) const;
  Values inputs() const;
  Value float_input(int position, std::optional<int> rank = std::nullopt) const;
  /// Integers, as int64.
  Value index_input(int position) const;
  /// One element, with rank 0.
  Value scalar_input(int position) const;
  /// The real and the imaginary part.
  std::array<Value, 2> complex_input(int position) const;
  /// The floats that an input stands for.
  Value dequantized_input(int position) const;
  /// As floats, where quantised weights serve a float operator.
  Value real_input(int position) const;

  /// The elements of an input that must be known when the model is compiled.
  std::vector<int64_t> integers(int position) const;
  int64_t integer(int position) const;
  /// The elements of an input that may depend on the model's open sizes.
  Shape sizes(int position) const;
  /// The same, but they may also be computed as the model runs. None is negative.
  Shape run_time_sizes(int position) const;

  bool is_quantized(int position = 0) const { return declared_input(position).is_quantized(); }
  Grid grid(int position) const;
  Grid output_grid() const;
  /// The scales of weights: one, or one for each of the `count` positions along `axis`.
  std::vector<float> scales(int position, int axis) const;
  /// The same for their zero points, as a value that broadcasts to them.
  Value zero_point(int position, int axis) const;

  /// A part of the state that its row in the table of operators declares.
  Value& state(int position = 0) const;

  template <typename T>
  T option(int field, T otherwise = {}) const {
    return entry_.options.get(field, otherwise);
  }
  /// A stride, a size or the like.
  int positive(int field, int otherwise = 0) const;
  Activation activation(int field) const { return option<Activation>(field); }

 private:
  Value dequantized(Value x, int position) const;
  Value dequantized_blocks(Value x, const Blocks& blocks) const;

  Scope& scope_;
  const OperatorEntry& entry_;
  std::optional<int> complex_part_;
};

/// What a complex tensor with these parts holds.
Value complex_of(Value real, Value imaginary);

/// The same bits as another type. If the two differ in width, the narrower has a last axis for the
/// pieces of an element, the lowest first.
Value reinterpret(Value x, DType type);

/// It must have one scale and one zero point.
Grid grid_of(const TensorEntry& tensor);

}  // namespace ingot::tflite
