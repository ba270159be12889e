#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "formats/input_shapes.hpp"
#include "ingot/module.hpp"

namespace ingot {
struct Signature;
}

namespace ingot::cli {

/// The inputs that the flags give. They are read before the compile, so that a slip costs no wait.
class Inputs {
 public:
  Inputs(const CallFlags& flags, InputShapes shapes);

  /// As if `--inputs` had given it.
  void add(NamedTensor input) { named_.push_back(std::move(input)); }

  /// One tensor for each of the function's inputs, with `--fill-mode` making those not given.
  std::vector<Tensor> arrange_for(const FunctionInfo& function) const;

  /// The same by name, with the optional inputs that `--inputs` gives.
  std::vector<NamedTensor> arrange_for(const Signature& signature) const;

 private:
  std::vector<Tensor> positional_;
  std::vector<NamedTensor> named_;
  /// The names of those that NumPy saved as opaque bytes.
  std::set<std::string> untyped_;
  InputShapes shapes_;
  std::string fill_mode_;
  /// Only the first time prints a note.
  mutable bool is_arranged_ = false;
};

}  // namespace ingot::cli
