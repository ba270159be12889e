#include "rewrite/weights/grouped_panels.hpp"

#include <numeric>

#include "ops/bytes.hpp"
#include "rewrite/panels.hpp"

namespace ingot {
namespace {

/// The parts from kWeightCodes on, as [groups, steps, bytes of a lane, n] and [groups, n]. Those
/// that the format lacks are null.
Values parts_by_column(const BlockWeights& weights, int in_lane) {
  const Value codes = move_axis(weights.codes, 0, -1);
  Values parts{reshape(codes, {codes.dim(0), codes.dim(1) / in_lane, in_lane, codes.dim(2)}),
               weights.scales, weights.offsets};
  if (weights.format.groups_in_superblock)
    parts = joined(parts, Values{weights.super_scales, weights.super_offsets});
  for (Value& x : std::span(parts).subspan(1)) x = x ? transpose(x, {1, 0}) : x;
  return parts;
}

GroupedOperand operand_of_part(int part) { return GroupedOperand(kWeightCodes + part); }

/// Weights that are chosen as the model runs keep their parts apart, as each has its own stack.
bool fit_records(const BlockFormat& format, const Values& parts) {
  return std::ranges::all_of(sequence(0, parts.size()), [&](int i) {
    return !parts[i] ||
           (parts[i].node().is_fixed &&
            (i == 0 || parts[i].dtype() == type_in_record(format, operand_of_part(i))));
  });
}

void store_apart(Values& parts, int width) {
  const Shape steps = part(parts[0].shape(), 0, 2);
  parts[0] = through_panels(parts[0], {}, steps, {parts[0].dim(2)}, width);
  for (Value& x : std::span(parts).subspan(1))
    x = x ? through_panels(x, {}, {x.dim(0)}, {}, width) : x;
}

/// One part's share of each record.
class RecordField {
 public:
  /// `part` is [groups, steps, elements of a lane, n], and a record has so many of its groups.
  RecordField(Value part, int groups, int width)
      : part_(part), within_{groups, part.dim(1), width, part.dim(2)} {}

  int64_t bytes() const { return product(within_).constant_term() * size_of(part_.dtype()); }

  /// Its bytes as [panels, records, lines, ...`line`].
  Value contents(const Sym& records, const Shape& line) const {
    const Shape outer{ceil_div(part_.dim(3), within_[2]), records};
    const auto source = [&](const Index& i) {
      return Index{i[1] * within_[0] + i[2], i[3], i[5], i[0] * within_[2] + i[4]};
    };
    const Value each = view(part_, joined(outer, within_), source, Scalar(part_.dtype(), 0));
    // Scales are turned while their elements are whole, which is far quicker than byte by byte.
    const bool are_codes = part_.dtype() == DType::U8 && within_.back() == line.back();
    return reshape(are_codes ? each : to_bytes(stored(each)),
                   joined(outer, Shape{bytes() / product(line)}, line));
  }

  /// The part again, with the bytes of its elements last. They start at `first` in each record.
  Value read_from(Value records, int64_t first) const {
    const int size = size_of(part_.dtype());
    return view(records, joined(part_.shape(), Shape{size}), [&](const Index& i) {
      const Index inner{i[0] % within_[0], i[1], i[3] % within_[2], i[2]};
      return Index{i[3] / within_[2], i[0] / within_[0],
                   first + linearize(inner, within_) * size + i[4]};
    });
  }

 private:
  Value part_;
  Shape within_;
};

/// A core reads one stream from memory a tenth faster than codes and scales apart. A record has the
/// codes last, so that all is read in order. Returns its size.
int store_in_records(const BlockFormat& format, Values& parts, int width) {
  std::vector<int> order = sequence(0, parts.size());
  std::ranges::reverse(order);
  std::erase_if(order, [&](int i) { return !parts[i]; });
  const int groups = groups_in_record(format);
  const auto fields = transformed(order, [&](int i) {
    return RecordField(i == 0 ? parts[i] : unsqueeze(parts[i], {1, 2}),
                       groups / groups_sharing(format, operand_of_part(i)), width);
  });
  const Sym count = ceil_div(parts[0].dim(0), groups);
  const int64_t in_lane = parts[0].dim(2).constant_term();
  int64_t in_line = width * in_lane;
  for (const RecordField& field : fields) in_line = std::gcd(in_line, field.bytes());
  const Shape line{in_line / std::gcd(in_line, in_lane), std::gcd(in_line, in_lane)};
  const auto contents = [&](const RecordField& x) { return x.contents(count, line); };
  const Value lines = stored(concat(transformed(fields, contents), 2));
  const Value records = reshape(lines, {lines.dim(0), count, lines.dim(2) * in_line});
  int64_t first = 0;
  for (int i = 0; const RecordField& field : fields) {
    const Value bytes = field.read_from(records, std::exchange(first, first + field.bytes()));
    const int which = order[i++];
    parts[which] = which == 0 ? squeeze(bytes, {-1}) : squeeze(bytes, {1, 2});
  }
  return first;
}

}  // namespace

GroupedPanels grouped_panels(const BlockWeights& weights, int in_lane, int width) {
  GroupedPanels panels{parts_by_column(weights, in_lane)};
  Values& parts = panels.operands;
  const auto shapes = transformed(parts, [](Value x) { return x ? x.shape() : Shape(); });
  // Each field is a multiple of the width, which so keeps the floats aligned.
  if (width > 1 && width % size_of(weights.format.scale_type) == 0 &&
      fit_records(weights.format, parts)) {
    panels.record_bytes = store_in_records(weights.format, parts, width);
  } else {
    store_apart(parts, width);
  }
  parts[0] = reshape(parts[0], {shapes[0][0], shapes[0][1] * in_lane, shapes[0][3]});
  for (size_t i = 1; i < parts.size(); ++i) {
    if (!parts[i]) parts[i] = full(parts[0].graph(), shapes[i - 1], {DType::F32, 0});
  }
  return panels;
}

}  // namespace ingot
