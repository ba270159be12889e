#include "plan/stage.hpp"

#include "base/vectors.hpp"

namespace ingot::plan {

Shape Storage::held() const { return picked(band ? band->extents : type.shape, order); }

Sym Storage::offset(const Index& index) const {
  const Index position =
      transformed(order, [&](int axis) { return index[axis] - (band ? band->first[axis] : 0); });
  const Sym dense = linearize(position, held());
  return gap == 0 ? dense : dense + position[0] * gap;
}

Sym Storage::elements() const {
  return gap == 0 ? product(held()) : product(held()) + held()[0] * gap;
}
Sym Storage::bytes() const { return elements() * size_of(type.dtype); }

const prim::Contract* Stage::matmul() const {
  const auto* contract = anchor ? anchor->as<prim::Contract>() : nullptr;
  return contract && (contract->packed() || contract->is_tiled()) ? contract : nullptr;
}

const prim::Reduce* Stage::fold() const {
  if (!anchor) return nullptr;
  if (const auto* scan = anchor->as<prim::Scan>()) return scan;
  return anchor->as<prim::Reduce>();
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

Index AnchorKind::operand_index(const Stage& stage, int /*operand*/) const {
  return variables_of(joined(stage.axes, stage.reduction));
}

Index product_operand_index(const Node& product, int batch_rank, const Index& kept,
                            const Index& reduced, int operand) {
  const size_t rows_end = product.operands[0].rank() - reduced.size();
  return operand == 0 ? joined(part(kept, 0, rows_end), reduced)
                      : joined(part(kept, 0, batch_rank), reduced, part(kept, rows_end));
}

Index absorbed_operand_index(const Stage& stage, int operand) {
  return product_operand_index(*stage.absorbed, stage.absorbed->as<prim::Contract>()->batch_rank,
                               stage.absorbed_index, {stage.reduction.back().variable}, operand);
}

Sym at_position(const Sym& x, Value value, const Index& position) {
  return substitute(x, bind_all(index_variables(value.shape()), position));
}

}  // namespace ingot::plan
