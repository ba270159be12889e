#include "schedule/gpu/block_product.hpp"

#include <unordered_map>

#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {

using loops::Address;
using loops::BufferId;
using loops::Register;

int shared_pitch(DType dtype, int depth) { return depth + 16 / size_of(dtype); }

BlockProduct::BlockProduct(loops::Builder& b, const Core& core, BlockShape shape,
                           DType operand_type, DType sum_type)
    : b_(b),
      shape_(shape),
      operand_type_(operand_type),
      sum_type_(sum_type),
      uses_tensor_cores_(operand_type != sum_type ||
                         (sum_type == DType::F32 && core.rounds_to_tf32)),
      thread_(b.thread(shape.threads())),
      sums_(b.add_buffer(
          {loops::Buffer::Space::Local, sum_type, shape.row_tiles * shape.column_tiles * 4})) {
  const Register zero = b.literal({sum_type, 0});
  for_each_sum([&](const Sym&, const Sym&, const Address& sum) { b.store(sum, zero); });
}

Sym BlockProduct::first_row_of_warp() const {
  return thread_ / (32 * shape_.warp_columns) * (16 * shape_.row_tiles);
}

Sym BlockProduct::first_column_of_warp() const {
  return thread_ / 32 % shape_.warp_columns * (8 * shape_.column_tiles);
}

Register BlockProduct::as_operand(Register x) const {
  if (!uses_tensor_cores_ || operand_type_ != DType::F32) return x;
  // Tensor cores would cut the last 13 bits off.
  const Register rounded = (bitcast(x, DType::U32) + 0x1000) & 0xffffe000U;
  return bitcast(where(is_nan(x), 0x7fc00000U, rounded), DType::F32);
}

LongSums BlockProduct::long_sums(const Sym& depth) const {
  // Operands of at most 11 bits are off by more than such a run loses.
  constexpr int64_t kLongestRunOnTensorCores = 8192;
  std::vector<loops::Variable> sums;
  for_each_sum([&](const Sym&, const Sym&, const Address& sum) {
    sums.emplace_back(b_, sum, loops::Type{sum_type_});
  });
  return {b_, sums, depth, uses_tensor_cores_ ? kLongestRunOnTensorCores : kLongestRunOfProducts};
}

void BlockProduct::for_each_sum(const Visit& visit) const {
  for (int i = 0; i < shape_.row_tiles * shape_.column_tiles * 4; ++i) {
    const int tile = i / 4;
    visit(first_row_of_warp() + tile / shape_.column_tiles * 16 + i / 2 % 2 * 8 + thread_ / 4 % 8,
          first_column_of_warp() + tile % shape_.column_tiles * 8 + thread_ % 4 * 2 + i % 2,
          {sums_, i});
  }
}

void BlockProduct::add(BufferId lhs, BufferId rhs, int depth) const {
  if (!uses_tensor_cores_) return add_one_by_one(lhs, rhs, depth);
  const int pitch = shared_pitch(operand_type_, depth);
  for (int k = 0; k < depth; k += 32 / size_of(operand_type_)) {
    b_.multiply_tiles({{lhs, first_row_of_warp() * pitch + k},
                       {rhs, first_column_of_warp() * pitch + k},
                       pitch,
                       operand_type_,
                       shape_.row_tiles,
                       shape_.column_tiles,
                       sums_});
  }
}

void BlockProduct::add_one_by_one(BufferId lhs, BufferId rhs, int depth) const {
  // Four steps of a row are one load.
  unrolled_loop(b_, depth, 4, [&](const Sym& k) {
    std::unordered_map<Sym, Register> loaded[2];
    const auto element = [&](int side, const Sym& row) {
      const Address at{side == 0 ? lhs : rhs, row * shared_pitch(sum_type_, depth) + k};
      if (!loaded[side].contains(row)) loaded[side].emplace(row, b_.load(at, {sum_type_}));
      return loaded[side].at(row);
    };
    for_each_sum([&](const Sym& row, const Sym& column, const Address& sum) {
      const Register left = element(0, row);
      const Register right = element(1, column);
      b_.store(sum, fma(left, right, b_.load(sum, {sum_type_})));
    });
  });
}

void BlockProduct::finish(BufferId staged, const Visit& visit) const {
  const int rows_of_warp = 16 * shape_.row_tiles;
  const Sym first_staged_row = first_row_of_warp() / shape_.row_tiles;
  // In each round, every warp gives one row of its tiles.
  b_.loop("round", shape_.row_tiles, [&](const Sym& round) {
    for (int i = 0; i < shape_.row_tiles; ++i) {
      b_.branch({round - i, i - round}, [&] {
        for_each_sum([&](const Sym& row, const Sym& column, const Address& sum) {
          if (sum.offset / (4 * shape_.column_tiles) != i) return;
          const Sym place = first_staged_row + row - first_row_of_warp() - 16 * i;
          b_.store({staged, place * shape_.staged_pitch() + column}, b_.load(sum, {sum_type_}));
        });
      });
    }
    b_.barrier();
    const Shape extents{shape_.warp_rows, 16, shape_.columns()};
    share_out(b_, shape_.threads(), product(extents), [&](const Sym& position) {
      const Index at = split_position(b_, position, extents);
      visit(at[0] * rows_of_warp + round * 16 + at[1], at[2],
            {staged, (at[0] * 16 + at[1]) * shape_.staged_pitch() + at[2]});
    });
    b_.barrier();
  });
}

}  // namespace ingot::schedule
