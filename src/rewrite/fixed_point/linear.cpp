#include "rewrite/fixed_point/linear.hpp"

#include "ops/quantized/quantization.hpp"
#include "rewrite/fixed_point/constants.hpp"

namespace ingot::fixed_point {
namespace {

using Kind = Term::Kind;

constexpr double kWidestByte = 255;
/// Integers stay below this, so that a bias as large can be added to them.
constexpr double kLargestBound = 0x1p30 - 1;
constexpr double kLeastBoundOfEntries = 0x1p17;
/// An offset so many times as large as the terms, such as a mask's, would leave them too few bits.
constexpr double kMostOffsetOverTerms = 256;

Value in_float64(Value x) { return simplest(cast(compact(x), DType::F64)); }

Linear alone(Term term) { return {{term}, term.factor.literal({DType::F64, 0})}; }

std::optional<Linear> of_dequantization(const Node& node) {
  const Values& in = node.operands;
  if (node.as<composites::Dequantize>()->block_size > 0 || !is_byte(in[0].dtype()) ||
      in[2].dtype() != in[0].dtype())
    return std::nullopt;
  const Affine parts = affine_parts(node);
  const std::optional<double> zero = uniform_number(parts.zero_point);
  const double bound = zero ? std::max(Scalar::highest(in[0].dtype()).to_double() - *zero,
                                       *zero - Scalar::lowest(in[0].dtype()).to_double())
                            : kWidestByte;
  return alone({Kind::Bytes, less_zero_point(parts.stored, simplest(parts.zero_point)),
                in_float64(parts.scale), bound});
}

/// As of a camera's pixels, or a microphone's samples.
std::optional<Linear> of_conversion(const Node& node) {
  const auto* map = node.as<prim::Map>();
  if (!map || node.is_constant || map->function.steps.size() != 1 ||
      map->function.steps[0].op != ScalarOp::Cast)
    return std::nullopt;
  const Value x = node.operands[0];
  if (!is_integer(x.dtype()) || size_of(x.dtype()) > 2) return std::nullopt;
  return alone({Kind::Other, cast(x, DType::I32), x.literal({DType::F64, 1}),
                Scalar::highest(x.dtype()).to_double() + 1});
}

/// What a view makes of a constant that broadcasts to its operand.
Value constant_through(const prim::View& outer, Value x) {
  if (x.rank() == 0) return x;
  Index index = outer.index;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) index[axis] = 0;
  }
  const auto fill = outer.fill ? std::optional(Scalar(x.dtype(), 0)) : std::nullopt;
  return simplest(view(x, outer.shape, [&](const Index&) { return index; }, fill));
}

std::optional<Linear> through(const prim::View& outer, Linear x) {
  if (outer.fill &&
      (outer.fill->to_double() != 0 || uniform_number(x.offset) != 0 || x.low > 0 || x.high < 0))
    return std::nullopt;
  const auto seen = [&](Value y, double padding) {
    const auto fill = outer.fill ? std::optional(Scalar(y.dtype(), padding)) : std::nullopt;
    return view(y, outer.shape, [&](const Index&) { return outer.index; }, fill);
  };
  for (Term& term : x.terms) {
    // Where a view needs its operand in memory, that should be the bytes.
    const Values& in = term.integers.node().operands;
    const bool is_affine = term.integers.node().as<composites::LessZeroPoint>();
    const std::optional<double> zero = is_affine ? uniform_number(in[1]) : std::nullopt;
    term.integers =
        zero ? less_zero_point(seen(in[0], *zero), simplest(in[1])) : seen(term.integers, 0);
    term.factor = constant_through(outer, term.factor);
  }
  x.offset = constant_through(outer, x.offset);
  return x;
}

/// A constant without these axes of the value that it broadcasts to, if it is the same along them.
std::optional<Value> same_along(Value x, const Axes& axes) {
  if (x.rank() == 0) return x;
  return product(picked(x.shape(), axes)) == 1 ? std::optional(squeeze(x, axes)) : std::nullopt;
}

std::optional<Linear> summed(const Linear& x, const Axes& axes, int64_t count) {
  const std::optional<Value> offset = same_along(x.offset, axes);
  if (x.is_clamped() || x.terms.size() > 1 || !offset) return std::nullopt;
  const Term& term = x.terms[0];
  const std::optional<Value> factor = same_along(term.factor, axes);
  if (!factor) return std::nullopt;
  return Linear{{{Kind::Other, sum(term.integers, axes), simplest(*factor), term.bound * count}},
                simplest(*offset * count)};
}

/// The entries as whole numbers of at most `bound`, if that leaves them enough bits.
std::optional<Linear> in_integers(const Table& table, double bound) {
  const double unit = largest_magnitude(table.entries) / bound;
  if (bound < kLeastBoundOfEntries || !std::isnormal(unit)) return std::nullopt;
  const Value entries = cast(round(cast(table.entries, DType::F64) / unit), DType::I32);
  return alone(
      {Kind::Other, look_up(entries, table.bytes), entries.literal({DType::F64, unit}), bound});
}

/// The exponential of a difference of bytes comes from a table, and one division serves a row.
std::optional<Linear> softmax_of(const Linear& x, int axis) {
  constexpr int kBits = 30;
  const Term& term = x.terms[0];
  if (!x.is_plain() || term.kind != Kind::Bytes || !(uniform_number(term.factor) > 0) ||
      !term.integers.node().as<composites::LessZeroPoint>() ||
      !uniform_number(term.integers.node().operands[1]))
    return std::nullopt;
  const Value bytes = term.integers.node().operands[0];
  const Value gaps = reduce(bytes, ScalarOp::Max, {axis}, true) - bytes;
  const Value table = exp(-cast(iota(bytes.graph(), {256}, 0), DType::F64) * term.factor);
  const Value weights = look_up(cast(round(table * (1 << kBits)), DType::I32), gaps);
  const Value total = sum(cast(weights, DType::I64), {axis}, true);
  const Value share = map(total, [](Expr e) {
    return cast((int64_t{1} << 2 * kBits) / maximum(e, 1 << kBits), DType::I32);
  });
  const double one = 1 << (2 * kBits - 32);
  return alone({Kind::Other, mul_high(weights, share), bytes.literal({DType::F64, 1 / one}), one});
}

std::optional<Linear> added(Linear a, const Linear& b) {
  if (a.is_clamped() || b.is_clamped()) return std::nullopt;
  for (const Term& term : b.terms) {
    const auto same = std::ranges::find(a.terms, term.integers, &Term::integers);
    if (same == a.terms.end()) {
      a.terms.push_back(term);
    } else {
      same->factor = simplest(same->factor + term.factor);
    }
  }
  return a.plus(b.offset);
}

std::optional<Linear> multiplied(const Linear& a, const Linear& b) {
  if (!a.is_plain() || !b.is_plain()) return std::nullopt;
  const Term& x = a.terms[0];
  const Term& y = b.terms[0];
  return alone(
      {Kind::Other, x.integers * y.integers, simplest(x.factor * y.factor), x.bound * y.bound});
}

std::optional<Linear> clamped(Linear x, ScalarOp op, Value limit) {
  const std::optional<double> number = uniform_number(limit);
  if (!number || std::isnan(*number)) return std::nullopt;
  for (double* end : {&x.low, &x.high})
    *end = op == ScalarOp::Min ? std::min(*end, *number) : std::max(*end, *number);
  return x;
}

/// What a step of a map works on: a constant, or else a linear form, if it is that.
struct Slot {
  Value constant = {};
  std::optional<Linear> form = {};
};

std::optional<Linear> negated(const Linear& x) {
  return x.times(x.offset.literal({DType::F64, -1}));
}

std::optional<Linear> linear_step(ScalarOp op, std::vector<Slot> in) {
  using enum ScalarOp;
  if (std::ranges::any_of(in, [](const Slot& x) { return !x.constant && !x.form; }))
    return std::nullopt;
  if (op == Neg) return negated(*in[0].form);
  if (op == Fma) {
    const Slot product = in[0].constant && in[1].constant
                             ? Slot{in[0].constant * in[1].constant}
                             : Slot{.form = linear_step(Mul, {in[0], in[1]})};
    return linear_step(Add, {product, in[2]});
  }
  if (op == Sub)
    return linear_step(
        Add, {in[0], in[1].constant ? Slot{-in[1].constant} : Slot{.form = negated(*in[1].form)}});
  if (op == Div)
    return in[1].constant ? in[0].form->times(1 / in_float64(in[1].constant)) : std::nullopt;
  if (!contains(std::array{Add, Mul, Min, Max}, op)) return std::nullopt;
  if (in[0].constant) std::swap(in[0], in[1]);
  const Linear& x = *in[0].form;
  const Value other = in[1].constant;
  if (op == Add) return other ? x.plus(in_float64(other)) : added(x, *in[1].form);
  if (op == Mul) return other ? x.times(in_float64(other)) : multiplied(x, *in[1].form);
  return other ? clamped(x, op, other) : std::nullopt;
}

bool fits_int32(const Linear& x) {
  const auto is_bounded = [](const Term& term) {
    return is_known(term.factor) && term.bound <= kLargestBound;
  };
  return std::ranges::all_of(x.terms, is_bounded) && is_known(x.offset) &&
         std::isfinite(x.reach()) &&
         largest_magnitude(x.offset) <= kMostOffsetOverTerms * x.reach();
}

}  // namespace

std::optional<ScalarOp> reduction_of(const Node& node) {
  const auto* reduction = node.as<prim::Reduce>();
  if (!reduction || node.operands.size() != 1) return std::nullopt;
  const ScalarFunction& combiner = reduction->combiner;
  for (const ScalarOp op : {ScalarOp::Add, ScalarOp::Min, ScalarOp::Max}) {
    const auto plain = [&](const Exprs& e) { return Exprs{compute(op, e[0], e[1])}; };
    if (reduction->identity[0].to_double() == identity_of(op, DType::F32).to_double() &&
        combiner == trace({DType::F32, DType::F32}, plain))
      return op;
  }
  return std::nullopt;
}

bool Linear::is_plain() const {
  return terms.size() == 1 && !is_clamped() && uniform_number(offset) == 0;
}

int Linear::product_count() const { return std::ranges::count(terms, Kind::Product, &Term::kind); }

double Linear::reach() const {
  double total = 0;
  for (const Term& term : terms) total += largest_magnitude(term.factor) * term.bound;
  return total;
}

std::optional<Linear> Linear::times(Value factor) const {
  Linear x = *this;
  if (is_clamped()) {
    const double number = uniform_number(factor).value_or(0);
    if (!std::isnormal(number)) return std::nullopt;
    x.low = std::min(low * number, high * number);
    x.high = std::max(low * number, high * number);
  }
  for (Term& term : x.terms) term.factor = simplest(term.factor * factor);
  // Adding 0 turns -0 into 0, so that zeros stay one number.
  x.offset = simplest(offset * factor + 0);
  return x;
}

std::optional<Linear> Linear::plus(Value addend) const {
  Linear x = *this;
  if (is_clamped()) {
    const std::optional<double> number = uniform_number(addend);
    if (!number) return std::nullopt;
    x.low += *number;
    x.high += *number;
  }
  x.offset = simplest(offset + addend);
  return x;
}

const std::optional<Linear>& LinearForms::of(Value x) {
  Graph& graph = x.graph();
  const OriginRef origin = graph.origin();
  visit_ancestors(
      x, [&](Value y) { return y.dtype() == DType::F32 && !forms_.contains(y); },
      [&](Value y) {
        graph.set_origin(y.node().origin);
        const std::optional<Linear> form = derive(y.node());
        forms_[y] = form && fits_int32(*form) ? form : std::nullopt;
      });
  graph.set_origin(origin);
  return forms_[x];
}

std::optional<Linear> LinearForms::derive(const Node& node) {
  if (node.as<composites::Dequantize>()) return of_dequantization(node);
  if (const std::optional<Linear> integers = of_conversion(node)) return integers;
  if (node.as<prim::Map>()) return node.is_constant ? std::nullopt : of_map(node);
  if (node.as<prim::Contract>() || node.as<composites::Convolution>()) return of_product(node);
  if (reduction_of(node) == ScalarOp::Add) return of_sum(node);
  if (node.operands.size() != 1 || !forms_[node.operands[0]]) return std::nullopt;
  const Linear& x = *forms_[node.operands[0]];
  if (const auto* outer = node.as<prim::View>()) return through(*outer, x);
  const auto* softmax = node.as<composites::Softmax>();
  return softmax ? softmax_of(x, softmax->axis) : std::nullopt;
}

std::optional<Linear> LinearForms::of_sum(const Node& node) {
  const Value x = node.operands[0];
  const Axes axes = sequence(node.types[0].shape.size(), x.rank());
  const int64_t count = product(picked(x.shape(), axes)).constant().value_or(0);
  if (count == 0) return std::nullopt;
  if (const auto total = forms_[x] ? summed(*forms_[x], axes, count) : std::nullopt) return total;
  const std::optional<Table>& table = tables_.of(x);
  const auto entries =
      table ? in_integers(*table, std::floor(kLargestBound / count)) : std::nullopt;
  return entries ? summed(*entries, axes, count) : std::nullopt;
}

std::optional<Linear> LinearForms::of_map(const Node& node) {
  if (std::ranges::none_of(node.operands, [&](Value x) { return forms_[x].has_value(); }))
    return std::nullopt;
  std::vector<Slot> slots = transformed(node.operands, [&](Value x) {
    const Value few = behind_views(x).node().is_constant ? compact(x) : x;
    return few.node().is_constant ? Slot{few} : Slot{.form = forms_[x]};
  });
  const ScalarFunction& function = node.as<prim::Map>()->function;
  for (const ScalarFunction::Step& step : function.steps) {
    const std::vector<Slot> in = picked(slots, step.operands);
    const Values constants = transformed(in, std::mem_fn(&Slot::constant));
    if (in.empty()) {
      slots.push_back({constant(*node.graph, step.literal)});
    } else if (!contains(constants, Value())) {
      slots.push_back({Value::apply(step.op, step.dtype(), constants)});
    } else {
      slots.push_back({.form = linear_step(step.op, in)});
    }
  }
  return slots[function.results[0]].form;
}

std::optional<Linear> LinearForms::of_product(const Node& node) {
  const Values& in = node.operands;
  const auto is_bytes = [&](Value x) {
    return forms_[x] && forms_[x]->is_plain() && forms_[x]->terms[0].kind == Kind::Bytes;
  };
  if (!std::ranges::all_of(in, is_bytes)) return std::nullopt;
  const Term& a = forms_[in[0]]->terms[0];
  const Term& b = forms_[in[1]]->terms[0];
  const auto along_result = [](Value factor, const Axes& summed, const Axes& others) {
    const std::optional<Value> kept = same_along(factor, summed);
    return !kept ? Value() : kept->rank() == 0 ? *kept : unsqueeze(*kept, others);
  };

  Value sums;
  Values factors;
  Sym depth;
  if (const auto* windowed = node.as<composites::Convolution>()) {
    const int rank = in[1].rank();
    sums = convolution(a.integers, b.integers, windowed->window, windowed->groups);
    factors = {along_result(a.factor, sequence(0, rank), {}),
               along_result(b.factor, sequence(1, rank), joined(Axes{0}, sequence(2, rank)))};
    depth = product(part(in[1].shape(), 1));
  } else {
    const prim::Contract& matmul = *node.as<prim::Contract>();
    if (matmul != prim::Contract{matmul.batch_rank, matmul.reduce_rank}) return std::nullopt;
    const int rows_end = in[0].rank() - matmul.reduce_rank;
    sums = contract(a.integers, b.integers, matmul.batch_rank, matmul.reduce_rank);
    factors = {
        along_result(a.factor, sequence(rows_end, in[0].rank()), sequence(rows_end, sums.rank())),
        along_result(b.factor, sequence(matmul.batch_rank, matmul.batch_rank + matmul.reduce_rank),
                     sequence(matmul.batch_rank, rows_end))};
    depth = product(part(in[0].shape(), rows_end));
  }
  if (contains(factors, Value()) || !depth.is_constant()) return std::nullopt;
  return alone({Kind::Product, sums, simplest(factors[0] * factors[1]),
                a.bound * b.bound * depth.constant_term()});
}

}  // namespace ingot::fixed_point
