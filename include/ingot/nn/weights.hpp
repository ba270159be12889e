#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "ingot/nn/array.hpp"

namespace ingot::nn {

/// Tensors by name, or those of them under a prefix. Copies share the tensors.
class WeightStore {
 public:
  WeightStore() : WeightStore(std::map<std::string, Tensor>()) {}
  WeightStore(std::map<std::string, Tensor> tensors);
  /// Maps a safetensors file, the shards that an index names, or a folder that has either. It also
  /// reads an .npz.
  explicit WeightStore(const std::filesystem::path& path);

  /// What lies under `name` and a dot.
  WeightStore operator[](const std::string& name) const;
  WeightStore operator[](int number) const { return (*this)[std::to_string(number)]; }

  /// Whether it is the name of a tensor, or a prefix of some.
  bool contains(const std::string& name) const;
  /// How many of 0, 1, 2 and so on it contains.
  int count() const;
  /// Without the prefix.
  std::vector<std::string> names() const;

  /// It must not be written. A UserError suggests near names.
  Tensor tensor(const std::string& name) const;
  /// The same under its full name, which must have this type and these sizes.
  Tensor tensor_for(const std::string& full_name, const Shape& shape) const;
  /// A weight with that tensor's name and shape, and nothing of its elements.
  Array weight(const std::string& name, const Tags& tags = {"..."}) const;
  Array weight_if_any(const std::string& name) const {
    return contains(name) ? weight(name) : Array();
  }

 private:
  Tensor find(const std::string& full_name) const;

  /// One of a type that Ingot lacks has only the name of that type.
  std::shared_ptr<const std::map<std::string, std::variant<Tensor, std::string>>> tensors_;
  std::string prefix_;
};

}  // namespace ingot::nn
