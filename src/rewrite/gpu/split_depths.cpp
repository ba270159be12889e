// The parts of a product's depth become a batch of products, and whatever uses the result adds
// theirs up.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

constexpr int kMostPartsOfDepth = 16;
/// A part of the innermost axis has whole lines of a tile, in any type.
constexpr int kShortestPart = 64;

/// Which of the reduced axes can be cut into so many, if any.
std::optional<int> axis_to_cut(const Shape& depth, int parts) {
  if (depth.back() % (parts * kShortestPart) == 0) return depth.size() - 1;
  const auto outer = std::find_if(depth.begin(), depth.end() - 1,
                                  [&](const Sym& size) { return size % parts == 0; });
  return outer == depth.end() - 1 ? std::nullopt : std::optional<int>(outer - depth.begin());
}

/// The parts come first.
Value cut(Value x, int axis, int parts) {
  Shape shape = x.shape();
  shape[axis] = shape[axis] / parts;
  return view(x, joined(Shape{parts}, shape), [&](const Index& i) {
    Index index = part(i, 1);
    index[axis] += i[0] * shape[axis];
    return index;
  });
}

}  // namespace

std::unique_ptr<Graph> split_depths(const Graph& graph, const CostOfParts& cost) {
  return rebuild(
      graph, [&](Graph& target, const Node& node, const Values& in) -> std::optional<Values> {
        const auto* whole = node.as<prim::Contract>();
        // Sizes that are left open may turn out large, and the parts' results would then cost much.
        if (!whole || !whole->is_tiled() || !product(node.types[0].shape).is_constant() ||
            size_of(node.types[0].dtype) < 4)
          return std::nullopt;
        const int first_reduced = in[0].rank() - whole->reduce_rank;
        const Shape depth = part(in[0].shape(), first_reduced);
        int best = 1;
        for (int parts = 2; parts <= kMostPartsOfDepth; ++parts) {
          if (axis_to_cut(depth, parts) && cost(node, parts) < cost(node, best)) best = parts;
        }
        if (best == 1) return std::nullopt;

        const int axis = axis_to_cut(depth, best).value();
        prim::Contract each = *whole;
        ++each.batch_rank;
        const Value partial(&target.add(each, {cut(in[0], first_reduced + axis, best),
                                               cut(in[1], whole->batch_rank + axis, best)}),
                            0);
        const Values terms = transformed(
            sequence(0, best), [&](int i) { return squeeze(slice(partial, 0, i, 1), {0}); });
        return Values{map(terms, [](const Exprs& x) {
          return std::accumulate(x.begin() + 1, x.end(), x[0], std::plus());
        })};
      });
}

}  // namespace ingot
