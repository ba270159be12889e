// What the operations that lead to a value prove of its sign.
#pragma once

#include <algorithm>

#include "base/vectors.hpp"
#include "graph/graph.hpp"

namespace ingot {

/// Whether no element is below 0, as after a ReLU and any pooling.
inline bool is_never_negative(Value x, int steps_left = 8) {
  const Node& node = x.node();
  const auto holds_for = [&](Value y) {
    return steps_left > 0 && is_never_negative(y, steps_left - 1);
  };
  if (const auto* source = node.as<prim::Constant>())
    return source->tensor.size() == 1 && get_element(source->tensor, 0).to_double() >= 0;

  // Each of the parameters is known so, or not, and the answer is for the first result.
  const auto gives_none = [](const ScalarFunction& function, std::vector<bool> known) {
    using enum ScalarOp;
    for (const ScalarFunction::Step& step : function.steps) {
      const auto is_known = [&](int slot) { return known[slot]; };
      known.push_back(step.operands.empty() ? step.literal.to_double() >= 0
                      : step.op == Max ? std::ranges::any_of(step.operands, is_known)
                                       : is_float(step.dtype()) &&
                                             contains(std::array{Min, Add, Mul, Cast}, step.op) &&
                                             std::ranges::all_of(step.operands, is_known));
    }
    return static_cast<bool>(known[function.results[0]]);
  };
  if (const auto* map = node.as<prim::Map>())
    return gives_none(map->function, transformed(node.operands, holds_for));
  if (const auto* fold = node.as<prim::Reduce>(); fold && node.operands.size() == 1) {
    // A maximum ignores the padding of its windows, each of which holds some pixel.
    const bool starts_so = fold->identity[0].to_double() >= 0;
    Value source = node.operands[0];
    while (!starts_so && source.node().as<prim::View>()) source = source.node().operands[0];
    return gives_none(fold->combiner, {starts_so, true}) && holds_for(source);
  }
  const auto* view = node.as<prim::View>();
  const bool only_moves =
      view ? !view->fill || view->fill->to_double() >= 0 : node.as<prim::Concat>() != nullptr;
  return only_moves && std::ranges::all_of(node.operands, holds_for);
}

}  // namespace ingot
