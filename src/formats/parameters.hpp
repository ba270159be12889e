// The weights that a module names, from .irpa and safetensors files.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ingot/compile.hpp"

namespace ingot {

class ParameterStore {
 public:
  /// Maps the files. Where two of one scope have a name, the first counts.
  explicit ParameterStore(const std::vector<ParameterFile>& files);

  /// It points into its file where it can. One element that stands for all has rank 0.
  Tensor find(const std::string& scope, const std::string& name, DType type,
              const std::vector<int64_t>& shape) const;

 private:
  struct Stored {
    /// Bytes, unless the file tells its type.
    Tensor tensor;
    bool is_typed;
    /// In bytes. It is more than the tensor's if that is a pattern.
    uint64_t length;
    /// The name of a type that Ingot lacks.
    std::string unknown_type = {};
  };
  using Scope = std::map<std::string, Stored>;

  static void add(const std::filesystem::path& path, Scope& scope);
  static Tensor convert(const Stored& stored, const Tensor& outline);
  [[noreturn]] void fail_missing(const std::string& scope, const std::string& name) const;

  std::map<std::string, Scope> scopes_;
};

}  // namespace ingot
