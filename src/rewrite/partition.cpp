// Each value keeps a whole form, which is gathered from the parts if need be. A rule that can work
// on a part doesn't use that form, so it dies unless something else does.
#include "rewrite/partition.hpp"

#include <unordered_map>

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/collectives.hpp"
#include "ops/composites.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// It passes its operand on, and asks for that to be split along an axis.
struct ShardingMark final : Composite {
  explicit ShardingMark(int axis) : Composite(fmt::format("shard(axis {})", axis)), axis(axis) {}

  int axis;
};

/// This process's equal share of a value.
struct Part {
  Value own;
  int axis;
};

/// What a view or a gather reads along each axis of its data. A gather's positions leave gaps.
using Reads = std::vector<std::optional<Sym>>;

class Partitioner {
 public:
  explicit Partitioner(const Mesh& mesh)
      : mesh_(mesh), everyone_{transformed(sequence(0, mesh.size), [](int64_t x) { return x; })} {}

  std::optional<Values> rewrite(Graph& target, const Node& node, const Values& operands) {
    if (is_sharding_mark(node)) return Values{mark(node, operands[0])};
    if (const auto* old = node.as<prim::View>()) return Values{follow(*old, operands[0])};
    const auto split = std::ranges::find_if(operands, [&](Value x) { return parts_.contains(x); });
    if (split == operands.end()) return std::nullopt;
    // Weights are there whole, so no process need ever send one.
    if (node.is_fixed && !node.as<prim::Map>()) return std::nullopt;
    const int axis = parts_.at(*split).axis;
    const int rank = split->rank();

    if (node.as<prim::Call>()) return follow_call(node, operands, axis);
    if (node.as<prim::Contract>()) return Values{contract_parts(node, operands[0], operands[1])};
    if (node.as<prim::Gather>()) return gather_parts(node, operands);
    if (const auto* fold = node.as<prim::Reduce>(); fold && axis >= rank - fold->rank)
      return reduce_across(*fold, operands, axis);
    const auto* concat = node.as<prim::Concat>();
    const bool is_in_order = node.as<prim::Scan>() || node.as<prim::Sort>();
    if (!node.as<prim::Map>() && !node.as<prim::Reduce>() && !(concat && concat->axis != axis) &&
        !(is_in_order && axis != rank - 1))
      return std::nullopt;

    const Values own = target.add(node.primitive, parts_along(operands, axis)).results();
    if (node.is_fixed)
      return Values{note(target.add(node.primitive, operands).results()[0], {own[0], axis})};
    return transformed(sequence(0, own.size()),
                       [&](size_t i) { return whole_of({own[i], axis}, node.types[i].shape); });
  }

 private:
  Value note(Value whole, const Part& part) {
    parts_.insert_or_assign(whole, part);
    return whole;
  }

  /// `shape` may name its size in another way than the sum of the parts does.
  Value whole_of(const Part& part, const Shape& shape) {
    const Sym& share = part.own.dim(part.axis);
    const Value stack = stack_of_all(part.own, everyone_, mesh_.rank);
    return note(view(stack, shape,
                     [&](const Index& i) {
                       Index source = joined(Index{i[part.axis] / share}, i);
                       source[1 + part.axis] = i[part.axis] % share;
                       return source;
                     }),
                part);
  }

  Value part_along(Value x, int axis) const {
    if (const auto known = parts_.find(x); known != parts_.end() && known->second.axis == axis)
      return known->second.own;
    const Sym share = x.dim(axis) / mesh_.size;
    return slice(x, axis, share * mesh_.rank, share);
  }

  Values parts_along(const Values& values, int axis) const {
    return transformed(values, [&](Value x) { return part_along(x, axis); });
  }

  /// A reduce-scatter.
  Value part_of_sum(Value term, int axis) const {
    return sum(stack_of_parts(term, axis, everyone_, mesh_.rank), {0});
  }

  /// An all-reduce. Every process adds in the same order, so all get the same bits.
  Value sum_of(Value term) {
    // Among more than two, less is sent if each adds up a part.
    const bool goes_by_parts = mesh_.size > 2 && term.rank() > 0 && term.dim(-1) % mesh_.size == 0;
    const int last = term.rank() - 1;
    const Value total =
        goes_by_parts
            ? unstack_along(stack_of_all(part_of_sum(term, last), everyone_, mesh_.rank), last)
            : sum(stack_of_all(term, everyone_, mesh_.rank), {0});
    terms_[total] = term;
    return total;
  }

  Value mark(const Node& node, Value x) {
    if (mesh_.size == 1) return x;
    const int axis = node.as<ShardingMark>()->axis;
    x.graph().require_equal(
        x.dim(axis) % mesh_.size, 0,
        fmt::format("a size of {} can't be split among {} processes", x.dim(axis), mesh_.size));
    if (terms_.contains(x)) return note(x, {part_of_sum(terms_.at(x), axis), axis});
    // With a copy of its own, a model needs no more of the weight than that.
    return note(x, {x.node().is_fixed ? stored(part_along(x, axis)) : part_along(x, axis), axis});
  }

  Shape share_of(Shape shape, int axis) const {
    shape[axis] = shape[axis] / mesh_.size;
    return shape;
  }

  /// `read` in terms of the index within one process's part of a result.
  Sym within_part(const Sym& read, const Shape& shape, int axis, int rank) const {
    const Shape share = share_of(shape, axis);
    const Index whole = index_variables(shape);
    return substitute(read, {{whole[axis], index_variables(share)[axis] + share[axis] * rank}});
  }

  /// The axis of the result along which each process reads only its own part of the data.
  std::optional<int> find_matching_axis(const Sym& read, const Shape& shape, Value data) const {
    const Part& part = parts_.at(data);
    const Sym& share = part.own.dim(part.axis);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (read == index_variables(shape)[axis] && shape[axis] == data.dim(part.axis)) return axis;
      const auto stays_inside = [&](int64_t rank) {
        const Sym own = within_part(read, shape, axis, rank) - share * rank;
        return provably_le(0, own) && provably_lt(own, share);
      };
      if (shape[axis] % mesh_.size == 0 && std::ranges::all_of(everyone_[0], stays_inside))
        return axis;
    }
    return std::nullopt;
  }

  Value follow(const prim::View& old, Value x) {
    const auto apply = [&](Value data, const Shape& shape, const Index& index) {
      const Value y = view(data, shape, [&](const Index&) { return index; }, old.fill);
      return old.stored ? stored(y) : y;
    };
    const Value whole = apply(x, old.shape, old.index);
    if (terms_.contains(x) && !old.fill) terms_[whole] = apply(terms_.at(x), old.shape, old.index);
    if (!parts_.contains(x)) return whole;
    const Part part = parts_.at(x);
    const std::optional<int> axis = find_matching_axis(old.index[part.axis], old.shape, x);
    if (!axis) return whole;
    Index index = transformed(old.index, [&](const Sym& read) {
      return within_part(read, old.shape, *axis, mesh_.rank);
    });
    index[part.axis] = index[part.axis] - part.own.dim(part.axis) * mesh_.rank;
    return note(whole, {apply(part.own, share_of(old.shape, *axis), index), *axis});
  }

  Values follow_call(const Node& call, const Values& operands, int axis) {
    // Attention is recognised by its softmax, so that keeps its name.
    if (const auto* named = call.as<composites::Softmax>(); named && named->axis != axis) {
      const Value own = softmax(part_along(operands[0], axis), named->axis);
      return {whole_of({own, axis}, operands[0].shape())};
    }
    return decompose(call, operands[0].graph(), operands,
                     std::bind_front(&Partitioner::rewrite, this));
  }

  Value contract_parts(const Node& node, Value lhs, Value rhs) {
    const prim::Contract& product = *node.as<prim::Contract>();
    const int batch = product.batch_rank;
    const int rows_end = lhs.rank() - product.reduce_rank;
    // A weight stays as it is split, and the other operand is brought into line.
    const bool follows_lhs = !parts_.contains(rhs) || (parts_.contains(lhs) && lhs.node().is_fixed);
    int axis = parts_.at(follows_lhs ? lhs : rhs).axis;
    // Of all the axes: those of the batch, the rows, the sum and the columns.
    if (!follows_lhs && axis >= batch) axis += rows_end - batch;
    if (axis < lhs.rank()) lhs = part_along(lhs, axis);
    if (axis < batch) rhs = part_along(rhs, axis);
    if (axis >= rows_end) rhs = part_along(rhs, axis - (rows_end - batch));

    const Value own = lhs.graph().add(product, {lhs, rhs}).results()[0];
    if (axis >= rows_end && axis < lhs.rank()) return sum_of(own);
    return whole_of({own, axis < rows_end ? axis : axis - product.reduce_rank},
                    node.types[0].shape);
  }

  Values reduce_across(prim::Reduce fold, const Values& operands, int axis) const {
    Graph& graph = operands[0].graph();
    const Values stacks = transformed(
        graph.add(fold, parts_along(operands, axis)).results(),
        [&](Value x) { return move_axis(stack_of_all(x, everyone_, mesh_.rank), 0, -1); });
    fold.rank = 1;
    return graph.add(fold, stacks).results();
  }

  std::optional<Values> gather_parts(const Node& node, Values operands) {
    Graph& graph = operands[0].graph();
    const Shape& shape = node.types[0].shape;
    Reads reads = node.as<prim::Gather>()->index;
    const auto split = std::ranges::find_if(operands, [&](Value x) { return parts_.contains(x); });
    const Part part = parts_.at(*split);
    const bool splits_data = split == operands.begin();
    if (splits_data && !reads[part.axis]) return Values{look_up_everywhere(reads, operands)};

    const std::optional<int> axis =
        splits_data ? find_matching_axis(*reads[part.axis], shape, operands[0]) : part.axis;
    if (!axis) return std::nullopt;
    for (std::optional<Sym>& read : reads) {
      if (read) read = within_part(*read, shape, *axis, mesh_.rank);
    }
    if (splits_data) reads[part.axis] = *reads[part.axis] - part.own.dim(part.axis) * mesh_.rank;
    operands = joined(Values{splits_data ? part.own : operands[0]},
                      parts_along(ingot::part(operands, 1), *axis));
    return Values{whole_of({graph.add(prim::Gather{reads}, operands).results()[0], *axis}, shape)};
  }

  /// Each process looks up the nearest of its own rows, and the owner's answer is taken.
  Value look_up_everywhere(const Reads& reads, Values operands) const {
    const Part part = parts_.at(operands[0]);
    Graph& graph = part.own.graph();
    Value& position =
        operands[1 + std::count(reads.begin(), reads.begin() + part.axis, std::nullopt)];
    const Value share = dim_value(graph, part.own.dim(part.axis));
    const Value is_outside =
        less(position, 0) | less_equal(dim_value(graph, operands[0].dim(part.axis)), position);
    const Value owner = position / maximum(share, 1);
    // One that no process has stays an error.
    position =
        where(is_outside, position, minimum(maximum(position - share * mesh_.rank, 0), share - 1));
    operands[0] = part.own;
    const Value own = graph.add(prim::Gather{reads}, operands).results()[0];
    return gather(stack_of_all(own, everyone_, mesh_.rank), own.shape(),
                  [&](const Index& i) { return joined(std::vector<GatherIndex>{owner}, i); });
  }

  Mesh mesh_;
  ProcessGroups everyone_;
  /// By the whole value.
  std::unordered_map<Value, Part> parts_;
  /// This process's term of a sum over all of them, by that sum.
  std::unordered_map<Value, Value> terms_;
};

}  // namespace

Value mark_sharded(Value x, int axis) {
  return composite(ShardingMark(normalize_axis(axis, x.rank())), {x}, std::identity())[0];
}

bool is_sharding_mark(const Node& node) { return node.as<ShardingMark>() != nullptr; }

std::unique_ptr<Graph> partition(const Graph& graph, const Mesh& mesh) {
  if (mesh.rank < 0 || mesh.rank >= mesh.size || mesh.size > kMaxProcesses)
    fail("a mesh has 1 to {} processes, with ranks from 0; this is rank {} of {}", kMaxProcesses,
         mesh.rank, mesh.size);
  Partitioner partitioner(mesh);
  const auto with_wholes = rebuild(graph, std::bind_front(&Partitioner::rewrite, &partitioner));
  return rebuild(*with_wholes, [](Graph&, const Node&, const Values&) { return std::nullopt; });
}

}  // namespace ingot
