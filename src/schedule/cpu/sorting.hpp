// What the schedules of sorts share.
#pragma once

#include "schedule/work.hpp"

namespace ingot::schedule {

/// Room for candidates beyond twice the count, so that a small count doesn't sort too often.
inline constexpr int64_t kSpareCandidates = 64;

/// Calls `step` from `first` until it returns `end` or more.
inline void count_up(loops::Builder& b, loops::Register first, loops::Register end,
                     const std::function<loops::Register(loops::Register)>& step) {
  const loops::Variable i(first);
  b.repeat_while([&] { return less(i.get(), end); }, [&] { i.set(step(i.get())); });
}

inline Work sort_each_row(const Job& job, const Sym& cost,
                          const std::function<void(loops::Builder&, const Point& row)>& sort) {
  const Shape rows = extents_of(job.order.axes);
  // With none wanted, there are no sorted runs to read.
  const Sym any = min(job.stage.anchor->as<prim::Sort>()->count, 1);
  return {"sort", product(rows) * any, cost,
          [=, &job](loops::Builder& b, const Point& enclosing, const Sym& row) {
            sort(b, enclosing.with(job.order.axes, split_position(b, row, rows)));
          }};
}

}  // namespace ingot::schedule
