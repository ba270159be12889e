// Each reader that Ingot has, as a function of bytes. Whatever they are, it returns.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ingot::test {

using Reader = void (*)(std::string_view bytes);

const std::map<std::string, Reader>& all_readers();

/// Whether the reader takes the bytes. It may refuse them only with a UserError.
bool is_read(Reader reader, std::string_view bytes);

}  // namespace ingot::test
