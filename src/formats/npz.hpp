// NumPy's .npz format: a zip archive with a .npy file for each name.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

/// Given the name of an array of opaque bytes, tells its type. See `decode_npy`.
using TypeOfBytes = std::function<DType(const std::string&)>;

/// The arrays, in the archive's order.
std::vector<NamedTensor> read_npz(const std::filesystem::path& path,
                                  const TypeOfBytes& type_of_bytes = {});

/// An array that is unpacked a slice of its first axis at a time, most quickly in order.
struct NpzSlices {
  std::string name;
  int64_t count;
  std::function<Tensor(int64_t)> read;
};

std::vector<NpzSlices> open_npz(const std::filesystem::path& path);

/// Writes the whole file or nothing. Of arrays that share a name, the last is kept.
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> arrays);

/// The same for any files, by their names and contents. Equal files give an equal archive.
void write_zip(const std::filesystem::path& path,
               const std::vector<std::pair<std::string, std::string>>& members);

/// The content of the first file whose name is wanted. Nothing if the bytes are no zip, or lack
/// one.
std::optional<std::string> find_in_zip(std::string_view bytes,
                                       const std::function<bool(std::string_view)>& is_wanted);

}  // namespace ingot
