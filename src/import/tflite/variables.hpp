// What a model keeps from call to call: variable tensors, as of an LSTM, named resources, the
// counters of random operators, and what other operators remember of their inputs.
#pragma once

#include "import/tflite/model.hpp"

namespace ingot::tflite {

class Variables {
 public:
  explicit Variables(const Model& model);

  int of_tensor(const TensorEntry& tensor) const { return tensors_.at(&tensor); }
  /// The one that a VAR_HANDLE names.
  int of_handle(const OperatorEntry& entry) const;
  /// The counter of a random operator, if that has a seed of its own.
  std::optional<int> of_generator(const OperatorEntry& entry) const;
  /// The first of those that an operator keeps for itself.
  int of_operator(const OperatorEntry& entry) const { return operators_.at(&entry); }

  /// The elements of each, before any subgraph has set them.
  std::vector<Tensor> initial;

 private:
  int add(const TensorEntry& like, int64_t each_byte);
  int add(std::string_view name, DType type, const std::vector<int64_t>& shape, int64_t each_byte);
  void add_own_state(const OperatorEntry& entry, const Subgraph& subgraph);

  std::map<const TensorEntry*, int> tensors_;
  std::map<std::vector<std::string>, int> resources_;
  std::map<const OperatorEntry*, int> generators_;
  std::map<const OperatorEntry*, int> operators_;
  int64_t bytes_ = 0;
};

}  // namespace ingot::tflite
