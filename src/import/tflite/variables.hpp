// What a model keeps from call to call: variable tensors, as of an LSTM, and named resources.
#pragma once

#include "import/tflite/model.hpp"

namespace ingot::tflite {

class Variables {
 public:
  explicit Variables(const Model& model);

  int of_tensor(const TensorEntry& tensor) const { return tensors_.at(&tensor); }
  /// The one that a VAR_HANDLE names.
  int of_handle(const OperatorEntry& entry) const;

  /// The elements of each, before any subgraph has set them.
  std::vector<Tensor> initial;

 private:
  int add(const TensorEntry& like, int64_t each_byte);

  std::map<const TensorEntry*, int> tensors_;
  std::map<std::vector<std::string>, int> resources_;
  int64_t bytes_ = 0;
};

}  // namespace ingot::tflite
