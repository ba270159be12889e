#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "graph/custom_operator.hpp"

namespace ingot::onnx {

struct ImportOptions {
  /// Replace the shapes that the model declares. A name is a size chosen at run time.
  std::map<std::string, std::vector<std::variant<int64_t, std::string>>> input_shapes;
  /// Inputs that become constants.
  std::map<std::string, Tensor> constants;
  /// Where external data may lie. Without it, a model that has some is refused.
  std::optional<std::filesystem::path> folder;
  /// Told of each tensor of the main graph: inputs, initialisers and the nodes' outputs.
  std::function<void(std::string_view name, Value)> on_tensor;
  CustomOperators operators;
};

/// Whether the bytes start as an ONNX model does, whole or truncated.
bool looks_like_model(std::span<const std::byte> bytes);

/// Constants may point into `bytes`; they share `owner`, which keeps those alive.
std::unique_ptr<Graph> import_model(std::span<const std::byte> bytes,
                                    const std::shared_ptr<const void>& owner,
                                    const ImportOptions& options);

}  // namespace ingot::onnx
