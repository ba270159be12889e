#pragma once

namespace ingot::cli {

/// The float32 GFLOP/s of one core, measured on multiply-adds of its widest vectors.
double measure_core_peak();

}  // namespace ingot::cli
