// Users' text in generated C.
#pragma once

#include <string>

namespace ingot {

/// With an underscore for each byte that C doesn't allow in a name.
std::string c_name(std::string text);
/// A UserError if `c_name` would change it.
void check_c_name(const std::string& name);

/// Text that is inert in a comment. A star could open or close one, a backslash or a trigraph could
/// join lines, and compilers warn of some characters beyond ASCII.
std::string c_comment(std::string_view text);

}  // namespace ingot
