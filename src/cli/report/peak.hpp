#pragma once

namespace ingot::cli {

/// The float32 GFLOP/s of one core, measured on multiply-adds of its widest vectors.
double measure_core_peak();

/// The GB/s at which so many threads read memory that no cache holds.
double measure_memory_bandwidth(int threads);

}  // namespace ingot::cli
