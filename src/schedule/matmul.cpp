// Contractions whose right operand is packed into panels: matmuls and most convolutions.
// With a panel width of 0, that operand is an input that the kernel reads where it lies. A GPU
// has tiles in place of panels.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/fold.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"
#include "schedule/micro/patches.hpp"

namespace ingot::schedule {
namespace {

class MatmulKind : public Kind {
 public:
  bool matches(const Node& anchor) const override {
    const auto* contract = anchor.as<prim::Contract>();
    return contract && contract->packed();
  }

  Traversal traversal() const override { return Traversal::Tiled; }

  int reduced_rank(const Node& anchor) const override {
    return anchor.as<prim::Contract>()->reduce_rank;
  }

  Index operand_index(const Stage& stage, int operand) const override {
    return contraction_operand_index(stage, operand);
  }

  Access access(const Stage& stage, int operand) const override {
    // With flat panels, the kernel gathers each row of the left operand itself.
    return operand == 0 && stage.matmul()->packed()->depth != 0 ? Access::Computed
                                                                : Access::Addressed;
  }

  Formulas formulas(const Tracer& trace) const override {
    return trace.finished({.operands = trace.operands_of_product()});
  }

  Sym flops(const Stage& stage) const override { return 2 * terms_of(stage); }

  Work on_cpu(const Job& job) const override {
    const std::optional<Work> on_matrix_unit = schedule_matrix_unit(job);
    return on_matrix_unit ? *on_matrix_unit : schedule_matmul(job);
  }
  Work on_microcontroller(const Job& job) const override { return schedule_patches(job); }

  std::string recipe(const Job& job) const override {
    if (job.core.is_microcontroller()) return {};
    const prim::Contract& contract = *job.stage.matmul();
    return fmt::format("{} {} {} {} {}{}", contract.batch_rank,
                       contract.packed() ? contract.packed()->width : 0, contract.widens,
                       contract.is_paired, behind_views(job.stage.anchor->operands[0]).type(),
                       recipe_of_formulas(job));
  }
};

/// A kernel that takes the first schedule where `condition` is at least 0.
Work either(const Sym& condition, const Work& first, const Work& second) {
  const Sym holds = min(max(condition + 1, 0), 1);
  return {fmt::format("{} or {}", first.schedule, second.schedule),
          max(holds * first.units, (1 - holds) * second.units),
          max(holds * first.unit_cost, (1 - holds) * second.unit_cost),
          [=](loops::Builder& b, const Point& point, const Sym& unit) {
            const auto emit = [&](const Work& work) {
              work.emit(b, point, b.let("unit", unit, work.units));
            };
            b.branch(b.test(condition), [&] { emit(first); }, [&] { emit(second); });
          }};
}

class UnpackedMatmulKind final : public MatmulKind {
 public:
  bool matches(const Node& anchor) const override {
    return MatmulKind::matches(anchor) && anchor.as<prim::Contract>()->packed()->width == 0;
  }

  /// Each band would copy all of the right operand again.
  bool takes_regions() const override { return false; }

  Access access(const Stage&, int operand) const override {
    return operand == 0 ? Access::Addressed : Access::Copied;
  }

  Work on_cpu(const Job& job) const override {
    const std::vector<Axis>& axes = job.stage.axes;
    const Sym rows =
        product(extents_of(part(axes, job.stage.matmul()->batch_rank, axes.size() - 1)));
    if (provably_le(rows, kFewRows)) return schedule_few_rows(job);
    if (provably_lt(kFewRows, rows)) return schedule_matmul(job);
    return either(kFewRows - rows, schedule_few_rows(job), schedule_matmul(job));
  }
};

class TiledMatmulKind final : public MatmulKind {
 public:
  bool matches(const Node& anchor) const override {
    const auto* contract = anchor.as<prim::Contract>();
    return contract && contract->is_tiled();
  }

  /// A copy to a tile follows any address, and can leave padding zero.
  Access access(const Stage&, int) const override { return Access::Computed; }

  Work on_gpu(const Job& job) const override { return schedule_gpu_matmul(job); }
};

}  // namespace

const Kind& tiled_matmul_kind() {
  static const TiledMatmulKind kind;
  return kind;
}

const Kind& unpacked_matmul_kind() {
  static const UnpackedMatmulKind kind;
  return kind;
}

const Kind& matmul_kind() {
  static const MatmulKind kind;
  return kind;
}

}  // namespace ingot::schedule
