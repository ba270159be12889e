#include "schedule/paged_attention.hpp"

#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;

Index page_variables(const Node& anchor, int operand) {
  return index_variables(anchor.operands[operand].shape(), "p");
}

Sym adopt_below(Builder& b, std::string_view name, Register x, const Sym& end) {
  return b.adopt(name, maximum(minimum(cast(x, DType::I64), b.evaluate(end - 1)), 0), end);
}

class PagedAttentionKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override {
    return anchor.as<composites::PagedAttention>();
  }

  Traversal traversal() const override { return Traversal::Tiled; }
  bool takes_regions() const override { return false; }
  Access access(const Stage&, int) const override { return Access::Addressed; }

  Index operand_index(const Stage& stage, int operand) const override {
    return page_variables(*stage.anchor, operand);
  }

  Formulas formulas(const Tracer& trace) const override {
    return trace.finished({.operands = trace.operands()});
  }

  /// As if there were one sequence, and all its tokens saw all of it.
  Sym flops(const Stage& stage) const override {
    const Values& in = stage.anchor->operands;
    return 4 * product(in[kPagedQueries].shape()) * in[kPageList].dim(0) * kPageTokens;
  }

  Work on_cpu(const Job& job) const override { return schedule_paged_attention(job); }
  Work on_gpu(const Job& job) const override { return schedule_gpu_paged_attention(job); }

  std::string recipe(const Job& job) const override {
    return job.stage.anchor->as<composites::PagedAttention>()->text + recipe_of_formulas(job);
  }
};

}  // namespace

PagedOperands::PagedOperands(const Job& job)
    : meaning(*job.stage.anchor->as<composites::PagedAttention>()),
      tokens(job.stage.axes.end()[-4]),
      key_heads(job.stage.axes.end()[-3]),
      group(job.stage.axes.end()[-2]),
      columns(job.stage.axes.back()),
      longest(job.stage.anchor->operands[kPageList].dim(0) * kPageTokens),
      job_(job) {}

Register PagedOperands::load(Builder& b, PagedOperand which, Index index, int lanes) const {
  const loops::Lanes along = lanes > 1 ? loops::Lanes::of(lanes) : loops::Lanes();
  index.back() += along.index;
  const Bindings point = bind_all(page_variables(*job_.stage.anchor, which), index);
  const Register x =
      b.broadcast(instantiate(b, job_.formulas.operands[which], point, along)[0], lanes);
  const DType type = job_.stage.anchor->operands[which].dtype();
  return is_float(type) ? widen_stored(x, type, job_.core) : x;
}

void PagedOperands::prefetch(Builder& b, PagedOperand which, const Index& index) const {
  const Bindings point = bind_all(page_variables(*job_.stage.anchor, which), index);
  for (const loops::Address& address : job_.formulas.operands[which].addresses())
    b.prefetch({address.buffer, substitute(address.offset, point)});
}

Register PagedOperands::list_start(Builder& b, const Sym& token) const {
  return cast(load(b, kListStarts, {token}), DType::I64);
}

Sym PagedOperands::position(Builder& b, const Sym& token) const {
  return adopt_below(b, "position", load(b, kTokenPositions, {token}), longest);
}

Sym PagedOperands::page(Builder& b, Register list_start, const Sym& position) const {
  const Sym entry = adopt_below(b, "entry", list_start + b.evaluate(position / kPageTokens),
                                longest / kPageTokens);
  return adopt_below(b, "page", load(b, kPageList, {entry}),
                     job_.stage.anchor->operands[kKeyPages].dim(0));
}

const Kind& paged_attention_kind() {
  static const PagedAttentionKind kind;
  return kind;
}

}  // namespace ingot::schedule
