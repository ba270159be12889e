// Random bits, laid out as XLA does.
#include "import/mlir/operators.hpp"
#include "ops/random_bits.hpp"

namespace ingot::mlir {
namespace {

/// Pairs of words make the elements of a type of 64 bits.
Exprs as_elements(const Exprs& words, DType type) {
  if (size_of(type) < 8)
    return transformed(words, [&](Expr x) { return cast(x, unsigned_type(type)); });
  return transformed(sequence(0, words.size() / 2), [&](int i) {
    return cast(words[2 * i], DType::U64) | cast(words[2 * i + 1], DType::U64) << 32;
  });
}

/// Threefry's two words are neighbours along the first even axis, or else the longest.
int axis_of_pairs(const Shape& shape) {
  const auto even = std::ranges::find_if(shape, [](const Sym& x) { return x % 2 == 0; });
  return (even != shape.end() ? even : std::ranges::max_element(shape, {}, &Sym::constant_term)) -
         shape.begin();
}

/// StableHLO's lowering to linalg also takes four words of 32 bits. It reads the key's low half
/// first and the counter's high half first, but writes the low halves of both first.
Value in_long_words(Value state) {
  if (state.rank() != 1 || !is_integer(state.dtype())) return state;
  if (size_of(state.dtype()) == 8) return bitcast(state, DType::U64);
  if (size_of(state.dtype()) != 4 || state.dim(0) != 4) return state;
  const auto halves = [&](int of_key, int of_counter) {
    return cast(bitcast(slice(state, 0, of_key, 2, of_counter - of_key), DType::U32), DType::U64);
  };
  return halves(0, 3) | halves(1, 2) << 32;
}

Value as_type_of(Value state, Value long_words) {
  if (size_of(state.dtype()) == 8) return bitcast(long_words, state.dtype());
  const Value column = unsqueeze(long_words, {1});
  const Value halves = cast(concat({column, column >> 32}, 1), DType::U32);
  return bitcast(reshape(halves, state.shape()), state.dtype());
}

Items bit_generator_op(Op& op) {
  Graph& graph = op.graph();
  const Value state = in_long_words(op.real(0));
  const std::string_view algorithm = op.word({"rng_algorithm", "algorithm"});
  if (!contains(std::array{"DEFAULT", "THREE_FRY", "PHILOX"}, algorithm))
    fail("its algorithm, {}, is not one of DEFAULT, THREE_FRY, PHILOX", quote(algorithm));
  const bool is_threefry = algorithm == "THREE_FRY";
  if (state.dtype() != DType::U64 || state.rank() != 1 ||
      (state.dim(0) != 2 && (is_threefry || state.dim(0) != 3)))
    fail("its state must be 2 of ui64 or 4 of ui32, or for Philox also 3 of ui64");
  const DType type = op.result_type(1).element;
  const Shape shape = op.result_shape(1);
  const int in_block = (is_threefry ? 2 : 4) / (size_of(type) == 8 ? 2 : 1);

  // The blocks, and within each its elements along one axis.
  Shape layout = is_threefry && !shape.empty() ? shape : Shape{product(shape)};
  const int axis = is_threefry ? axis_of_pairs(layout) : 0;
  const Sym size = std::exchange(layout[axis], ceil_div(layout[axis], in_block));
  const auto word = [&](int i) { return squeeze(slice(state, 0, i, 1), {0}); };
  const Value key = word(0);
  const Value low = word(1);
  // A Philox state of two words has its key as the counter's high half.
  const Value high = word(state.dim(0) == 3 ? 2 : 0);
  const Value counters =
      low +
      cast(iota(graph, layout, [&](const Index& i) { return linearize(i, layout); }), DType::U64);
  const Value carried = high + cast(less(counters, low), DType::U64);
  const Values elements = transformed(sequence(0, in_block), [&](int k) {
    return unsqueeze(map({key, counters, carried},
                         [&](const Exprs& e) {
                           return as_elements(
                               is_threefry ? threefry(e[0], e[1]) : philox(e[0], e[1], e[2]),
                               type)[k];
                         }),
                     {axis + 1});
  });
  const Value next = low + cast(dim_value(graph, product(layout)), DType::U64);
  layout[axis] *= in_block;
  const Value bits = slice(reshape(concat(elements, axis + 1), layout), axis, 0, size);
  const Values words{key, next, high + cast(less(next, low), DType::U64)};
  return {as_type_of(op.real(0), concat(transformed(part(words, 0, state.dim(0).constant_term()),
                                                    [](Value x) { return unsqueeze(x, {0}); }),
                                        0)),
          bitcast(reshape(bits, shape), type)};
}

}  // namespace

Family random_operators() { return {{"stablehlo.rng_bit_generator", bit_generator_op}}; }

}  // namespace ingot::mlir
