#include "import/mlir/linalg/structured.hpp"

#include "base/limits.hpp"
#include "graph/compact.hpp"
#include "import/mlir/standard/affine_map.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace {

/// For each loop, the size of an axis that it runs along.
Shape extents_of(const Op& op, const Index& loops, const std::vector<Index>& indices) {
  return transformed(loops, [&](const Sym& loop) {
    Shape sizes;
    for (int i = 0; i < op.count(); ++i) {
      for (size_t axis = 0; axis < indices[i].size(); ++axis) {
        if (indices[i][axis] == loop) sizes.push_back(op.input(i).shape()[axis]);
      }
    }
    if (sizes.empty()) fail("the loop {} has no extent, since no axis has it as its index", loop);
    return std::ranges::min(
        sizes, {}, [](const Sym& x) { return std::pair(!x.is_constant(), complexity(x)); });
  });
}

void require_inside(Graph& graph, const LoopNest& nest, const Sym& index, const Sym& size,
                    const std::string& why) {
  if (provably_le(0, index) && provably_lt(index, size)) return;
  if (const auto bounds = nest.bounds_of(index)) {
    // No index is used if a loop is empty.
    for (Sym excess : {-bounds->first, bounds->second + 1 - size}) {
      for (const Sym& extent : nest.extents()) {
        if (!provably_le(1, extent)) excess = min(excess, extent);
      }
      graph.require_le(excess, 0, why);
    }
    return;
  }
  const Value all = nest.evaluate(index);
  const Value is_inside = greater_equal(all, 0) & less(all, dim_value(graph, size));
  require_true(reduce(is_inside, ScalarOp::And, sequence(0, all.rank())) |
                   equal(dim_value(graph, product(nest.extents())), 0),
               why);
}

}  // namespace

Item Access::read(const LoopNest& nest) const {
  return each(data, [&](Value part) {
    const Value x = compact(nest.read(part, index));
    // A single number stays one, so that it is known where a size or a constant is wanted.
    return product(x.shape()) == 1 ? reshape(x, {}) : x;
  });
}

Item Access::write(const LoopNest& nest, const Item& elements, std::optional<ScalarOp> op) const {
  return each(data, elements, [&](Value old, Value x) { return nest.write(old, index, x, op); });
}

Structured structure(const Op& op, int loop_count, const std::vector<IndexMap>& maps) {
  const int input_count = op.count() - std::ssize(op.syntax().result_types);
  if (input_count < 0 || input_count == op.count())
    fail("it must have a result for each of its outs, which must be tensors");
  check_count("index maps", maps.size(), op.count());
  if (loop_count > kMaxRank) fail("it has more than {} loops", kMaxRank);
  const Index loops =
      transformed(sequence(0, loop_count), [](int i) { return Sym::dim(fmt::format("d{}", i)); });
  const std::vector<Index> written = transformed(maps, [&](const IndexMap& x) { return x(loops); });
  for (int i = 0; i < op.count(); ++i) {
    if (written[i].size() != op.input(i).rank())
      fail("the index map ({}) doesn't fit operand {}, which is {}", fmt::join(written[i], ", "), i,
           op.input(i));
  }

  Structured result{extents_of(op, loops, written)};
  const LoopNest nest(op.graph(), result.extents);
  for (int i = 0; i < op.count(); ++i) {
    const Index index = maps[i](nest.counters());
    Shape shape = op.input(i).shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string map = fmt::format("the index map ({})", fmt::join(written[i], ", "));
      const std::string where = fmt::format("axis {} of operand {}, {}, which is {}", axis, i,
                                            op.syntax().operands[i], op.input(i));
      const size_t loop = std::ranges::find(loops, written[i][axis]) - loops.begin();
      if (loop == loops.size()) {
        require_inside(op.graph(), nest, index[axis], shape[axis], map + " leaves " + where);
        continue;
      }
      const Sym& extent = result.extents[loop];
      op.graph().require_equal(std::exchange(shape[axis], extent), extent,
                               fmt::format("{} takes {} elements of {}", map, extent, where));
    }
    (i < input_count ? result.inputs : result.outputs)
        .push_back({with_shape(op.input(i), shape), index});
  }
  return result;
}

Structured structure(const Op& op) {
  const auto maps = transformed(op.attribute("indexing_maps").items, [&](const Attribute& x) {
    return AffineMap(x, op.scope().context().lines);
  });
  return structure(op, maps.empty() ? 0 : maps[0].arity(), {maps.begin(), maps.end()});
}

Structured elementwise_structure(const Op& op) {
  const int rank = op.input(std::max(op.count() - 1, 0)).rank();
  return structure(op, rank, transformed(sequence(0, op.count()), [&](int i) -> IndexMap {
                     return [is_scalar = op.input(i).rank() == 0](const Index& counters) {
                       return is_scalar ? Index() : counters;
                     };
                   }));
}

IndexMap picking(const Axes& loops) {
  return [=](const Index& counters) { return picked(counters, loops); };
}

std::optional<ScalarOp> combiner_named(std::string_view name) {
  using enum ScalarOp;
  static const std::map<std::string_view, ScalarOp> kCombiners{
      {"arith.addf", Add},    {"arith.addi", Add},  {"arith.andi", And},  {"arith.maximumf", Max},
      {"arith.maxnumf", Max}, {"arith.maxsi", Max}, {"arith.maxui", Max}, {"arith.minimumf", Min},
      {"arith.minnumf", Min}, {"arith.minsi", Min}, {"arith.minui", Min}, {"arith.mulf", Mul},
      {"arith.muli", Mul},    {"arith.ori", Or},    {"complex.add", Add},
  };
  return kCombiners.contains(name) ? std::optional(kCombiners.at(name)) : std::nullopt;
}

std::optional<Item> accumulate(const LoopNest& nest, const Access& output,
                               std::string_view combiner, const Item& terms) {
  using enum ScalarOp;
  const std::optional<ScalarOp> named = combiner_named(combiner);
  if (!named) return std::nullopt;
  const ScalarOp op = *named;
  const Value old = output.data.real;
  if (combiner.ends_with('i') && op != And && op != Or) {
    const auto number = combiner.ends_with("ui") ? as_unsigned : as_signed;
    return wrapped(nest.write(number(old), output.index, number(terms.real), op), old.dtype());
  }
  if (!combiner.ends_with("numf")) return output.write(nest, terms, op);
  const auto number = [&](Value x) {
    return where(is_nan(x), x.literal(identity_of(op, x.dtype())), x);
  };
  return where(nest.write(is_nan(old), output.index, is_nan(terms.real), And), NAN,
               nest.write(number(old), output.index, number(terms.real), op));
}

}  // namespace ingot::mlir
