#include "session/reports.hpp"

#include <nlohmann/json.hpp>

namespace ingot {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QuantizedWeight, node, old_bytes, new_bytes, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Calibration::Layer, node, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Calibration, layers, held_back, error, speedup, is_static)

std::string record_reports(const CompileOptions& options,
                           const std::function<void(const CompileOptions&)>& compile) {
  auto reports = nlohmann::json::array();
  const auto recording = [&](const char* kind, const auto& receiver) {
    return [&reports, kind, receiver](const auto& report) {
      reports.push_back({{kind, report}});
      if (receiver) receiver(report);
    };
  };
  CompileOptions recorded = options;
  // Notes are kept even if nobody listens, since a later user of the entry may.
  recorded.on_note = recording("note", options.on_note);
  if (options.on_quantized) recorded.on_quantized = recording("quantized", options.on_quantized);
  if (options.on_calibrated)
    recorded.on_calibrated = recording("calibrated", options.on_calibrated);
  compile(recorded);
  // Unlike JSON's text, CBOR holds NaN, and names that are not UTF-8.
  std::string bytes;
  nlohmann::json::to_cbor(reports, bytes);
  return bytes;
}

void repeat_reports(std::string_view recorded, const CompileOptions& options) {
  for (const nlohmann::json& report : nlohmann::json::from_cbor(recorded)) {
    if (report.contains("note") && options.on_note) options.on_note(report["note"]);
    if (report.contains("quantized")) options.on_quantized(report["quantized"]);
    if (report.contains("calibrated")) options.on_calibrated(report["calibrated"]);
  }
}

std::string kinds_of_reports(const CompileOptions& options) {
  const bool is_calibrated = !options.calibrate.empty();
  return std::string(options.on_quantized && !options.quantize.empty() ? "quantized" : "") +
         (options.on_calibrated && is_calibrated ? "calibrated" : "");
}

}  // namespace ingot
