// The words of --project-option.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace ingot::micro {

/// Each is under its own name, whatever its spelling was, and its value has been checked.
using Options = std::map<std::string, std::string>;
using Notice = std::function<void(const std::string&)>;

/// Options that only microTVM had a use for are left out, each with a notice.
Options parse_options(const std::vector<std::string>& words, const Notice& notice);

}  // namespace ingot::micro
