#include "ops/collectives.hpp"

#include <array>

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {
namespace {

/// In the order of Exchange::Kind. runtime/embedded/collectives.cpp has the same.
constexpr std::array kExchangeNames{"all_gather", "all_to_all", "rank"};

/// Equal nodes are shared only if their operators are the same object.
const std::shared_ptr<const CustomOperator>& exchange_of(Exchange::Kind kind) {
  using enum Exchange::Kind;
  static const std::array<std::shared_ptr<const CustomOperator>, 3> all{
      std::make_shared<Exchange>(Whole), std::make_shared<Exchange>(Rows),
      std::make_shared<Exchange>(Rank)};
  return all[static_cast<int>(kind)];
}

Value exchange_among(Exchange::Kind kind, Value x, const ProcessGroups& groups, int64_t rank) {
  std::vector<int64_t> ranks;
  for (const auto& group : groups) ranks = joined(std::move(ranks), group);
  std::vector<int64_t> sorted = ranks;
  std::ranges::sort(sorted);
  const auto is_uneven = [&](const auto& group) { return group.size() != groups[0].size(); };
  if (ranks.empty() || std::ranges::any_of(groups, is_uneven) ||
      !std::ranges::equal(sorted, sequence(0, ranks.size())))
    fail("the groups must have one size, and hold each process from 0 on once");
  if (groups[0].size() == 1) return kind == Exchange::Kind::Whole ? unsqueeze(x, {0}) : x;

  const std::vector<int64_t> numbers = joined(std::vector{rank, std::ssize(groups[0])}, ranks);
  const Tensor plan(DType::I64, {std::ssize(numbers)});
  std::ranges::copy(numbers, plan.elements<int64_t>().begin());
  return apply_custom(x.graph(), exchange_of(kind), {x}, {plan})[0];
}

}  // namespace

Exchange::Exchange(Kind kind) : kind_(kind) {
  name = identity = kExchangeNames[static_cast<int>(kind)];
  outputs = {{"result"}};
  if (kind == Kind::Rank) return;
  inputs = {{"operand"}};
  // The rank that the code is for or -1, the size of a group, and the ranks of each group.
  attributes = {{"plan", DType::I64, true}};
}

void Exchange::run(std::span<const Tensor> tensors) const {
  if (kind_ != Kind::Rank) fail("the interpreter runs one process, and this needs several");
  tensors[0].elements<int64_t>()[0] = 0;
}

std::vector<TensorType> Exchange::infer(std::span<const TensorType> input_types,
                                        std::span<const Tensor> attribute_values,
                                        const Require& /*require*/) const {
  if (kind_ == Kind::Rank) return {{DType::I64, {}}};
  if (kind_ == Kind::Rows) return {input_types[0]};
  return {{input_types[0].dtype,
           joined(Shape{attribute_values[0].elements<int64_t>()[1]}, input_types[0].shape)}};
}

Value own_rank(Graph& graph) {
  return apply_custom(graph, exchange_of(Exchange::Kind::Rank), {}, {})[0];
}

Value stack_of_all(Value x, const ProcessGroups& groups, int64_t rank) {
  return exchange_among(Exchange::Kind::Whole, x, groups, rank);
}

Value stack_of_parts(Value x, int axis, const ProcessGroups& groups, int64_t rank) {
  const int64_t count = groups.empty() ? 1 : std::max<int64_t>(groups[0].size(), 1);
  x.graph().require_equal(
      x.dim(axis) % count, 0,
      fmt::format("a size of {} can't be split among {} processes", x.dim(axis), count));
  Shape part_shape = x.shape();
  part_shape[axis] = x.dim(axis) / count;
  const Value parts = view(x, joined(Shape{count}, part_shape), [&](const Index& i) {
    Index source = part(i, 1);
    source[axis] += i[0] * part_shape[axis];
    return source;
  });
  return exchange_among(Exchange::Kind::Rows, parts, groups, rank);
}

Value unstack_along(Value stack, int axis) {
  Shape shape = part(stack.shape(), 1);
  shape[axis] *= stack.dim(0);
  return reshape(move_axis(stack, 0, axis), shape);
}

}  // namespace ingot
