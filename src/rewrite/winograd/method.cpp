#include "rewrite/winograd/method.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot::winograd {
namespace {

Value weighted_sum(const Row& factors, const Values& terms) {
  std::vector<int> used = sequence(0, factors.size());
  std::erase_if(used, [&](int i) { return factors[i] == 0; });
  // Starting with a factor of 1 saves a product.
  std::ranges::stable_partition(used, [&](int i) { return factors[i] == 1; });
  if (used.size() == 1 && factors[used[0]] == 1) return terms[used[0]];
  return map(picked(terms, used), [&](const Exprs& x) {
    Expr sum = factors[used[0]] == 1 ? x[0] : x[0] * factors[used[0]];
    for (size_t i = 1; i < x.size(); ++i) {
      const double factor = factors[used[i]];
      sum = factor == 1 ? sum + x[i] : factor == -1 ? sum - x[i] : fma(x[i], factor, sum);
    }
    return sum;
  });
}

void add_multiple(Row& sums, double factor, const Row& terms) {
  if (factor == 0) return;
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

}  // namespace

Values along_each_axis(std::span<const Matrix> matrices, const Values& x) {
  if (matrices.empty()) return x;
  Values result;
  for (const Row& factors : matrices[0]) {
    const int inner = x.size() / factors.size();
    const Values rest = transformed(sequence(0, inner), [&](int j) {
      return weighted_sum(factors, transformed(sequence(0, factors.size()),
                                               [&](int i) { return x[i * inner + j]; }));
    });
    result = joined(result, along_each_axis(matrices.subspan(1), rest));
  }
  return result;
}

Value join_together(const Values& parts) {
  return {&parts[0].graph().add(prim::Concat{parts[0].rank() - 2, true}, parts), 0};
}

Value transform(std::span<const Matrix> matrices, const std::function<Value(int)>& x) {
  int elements = 1;
  for (const Matrix& matrix : matrices) elements *= matrix[0].size();
  return join_together(along_each_axis(matrices, transformed(sequence(0, elements), x)));
}

Method::Method(Tiling tiling, TransformsFor transforms_for)
    : tiling_(std::move(tiling)),
      axes_(tiling_.axes),
      rank_(axes_.size()),
      places_(tiling_.each(&TiledAxis::places)),
      pieces_(tiling_.each(&TiledAxis::pieces)),
      piece_(tiling_.each(&TiledAxis::piece)),
      results_(tiling_.each(&TiledAxis::results)),
      tiles_(tiling_.tiles()) {
  for (const TiledAxis& axis : axes_) {
    const Transforms transforms = transforms_for(axis.results, axis.piece);
    input_.push_back(transforms.input);
    output_.push_back(transforms.output);
    filter_.push_back(transforms.weights);
    weights_ = kronecker(weights_, transforms.weights);
  }
}

Value Method::transform_pixels(Value pixels) const {
  return transform(input_, [&](int flat_place) {
    const Index place = delinearize(flat_place, places_);
    const auto source = [&](const Index& i) {
      const auto along = [&](int axis, const Sym& tile, const Sym& phase) {
        return axes_[axis].source_pixel(tile, phase, place[axis]);
      };
      return joined(tiling_.locate(i, along), Index{i.back()});
    };
    return view(pixels, joined(tiling_.source_tiles(), Shape{1, pixels.dim(-1)}), source,
                Scalar(pixels.dtype(), 0));
  });
}

Index Method::tap_at(const Index& nth_piece, const Sym& position) const {
  Index tap = delinearize(position, piece_);
  for (int axis = 0; axis < rank_; ++axis) tap[axis] = axes_[axis].tap(nth_piece[axis], tap[axis]);
  return tap;
}

Tensor Method::transform_weights(const Tensor& weights) const {
  const int64_t outputs = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  const int64_t pieces = *product(pieces_).constant();
  const Shape taps = tiling_.each(&TiledAxis::taps);
  const int64_t taps_in_kernel = *product(taps).constant();
  const Tensor result(DType::F32,
                      transformed(joined(Shape{weights_.size()}, pieces_, Shape{channels, outputs}),
                                  std::mem_fn(&Sym::constant_term)));
  Matrix columns(weights_[0].size(), Row(outputs));
  Row sums(outputs);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    // These are the positions, in the piece and in the kernel, of the taps that exist.
    std::vector<std::pair<int, int64_t>> present;
    for (int i = 0; i < columns.size(); ++i) {
      const Index tap = tap_at(delinearize(piece, pieces_), i);
      if (std::ranges::equal(tap, taps, [](auto& x, auto& end) { return provably_le(x + 1, end); }))
        present.emplace_back(i, linearize(tap, taps).constant_term());
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t output = 0; output < outputs; ++output) {
        const float* kernel =
            &weights.elements<float>()[(output * channels + channel) * taps_in_kernel];
        for (const auto& [i, tap] : present) columns[i][output] = kernel[tap];
      }
      for (int64_t place = 0; const Row& factors : weights_) {
        std::ranges::fill(sums, 0);
        for (const auto& [i, tap] : present) add_multiple(sums, factors[i], columns[i]);
        const int64_t row = (place++ * pieces + piece) * channels + channel;
        std::ranges::copy(sums, &result.elements<float>()[row * outputs]);
      }
    }
  }
  return result;
}

Value Method::for_each_piece(Value x) const {
  const int tile_rank = tiles_.size();
  return view(x, joined(Shape{x.dim(0)}, tiles_, pieces_, Shape{x.dim(-1)}), [&](const Index& i) {
    Index source = joined(part(i, 0, 1 + tile_rank), Index{i.back()});
    for (int axis = 0; axis < rank_; ++axis) {
      const Sym& piece = i[1 + tile_rank + axis];
      source[2 + 2 * axis] = axes_[axis].source(i[2 + 2 * axis], piece);
      source[3 + 2 * axis] += piece % axes_[axis].strands();
    }
    return source;
  });
}

Value Method::without_tiles(Value x) const {
  return view(x, tiling_.result, [&](const Index& i) {
    Index tile{i[0]};
    Index in_tile;
    for (int position = 2; const TiledAxis& axis : axes_) {
      const Sym& at = i[position++];
      tile = joined(tile, Index{at / (axis.results * axis.phases()), at % axis.phases()});
      in_tile.push_back(at / axis.phases() % axis.results);
    }
    return joined(tile, Index{linearize(in_tile, results_), i[1]});
  });
}

Value Method::convolve_tiles(Value pixels, Value filters) const {
  const int tile_rank = tiles_.size();
  const Value by_place = stored(move_axis(transform_pixels(pixels), tile_rank, 0));
  const prim::Contract multiply{1, rank_ + 1, /*widens=*/!is_float(pixels.dtype())};
  const Value products = move_axis(
      {&pixels.graph().add(multiply, {for_each_piece(by_place), filters}), 0}, 0, tile_rank);
  return transform(output_, [&](int place) { return slice(products, tile_rank, place, 1); });
}

bool is_candidate(const Window& window, int64_t groups, const TensorType& weights) {
  return weights.dtype == DType::F32 && groups == 1 &&
         product(weights.shape).constant().value_or(0) > 0 &&
         std::ranges::any_of(window, can_transform);
}

}  // namespace ingot::winograd
