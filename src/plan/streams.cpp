#include "plan/streams.hpp"

#include <set>
#include "base/vectors.hpp"

namespace ingot::plan {
namespace {

constexpr int kLongestStream = 32;
/// Rounds cost instructions, so they must save more than this share of the peak, and these bytes.
constexpr int64_t kPeakSlackShare = 16;
constexpr int64_t kPeakSlackBytes = 256;

int64_t rounded_down(int64_t a, int64_t b) { return (Sym(a) / b).constant_term(); }

class StreamPlanner {
 public:
  StreamPlanner(const std::vector<Group>& groups, const std::vector<Storage>& storages)
      : groups_(groups),
        storages_(storages),
        users_(storages.size()),
        writers_(storages.size()),
        live_(groups.size()),
        born_(groups.size()) {
    for (int i = 0; i < groups.size(); ++i) {
      for (const Stage* stage : groups[i].stages) {
        for (const Write& write : stage->writes) ++writers_[write.storage];
        for (const StorageId id : stage->storages()) users_[id].insert(i);
      }
    }
    std::vector<int64_t> growth(groups.size() + 1);
    for (StorageId id = 0; id < storages.size(); ++id) {
      if (storages[id].role != Storage::Role::Temporary || users_[id].empty()) continue;
      born_[*users_[id].begin()] += bytes_of(id);
      growth[*users_[id].begin()] += bytes_of(id);
      growth[*users_[id].rbegin() + 1] -= bytes_of(id);
    }
    std::partial_sum(growth.begin(), growth.end() - 1, live_.begin());
  }

  std::vector<Stream> plan() const {
    const int count = groups_.size();
    const auto peaks =
        transformed(sequence(0, count), [&](int last) { return peaks_of_streams_up_to(last); });
    std::vector<int64_t> lowest(count + 1, INT64_MAX);
    lowest[0] = 0;
    for (int end = 1; end <= count; ++end) {
      for (int length = 1; const int64_t peak : peaks[end - 1])
        lowest[end] = std::min(lowest[end], std::max(lowest[end - length++], peak));
    }

    const int64_t limit =
        lowest[count] + std::max(lowest[count] / kPeakSlackShare, kPeakSlackBytes);
    // For each start of the graph, the fewest groups in streams, and the length of the last.
    std::vector<std::pair<int, int>> best(count + 1, {count + 1, 1});
    best[0].first = 0;
    for (int end = 1; end <= count; ++end) {
      for (int length = 1; length <= peaks[end - 1].size(); ++length) {
        if (peaks[end - 1][length - 1] <= limit)
          best[end] =
              std::min(best[end], {best[end - length].first + (length > 1 ? length : 0), length});
      }
    }
    std::vector<Stream> streams;
    for (int end = count; end > 0; end -= best[end].second) {
      Stream stream{end};
      while (best[end].second > 1 && stream.members.size() < best[end].second) extend(stream);
      if (!stream.members.empty()) streams.insert(streams.begin(), std::move(stream));
    }
    return streams;
  }

 private:
  int64_t bytes_of(StorageId id) const { return estimate(storages_[id].bytes()); }
  const Stage& stage(int group) const { return *groups_[group].stages[0]; }

  /// For streams of 1, 2... groups.
  std::vector<int64_t> peaks_of_streams_up_to(int last) const {
    std::vector<int64_t> peaks;
    int64_t born_later = 0;
    for (Stream stream{last + 1};
         stream.members.size() < kLongestStream && stream.first_group > 0 && extend(stream);) {
      int64_t peak = live_[stream.first_group] + born_later;
      for (const auto& [id, window] : stream.windows) peak += window.bytes() - bytes_of(id);
      peaks.push_back(peak);
      born_later += born_[stream.first_group];
    }
    return peaks.empty() ? std::vector{live_[last]} : peaks;
  }

  /// The outermost axis in memory that has more than one position.
  static int outermost_axis(const Storage& storage) {
    const auto found = std::ranges::find_if(
        storage.order, [&](int axis) { return storage.type.shape[axis] != 1; });
    return found == storage.order.end() ? -1 : *found;
  }

  /// The stage's axis that counts the rows of its result, if it can compute one of them alone.
  std::optional<int> axis_of_rows(int group) const {
    const Stage& own = stage(group);
    const std::vector<Axis>& loops = groups_[group].orders[0].axes;
    if (groups_[group].stages.size() > 1 || !own.takes_regions() || own.writes.size() > 1 ||
        loops.empty())
      return std::nullopt;
    const Storage& result = storages_[own.writes[0].storage];
    const int outermost = outermost_axis(result);
    if (outermost < 0 || !result.bytes().is_constant()) return std::nullopt;
    const auto axis =
        std::ranges::find(own.axes, own.writes[0].destination[outermost], &Axis::variable);
    if (axis == own.axes.end() || *axis == loops.back() ||
        axis->extent != result.type.shape[outermost])
      return std::nullopt;
    return axis - own.axes.begin();
  }

  /// Adds the group before the stream's first, to compute each row as late as the others allow.
  bool extend(Stream& stream) const {
    const int group = stream.first_group - 1;
    const std::optional<int> axis = axis_of_rows(group);
    if (!axis) return false;
    const StorageId id = stage(group).writes[0].storage;
    Stream::Member member{*axis, stream.members.empty() ? 1 : 0,
                          stream.members.empty() ? 0 : INT64_MAX};
    int64_t first_read = INT64_MAX;
    for (int later = group; Stream::Member& reader : stream.members) {
      if (!contains(transformed(stage(++later).reads, std::mem_fn(&Read::storage)), id)) continue;
      const std::optional<Reach> reach =
          reach_of(stage(later), stage(later).axes[reader.axis].variable, stage(group));
      if (!reach || reach->producer != *axis ||
          (member.period > 0 && member.period != reader.period * reach->step))
        return false;
      member.period = reader.period * reach->step;
      member.delay = std::min(member.delay, (reader.delay + 1) * reach->step - 1 - reach->high);
      first_read = std::min(first_read, reach->low - reader.delay * reach->step);
      reader.reaches[id] = *reach;
    }
    const int64_t rows = stage(group).axes[*axis].extent.constant_term();
    if (member.period == 0 || member.period > rows) return false;

    stream.first_round = std::min(stream.first_round, rounded_down(member.delay, member.period));
    stream.end_round =
        std::max(stream.end_round, rounded_down(rows - 1 + member.delay, member.period) + 1);
    stream.members.insert(stream.members.begin(), member);
    stream.first_group = group;
    const int64_t first = std::min(first_read, -member.delay);
    const Stream::Window window{outermost_axis(storages_[id]), bytes_of(id) / rows, member.period,
                                first, -member.delay - first};
    const bool stays_inside =
        first_read < INT64_MAX && writers_[id] == 1 && *users_[id].rbegin() <= stream.last_group();
    if (stays_inside && storages_[id].role == Storage::Role::Temporary &&
        window.bytes() < bytes_of(id))
      stream.windows[id] = window;
    return true;
  }

  const std::vector<Group>& groups_;
  const std::vector<Storage>& storages_;
  /// The groups that touch each storage, and how many write it.
  std::vector<std::set<int>> users_;
  std::vector<int> writers_;
  /// For each group, the bytes of the temporaries that exist then, and of those that are new.
  std::vector<int64_t> live_;
  std::vector<int64_t> born_;
};

}  // namespace

std::vector<Stream> plan_streams(const std::vector<Group>& groups, std::vector<Storage>& storages) {
  std::vector<Stream> streams = StreamPlanner(groups, storages).plan();
  for (const Stream& stream : streams) {
    for (const auto& [id, window] : stream.windows) {
      Storage& storage = storages[id];
      storage.band = {Index(storage.type.shape.size()), storage.type.shape};
      storage.band->extents[window.axis] = window.kept + window.period;
    }
  }
  return streams;
}

}  // namespace ingot::plan
