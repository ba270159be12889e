#pragma once

#include <nanobind/nanobind.h>

#include "graph/custom_operator.hpp"

namespace ingot::python {

struct Operator {
  std::shared_ptr<const CustomOperator> custom;
};

/// From a list of Operators.
CustomOperators to_operators(const nanobind::list& operators);

}  // namespace ingot::python
