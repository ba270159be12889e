#include "rewrite/paired/integer_pairs.hpp"

#include "graph/static_values.hpp"
#include "rewrite/paired/thirds.hpp"

namespace ingot {

Value paired_integer_product(Value lhs, Value rhs, int width) {
  // One instruction multiplies the two halves of a word, so a triple is three words.
  constexpr int kInWord = 2;
  const Tensor matrix = StaticValues().tensor(rhs).value();
  const int64_t depth = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const int64_t words = padded_third(1, (depth + 1) / kInWord);
  const int64_t third = words * kInWord;

  const Tensor panels(DType::I16, {(columns + width - 1) / width, words, 3, width, kInWord});
  const Tensor pair_products(DType::I32, {columns});
  const auto row = [&](int64_t k) { return &matrix.elements<int16_t>()[k * columns]; };
  for (int64_t k = 0; k < depth; ++k) {
    const int16_t* own = row(k);
    for (int64_t first = 0; first < columns; first += width) {
      const int64_t line = (first / width * words + k % third / kInWord) * 3 + k / third;
      int16_t* place = &panels.elements<int16_t>()[line * width * kInWord + k % kInWord];
      for (int64_t n = first; n < std::min(first + width, columns); ++n)
        place[(n - first) * kInWord] = own[n];
    }
    if (k / third != 1) continue;
    const int16_t* partner = row(k - third);
    for (int64_t n = 0; n < columns; ++n)
      pair_products.elements<uint32_t>()[n] += own[n] * partner[n];
  }

  Graph& graph = lhs.graph();
  const Shape rows = part(lhs.shape(), 0, lhs.rank() - 1);
  const Value thirds = in_thirds(lhs, rows.size(), third);
  // This comes first, so that it shares the kernel that makes the thirds.
  const Value of_rows = sum(pairs_of(thirds, DType::I32), {-2, -1});
  const Value triples = move_axis(reshape(thirds, joined(rows, Shape{3, words, kInWord})), -3, -2);
  const Value weights =
      view(constant(graph, panels), {words, 3, kInWord, columns},
           [&](const Index& i) { return Index{i[3] / width, i[0], i[1], i[3] % width, i[2]}; });
  const prim::Contract paired{.batch_rank = 0,
                              .reduce_rank = 3,
                              .widens = true,
                              .form = prim::Contract::Packed{width},
                              .is_paired = true};
  return Value(&graph.add(paired, {triples, weights}), 0) - unsqueeze(of_rows, {-1}) -
         constant(graph, pair_products);
}

}  // namespace ingot
