// What `ingot verify` prints. `replay` is the command for the reproducer, if one was written.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "verify/report.hpp"

namespace ingot::cli {

std::string report_as_text(const verify::Report& report, const std::string& replay);

/// docs/verify.md lists the fields.
nlohmann::ordered_json report_as_json(const verify::Report& report, const std::string& replay);

}  // namespace ingot::cli
