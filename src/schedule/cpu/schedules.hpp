// The schedules for CPUs. Microcontrollers use most of them too.
#pragma once

#include "schedule/work.hpp"

namespace ingot::schedule {

/// Reductions with vectors along an axis of the result: depthwise convolution and pooling.
Work schedule_window(const Job& job);

/// Reductions with vectors along the reduced elements.
Work schedule_row_reduction(const Job& job);

/// Register tiles over packed panels: matmul and convolution.
Work schedule_matmul(const Job& job);

/// The same on the core's matrix unit, if the product suits that.
std::optional<Work> schedule_matrix_unit(const Job& job);

/// A matmul of at most `kFewRows` rows, whose right operand is not packed.
Work schedule_few_rows(const Job& job);
inline constexpr int kFewRows = 8;

/// A map in squares that are turned in registers, if it reads along another axis than it writes.
std::optional<Work> schedule_transposition(const Job& job);

Work schedule_grouped(const Job& job);

/// Both products of attention, around an online softmax.
Work schedule_attention(const Job& job);
Work schedule_paged_attention(const Job& job);

Work schedule_sort(const Job& job);
/// The same, but faster, where the one key is an integer in ascending order.
Work schedule_radix_sort(const Job& job);

}  // namespace ingot::schedule
