#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/file.hpp"
#include "import/onnx/proto.hpp"

namespace ingot::onnx {

/// Bytes, and what keeps them alive.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// The files beside a model that hold its tensors. Each is mapped once.
class ExternalData {
 public:
  explicit ExternalData(std::optional<std::filesystem::path> folder) : folder_(std::move(folder)) {}

  /// The `size` bytes that a tensor's `external_data` entries point to.
  SharedBytes read(std::span<const Entry> entries, size_t size);

  std::shared_ptr<const MappedFile> file_at(std::string_view location);

 private:
  std::optional<std::filesystem::path> folder_;
  std::map<std::string_view, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace ingot::onnx
