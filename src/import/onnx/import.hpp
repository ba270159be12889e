#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "import/interface/import.hpp"

namespace ingot::onnx {

/// Whether the bytes start as an ONNX model does, whole or truncated.
bool looks_like_model(std::span<const std::byte> bytes);

/// Constants may point into `bytes`; they share `owner`, which keeps those alive. `scales`
/// gets those of the quantised ports.
std::unique_ptr<Graph> import_model(std::span<const std::byte> bytes,
                                    const std::shared_ptr<const void>& owner,
                                    const ImportOptions& options, ScalesByName* scales = nullptr);

}  // namespace ingot::onnx
