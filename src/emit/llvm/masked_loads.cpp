#include "emit/llvm/masked_loads.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace ingot::emit {
namespace {

/// False, but LLVM can't tell.
llvm::Value* opaque_false(llvm::Function& function) {
  llvm::BasicBlock& entry = function.getEntryBlock();
  llvm::IRBuilder<> b(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
  auto* type = llvm::FunctionType::get(b.getInt32Ty(), {b.getInt32Ty()}, false);
  return b.CreateIsNotNull(
      b.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), {b.getInt32(0)}));
}

/// It is cut into registers here, since LLVM would pad it with constant lanes first.
void shield_load(llvm::IntrinsicInst& load, llvm::Value* never, unsigned vector_bytes) {
  const auto* type = llvm::cast<llvm::FixedVectorType>(load.getType());
  const unsigned most = 8 * vector_bytes / type->getScalarSizeInBits();
  llvm::IRBuilder<> b(&load);
  llvm::SmallVector<llvm::Value*> pieces;
  for (unsigned first = 0; first < type->getNumElements(); first += most) {
    const unsigned count = std::min(most, type->getNumElements() - first);
    const auto own = [&](int operand) {
      return b.CreateShuffleVector(load.getArgOperand(operand),
                                   llvm::createSequentialMask(first, count, 0));
    };
    llvm::Value* mask = own(1);
    if (!llvm::isa<llvm::Constant>(mask))
      mask = b.CreateOr(mask, b.CreateVectorSplat(count, never));
    llvm::Value* fill = own(2);
    llvm::Value* from = b.CreateConstGEP1_64(type->getElementType(), load.getArgOperand(0), first);
    llvm::CallInst* piece =
        b.CreateMaskedLoad(fill->getType(), from, load.getParamAlign(0).valueOrOne(), mask, fill);
    piece->setAAMetadata(load.getAAMetadata());
    pieces.push_back(piece);
  }
  load.replaceAllUsesWith(pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(b, pieces));
  load.eraseFromParent();
}

}  // namespace

void shield_masked_loads(llvm::Module& module, int vector_bytes) {
  for (llvm::Function& function : module) {
    llvm::SmallVector<llvm::IntrinsicInst*> loads;
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (call && call->getIntrinsicID() == llvm::Intrinsic::masked_load) loads.push_back(call);
    }
    if (loads.empty()) continue;
    llvm::Value* never = opaque_false(function);
    for (llvm::IntrinsicInst* load : loads) shield_load(*load, never, vector_bytes);
  }
}

}  // namespace ingot::emit
