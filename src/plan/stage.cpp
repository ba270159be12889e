#include "plan/stage.hpp"

#include "base/vectors.hpp"
#include "ops/grouped_product.hpp"
#include "ops/softmax_product.hpp"

namespace ingot::plan {

namespace {

Index contraction_operand_index(const Node& node, int batch_rank, const Index& kept,
                                const Index& reduced, int operand) {
  const size_t rows_end = node.operands[0].rank() - reduced.size();
  return operand == 0 ? joined(part(kept, 0, rows_end), reduced)
                      : joined(part(kept, 0, batch_rank), reduced, part(kept, rows_end));
}

}  // namespace

Shape Storage::held() const { return picked(band ? band->extents : type.shape, order); }

Sym Storage::offset(const Index& index) const {
  return linearize(
      transformed(order, [&](int axis) { return index[axis] - (band ? band->first[axis] : 0); }),
      held());
}

Sym Storage::bytes() const { return product(held()) * size_of(type.dtype); }

const prim::Contract* Stage::matmul() const {
  const auto* contract = anchor ? anchor->as<prim::Contract>() : nullptr;
  return contract && contract->panel_width > 0 ? contract : nullptr;
}

bool Stage::is_attention() const { return anchor && is_softmax_product(*anchor); }

bool Stage::is_grouped_product() const { return anchor && ingot::is_grouped_product(*anchor); }

const prim::Reduce* Stage::fold() const {
  if (!anchor) return nullptr;
  if (const auto* scan = anchor->as<prim::Scan>()) return scan;
  return anchor->as<prim::Reduce>();
}

bool Stage::is_ordered() const {
  return anchor &&
         (anchor->as<prim::Scan>() || anchor->as<prim::Sort>() || anchor->as<prim::Scatter>());
}

bool Stage::is_control() const {
  return anchor && (anchor->control() || anchor->as<prim::BindDim>() || anchor->as<prim::Extern>());
}

std::vector<StorageId> Stage::storages() const {
  return joined(transformed(reads, std::mem_fn(&Read::storage)),
                transformed(writes, std::mem_fn(&Write::storage)));
}

std::vector<Axis> axes_over(const Shape& shape, std::string_view prefix) {
  const Index variables = index_variables(shape, prefix);
  return transformed(sequence(0, shape.size()),
                     [&](int i) { return Axis{variables[i], shape[i]}; });
}

Index variables_of(const std::vector<Axis>& axes) {
  return transformed(axes, std::mem_fn(&Axis::variable));
}
Shape extents_of(const std::vector<Axis>& axes) {
  return transformed(axes, std::mem_fn(&Axis::extent));
}

Index anchor_operand_index(const Stage& stage, int operand) {
  const Index kept = variables_of(stage.axes);
  const Index reduced = variables_of(stage.reduction);
  const Node& anchor = *stage.anchor;
  if (stage.is_attention())
    return contraction_operand_index(anchor, anchor.operands[1].rank() - 2, kept, {reduced[0]},
                                     operand);
  if (stage.is_grouped_product()) {
    const Index inner =
        operand == kRowBytes || operand == kWeightCodes ? reduced : Index{reduced[0]};
    return operand < kWeightCodes ? joined(part(kept, 0, kept.size() - 1), inner)
                                  : joined(inner, Index{kept.back()});
  }
  const auto* contract = anchor.as<prim::Contract>();
  if (!contract) return joined(kept, reduced);
  return contraction_operand_index(anchor, contract->batch_rank, kept, reduced, operand);
}

Index scores_operand_index(const Stage& stage, int operand) {
  return contraction_operand_index(*stage.scores, stage.scores->as<prim::Contract>()->batch_rank,
                                   stage.scores_index, {stage.reduction[1].variable}, operand);
}

Sym at_position(const Sym& x, Value value, const Index& position) {
  return substitute(x, bind_all(index_variables(value.shape()), position));
}

}  // namespace ingot::plan
