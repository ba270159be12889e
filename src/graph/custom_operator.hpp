// An operator whose code is the user's.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

class CustomOperator {
 public:
  struct Port {
    std::string name;
    /// Empty if it takes any.
    std::vector<DType> dtypes;
  };
  /// Its value is a tensor of rank 0 or, for a list, 1. Text is a list of uint8.
  struct Attribute {
    std::string name;
    DType dtype;
    bool is_list = false;
    std::optional<Tensor> default_value;

    bool is_text() const { return is_list && dtype == DType::U8; }
  };
  /// Requires that a size is at most another.
  using Require = std::function<void(const Sym& a, const Sym& b, std::string_view why)>;

  virtual ~CustomOperator() = default;

  /// The outputs' types. Inputs that don't fit are a UserError.
  std::vector<TensorType> output_types(std::span<const TensorType> input_types,
                                       std::span<const Tensor> attribute_values,
                                       const Require& require) const;

  /// One value for each attribute, from those that are given and the defaults.
  std::vector<Tensor> attribute_values(
      const std::function<std::optional<Tensor>(const Attribute&)>& given) const;

  /// Takes the inputs, the attributes and the outputs.
  virtual void run(std::span<const Tensor> tensors) const = 0;

  std::string name;
  /// Changes whenever its code does.
  std::string identity;
  std::vector<Port> inputs;
  std::vector<Attribute> attributes;
  std::vector<Port> outputs;

 private:
  virtual std::vector<TensorType> infer(std::span<const TensorType> input_types,
                                        std::span<const Tensor> attribute_values,
                                        const Require& require) const = 0;
};

using CustomOperators = std::vector<std::shared_ptr<const CustomOperator>>;

/// A UserError if two have one name.
void check_distinct_names(const CustomOperators& operators);

Values apply_custom(Graph& graph, const std::shared_ptr<const CustomOperator>& custom,
                    const Values& inputs, const std::vector<Tensor>& attributes);

}  // namespace ingot
