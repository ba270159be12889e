#include "kernels/nests/finite.hpp"

#include <cmath>

#include "base/vectors.hpp"

namespace ingot::kernels {

bool is_known_finite(Value x) {
  const auto* known = x.node().as<prim::Constant>();
  for (int64_t i = 0; known && i < known->tensor.size(); ++i) {
    if (!std::isfinite(get_element(known->tensor, i).to_double())) return false;
  }
  return known != nullptr;
}

std::shared_ptr<const Graph> test_of_finite_inputs(const Nests& nests, const Sym& dim) {
  const auto graph = std::make_shared<Graph>();
  const Values inputs = transformed(nests.graph->inputs(), [&](const NamedValue& x) {
    return graph->add_input(x.name, x.value.type());
  });
  // The sum of these is 0 or NaN.
  Value total = constant(*graph, Scalar(DType::F32, 0));
  for (const Value& x : picked(inputs, nests.finite_inputs)) {
    const Value all = reshape(x, {product(x.shape())});
    total = total + sum(cast(all * 0, DType::F32), {0});
  }
  graph->add(prim::BindDim{dim}, {cast(equal(total, 0), DType::I64)});
  return graph;
}

}  // namespace ingot::kernels
