// Writing some nodes of a model as a model of their own.
#pragma once

#include <string>
#include <vector>

#include "base/shape.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/tensors.hpp"

namespace ingot::onnx {

struct Excerpt {
  struct Port {
    std::string_view name;
    /// Sizes that are the same expression get the same name.
    TensorType type;
  };

  /// Each after those that compute its inputs.
  std::vector<const NodeProto*> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<NamedTensor> initializers;
};

/// The bytes of an ONNX file with the opsets of `source`, and the functions that the nodes call.
/// Tensors that lie in other files are read with `tensors`, and written into this one.
std::string write_excerpt(const Excerpt& excerpt, const ModelProto& source, TensorReader& tensors);

}  // namespace ingot::onnx
