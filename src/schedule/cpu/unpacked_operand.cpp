#include "schedule/cpu/unpacked_operand.hpp"

#include "base/vectors.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {

using loops::Builder;
using loops::Lanes;

UnpackedOperand::UnpackedOperand(const Job& job)
    : formula_(job.formulas.operands[1]),
      address_(formula_.addresses().at(0)),
      depth_(job.stage.reduction[0]),
      columns_(job.stage.axes.back()),
      lanes_(job.lanes()),
      runs_along_depth_(slope(address_.offset, depth_.variable) == 1) {}

loops::Register UnpackedOperand::load(Builder& b, const Point& batch, const Sym& k,
                                      const Sym& column, const Lanes& lanes) const {
  const Point at = batch.with(depth_, k).with(columns_, column);
  return b.broadcast(instantiate(b, formula_, at.bindings(), lanes)[0], lanes_);
}

void UnpackedOperand::prefetch(Builder& b, const Point& batch, const Sym& k,
                               const Sym& column) const {
  const Point at = batch.with(depth_, k).with(columns_, column);
  b.prefetch({address_.buffer, substitute(address_.offset, at.bindings())});
}

Sym UnpackedOperand::clamped(Builder& b, const Sym& column) const {
  return b.let("column", min(column, columns_.extent - 1), columns_.extent);
}

Sym UnpackedOperand::panel_size(int width) const {
  return ceil_div(depth_.extent, lanes_) * lanes_ * width;
}

void UnpackedOperand::copy_panel(Builder& b, const Point& batch, const Sym& first_column, int width,
                                 loops::BufferId panel) const {
  if (runs_along_depth_) {
    return b.loop("vector", width / lanes_, [&](const Sym& v) {
      const Index columns = transformed(
          sequence(0, lanes_), [&](int i) { return clamped(b, first_column + v * lanes_ + i); });
      for_each_whole_vector(b, depth_.extent, lanes_, [&](const Sym& k, const Lanes& lanes) {
        const loops::Registers rows = transposed(transformed(columns, [&](const Sym& column) {
          return load(b, batch, k + lanes.index, column, lanes);
        }));
        for (int i = 0; i < lanes_; ++i) b.store({panel, (k + i) * width + v * lanes_}, rows[i]);
      });
    });
  }
  b.loop("k", depth_.extent, [&](const Sym& k) {
    const auto copy = [&](const Sym& i, const Lanes& lanes) {
      b.store({panel, k * width + i}, load(b, batch, k, first_column + i + lanes.index, lanes));
    };
    b.branch(
        b.test(columns_.extent - first_column - width),
        [&] {
          for (int i = 0; i < width; i += lanes_) copy(i, Lanes::of(lanes_));
        },
        [&] { for_each_whole_vector(b, columns_.extent % width, lanes_, copy); });
  });
}

void UnpackedOperand::prefetch_panel(Builder& b, const Point& batch, const Sym& first_column,
                                     int width, const Sym& tile, const Sym& tiles, const Sym& k,
                                     int steps) const {
  if (runs_along_depth_) {
    const Sym share = ceil_div(width, tiles);
    return b.loop("column", share, [&](const Sym& i) {
      prefetch(b, batch, k, first_column + min(tile * share + i, width - 1));
    });
  }
  // A fraction in fixed point keeps a division out of the inner loop.
  constexpr int64_t kOne = 1024;
  const Sym pace = b.let("pace", ceil_div(kOne, tiles), kOne + 1);
  const Sym row = (tile * depth_.extent + k) * pace / kOne;
  b.loop("row", ceil_div(steps, tiles), [&](const Sym& i) {
    // The line at the panel's start has come with the panel before.
    for (int column = width - 1; column >= 0; column -= loops::kBufferAlignment / sizeof(float))
      prefetch(b, batch, row + i, first_column + column);
  });
}

}  // namespace ingot::schedule
