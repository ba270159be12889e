// A Dot as the CPU's own instruction, where it has one for these types.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>

#include "base/check.hpp"
#include "emit/llvm/translate.hpp"
#include "target/dot_instructions.hpp"

namespace ingot::emit {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

unsigned lanes_of(const Value* x) {
  return llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
}

/// The loop IR holds bfloat16 as integers.
Value* as_intrinsic_takes(llvm::IRBuilder<>& b, DotOperand x) {
  if (x.dtype != DType::BF16) return x.value;
  return b.CreateBitCast(x.value, x.value->getType()->getWithNewType(b.getBFloatTy()));
}

Value* portable_dot(llvm::IRBuilder<>& b, DotOperand lhs, DotOperand rhs, Value* sums) {
  const bool has_floats = lhs.dtype == DType::BF16;
  const auto widened = [&](DotOperand x) {
    if (has_floats)
      return b.CreateFPExt(as_intrinsic_takes(b, x),
                           x.value->getType()->getWithNewType(b.getFloatTy()));
    return b.CreateIntCast(x.value,
                           x.value->getType()->getWithNewType(sums->getType()->getScalarType()),
                           is_signed_integer(x.dtype));
  };
  Value* products = b.CreateBinOp(has_floats ? llvm::Instruction::FMul : llvm::Instruction::Mul,
                                  widened(lhs), widened(rhs));
  const unsigned group = lanes_of(products) / lanes_of(sums);
  for (unsigned i = 0; i < group; ++i)
    sums = b.CreateBinOp(
        has_floats ? llvm::Instruction::FAdd : llvm::Instruction::Add, sums,
        b.CreateShuffleVector(products, llvm::createStrideMask(i, group, lanes_of(sums))));
  return sums;
}

const DotInstruction* find_dot(const Machine& machine, DotOperand lhs, DotOperand rhs,
                               unsigned lanes, bool wants_pairs = false) {
  for (const DotInstruction& x : dot_instructions()) {
    if (x.lhs == lhs.dtype && x.rhs == rhs.dtype && x.lanes == lanes && machine.has(x.feature) &&
        (x.is_exact() ? !wants_pairs : wants_pairs || lhs.is_small))
      return &x;
  }
  return nullptr;
}

/// LLVM would regroup a tile's integer additions, reorder them and move their sums about, and each
/// of these overflows the registers that the tile has filled. Volatile assembly stays as it is.
Value* add_in_place(llvm::IRBuilder<>& b, const Machine& machine, Value* sums, Value* terms) {
  if (const auto* known = llvm::dyn_cast<llvm::Constant>(sums); known && known->isNullValue())
    return terms;
  if (machine.architecture != Architecture::X86_64) return b.CreateAdd(sums, terms);
  llvm::Type* vector = sums->getType();
  const std::string name = vector->getScalarSizeInBits() == 16 ? "paddw" : "paddd";
  auto* add =
      llvm::InlineAsm::get(llvm::FunctionType::get(vector, {vector, vector}, false),
                           machine.has("avx2") ? "v" + name + " $2, $0, $0" : name + " $2, $0",
                           "=v,0,v", /*hasSideEffects=*/true);
  llvm::CallInst* result = b.CreateCall(add, {sums, terms});
  result->setDoesNotAccessMemory();
  result->setDoesNotThrow();
  return result;
}

}  // namespace

Value* emit_dot(llvm::IRBuilder<>& b, const Machine& machine, DotOperand group, DotOperand groups,
                Value* sums) {
  const bool wants_pairs = sums->getType()->getScalarSizeInBits() == 16;
  const unsigned lanes = lanes_of(sums) / (wants_pairs ? 2 : 1);
  DotOperand lhs = group;
  if (lanes_of(group.value) != lanes_of(groups.value)) {
    Value* word = b.CreateBitCast(group.value, b.getInt32Ty());
    lhs.value = b.CreateBitCast(b.CreateVectorSplat(lanes, word), groups.value->getType());
  }
  DotOperand rhs = groups;
  if (rhs.dtype == DType::U8) std::swap(lhs, rhs);

  const DotInstruction* found = find_dot(machine, lhs, rhs, lanes, wants_pairs);
  if (!found) return portable_dot(b, lhs, rhs, sums);
  const auto call = [&](const DotInstruction& instruction, llvm::Type* result,
                        llvm::ArrayRef<Value*> operands) {
    return b.CreateIntrinsic(result, Intrinsic::lookupIntrinsicID(instruction.intrinsic), operands);
  };
  llvm::Type* words = sums->getType();
  switch (found->form) {
    using enum DotInstruction::Form;
    case Accumulates:
      return call(*found, words, {sums, as_intrinsic_takes(b, lhs), as_intrinsic_takes(b, rhs)});
    case AccumulatesByElement: return call(*found, words, {sums, rhs.value, lhs.value});
    case GivesTerms:
      return add_in_place(b, machine, sums, call(*found, words, {lhs.value, rhs.value}));
    case MultipliesMatrices: bug("a vector has fewer sums than a matrix");
    case GivesSaturatedPairs: break;
  }
  llvm::Type* halves = llvm::FixedVectorType::get(b.getInt16Ty(), 2 * lanes);
  const DotOperand pairs{call(*found, halves, {lhs.value, rhs.value}), DType::I16};
  if (wants_pairs) return add_in_place(b, machine, sums, pairs.value);
  const DotOperand ones{llvm::ConstantInt::get(halves, 1), DType::I16};
  return add_in_place(
      b, machine, sums,
      call(*find_dot(machine, pairs, ones, lanes), words, {pairs.value, ones.value}));
}

}  // namespace ingot::emit
