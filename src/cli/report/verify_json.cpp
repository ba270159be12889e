#include <cmath>
#include <nlohmann/json.hpp>

#include "base/vectors.hpp"
#include "cli/report/verify_report.hpp"

namespace ingot::cli {
namespace {

using nlohmann::ordered_json;

/// A part of the report, or null where it is absent.
struct JsonOf {
  template <typename T>
  ordered_json operator()(const std::optional<T>& x) const {
    return x ? (*this)(*x) : ordered_json();
  }
  template <typename T>
  ordered_json operator()(const std::vector<T>& items) const {
    return transformed(items, *this);
  }

  ordered_json operator()(double x) const { return x; }
  ordered_json operator()(const std::string& text) const {
    return text.empty() ? ordered_json() : ordered_json(text);
  }
  ordered_json operator()(const Origin& node) const {
    return {{"name", node.name}, {"op", node.op_type}};
  }

  /// JSON has no number for NaN or an infinity.
  ordered_json operator()(Scalar x) const {
    if (!is_float(x.dtype()))
      return is_signed_integer(x.dtype()) ? ordered_json(x.to_int()) : ordered_json(x.bits());
    if (std::isnan(x.to_double())) return "nan";
    return std::isinf(x.to_double()) ? ordered_json(x.str()) : ordered_json(x.to_double());
  }

  ordered_json operator()(const verify::Difference::Element& x) const {
    return {{"index", x.index},
            {"actual", (*this)(x.actual)},
            {"expected", (*this)(x.expected)},
            {"float64", (*this)(x.in_float64)}};
  }
  ordered_json operator()(const verify::Difference& x) const {
    return {{"tensor", x.tensor},
            {"node", (*this)(x.node)},
            {"actual_type", x.actual_type.str()},
            {"expected_type", x.expected_type.str()},
            {"count", x.count},
            {"worst", (*this)(x.worst)}};
  }
  ordered_json operator()(const verify::Failure& x) const {
    return {{"difference", (*this)(x.difference)}, {"error", (*this)(x.error)}};
  }
  ordered_json operator()(const verify::Fault& x) const {
    const std::string kernel = x.culprit.kernel ? fmt::format("k{}", *x.culprit.kernel) : "";
    return {{"node", (*this)(x.node)},
            {"pass", (*this)(x.culprit.pass)},
            {"schedule", (*this)(x.culprit.schedule)},
            {"kernel", (*this)(kernel)},
            {"nodes", (*this)(x.nodes)},
            {"needs_open_sizes", x.needs_open_sizes},
            {"failure", (*this)(x.failure)},
            {"compiles", x.compiles}};
  }
  ordered_json operator()(const verify::Rounding& x) const {
    constexpr std::array kCauses{"accumulation", "magnification", "near_tie"};
    return {{"output", x.output},
            {"cause", kCauses[static_cast<int>(x.cause)]},
            {"node", (*this)(x.node)},
            {"gain", x.gain}};
  }
  ordered_json operator()(const verify::NonFinite& x) const {
    return {{"tensor", x.tensor}, {"node", (*this)(x.node)}, {"reaches_output", x.reaches_output}};
  }
  ordered_json operator()(const verify::OutputSummary& x) const {
    return {{"name", x.name},
            {"type", x.type.str()},
            {"compiled_error", (*this)(x.compiled_error)},
            {"interpreter_error", (*this)(x.interpreter_error)}};
  }
  ordered_json operator()(const verify::Layers& x) const {
    return {{"name", x.board},
            {"emulated", x.is_emulated},
            {"steps", x.count},
            {"agreeing_steps", x.agreeing},
            {"first_wrong_step", x.first_wrong ? ordered_json(*x.first_wrong) : ordered_json()},
            {"unchecked", (*this)(x.unchecked)}};
  }
  ordered_json operator()(const verify::ActivationReport::Mismatch& x) const {
    return {{"tensor", x.tensor},
            {"actual_type", x.in_file.str()},
            {"expected_type", x.in_model.str()}};
  }
  ordered_json operator()(const verify::ActivationReport& x) const {
    ordered_json report{{"matched", x.matched},
                        {"unmatched", x.unmatched},
                        {"mismatches", (*this)(x.mismatches)},
                        {"first_difference", (*this)(x.first)}};
    if (!x.drawn.empty()) report["drawn"] = x.drawn;
    return report;
  }
};

}  // namespace

ordered_json report_as_json(const verify::Report& report, const std::string& replay) {
  const JsonOf json_of;
  ordered_json whole{{"agrees", report.agrees()},
                     {"outputs", json_of(report.outputs)},
                     {"failure", json_of(report.failure)},
                     {"fault", json_of(report.fault)},
                     {"reproduce_with", json_of(replay)},
                     {"rounding", json_of(report.rounding)},
                     {"first_nan", json_of(report.first_nan)},
                     {"first_infinity", json_of(report.first_infinity)},
                     {"specialized_inputs", report.specialized},
                     {"activations", json_of(report.activations)}};
  if (report.layers) whole["board"] = json_of(report.layers);
  return whole;
}

}  // namespace ingot::cli
