#include "schedule/gpu/block_product.hpp"

#include "base/vectors.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::Register;

/// A longer epilogue becomes a loop, for which the sums leave the registers.
constexpr int64_t kMostUnrolledCost = 1 << 13;
/// No load can pass a store, so the epilogue takes so many sums at a time.
constexpr int kInterleavedSums = 32;

}  // namespace

BlockProduct::BlockProduct(loops::Builder& b, const Core& core, BlockShape shape,
                           DType operand_type, DType sum_type, int run)
    : b_(b),
      shape_(shape),
      operand_type_(operand_type),
      sum_type_(sum_type),
      run_(run),
      uses_tensor_cores_(uses_tensor_cores(core, operand_type, sum_type)),
      thread_(b.thread(shape.threads())),
      sums_(b.add_buffer({loops::Buffer::Space::Local, sum_type, shape.sums_of_thread()})) {
  b.store({sums_, 0}, b.broadcast(b.literal({sum_type, 0}), shape.sums_of_thread()));
}

Address BlockProduct::sum(const Sym& own_row, const Sym& own_column) const {
  const Sym tile = own_row / 2 * shape_.column_tiles + own_column / 2;
  return {sums_, 4 * tile + own_row % 2 * 2 + own_column % 2};
}

Sym BlockProduct::row(const Sym& own_row) const {
  const Sym warp = thread_ / kWarp % shape_.warp_rows;
  return 16 * (warp + own_row / 2 * shape_.warp_rows) + own_row % 2 * 8 + thread_ / 4 % 8;
}

Sym BlockProduct::first_column(const Sym& own_run) const {
  const Sym warp = thread_ / (kWarp * shape_.warp_rows);
  return warp * (8 * shape_.column_tiles) + (4 * own_run + thread_ % 4) * run_;
}

Register BlockProduct::sums(const Sym& own_row, const Sym& own_run) const {
  return b_.pack(transformed(sequence(0, run_), [&](int lane) {
    return b_.load(sum(own_row, own_run * run_ + lane), {sum_type_});
  }));
}

LongSums BlockProduct::long_sums(const Sym& depth) const {
  std::vector<loops::Variable> all;
  for (int own_row = 0; own_row < rows_of_thread(); ++own_row) {
    for (int own_column = 0; own_column < 2 * shape_.column_tiles; ++own_column)
      all.emplace_back(b_, sum(own_row, own_column), loops::Type{sum_type_});
  }
  return {b_, all, depth, longest_run(uses_tensor_cores_)};
}

void BlockProduct::add(const Tile& lhs, const Tile& rhs, const Sym& depth) const {
  const int64_t elements = std::min<int64_t>(range(depth).high, slice_of(operand_type_));
  const int steps = (elements * size_of(operand_type_) - 1) / loops::Tile::kStepBytes + 1;
  if (!uses_tensor_cores_)
    return add_one_by_one(lhs, rhs, steps * loops::Tile::kStepBytes / loops::kChunkBytes);
  b_.multiply_tiles({lhs, rhs, operand_type_, shape_.row_tiles, shape_.column_tiles, steps, sums_});
}

void BlockProduct::await(int pending) const {
  if (uses_tensor_cores_) b_.await_products(sums_, pending);
}

void BlockProduct::add_one_by_one(const Tile& lhs, const Tile& rhs, int chunks) const {
  const Sym first_line = thread_ / (kWarp * shape_.warp_rows) * (8 * shape_.column_tiles);
  b_.loop("chunk", chunks, [&](const Sym& chunk) {
    const auto load = [&](const Tile& tile, const Sym& line) {
      return b_.load(tile.place(b_, line, chunk), {sum_type_, chunk_of(sum_type_)});
    };
    const loops::Registers rows =
        transformed(sequence(0, rows_of_thread()), [&](int i) { return load(lhs, row(i)); });
    for (int j = 0; j < 2 * shape_.column_tiles; ++j) {
      const Register column = load(rhs, first_line + j / 2 * 8 + thread_ % 4 * 2 + j % 2);
      for (int i = 0; i < rows_of_thread(); ++i) {
        Register total = b_.load(sum(i, j), {sum_type_});
        for (int k = 0; k < column.lanes(); ++k) {
          const Register left = b_.shuffle(rows[i], {k});
          total = fma(left, b_.shuffle(column, {k}), total);
        }
        b_.store(sum(i, j), total);
      }
    }
  });
}

void BlockProduct::finish(const loops::Formula& formula, const Place& place) const {
  const Shape runs{rows_of_thread(), runs_in_row()};
  const int count = rows_of_thread() * runs_in_row();
  const auto sums_of = [&](int i) { return sums(i / runs_in_row(), i % runs_in_row()); };
  if (formula.cost() * shape_.sums_of_thread() > kMostUnrolledCost) {
    const loops::BufferId copy =
        b_.add_buffer({loops::Buffer::Space::Local, sum_type_, shape_.sums_of_thread()});
    for (int i = 0; i < count; ++i) b_.store({copy, i * run_}, sums_of(i));
    return b_.loop("run", count, [&](const Sym& i) {
      const Index own = delinearize(i, runs);
      const Register values = b_.load({copy, i * run_}, {sum_type_, run_});
      instantiate_interleaved(b_, formula, {place(own[0], own[1], values)}, lanes());
    });
  }
  const int together = kInterleavedSums / run_;
  for (int first = 0; first < count; first += together) {
    const auto instances =
        transformed(sequence(first, std::min(first + together, count)),
                    [&](int i) { return place(i / runs_in_row(), i % runs_in_row(), sums_of(i)); });
    instantiate_interleaved(b_, formula, instances, lanes());
  }
}

}  // namespace ingot::schedule
