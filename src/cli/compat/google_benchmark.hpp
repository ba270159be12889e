// Measurements in the layouts of Google Benchmark, which IREE's users have tools for.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace ingot::cli {

/// Each of `repetitions` is what `measure` gave. The `unit` is ns, us, ms or s.
nlohmann::ordered_json as_google_benchmark(const std::string& function,
                                           const std::vector<nlohmann::ordered_json>& repetitions,
                                           const std::string& unit);

void print_google_table(const nlohmann::ordered_json& report);

}  // namespace ingot::cli
