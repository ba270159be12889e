#pragma once

#include <nanobind/nanobind.h>

#include "graph/custom_operator.hpp"

namespace ingot::python {

struct Operator {
  std::shared_ptr<const CustomOperator> custom;
};

/// From a list of Operators.
CustomOperators to_operators(const nanobind::list& operators);

/// One for each of its attributes, from those given by name and the defaults.
std::vector<Tensor> attribute_values(const CustomOperator& custom, const nanobind::dict& given);

}  // namespace ingot::python
