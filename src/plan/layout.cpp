#include "plan/layout.hpp"

#include <map>

#include "base/interrupt.hpp"
#include "base/vectors.hpp"

namespace ingot::plan {
namespace {

/// Shorter runs than this are better reduced with vectors across them.
constexpr int64_t kShortestRow = 4;
/// Shorter ones are mostly windows, whose elements lie far apart.
constexpr int64_t kShortestReproducibleRow = 16;
constexpr double kClosestWindows = 2;
/// With fewer channels, a convolution reads an image about as fast in either layout.
constexpr int64_t kFewestChannelsToPutLast = 16;
/// A copy reads from up to so many places at once without losing them from the cache.
constexpr int64_t kLongestGatheredRun = 64;

constexpr int64_t kCacheLine = 64;
constexpr size_t kWaysOfCache = 8;
/// Lines that are a multiple of this many bytes apart share at most 4 sets of a first-level cache.
constexpr int64_t kConflictingStride = 1024;

/// How far `offset` typically moves with a step along `variable`; 0 if it doesn't.
double stride(const Sym& offset, const Sym& variable) {
  if (!depends_on(offset, variable)) return 0;
  // An upsampled index stands still for a few steps.
  for (int64_t steps = 1; steps <= 64; steps *= 2) {
    const int64_t moved = estimate(substitute(offset, {{variable, steps}}) - offset);
    if (moved != 0) return std::abs(static_cast<double>(moved)) / steps;
  }
  return 0;
}

/// Positions of the axes by falling stride. Those whose stride is 0 stay where they are.
Axes by_stride(const std::vector<double>& strides) {
  Axes order = sequence(0, strides.size());
  Axes moving = order;
  std::erase_if(moving, [&](int axis) { return strides[axis] == 0; });
  Axes sorted = moving;
  std::ranges::stable_sort(sorted, std::greater(), [&](int axis) { return strides[axis]; });
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

std::vector<Axis> by_stride(std::vector<Axis> axes, const Sym& offset) {
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  return picked(axes, by_stride(transformed(
                          axes, [&](const Axis& axis) { return stride(offset, axis.variable); })));
}

const Index& index_for_layout(const Read& read) {
  return read.likely_index.empty() ? read.index : read.likely_index;
}

/// The offset whose locality matters most to a stage.
Sym leading_offset(const Stage& stage, const std::vector<Storage>& storages) {
  check_for_interrupt();
  if (stage.has_tiles()) return linearize(variables_of(stage.axes), extents_of(stage.axes));
  const auto weight = [&](const Read& read) {
    const Storage& storage = storages[read.storage];
    // A tensor tells nothing of the order of the axes that it is broadcast along.
    const auto moves = [&](const Axis& axis) {
      return std::ranges::any_of(index_for_layout(read),
                                 [&](const Sym& x) { return depends_on(x, axis.variable); });
    };
    return std::tuple(
        read.in_reduction, read.in_reduction ? std::ranges::count_if(stage.axes, moves) : 0,
        estimate(product(storage.type.shape)), storage.role == Storage::Role::Temporary);
  };
  const auto lead = std::ranges::max_element(stage.reads, {}, weight);
  if (lead == stage.reads.end()) return 0;
  return storages[lead->storage].offset(index_for_layout(*lead));
}

/// Whether a stage only stores short runs in another order, as in packing a matrix. Jumps then cost
/// less among its writes, which nothing waits for, than among its reads. A run may be gathered.
bool is_copy_of_runs(const Stage& stage, const LoopOrder& order, const Sym& read) {
  const auto* view = stage.writes[0].value.node().as<prim::View>();
  return !stage.anchor && view && view->stored && !order.axes.empty() &&
         (by_stride(order.axes, read).back() == order.axes.back() ||
          provably_le(order.axes.back().extent, kLongestGatheredRun));
}

/// The strides, in the leading offset, of the axes of what a stage reads or writes at `index`.
std::vector<double> inherited_strides(const Stage& stage, const Index& index, const Sym& lead) {
  return transformed(index, [&](const Sym& position) {
    // Several of the stage's axes may make up one of the result's; the finest decides.
    double finest = 0;
    for (const Axis& axis : stage.axes) {
      const double own = stride(position, axis.variable);
      const double inherited = own == 0 ? 0 : stride(lead, axis.variable) / own;
      if (inherited != 0 && (finest == 0 || inherited < finest)) finest = inherited;
    }
    return finest;
  });
}

/// What a stage enlarges into a tensor whose layout is fixed takes that layout, so that any
/// transposing is done on the smaller tensor.
void spread_layouts_backwards(Stages& stages) {
  std::vector<Storage>& storages = stages.storages;
  std::vector<bool> is_from_matmul(storages.size());
  for (const Stage& stage : stages.stages) {
    if (stage.has_tiles()) is_from_matmul[stage.writes[0].storage] = true;
  }
  for (auto stage = stages.stages.rbegin(); stage != stages.stages.rend(); ++stage) {
    if (stage->is_control() || stage->has_tiles() || stage->writes.size() > 1) continue;
    const Write& write = stage->writes[0];
    if (storages[write.storage].order.empty()) continue;
    const Sym written = storages[write.storage].offset(write.destination);
    for (const Read& read : stage->reads) {
      Storage& source = storages[read.storage];
      if (!source.order.empty() || is_from_matmul[read.storage] ||
          estimate(product(source.type.shape)) * 2 > estimate(product(extents_of(stage->axes)))) {
        continue;
      }
      source.order = by_stride(inherited_strides(*stage, read.index, written));
    }
  }
}

/// The padded copy that a convolution reads has the channels last, even if its source doesn't.
void put_channels_last(const Stage& stage, std::vector<Storage>& storages) {
  if (!stage.matmul() || stage.reduction.size() < 2 ||
      estimate(stage.reduction.back().extent) < kFewestChannelsToPutLast)
    return;
  for (const Read& read : stage.reads) {
    Storage& image = storages[read.storage];
    const auto channels = std::ranges::find_if(
        read.index, [&](const Sym& x) { return slope(x, stage.reduction.back().variable) == 1; });
    if (!read.in_reduction || !image.order.empty() || channels == read.index.end()) continue;
    const Axes last{static_cast<int>(channels - read.index.begin())};
    image.order = joined(other_axes(last, read.index.size()), last);
  }
}

}  // namespace

void choose_layouts(Stages& stages) {
  const auto keep_row_major = [](Storage& storage) {
    storage.order = sequence(0, storage.type.shape.size());
  };
  for (Storage& storage : stages.storages) {
    if (storage.role != Storage::Role::Temporary) keep_row_major(storage);
  }
  for (const auto& [value, id] : stages.storage_of) {
    const auto* view = value.node().as<prim::View>();
    if (view && view->stored) keep_row_major(stages.storages[id]);
  }
  for (const Stage& stage : stages.stages) {
    if (!stage.is_control()) continue;
    for (const StorageId id : stage.storages()) keep_row_major(stages.storages[id]);
  }
  spread_layouts_backwards(stages);
  const auto lay_out_results = [&](const Stage& stage) {
    for (const Write& write : stage.writes) {
      Axes& order = stages.storages[write.storage].order;
      if (!order.empty()) continue;
      order =
          by_stride(inherited_strides(stage, write.index, leading_offset(stage, stages.storages)));
    }
  };
  // Of the stages that write one concatenation, a matmul is the one that can't adapt.
  for (const Stage& stage : stages.stages) {
    if (stage.has_tiles()) lay_out_results(stage);
  }
  for (const Stage& stage : stages.stages) put_channels_last(stage, stages.storages);
  std::ranges::for_each(stages.stages, lay_out_results);
}

void stagger_slices(Stages& stages) {
  std::vector<bool> is_exposed(stages.storages.size());
  for (const Stage& stage : stages.stages) {
    for (const StorageId id : stage.storages())
      is_exposed[id] = is_exposed[id] || stage.is_control() || stage.is_ordered();
  }
  for (const Stage& stage : stages.stages) {
    if (stage.writes.size() < 2 || stage.is_control()) continue;
    std::map<StorageId, std::vector<Sym>> slices;
    const auto touch = [&](StorageId id, const Index& index) {
      const Axes& order = stages.storages[id].order;
      if (!order.empty() && index[order[0]].is_constant() && !contains(slices[id], index[order[0]]))
        slices[id].push_back(index[order[0]]);
    };
    for (const Read& read : stage.reads) touch(read.storage, read.index);
    for (const Write& write : stage.writes) touch(write.storage, write.destination);
    for (const auto& [id, touched] : slices) {
      Storage& storage = stages.storages[id];
      const bool is_own =
          storage.role == Storage::Role::Temporary || storage.role == Storage::Role::Scratch;
      const int64_t element = size_of(storage.type.dtype);
      if (is_own && !is_exposed[id] && touched.size() > kWaysOfCache &&
          product(part(storage.held(), 1)) * element % kConflictingStride == 0)
        storage.gap = kCacheLine / element;
    }
  }
}

LoopOrder loop_order(const Stage& stage, const std::vector<Storage>& storages,
                     bool is_reproducible) {
  if (stage.is_control()) return {};
  const Write& write = stage.writes[0];
  const Sym lead = leading_offset(stage, storages);
  const Sym offset =
      stage.anchor || write.piece ? lead : storages[write.storage].offset(write.destination);
  LoopOrder order{by_stride(stage.axes, offset), by_stride(stage.reduction, offset)};
  if (is_copy_of_runs(stage, order, lead)) {
    order.axes = joined(by_stride(part(order.axes, 0, order.axes.size() - 1), lead),
                        std::array{order.axes.back()});
  }
  if (stage.has_tiles() || order.reduction.empty()) return order;
  if (is_reproducible) {
    order.reduction = stage.reduction;
    std::erase_if(order.reduction, [](const Axis& axis) { return axis.extent == 1; });
    order.reduces_rows = estimate(order.reduction.back().extent) >= kShortestReproducibleRow;
    return order;
  }
  const Axis& innermost = order.reduction.back();
  if (order.axes.empty()) {
    order.reduces_rows = true;
    return order;
  }
  const Axis& across = order.axes.back();
  const double along_row = stride(offset, innermost.variable);
  const double to_next_row = stride(offset, across.variable);
  // Windows that lie this close together come in one or two vectors across them.
  const bool has_close_windows =
      to_next_row <= kClosestWindows && estimate(across.extent) >= estimate(innermost.extent);
  order.reduces_rows =
      along_row < to_next_row && estimate(innermost.extent) >= kShortestRow && !has_close_windows;
  return order;
}

}  // namespace ingot::plan
