// Reading the operands of paged attention.
#pragma once

#include "ops/attention/paged_attention.hpp"
#include "schedule/work.hpp"

namespace ingot::schedule {

class PagedOperands {
 public:
  explicit PagedOperands(const Job& job);

  /// A vector along the last axis, from `index` on. Floats come as float32.
  loops::Register load(loops::Builder& b, PagedOperand which, Index index, int lanes = 1) const;
  void prefetch(loops::Builder& b, PagedOperand which, const Index& index) const;

  /// Of a token, as an int64.
  loops::Register list_start(loops::Builder& b, const Sym& token) const;
  Sym position(loops::Builder& b, const Sym& token) const;
  /// The first position that a token at this one sees.
  Sym first_seen(const Sym& position) const { return max(position + 1 - meaning.window, 0); }
  /// The page that holds a position of the sequence at `list_start`.
  Sym page(loops::Builder& b, loops::Register list_start, const Sym& position) const;

  const composites::PagedAttention& meaning;
  const Axis& tokens;
  const Axis& key_heads;
  /// The heads of queries that share one of keys.
  const Axis& group;
  const Axis& columns;
  /// No sequence is longer.
  Sym longest;

 private:
  const Job& job_;
};

}  // namespace ingot::schedule
