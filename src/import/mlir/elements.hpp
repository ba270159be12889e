// Reading the numbers in attributes.
#pragma once

#include "base/scalar.hpp"
#include "formats/parameters.hpp"
#include "import/mlir/syntax.hpp"

namespace ingot::mlir {

/// A float in hexadecimal gives its bits.
Scalar parse_scalar(std::string_view word, DType type);

/// Of a number, or of a Dense or a Resource with a fixed shape. One element that stands for all has
/// rank 0.
Tensor read_elements(const Attribute& attribute, const Type& type, const Module& module,
                     const Lines& lines);

/// The same for a Parameter.
Tensor read_parameter(const Attribute& attribute, const Type& type,
                      const ParameterStore& parameters, const Lines& lines);

}  // namespace ingot::mlir
