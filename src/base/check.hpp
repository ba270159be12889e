// Raising errors: the user's with a message for them, Ingot's own with a place in the source.
#pragma once

#include <fmt/format.h>

#include <source_location>
#include <string_view>
#include <utility>

#include "ingot/error.hpp"

namespace ingot {

/// Throws a UserError.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw UserError(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an InternalError.
[[noreturn]] void bug(std::string_view what,
                      std::source_location where = std::source_location::current());

inline void invariant(bool holds, std::string_view what,
                      std::source_location where = std::source_location::current()) {
  if (!holds) bug(what, where);
}

/// Runs `action`. If it throws an Error, what `context` returns is put before the message.
template <typename Context, typename Action>
decltype(auto) with_context(const Context& context, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.add_context(context());
    throw;
  }
}

}  // namespace ingot
