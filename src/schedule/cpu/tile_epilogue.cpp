#include "schedule/cpu/tile_epilogue.hpp"

#include "base/vectors.hpp"
#include "loops/memory_plan.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;
using loops::Register;

/// GELU is longer. On a Zen 3, it takes a quarter less time for two rows together.
constexpr int64_t kShortestLongEpilogue = 40;

int rows_at_once(const Job& job, int vectors, bool has_float_sums) {
  if (job.formulas.finish.cost() < kShortestLongEpilogue) return 1;
  // Integer epilogues hold many constants, which leave 16 registers no room.
  if (job.core.vector_registers < 32) return vectors <= 2 && has_float_sums ? 2 : 1;
  return std::max(4 / vectors, 1);
}

}  // namespace

std::vector<Axis> row_axes(const Job& job) {
  auto rows = part(job.stage.axes, job.stage.matmul()->batch_rank, job.stage.axes.size() - 1);
  std::erase_if(rows, [](const Axis& axis) { return axis.extent == 1; });
  return rows;
}

TileEpilogue::TileEpilogue(const Job& job, std::vector<Axis> rows, int tallest, int width,
                           bool has_float_sums)
    : finish_(job.formulas.finish),
      rows_(std::move(rows)),
      columns_(job.stage.axes.back()),
      row_count_(product(extents_of(rows_))),
      lanes_(job.lanes()),
      tallest_(tallest),
      width_(width),
      rows_together_(rows_at_once(job, width / lanes_, has_float_sums)) {}

Point TileEpilogue::at_row(const Point& point, const Sym& row) const {
  return point.with(rows_, delinearize(row, extents_of(rows_)));
}

void TileEpilogue::for_each_row(Builder& b, const Point& point, const Sym& first_row,
                                const Sym& height,
                                const std::function<void(const Point&, const Sym&)>& body) const {
  b.loop("row", height, [&](const Sym& row) {
    body(at_row(point, b.let("row", first_row + row, row_count_)), row);
  });
}

void TileEpilogue::prefetch_row(Builder& b, const Point& row, const Sym& first_column) const {
  for (const loops::Address& address : finish_.addresses()) {
    const auto moves_with = [&](const Axis& axis) {
      return depends_on(address.offset, axis.variable);
    };
    if (address.displacement || !moves_with(columns_) || std::ranges::none_of(rows_, moves_with))
      continue;
    const int line = loops::kBufferAlignment / size_of(b.function().buffers[address.buffer].dtype);
    for (int column = 0; column < width_; column += line)
      b.prefetch(
          {address.buffer,
           substitute(address.offset, row.with(columns_, first_column + column).bindings())});
  }
}

void TileEpilogue::prefetch(Builder& b, const Point& point, const Sym& first_row, const Sym& height,
                            const Sym& first_column) const {
  for_each_row(b, point, first_row, height,
               [&](const Point& row, const Sym&) { prefetch_row(b, row, first_column); });
}

std::vector<loops::Instance> TileEpilogue::vectors_of_row(
    const Point& row, const Sym& first_column, const std::function<Register(int)>& sum) const {
  return transformed(sequence(0, width_ / lanes_), [&](int v) {
    const Sym column = first_column + v * lanes_ + Lanes::of(lanes_).index;
    return loops::Instance{row.with(columns_, column).bindings(), {sum(v)}};
  });
}

void TileEpilogue::finish_row(Builder& b, const Point& row, const Sym& first_column,
                              const std::function<Register(int)>& sum) const {
  instantiate_interleaved(b, finish_, vectors_of_row(row, first_column, sum), Lanes::of(lanes_));
}

void TileEpilogue::finish(Builder& b, const Point& point, const Sym& first_row, const Sym& height,
                          const Sym& first_column, loops::BufferId sums) const {
  const DType type = b.function().buffers[sums].dtype;
  const auto finish_vector = [&](const Point& at, const Sym& row, const Sym& column,
                                 const Lanes& lanes) {
    instantiate(b, finish_, at.with(columns_, first_column + column + lanes.index).bindings(),
                lanes, {b.load({sums, row * width_ + column}, {type, lanes.count()})});
  };
  const auto whole_panel = [&] {
    b.loop("rows", ceil_div(height, rows_together_), [&](const Sym& group) {
      std::vector<loops::Instance> instances;
      for (int i = 0; i < rows_together_; ++i) {
        // An odd last row is done twice. The copies run in step, so both read before either writes.
        const Sym own = group * rows_together_ + i;
        const Sym row = i == 0 ? own : b.let("row", min(own, height - 1), tallest_);
        const auto sum = [&](int v) {
          return b.load({sums, row * width_ + v * lanes_}, {type, lanes_});
        };
        const Point at = at_row(point, b.let("row", first_row + row, row_count_));
        instances = joined(instances, vectors_of_row(at, first_column, sum));
      }
      instantiate_interleaved(b, finish_, instances, Lanes::of(lanes_));
    });
  };
  const auto last_panel = [&] {
    for_each_row(b, point, first_row, height, [&](const Point& at, const Sym& row) {
      for_each_vector(b, columns_.extent % width_, lanes_, std::bind_front(finish_vector, at, row));
    });
  };
  b.branch(b.test(columns_.extent - first_column - width_), whole_panel, last_panel);
}

}  // namespace ingot::schedule
