#include "schedule/micro/gather.hpp"

#include "base/vectors.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;

/// The fewest lanes that a core moves at once.
constexpr int kShortestVector = 4;
/// A loop around a run costs as much as a few moves, so up to this many are written out.
constexpr int64_t kMostFlatMoves = 12;

/// Such a test holds everywhere if it does at the first and at the last position.
bool moves_with_one_axis(const Sym& test, const std::vector<Axis>& axes) {
  const auto slopes = transformed(axes, [&](const Axis& x) { return slope(test, x.variable); });
  return !contains(slopes, std::nullopt) && std::ranges::count(slopes, Sym(0)) + 1 >= slopes.size();
}

}  // namespace

void short_loop(Builder& b, const Sym& count, const std::function<void(const Sym&)>& step) {
  const Sym rounds = provably_le(count, 2 * kStepsInRound) ? 0 : count / kStepsInRound;
  const Sym rest = count - rounds * kStepsInRound;
  b.loop("round", rounds, [&](const Sym& round) {
    for (int i = 0; i < kStepsInRound; ++i) step(round * kStepsInRound + i);
  });
  if (!rest.is_constant())
    return b.loop("step", rest, [&](const Sym& i) { step(count - rest + i); });
  for (int i = 0; i < rest.constant_term(); ++i) step(count - rest + i);
}

RowGatherer::RowGatherer(const loops::Formula& operand, std::vector<Axis> reduction, int longest)
    : operand_(operand), reduction_(std::move(reduction)), longest_(longest) {
  std::erase_if(reduction_, [](const Axis& axis) { return axis.extent == 1; });
}

bool RowGatherer::lies_whole(const Sym& length) const {
  const std::vector<Axis> runs = coalesce(reduction_, operand_.expressions());
  return operand_.cost() == 1 && operand_.addresses().size() == 1 && runs.size() == 1 &&
         slope(operand_.addresses()[0].offset, runs[0].variable) == 1 && runs[0].extent == length;
}

bool RowGatherer::moves_whole_vectors() const {
  return !reduction_.empty() && reduction_.back().extent % longest_ == 0;
}

void RowGatherer::gather(Builder& b, const Point& row, const Put& put) const {
  const auto by_runs = [&] { gather(b, row, reduction_, 0, put); };
  const std::vector<Axis> runs = runs_of(reduction_);
  const std::optional<std::vector<Sym>> tests = tests_of_all(row, reduction_);
  if (!tests || runs.size() != 2 || !runs[0].extent.is_constant() ||
      !provably_le(runs[0].extent * ceil_div(runs[1].extent, longest_), kMostFlatMoves))
    return by_runs();
  const auto flat = [&] {
    for (int i = 0; i < runs[0].extent.constant_term(); ++i)
      copy(b, row.with(runs[0], i), {runs[1]}, i * runs[1].extent, longest_, put);
  };
  b.branch(*tests, flat, by_runs);
}

/// Where no padding is among them, the innermost two axes are copied as one, if they can be.
void RowGatherer::gather(Builder& b, const Point& point, const std::vector<Axis>& axes,
                         const Sym& position, const Put& put) const {
  if (axes.size() > 2 || (axes.size() == 2 && runs_of(axes).size() == 2)) {
    return b.loop("k", axes[0].extent, [&](const Sym& i) {
      gather(b, point.with(axes[0], i), part(axes, 1),
             position + i * product(extents_of(part(axes, 1))), put);
    });
  }
  const auto copy_with_padding = [&] {
    copy(b, point, axes, position, pads_along(axes) ? 1 : longest_, put);
  };
  const std::optional<std::vector<Sym>> tests = tests_of_all(point, axes);
  if (!tests) return copy_with_padding();
  b.branch(
      *tests, [&] { copy(b, point, runs_of(axes), position, longest_, put); }, copy_with_padding);
}

/// Copies the elements along `axes`, with the longest vectors that fit the innermost.
void RowGatherer::copy(Builder& b, const Point& point, std::vector<Axis> axes, const Sym& position,
                       int longest, const Put& put) const {
  if (axes.size() > 1) {
    return b.loop("k", axes[0].extent, [&](const Sym& i) {
      copy(b, point.with(axes[0], i), part(axes, 1),
           position + i * product(extents_of(part(axes, 1))), longest, put);
    });
  }
  const Axis run = take_innermost(axes);
  Sym done;
  for (int count = longest; count > 0; count = count > kShortestVector ? count / 2 : count > 1) {
    const loops::Lanes lanes = loops::Lanes::of(count);
    const Sym vectors = (run.extent - done) / count;
    short_loop(b, vectors, [&](const Sym& i) {
      const Point at = point.with(run, done + i * count + lanes.index);
      put(position + done + i * count,
          b.broadcast(instantiate(b, operand_, at.bindings(), lanes)[0], count));
    });
    done += vectors * count;
  }
}

/// Tests that hold if none of the elements along `axes` is padding, where a few can tell that.
std::optional<std::vector<Sym>> RowGatherer::tests_of_all(const Point& point,
                                                          const std::vector<Axis>& axes) const {
  const std::vector<Sym> tests = operand_.tests();
  if (!std::ranges::all_of(tests, [&](const Sym& x) { return moves_with_one_axis(x, axes); }))
    return std::nullopt;
  const Index last = transformed(axes, [](const Axis& x) { return x.extent - 1; });
  return joined(substitute(tests, point.bindings()),
                substitute(tests, point.with(axes, last).bindings()));
}

/// The axes, merged where nothing but the padding tells them apart.
std::vector<Axis> RowGatherer::runs_of(const std::vector<Axis>& axes) const {
  std::vector<Sym> expressions = operand_.expressions();
  expressions.erase(expressions.begin(), expressions.begin() + operand_.tests().size());
  return pads_along(axes) ? axes : coalesce(axes, expressions);
}

/// Whether there is padding along the innermost of these.
bool RowGatherer::pads_along(const std::vector<Axis>& axes) const {
  return !axes.empty() && std::ranges::any_of(operand_.tests(), [&](const Sym& x) {
    return depends_on(x, axes.back().variable);
  });
}

}  // namespace ingot::schedule
