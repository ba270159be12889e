// Views, concatenation and gathers.
#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {
namespace {

bool provably_inside(const Index& index, const Shape& shape) {
  return std::ranges::all_of(sequence(0, shape.size()), [&](int axis) {
    return provably_le(0, index[axis]) && provably_lt(index[axis], shape[axis]);
  });
}

/// `x` under a shape that is required to equal its own.
Value relabel(Value x, const Shape& shape) {
  return view(x, shape, [](const Index& i) { return i; });
}

/// Of two sizes that are required to be equal, the one that later proofs will find easier.
Sym simpler(const Sym& a, const Sym& b) {
  const auto complexity = [](const Sym& x) {
    return x.is_constant() ? 0 : x.atom() && x.atom()->is_variable() ? 1 : 2;
  };
  return complexity(b) < complexity(a) ? b : a;
}

bool may_be_one(const Sym& size) { return !provably_le(2, size) && !provably_le(size, 0); }

/// The largest and the least of some sizes that broadcast together.
struct SizeRange {
  Sym largest;
  Sym least;

  /// The largest, unless one is 0. It is a lone atom, so it is as easy to divide by as a dimension.
  Sym common() const { return min(largest, kMaxDim * least); }
};

/// Undoes `common`, so that a size doesn't grow when it meets one of its sources again.
SizeRange sources_of_size(const Sym& size) {
  const Atom* atom = size.atom();
  if (atom && atom->kind == Atom::Kind::Min) {
    for (const auto& [largest, bound] : {std::tie(atom->a, atom->b), std::tie(atom->b, atom->a)}) {
      if (!bound.is_constant() && bound % kMaxDim == 0) return {largest, bound / kMaxDim};
    }
  }
  return {size, size};
}

/// What two sizes broadcast to, if they do.
Sym common_size(const Sym& a, const Sym& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (!may_be_one(a)) return may_be_one(b) ? a : simpler(a, b);
  if (!may_be_one(b)) return b;
  if (provably_le(1, a) && provably_le(1, b)) return max(a, b);
  const SizeRange x = sources_of_size(a);
  const SizeRange y = sources_of_size(b);
  return SizeRange{max(x.largest, y.largest), min(x.least, y.least)}.common();
}

void require_stretches(Graph& graph, const Sym& size, const Sym& target,
                       const std::function<std::string()>& why) {
  if (size == 1 || size == target) return;
  if (!may_be_one(size)) return graph.require_equal(size, target, why());
  const auto distance = [&](const Sym& x) { return max(size - x, x - size); };
  graph.require_le(min(distance(1), distance(target)), 0, why());
}

bool ends_with_atom(const Index& index, Atom::Kind kind) {
  const auto is_such = [&](const AtomRef& atom) { return atom->kind == kind && atom->has_index; };
  return !index.empty() && std::ranges::any_of(index.back().terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, is_such);
  });
}

/// Rows that are reflected or clamped are read in vectors, unless they are then flattened.
bool divides_folded_rows(const Index& inner, const Index& outer) {
  return ends_with_atom(inner, Atom::Kind::Min) && ends_with_atom(outer, Atom::Kind::Div);
}

}  // namespace

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes normalize_axes(const Axes& axes, int rank) {
  Axes result;
  for (const int axis : axes) {
    if (contains(result, normalize_axis(axis, rank))) fail("axis {} is given twice", axis);
    result.push_back(normalize_axis(axis, rank));
  }
  return result;
}

Value view(Value x, const Shape& shape, const std::function<Index(const Index&)>& source,
           std::optional<Scalar> fill) {
  const Index variables = index_variables(shape);
  Index index = source(variables);
  invariant(index.size() == x.rank(), "a view indexes each axis of its operand");
  if (fill && provably_inside(index, x.shape())) fill.reset();
  if (!fill) {
    if (shape == x.shape() && index == variables) return x;
    if (const auto* inner = x.node().as<prim::View>(); inner && !inner->fill && !inner->stored) {
      Index composed = substitute(inner->index, bind_all(index_variables(x.shape()), index));
      if (is_simple(composed) && !divides_folded_rows(inner->index, index)) {
        return view(x.node().operands[0], shape, [&](const Index&) { return composed; });
      }
      x = stored(x);
    }
  }
  return {&x.graph().add(prim::View{shape, std::move(index), fill}, {x}), 0};
}

Value stored(Value x) {
  const auto* inner = x.node().as<prim::View>();
  prim::View copy = inner ? *inner : prim::View{x.shape(), index_variables(x.shape())};
  copy.stored = true;
  return {&x.graph().add(std::move(copy), inner ? x.node().operands : Values{x}), 0};
}

Value reshape(Value x, const Shape& shape) {
  x.graph().require_equal(
      product(x.shape()), product(shape),
      fmt::format("can't reshape {} to {}", shape_text(x.shape()), shape_text(shape)));
  return view(x, shape, [&](const Index& i) {
    // Runs of axes with equal products map to each other alone, which keeps the index simple.
    Index index;
    size_t done = 0;
    for (size_t end = 1; end <= shape.size(); ++end) {
      const Shape run = part(shape, done, end);
      for (size_t source_end = index.size() + 1; source_end <= x.rank(); ++source_end) {
        const Shape source_run = part(x.shape(), index.size(), source_end);
        if (product(source_run) != product(run)) continue;
        index = joined(index, delinearize(linearize(part(i, done, end), run), source_run));
        done = end;
        break;
      }
    }
    return joined(index, delinearize(linearize(part(i, done), part(shape, done)),
                                     part(x.shape(), index.size())));
  });
}

Value transpose(Value x, const Axes& permutation) {
  if (permutation.size() != x.rank()) {
    fail("the permutation [{}] doesn't fit {}", fmt::join(permutation, ","), x.type());
  }
  const Axes axes = normalize_axes(permutation, x.rank());
  return view(x, picked(x.shape(), axes), [&](const Index& i) {
    Index index(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) index[axes[axis]] = i[axis];
    return index;
  });
}

Value move_axis(Value x, int from, int to) {
  Axes permutation = sequence(0, x.rank());
  std::erase(permutation, normalize_axis(from, x.rank()));
  permutation.insert(permutation.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, permutation);
}

Value unsqueeze(Value x, const Axes& axes) {
  const int rank = x.rank() + axes.size();
  const Axes kept = other_axes(normalize_axes(axes, rank), rank);
  Shape shape(rank, 1);
  for (int axis = 0; axis < x.rank(); ++axis) shape[kept[axis]] = x.dim(axis);
  return view(x, shape, [&](const Index& i) { return picked(i, kept); });
}

Value with_trailing_axes(Value x, int rank) { return unsqueeze(x, sequence(x.rank(), rank)); }

Value squeeze(Value x, const Axes& axes) {
  for (const int axis : axes) {
    x.graph().require_equal(
        x.dim(axis), 1, fmt::format("can't squeeze axis {} of {}", axis, shape_text(x.shape())));
  }
  const Axes kept = other_axes(normalize_axes(axes, x.rank()), x.rank());
  return view(x, picked(x.shape(), kept), [&](const Index& i) {
    Index index(x.rank());
    for (size_t axis = 0; axis < kept.size(); ++axis) index[kept[axis]] = i[axis];
    return index;
  });
}

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b) {
  const auto why = [&] {
    return fmt::format("the shapes {} and {} don't broadcast", shape_text(a), shape_text(b));
  };
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t axis = result.size() - shorter.size(); const Sym& size : shorter) {
    Sym& merged = result[axis++];
    if (size == merged) continue;
    const Sym own = std::exchange(merged, common_size(merged, size));
    for (const Sym& stretched : {own, size}) require_stretches(graph, stretched, merged, why);
  }
  return result;
}

Value broadcast_to(Value x, const Shape& shape) {
  const auto why = [&] {
    return fmt::format("can't broadcast {} to {}", shape_text(x.shape()), shape_text(shape));
  };
  if (x.rank() > shape.size()) fail("{}", why());
  return view(x, shape, [&](const Index& i) {
    return transformed(sequence(0, x.rank()), [&](int axis) -> Sym {
      const size_t target = shape.size() - x.rank() + axis;
      const Sym& size = x.dim(axis);
      require_stretches(x.graph(), size, shape[target], why);
      const bool may_stretch = size != shape[target] && may_be_one(size);
      return may_stretch ? i[target] * min(max(size - 1, 0), 1) : i[target];
    });
  });
}

Values broadcast_together(const Values& values) {
  Shape shape;
  for (const Value& x : values) shape = broadcast_shapes(x.graph(), shape, x.shape());
  return transformed(values, [&](Value x) { return broadcast_to(x, shape); });
}

Value slice(Value x, int axis, const Sym& start, const Sym& count, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape[axis] = count;
  return view(x, shape, [&](Index i) {
    i[axis] = start + i[axis] * step;
    return i;
  });
}

Value pad(Value x, const Shape& before, const Shape& after, Scalar fill) {
  if (before.size() != x.rank() || after.size() != x.rank()) {
    fail("padding for {} axes doesn't fit {}", before.size(), x.type());
  }
  const Axes axes = sequence(0, x.rank());
  return view(
      x, transformed(axes, [&](int axis) { return before[axis] + x.dim(axis) + after[axis]; }),
      [&](const Index& i) {
        return transformed(axes, [&](int axis) { return i[axis] - before[axis]; });
      },
      fill);
}

Value concat(const Values& parts, int axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  const Value first = parts[0];
  axis = normalize_axis(axis, first.rank());
  Values fitted;
  for (const Value& x : parts) {
    const auto why =
        fmt::format("can't join {} and {} along axis {}", first.type(), x.type(), axis);
    if (x.dtype() != first.dtype() || x.rank() != first.rank()) fail("{}", why);
    Shape shape = first.shape();
    shape[axis] = x.dim(axis);
    for (int i = 0; i < x.rank(); ++i) x.graph().require_equal(x.dim(i), shape[i], why);
    if (x.dim(axis) != 0) fitted.push_back(relabel(x, shape));
  }
  if (fitted.size() <= 1) return fitted.empty() ? first : fitted[0];
  return {&first.graph().add(prim::Concat{axis}, std::move(fitted)), 0};
}

std::pair<std::vector<std::optional<Sym>>, Values> split_index(
    const std::vector<GatherIndex>& entries, const Shape& shape) {
  std::vector<std::optional<Sym>> index;
  Values operands;
  for (const GatherIndex& entry : entries) {
    if (const auto* positions = std::get_if<Value>(&entry)) {
      if (!is_integer(positions->dtype()))
        fail("indices must be integers, not {}", positions->type());
      operands.push_back(broadcast_to(cast(*positions, DType::I64), shape));
      index.emplace_back();
    } else {
      index.emplace_back(std::get<Sym>(entry));
    }
  }
  return {index, operands};
}

Value gather(Value data, const Shape& shape,
             const std::function<std::vector<GatherIndex>(const Index&)>& source) {
  const auto [index, positions] = split_index(source(index_variables(shape)), shape);
  if (!positions.empty())
    return {&data.graph().add(prim::Gather{index}, joined(Values{data}, positions)), 0};
  return view(data, shape, [&](const Index&) {
    return transformed(index, [](const std::optional<Sym>& x) { return *x; });
  });
}

Value take(Value data, Value indices, int axis) {
  axis = normalize_axis(axis, data.rank());
  const Shape trailing = part(data.shape(), axis + 1);
  const Shape shape = joined(part(data.shape(), 0, axis), indices.shape(), trailing);
  const int end = axis + indices.rank();
  return gather(data, shape, [&](const Index& i) {
    const Value positions = unsqueeze(indices, sequence(indices.rank(), shape.size() - axis));
    return joined(std::vector<GatherIndex>(), part(i, 0, axis), Values{positions}, part(i, end));
  });
}

}  // namespace ingot
