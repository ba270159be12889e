// A band of the last stage's result needs a band of the stage before, and so on. Where windows
// overlap, so do those bands, and what they share is computed twice. A cost model weighs that
// against the traffic that is saved.
#include "plan/bands.hpp"

#include <bit>
#include <cmath>
#include <span>

#include "base/vectors.hpp"
#include "plan/reach.hpp"

namespace ingot::plan {
namespace {

constexpr size_t kLongestChain = 4;
constexpr int64_t kTallestBand = 32;

/// For a byte that is written to the last level of cache and read back; and one that is only read.
constexpr double kCyclesForSpilledByte = 0.2;
constexpr double kCyclesForFetchedByte = 0.05;
/// Threads finish unevenly, by a part of a band, and a matmul with few rows has short tiles.
constexpr double kBandsLost = 0.25;
constexpr double kRowsLost = 0.5;
constexpr double kRowsToHideLatency = 6;

/// A dimension that is all of a stage's outermost loop, around several more, is taken for a batch
/// of 1.
double typical_in(const Group& group, const Sym& x) {
  const std::vector<Axis>& loops = group.orders[0].axes;
  const bool has_batch =
      loops.size() > 2 && loops[0].extent.atom() && loops[0].extent.atom()->is_variable();
  return static_cast<double>(
      estimate_for_image(has_batch ? substitute(x, {{loops[0].extent, 1}}) : x));
}

struct BandPlan {
  size_t length = 1;
  Bands bands;
  /// For each stage but the last, the part of its result that is held.
  std::vector<Region> held;
  double cycles_saved = 0;
};

class BandPlanner {
 public:
  BandPlanner(std::span<const Group> chain, const std::vector<Storage>& storages, const Core& core)
      : chain_(chain), storages_(storages), core_(core) {}

  /// The outermost axis that can be cut is cut into bands, or into single slices whose next is.
  BandPlan best() const {
    const std::vector<Axis>& loops = chain_.back().orders[0].axes;
    BandPlan whole{chain_.size()};
    for (size_t i = 0; i < chain_.size(); ++i) {
      whole.bands.regions.push_back({Index(stage(i).axes.size()), extents_of(stage(i).axes)});
      if (i + 1 < chain_.size())
        whole.held.push_back({Index(result(i).type.shape.size()), result(i).type.shape});
    }
    BandPlan best;
    for (size_t loop = 0; loop + 1 < loops.size() && whole.bands.axes.size() < 2; ++loop) {
      const std::optional<BandPlan> slices = cut(whole, loops[loop], 1);
      if (!slices) continue;
      const std::optional<int64_t> extent = loops[loop].extent.constant();
      for (int64_t height = 1;
           height <= std::min<double>(typical(loops[loop].extent), kTallestBand); ++height) {
        // Bands of one size keep a fixed shape's loops fixed.
        if (extent ? *extent % height != 0 : !std::has_single_bit<uint64_t>(height)) continue;
        BandPlan plan = cut(whole, loops[loop], height).value();
        plan.cycles_saved = cycles_saved(plan);
        if (plan.cycles_saved > best.cycles_saved) best = std::move(plan);
      }
      whole = *slices;
    }
    return best;
  }

 private:
  double typical(const Sym& x) const { return typical_in(chain_.back(), x); }
  const Stage& stage(size_t i) const { return *chain_[i].stages[0]; }
  const Storage& result(size_t i) const { return storages_[stage(i).writes[0].storage]; }

  std::optional<BandPlan> cut(BandPlan plan, const Axis& along, int64_t height) const {
    Bands& bands = plan.bands;
    const Axis band =
        axes_over({ceil_div(along.extent, height)}, fmt::format("band{}.", bands.axes.size()))[0];
    bands.axes.push_back(band);
    Sym first = band.variable * height;
    Sym extent =
        height == 1 || along.extent.is_constant() ? height : min(along.extent - first, height);
    int axis = std::ranges::find(stage(chain_.size() - 1).axes, along) -
               stage(chain_.size() - 1).axes.begin();
    for (size_t i = chain_.size() - 1;; --i) {
      Region& region = bands.regions[i];
      // Vectors and panels run along the innermost loop, and must start where it does.
      const std::vector<Axis>& loops = chain_[i].orders[0].axes;
      const Axis& own = stage(i).axes[axis];
      if (region.extents[axis] != own.extent || loops.empty() || loops.back() == own)
        return std::nullopt;
      region.first[axis] = first;
      region.extents[axis] = extent;
      if (i == 0) return plan;

      const std::optional<Reach> reach =
          reach_of(stage(i), stage(i).axes[axis].variable, stage(i - 1));
      if (!reach) return std::nullopt;
      const Sym whole = stage(i - 1).axes[reach->producer].extent;
      first = first * reach->step + reach->low;
      extent = min((extent - 1) * reach->step + reach->high - reach->low + 1, whole);
      // At a border the band moves inside, so that all have one size.
      if (!provably_le(0, first) || !provably_le(first + extent, whole)) {
        const Sym origin =
            Sym::index(fmt::format("origin{}", bands.origins.size()), whole - extent + 1);
        bands.origins.emplace_back(origin, min(max(first, 0), whole - extent));
        first = origin;
      }
      plan.held[i - 1].first[reach->axis] = first;
      plan.held[i - 1].extents[reach->axis] = bands.in_first(extent);
      axis = reach->producer;
    }
  }

  double cycles_saved(const BandPlan& plan) const {
    const double cache = core_.level2_cache_bytes;
    const double bands = typical(product(extents_of(plan.bands.axes)));
    double saved = 0;
    double scratch = 0;
    double weights = 0;
    for (size_t i = 0; i < chain_.size(); ++i) {
      const Shape& extents = plan.bands.regions[i].extents;
      const double share = typical(product(extents)) / typical(product(extents_of(stage(i).axes)));
      const double rows =
          stage(i).matmul()
              ? typical(product(part(extents, stage(i).matmul()->batch_rank, extents.size() - 1)))
              : HUGE_VAL;
      const double slowdown = std::max(1 + kRowsLost / rows, kRowsToHideLatency / rows);
      saved -= cycles_of(stage(i)) * (bands * share * slowdown - 1 + kBandsLost / bands);
      for (const Read& read : stage(i).reads) {
        if (storages_[read.storage].role == Storage::Role::Weight ||
            is_shared_by_bands(read, stage(i), extents))
          weights += typical(storages_[read.storage].bytes());
      }
      if (i + 1 == chain_.size()) break;
      const double bytes = typical(result(i).bytes());
      scratch += bytes * share;
      saved += bytes * kCyclesForSpilledByte * std::clamp(bytes / cache - 0.25, 0.0, 1.0);
    }
    if (scratch > cache / 2) return 0;
    if (scratch + weights <= cache) return saved;
    // A size that turns out small would leave all those weights to one thread.
    return product(extents_of(plan.bands.axes)).is_constant()
               ? saved - weights * (bands - 1) * kCyclesForFetchedByte
               : 0;
  }

  /// Whether a sum reads all of that tensor for each band, as a matmul does its panels.
  static bool is_shared_by_bands(const Read& read, const Stage& stage, const Shape& extents) {
    return read.in_reduction && std::ranges::all_of(sequence(0, extents.size()), [&](int axis) {
             const auto moves = [&](const Sym& x) {
               return depends_on(x, stage.axes[axis].variable);
             };
             return extents[axis] == stage.axes[axis].extent ||
                    std::ranges::none_of(read.index, moves);
           });
  }

  double cycles_of(const Stage& stage) const {
    const double steps = typical(product(extents_of(stage.reduction))) /
                         (stage.matmul() && stage.matmul()->widens ? 2 : 1);
    // A matmul with few columns takes as long as one with a whole vector of them.
    const double unused =
        stage.matmul() ? std::max(core_.lanes(DType::F32) / typical(stage.axes.back().extent), 1.0)
                       : 1;
    return unused * typical(product(extents_of(stage.axes))) * (steps + stage.nodes.size()) /
           (core_.lanes(DType::F32) * core_.multiply_adds_in_cycle);
  }

  std::span<const Group> chain_;
  const std::vector<Storage>& storages_;
  const Core& core_;
};

/// For each storage, the groups that read or write it.
std::vector<std::vector<size_t>> find_users(const std::vector<Group>& groups, size_t storages) {
  std::vector<std::vector<size_t>> users(storages);
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Stage* stage : groups[i].stages) {
      for (const StorageId id : stage->storages()) {
        if (users[id].empty() || users[id].back() != i) users[id].push_back(i);
      }
    }
  }
  return users;
}

/// Only neighbours can share bands, and a layer often prepares its weights between two large
/// stages. So a group waits until just before the only one that reads its result, if all that comes
/// between is smaller.
void close_gaps(std::vector<Group>& groups, const std::vector<Storage>& storages) {
  const std::vector<std::vector<size_t>> users = find_users(groups, storages.size());
  const auto result_of = [](const Group& group) { return group.stages.back()->writes[0].storage; };
  const auto is_plain = [](const Group& group) {
    return std::ranges::all_of(group.stages, &Stage::takes_regions);
  };
  // It maps places to the positions that the groups had at first.
  std::vector<int> order = sequence(0, groups.size());
  for (size_t i = groups.size(); i-- > 0;) {
    if (!is_plain(groups[i]) || groups[i].stages.size() > 1 || groups[i].stages[0]->condition)
      continue;
    const Stage& stage = *groups[i].stages[0];
    const StorageId id = result_of(groups[i]);
    if (users[id].size() != 2 || users[id][0] != i ||
        std::ranges::count(stage.writes, id, &Write::storage) != stage.writes.size())
      continue;
    const auto size_of_result = [&](const Group& x) {
      return typical_in(x, storages[result_of(x)].bytes());
    };
    const auto can_pass = [&](const Group& other) {
      const auto feeds_it = [&](const Stage* x) {
        return std::ranges::any_of(x->writes, [&](const Write& write) {
          return contains(stage.storages(), write.storage);
        });
      };
      // It may be the copy that an update in place skips, if nothing reads the input later.
      const auto shares_an_input = [&](const Stage* x) {
        return std::ranges::any_of(x->reads, [&](const Read& read) {
          return storages[read.storage].role == Storage::Role::Input &&
                 contains(stage.storages(), read.storage);
        });
      };
      return is_plain(other) && size_of_result(other) < size_of_result(groups[i]) &&
             std::ranges::none_of(other.stages, feeds_it) &&
             std::ranges::none_of(other.stages, shares_an_input);
    };
    auto place = order.begin() + i + 1;
    while (*place != users[id][1] && can_pass(groups[*place])) ++place;
    if (*place == users[id][1]) std::rotate(order.begin() + i, order.begin() + i + 1, place);
  }
  groups = picked(groups, order);
}

/// For each group, whether it may take its input a band at a time from the one before.
std::vector<bool> find_links(const std::vector<Group>& groups, const std::vector<Storage>& storages,
                             const Core& core) {
  const std::vector<std::vector<size_t>> users = find_users(groups, storages.size());
  const auto takes_regions = [](const Group& group) {
    const Stage& stage = *group.stages[0];
    return group.stages.size() == 1 && stage.takes_regions() && !stage.condition;
  };
  std::vector<bool> links(groups.size());
  for (size_t i = 1; i < groups.size(); ++i) {
    if (!takes_regions(groups[i - 1]) || !takes_regions(groups[i])) continue;
    const std::vector<Write>& writes = groups[i - 1].stages[0]->writes;
    const StorageId id = writes[0].storage;
    links[i] = storages[id].role == Storage::Role::Temporary &&
               users[id] == std::vector{i - 1, i} &&
               8 * typical_in(groups[i], storages[id].bytes()) > core.level2_cache_bytes &&
               std::ranges::count(writes, id, &Write::storage) == writes.size() &&
               std::ranges::count(groups[i].stages[0]->writes, id, &Write::storage) == 0;
  }
  return links;
}

}  // namespace

std::vector<Group> group_bands(std::vector<Group> groups, Stages& stages, const Core& core) {
  close_gaps(groups, stages.storages);
  const std::vector<bool> links = find_links(groups, stages.storages, core);
  // The best way to group all from each position on: its first chain, and what it saves in all.
  std::vector<BandPlan> plans(groups.size());
  std::vector<double> saved(groups.size() + 1);
  for (size_t i = groups.size(); i-- > 0;) {
    saved[i] = saved[i + 1];
    for (size_t end = i + 2; end <= std::min(i + kLongestChain, groups.size()) && links[end - 1];
         ++end) {
      BandPlan plan =
          BandPlanner(std::span(groups).subspan(i, end - i), stages.storages, core).best();
      if (plan.length == 1 || plan.cycles_saved + saved[end] <= saved[i]) continue;
      saved[i] = plan.cycles_saved + saved[end];
      plans[i] = std::move(plan);
    }
  }

  std::vector<Group> joined_groups;
  for (size_t i = 0; i < groups.size(); i += plans[i].length) {
    Group& group = joined_groups.emplace_back(std::move(groups[i]));
    for (size_t next = 1; next < plans[i].length; ++next) {
      Storage& storage = stages.storages[group.stages.back()->writes[0].storage];
      storage.role = Storage::Role::Scratch;
      storage.band = plans[i].held[next - 1];
      group.stages.push_back(groups[i + next].stages[0]);
      group.orders.push_back(groups[i + next].orders[0]);
      group.bands = plans[i].bands;
    }
  }
  return joined_groups;
}

}  // namespace ingot::plan
