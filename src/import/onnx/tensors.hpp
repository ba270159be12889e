// ONNX's element types, and its several ways to store a tensor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "import/onnx/external_data.hpp"
#include "import/onnx/proto.hpp"
#include "ingot/tensor.hpp"

namespace ingot::onnx {

/// The type with this number in TensorProto.DataType, or a UserError if Ingot lacks it.
DType element_type(int64_t number);
/// The same by its name there, as in "FLOAT".
DType element_type(std::string_view name);
int element_type_number(DType type);

class TensorReader {
 public:
  /// `owner` keeps the model's bytes alive.
  TensorReader(std::shared_ptr<const void> owner, ExternalData external)
      : owner_(std::move(owner)), external_(std::move(external)) {}

  /// Raw data that is aligned is not copied, nor is a large tensor of floats; see base/aligned.hpp.
  Tensor read(const TensorProto& proto);
  Tensor read(const SparseTensorProto& proto);

 private:
  std::shared_ptr<const void> owner_;
  ExternalData external_;
};

}  // namespace ingot::onnx
