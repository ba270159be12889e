#include "base/vectors.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {

const Kind& map_kind();
const Kind& tiled_matmul_kind();
const Kind& unpacked_matmul_kind();
const Kind& matmul_kind();
const Kind& attention_kind();
const Kind& paged_attention_kind();
const Kind& grouped_product_kind();
const Kind& tree_ensemble_kind();
const Kind& reduction_kind();
const Kind& scan_kind();
const Kind& sort_kind();
const Kind& merge_runs_kind();
const Kind& scatter_kind();

const Kind& kind_of(const Node& anchor) {
  // The first that matches is taken.
  for (const auto kind : {tiled_matmul_kind, unpacked_matmul_kind, matmul_kind, attention_kind,
                          paged_attention_kind, grouped_product_kind, tree_ensemble_kind,
                          reduction_kind, scan_kind, sort_kind, merge_runs_kind, scatter_kind}) {
    if (kind().matches(anchor)) return kind();
  }
  bug("each anchor has a schedule");
}

const Kind& kind_of_stage(const Stage& stage) {
  return stage.kind ? static_cast<const Kind&>(*stage.kind) : map_kind();
}

Sym Kind::terms_of(const Stage& stage) {
  return product(extents_of(joined(stage.axes, stage.reduction)));
}

std::string Kind::recipe_of_formulas(const Job& job) {
  std::string text;
  for (const Axis& axis : joined(job.stage.axes, job.stage.reduction))
    text += fmt::format(" {}<{}", axis.variable, axis.extent);
  for (const loops::Formula& formula :
       joined(job.formulas.operands, std::array{job.formulas.finish}))
    text += fmt::format("{}{}", print(formula.code), fmt::join(formula.results, ","));
  return text;
}

}  // namespace ingot::schedule
