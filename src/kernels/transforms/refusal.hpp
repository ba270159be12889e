#pragma once

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// Why a request can't be followed. `arrange` puts it into words for the user.
struct RefusedRequest {
  RefusedRequest(const Statement& loop, std::string reason)
      : place(loop.message), reason(std::move(reason)) {}

  std::string place;
  std::string reason;
};

}  // namespace ingot::kernels
