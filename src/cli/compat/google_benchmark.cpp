#include "cli/compat/google_benchmark.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

#include "base/vectors.hpp"
#include "cli/console.hpp"
#include "cli/report/steps.hpp"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;
using Samples = std::vector<double>;

double mean(const Samples& x) { return std::reduce(x.begin(), x.end()) / x.size(); }

double median(const Samples& samples) {
  Samples x = samples;
  std::ranges::sort(x);
  return (x[x.size() / 2] + x[(x.size() - 1) / 2]) / 2;
}

double deviation(const Samples& x) {
  const double middle = mean(x);
  const Samples squares = transformed(x, [&](double one) { return std::pow(one - middle, 2); });
  return std::sqrt(mean(squares) * x.size() / (x.size() - 1));
}

double variation(const Samples& x) { return deviation(x) / mean(x); }

}  // namespace

Json as_google_benchmark(const std::string& function, const std::vector<Json>& repetitions,
                         const std::string& unit) {
  const double per_ms = unit == "ns" ? 1e6 : unit == "us" ? 1e3 : unit == "ms" ? 1 : 1e-3;
  const std::string name = fmt::format("BM_{}/process_time/real_time", function);
  // Its threads are callers, not workers.
  const Json common = {
      {"name", name},     {"family_index", 0},       {"per_family_instance_index", 0},
      {"run_name", name}, {"run_type", "iteration"}, {"repetitions", repetitions.size()},
      {"threads", 1},     {"time_unit", unit}};
  std::vector<Json> rows;
  for (const Json& one : repetitions) {
    rows.push_back(common);
    rows.back().update({{"repetition_index", rows.size() - 1},
                        {"iterations", one.at("runs")},
                        {"real_time", one.at("mean_ms").get<double>() * per_ms},
                        {"cpu_time", one.at("cpu_ms").get<double>() * per_ms},
                        {"items_per_second", 1000 / one.at("mean_ms").get<double>()}});
  }

  Json all = rows;
  for (const auto& [statistic, compute] : {std::pair("mean", &mean),
                                           {"median", &median},
                                           {"stddev", &deviation},
                                           {"cv", &variation}}) {
    if (rows.size() < 2) break;
    Json& row = all.emplace_back(common);
    row.update({{"name", name + "_" + statistic},
                {"run_type", "aggregate"},
                {"aggregate_name", statistic},
                {"aggregate_unit", compute == &variation ? "percentage" : "time"},
                {"iterations", rows.size()}});
    for (const char* key : {"real_time", "cpu_time", "items_per_second"})
      row[key] = compute(transformed(rows, [&](const Json& x) { return x.at(key).get<double>(); }));
  }
  const Json context = {{"date", fmt::format("{:%FT%T}+00:00", fmt::gmtime(std::time(nullptr)))},
                        {"executable", "ingot"},
                        {"num_cpus", std::thread::hardware_concurrency()},
                        {"json_schema_version", 1}};
  return {{"context", context}, {"benchmarks", all}};
}

void print_google_table(const Json& report) {
  Table table{{"Benchmark", "Time", "CPU", "Iterations"}};
  for (const Json& row : report.at("benchmarks")) {
    const auto time = [&](const char* key) {
      const double x = row.at(key);
      return row.value("aggregate_name", "") == "cv" ? fmt::format("{:.2f} %", 100 * x)
                                                     : fmt::format("{:.{}f} {}", x,
                                                                   x < 1e-4  ? 9
                                                                   : x < 0.1 ? 6
                                                                             : 3,
                                                                   text_of(row.at("time_unit")));
    };
    table.push_back({text_of(row.at("name")), time("real_time"), time("cpu_time"),
                     row.at("iterations").dump()});
  }
  print_table(stdout, table, "<>>>", "");
}

}  // namespace ingot::cli
