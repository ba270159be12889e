// What a compile tells its user, kept so that a hit of the cache can tell the same.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ingot/compile.hpp"

namespace ingot {

/// Gives the reports that `compile` makes through the options that it gets. They also reach those
/// in `options`, as they come.
std::string record_reports(const CompileOptions& options,
                           const std::function<void(const CompileOptions&)>& compile);

/// The options must ask for the same kinds as they did then.
void repeat_reports(std::string_view recorded, const CompileOptions& options);

/// Differs between options that are told different things. A compile makes some reports only on
/// request, and some notes only in their place.
std::string kinds_of_reports(const CompileOptions& options);

}  // namespace ingot
