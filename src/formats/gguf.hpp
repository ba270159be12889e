// The GGUF format: keys with typed values, the tensors' descriptions, and then their bytes.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "base/gguf_types.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

struct GgufTensor {
  const GgufType* type;
  /// It points into the mapped file. For a quantised type it is bytes, in rows of whole blocks.
  Tensor stored;
};

struct Gguf {
  /// An object. Its strings are as the file has them, and may not be UTF-8.
  nlohmann::json metadata;
  std::map<std::string, GgufTensor> tensors;
};

bool is_gguf_file(const std::filesystem::path& path);

/// Given the first file of a model that is split, it reads the others too. Arrays of strings, which
/// hold a vocabulary and take most of the time, are left empty unless it `keeps_words`.
Gguf read_gguf(const std::filesystem::path& path, bool keeps_words = false);

}  // namespace ingot
