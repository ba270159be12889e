// What the files of the LLVM emitter share.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>
#include <span>
#include <string>

#include "emit/llvm/emit.hpp"

namespace ingot::emit {

llvm::Type* llvm_type(llvm::LLVMContext& context, loops::Type type);

/// `operands` have the element type `from`, and the result has `to`.
llvm::Value* emit_operation(llvm::IRBuilder<>& b, ScalarOp op, DType from, DType to,
                            std::span<llvm::Value* const> operands, bool is_reproducible);

struct DotOperand {
  llvm::Value* value;
  DType dtype;
  /// Its elements are from 0 to 127.
  bool is_small = false;
};
llvm::Value* emit_dot(llvm::IRBuilder<>& b, const Machine& machine, DotOperand group,
                      DotOperand groups, llvm::Value* sums);

/// A part of a loops::MatrixProduct, with its addresses.
struct MatrixOperands {
  llvm::Value* lhs;
  llvm::Value* rhs;
  int64_t steps;
};
void emit_matrix_product(llvm::IRBuilder<>& b, const Machine& machine, DType sums_type,
                         llvm::Value* sums, std::span<const MatrixOperands> parts,
                         int64_t row_bytes);
/// These two stand around the code that has such products.
void acquire_matrix_unit(llvm::IRBuilder<>& b, const Machine& machine);
void release_matrix_unit(llvm::IRBuilder<>& b, const Machine& machine);

/// Emits `body` for each count from 0 to `extent` - 1.
void emit_loop(llvm::IRBuilder<>& b, llvm::Value* extent,
               const std::function<void(llvm::Value*)>& body);

/// A function with the signature of embedded::Kernel.
llvm::Function* declare_function(llvm::Module& module, const std::string& name);
llvm::Function* define_function(llvm::Module& module, const std::string& name,
                                const loops::Function& function, const loops::Program& program,
                                const Machine& machine);

inline std::string kernel_name(int kernel, const loops::Program& program, const Machine& machine) {
  return machine.symbol(fmt::format("kernel_{}_{}", program.position, kernel));
}

/// Defines each `run`, and the tables of embedded::Program.
void define_programs(llvm::Module& module, const loops::Programs& programs, const Machine& machine);

/// Optimises the module, if asked to, and generates its machine code.
Object generate_code(llvm::Module& module, const Machine& machine, bool optimize);

}  // namespace ingot::emit
