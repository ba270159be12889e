// From the loop IR to C99 that needs no heap and no operating system.
#pragma once

#include <string>

#include "emit/c/instructions.hpp"
#include "emit/c/static_memory.hpp"
#include "loops/program.hpp"

namespace ingot::emit::c {

/// As in "int ingot_model_run(const int8_t* input0, int8_t* output0)".
std::string prototype(const std::string& symbol, const loops::Program& program);

/// The calls of operators from libraries.
std::vector<const loops::Invoke*> invocations(const loops::Programs& programs);

/// The model calls `int SYMBOL(const IngotTensor* tensors)` for such an operator, and takes the
/// type from `prefix`_abi.h. After the sizes of each tensor comes their product. 0 is success.
std::string operator_symbol(const std::string& prefix, const std::string& name);

struct Firmware {
  /// Definitions for a file that has included their declarations.
  std::string text;
  /// Of the function that needs most.
  StaticMemory memory;
  int64_t weight_bytes = 0;
  /// Of the first function: the weights that each step is the first to use.
  std::vector<int64_t> weight_bytes_of_steps;
};

/// Defines a function for each program, by the name in `symbols`, and `prefix`_reset, which clears
/// their state. If any draws, there is `prefix`_set_seed too. Without `instructions`, any compiler
/// takes it.
Firmware firmware(const loops::Programs& programs, const std::vector<std::string>& symbols,
                  const std::string& prefix, const InstructionSet* instructions);

}  // namespace ingot::emit::c
