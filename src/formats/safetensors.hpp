// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

bool looks_like_safetensors(std::span<const std::byte> bytes);

/// Told of a tensor whose type Ingot lacks, which is then left out. Without it, that is an error.
using OnUnknownType = std::function<void(const std::string& name, const std::string& type)>;

/// The tensors, in the order of their bytes. They point into the mapped file, which they keep open,
/// and must not be written. Only booleans and tensors that aren't aligned are copied.
std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path,
                                          const OnUnknownType& on_unknown_type = {});

}  // namespace ingot
