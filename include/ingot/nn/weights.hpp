#pragma once

#include <filesystem>
#include <map>

#include "ingot/nn/array.hpp"

namespace ingot {
struct Gguf;
}

namespace ingot::nn {

/// Tensors by name, or those of them under a prefix. Copies share the tensors.
class WeightStore {
 public:
  WeightStore() : WeightStore(std::map<std::string, Tensor>()) {}
  WeightStore(std::map<std::string, Tensor> tensors);
  /// Maps a safetensors file, the shards that an index names, or a folder that has either. It also
  /// maps a GGUF file, and reads an .npz.
  explicit WeightStore(const std::filesystem::path& path);
  explicit WeightStore(const Gguf& file);

  /// What lies under `name` and a dot.
  WeightStore operator[](const std::string& name) const;
  WeightStore operator[](int number) const { return (*this)[std::to_string(number)]; }

  /// Whether it is the name of a tensor, or a prefix of some.
  bool contains(const std::string& name) const;
  /// How many of 0, 1, 2 and so on it contains.
  int count() const;
  /// Without the prefix.
  std::vector<std::string> names() const;

  /// How a tensor is stored, such as "f16[8,64]", or "ui8[8,36] of q4_0" for quantised blocks.
  std::string stored_type(const std::string& name) const;

  /// It must not be written. Quantised blocks become float32. A UserError suggests near names.
  Tensor tensor(const std::string& name) const;
  /// What is stored under a full name, which must have this type and these sizes. Quantised blocks
  /// are bytes.
  Tensor tensor_for(const std::string& full_name, const Shape& shape) const;
  /// A weight with that tensor's name and shape, and nothing of its elements. Quantised blocks give
  /// float32, but keep their bits under `linear`, `take` and `slice`.
  Array weight(const std::string& name, const Tags& tags = {"..."}) const;
  Array weight_if_any(const std::string& name) const {
    return contains(name) ? weight(name) : Array();
  }

  struct Entry;

 private:
  const Entry& find(const std::string& full_name) const;

  std::shared_ptr<const std::map<std::string, Entry>> tensors_;
  std::string prefix_;
};

}  // namespace ingot::nn
