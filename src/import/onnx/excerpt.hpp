// Writing some nodes of a model as a model of their own.
#pragma once

#include <string>
#include <vector>

#include "base/shape.hpp"
#include "import/interface/excerpt.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/tensors.hpp"

namespace ingot::onnx {

/// The bytes of an ONNX file with the opsets of `source`, and the functions that the nodes call.
/// Tensors that lie in other files are read with `tensors`, and written into this one.
std::string write_excerpt(const Excerpt& excerpt, const ModelProto& source, TensorReader& tensors);

}  // namespace ingot::onnx
