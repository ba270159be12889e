// A Dot as the CPU's own instruction, where it has one for these types.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

unsigned lanes_of(const Value* x) {
  return llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
}

Value* portable_dot(llvm::IRBuilder<>& b, DotOperand lhs, DotOperand rhs, Value* sums) {
  const auto widened = [&](DotOperand x) {
    return b.CreateIntCast(x.value, x.value->getType()->getWithNewType(b.getInt32Ty()),
                           is_signed_integer(x.dtype));
  };
  Value* products = b.CreateMul(widened(lhs), widened(rhs));
  const unsigned group = lanes_of(products) / lanes_of(sums);
  for (unsigned i = 0; i < group; ++i)
    sums = b.CreateAdd(
        sums, b.CreateShuffleVector(products, llvm::createStrideMask(i, group, lanes_of(sums))));
  return sums;
}

/// VNNI's instruction for an unsigned and a signed byte, or 0.
Intrinsic::ID vnni_for(const Machine& machine, unsigned lanes) {
  if (lanes == 16 && machine.has("avx512vnni")) return Intrinsic::x86_avx512_vpdpbusd_512;
  if (lanes == 8 && (machine.has("avx512vnni") || machine.has("avxvnni")))
    return Intrinsic::x86_avx512_vpdpbusd_256;
  return 0;
}

/// The instruction that sums the products of pairs of int16, or 0.
Intrinsic::ID pair_sums_for(const Machine& machine, unsigned lanes) {
  if (lanes == 16 && machine.has("avx512bw")) return Intrinsic::x86_avx512_pmaddw_d_512;
  if (lanes == 8 && machine.has("avx2")) return Intrinsic::x86_avx2_pmadd_wd;
  return lanes == 4 && machine.has("sse3") ? Intrinsic::x86_sse2_pmadd_wd : Intrinsic::ID{0};
}

/// LLVM would regroup a tile's integer additions, reorder them and move their sums about, and each
/// of these overflows the registers that the tile has filled. Volatile assembly stays as it is.
Value* add_in_place(llvm::IRBuilder<>& b, const Machine& machine, Value* sums, Value* terms) {
  llvm::Type* vector = sums->getType();
  auto* add = llvm::InlineAsm::get(llvm::FunctionType::get(vector, {vector, vector}, false),
                                   machine.has("avx2") ? "vpaddd $2, $0, $0" : "paddd $2, $0",
                                   "=v,0,v", /*hasSideEffects=*/true);
  llvm::CallInst* result = b.CreateCall(add, {sums, terms});
  result->setDoesNotAccessMemory();
  result->setDoesNotThrow();
  return result;
}

/// The int16 sums of pairs of products of unsigned and signed bytes. They saturate.
Value* byte_pair_sums(llvm::IRBuilder<>& b, Value* lhs, Value* rhs) {
  const unsigned bytes = lanes_of(lhs);
  return b.CreateIntrinsic(bytes == 64   ? Intrinsic::x86_avx512_pmaddubs_w_512
                           : bytes == 32 ? Intrinsic::x86_avx2_pmadd_ub_sw
                                         : Intrinsic::x86_ssse3_pmadd_ub_sw_128,
                           {}, {lhs, rhs});
}

}  // namespace

Value* emit_dot(llvm::IRBuilder<>& b, const Machine& machine, DotOperand group, DotOperand groups,
                Value* sums) {
  const unsigned lanes = lanes_of(sums);
  Value* word = b.CreateBitCast(group.value, b.getInt32Ty());
  DotOperand lhs{b.CreateBitCast(b.CreateVectorSplat(lanes, word), groups.value->getType()),
                 group.dtype};
  DotOperand rhs = groups;
  if (rhs.dtype == DType::U8) std::swap(lhs, rhs);

  const auto are = [&](DType x, DType y) { return lhs.dtype == x && rhs.dtype == y; };
  if (const Intrinsic::ID id = vnni_for(machine, lanes); id && are(DType::U8, DType::I8))
    return b.CreateIntrinsic(id, {}, {sums, lhs.value, rhs.value});
  if (const Intrinsic::ID id = pair_sums_for(machine, lanes); id && are(DType::I16, DType::I16))
    return add_in_place(b, machine, sums, b.CreateIntrinsic(id, {}, {lhs.value, rhs.value}));
  if (const Intrinsic::ID id = pair_sums_for(machine, lanes);
      id && are(DType::U8, DType::I8) && lhs.is_small) {
    Value* pairs = byte_pair_sums(b, lhs.value, rhs.value);
    return add_in_place(
        b, machine, sums,
        b.CreateIntrinsic(id, {}, {pairs, llvm::ConstantInt::get(pairs->getType(), 1)}));
  }
  if (lanes == 4 && machine.has("dotprod") && are(DType::I8, DType::I8)) {
    return b.CreateIntrinsic(Intrinsic::aarch64_neon_sdot, {sums->getType(), rhs.value->getType()},
                             {sums, rhs.value, lhs.value});
  }
  return portable_dot(b, lhs, rhs, sums);
}

}  // namespace ingot::emit
