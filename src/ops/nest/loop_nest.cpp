#include "ops/nest/loop_nest.hpp"

#include "base/vectors.hpp"
#include "ops/nest/products.hpp"

namespace ingot {
namespace {

/// The loop that runs along each axis of `shape`, or -1 for one of size 1, if `index` visits each
/// element once.
std::optional<Axes> loops_along(const Index& index, const Shape& shape, const LoopNest& nest) {
  Axes loops;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t loop = std::ranges::find(nest.counters(), index[axis]) - nest.counters().begin();
    if (shape[axis] == 1 && index[axis] == 0) {
      loops.push_back(-1);
    } else if (loop < nest.extents().size() && nest.extents()[loop] == shape[axis] &&
               !contains(loops, loop)) {
      loops.push_back(loop);
    } else {
      return std::nullopt;
    }
  }
  return loops;
}

}  // namespace

std::optional<Scalar> filling_of(Value x) {
  for (; x.node().as<prim::View>(); x = x.node().operands[0]) {
    if (x.node().as<prim::View>()->fill) return std::nullopt;
  }
  const auto* known = x.node().as<prim::Constant>();
  if (!known || known->tensor.size() != 1) return std::nullopt;
  return get_element(known->tensor, 0);
}

bool is_identity(Value x, ScalarOp op) {
  const std::optional<Scalar> element = filling_of(x);
  if (!element) return false;
  const Scalar identity = identity_of(op, x.dtype());
  return is_float(x.dtype()) ? element->to_double() == identity.to_double() : *element == identity;
}

Axes LoopNest::loops_outside(const Index& index) const {
  Axes loops = sequence(0, extents_.size());
  std::erase_if(loops, [&](int loop) {
    return counters_[loop].atom() &&
           std::ranges::any_of(index, [&](const Sym& x) { return depends_on(x, counters_[loop]); });
  });
  return loops;
}

Shape LoopNest::extents_without(const Axes& loops) const {
  Shape shape = extents_;
  // An empty loop has no counter to tell whether an index depends on it.
  for (const int loop : loops) shape[loop] = shape[loop] == 0 ? 0 : 1;
  return shape;
}

std::optional<std::pair<Sym, Sym>> LoopNest::bounds_of(const Sym& x) const {
  Bindings lowest, highest;
  for (const int loop : other_axes(loops_outside({x}), extents_.size())) {
    const std::optional<Sym> step = slope(x, counters_[loop]);
    if (!step || (!provably_le(0, *step) && !provably_le(*step, 0))) return std::nullopt;
    const Sym last = extents_[loop] - 1;
    lowest.emplace_back(counters_[loop], provably_le(0, *step) ? 0 : last);
    highest.emplace_back(counters_[loop], provably_le(0, *step) ? last : 0);
  }
  return std::pair(substitute(x, lowest), substitute(x, highest));
}

Value LoopNest::evaluate(const Sym& x) const {
  return iota(*graph_, extents_without(loops_outside({x})), [&](const Index&) { return x; });
}

Value LoopNest::read(Value data, const Index& index, std::optional<Scalar> fill) const {
  return view(
      data, extents_without(loops_outside(index)), [&](const Index&) { return index; }, fill);
}

Value LoopNest::reduce(Value terms, ScalarOp op, const Axes& loops) const {
  terms = with_trailing_axes(terms, extents_.size());
  Shape shape = terms.shape();
  for (const int loop : loops) shape[loop] = extents_[loop];
  Axes reduced = loops;
  std::erase_if(reduced, [&](int loop) { return extents_[loop] == 1; });
  if (reduced.empty()) return terms;
  terms = broadcast_to(terms, shape);
  const std::optional<Value> sums =
      op == ScalarOp::Add ? sum_of_products(terms, reduced) : std::nullopt;
  return sums ? *sums : ingot::reduce(terms, op, reduced, true);
}

Value LoopNest::write(Value data, const Index& index, Value elements,
                      std::optional<ScalarOp> op) const {
  if (contains(extents_, 0)) return data;
  const Axes repeated = loops_outside(index);
  const Shape shape = op ? extents_without(repeated) : extents_;
  elements = broadcast_to(op ? reduce(elements, *op, repeated) : elements, shape);
  const std::optional<Axes> loops = loops_along(index, data.shape(), *this);
  if (!loops || product(picked(shape, repeated)) != 1) {
    return scatter(
        data, elements, [&](const Index&) { return joined(std::vector<GatherIndex>(), index); },
        op);
  }
  const Value all = view(elements, data.shape(), [&](const Index& position) {
    Index counts(shape.size());
    for (size_t axis = 0; const int loop : *loops) {
      if (loop >= 0) counts[loop] = position[axis];
      ++axis;
    }
    return counts;
  });
  return !op || is_identity(data, *op) ? all : compute(*op, data, all);
}

}  // namespace ingot
