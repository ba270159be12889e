// A MatrixProduct on AMX, or else as the Dots that define it.
#include <llvm/IR/IntrinsicsX86.h>

#include <array>

#include "emit/llvm/translate.hpp"
#include "target/dot_instructions.hpp"

namespace ingot::emit {
namespace {

using llvm::Value;
using loops::MatrixProduct;
namespace Intrinsic = llvm::Intrinsic;

/// Each of the 8 registers holds so many rows of a step's bytes, which is a quarter of the sums.
constexpr int kRows = 16;
constexpr int kRegisters = 8;
constexpr int kGroupBytes = 4;
/// Of the sums, and of a panel.
constexpr int kRowBytes = MatrixProduct::kSize * kGroupBytes;

const DotInstruction* find_instruction(const Machine& machine, DType lhs) {
  const auto found = std::ranges::find_if(dot_instructions(), [&](const DotInstruction& x) {
    return x.form == DotInstruction::Form::MultipliesMatrices && x.lhs == lhs &&
           machine.has(x.feature);
  });
  return found == dot_instructions().end() ? nullptr : &*found;
}

Value* advanced(llvm::IRBuilder<>& b, Value* pointer, Value* count, int64_t bytes) {
  return b.CreateGEP(b.getInt8Ty(), pointer, b.CreateMul(count, b.getInt64(bytes)));
}

Value* advanced(llvm::IRBuilder<>& b, Value* pointer, int64_t bytes) {
  return b.CreateConstGEP1_64(b.getInt8Ty(), pointer, bytes);
}

void multiply_in_vectors(llvm::IRBuilder<>& b, const Machine& machine, DType sums_type, Value* sums,
                         std::span<const MatrixOperands> parts, int64_t row_bytes) {
  const DType lhs = is_float(sums_type) ? DType::BF16 : DType::U8;
  const DType rhs = is_float(sums_type) ? DType::BF16 : DType::I8;
  const auto load = [&](Value* from, DType dtype, int bytes) {
    const loops::Type type{dtype, static_cast<int>(bytes / size_of(dtype))};
    return b.CreateAlignedLoad(llvm_type(b.getContext(), type), from, llvm::Align(1));
  };
  b.CreateMemSet(sums, b.getInt8(0), MatrixProduct::kSize * kRowBytes, llvm::Align(1));
  for (const MatrixOperands& part : parts) {
    emit_loop(b, b.getInt64(MatrixProduct::kSize), [&](Value* row) {
      emit_loop(b, b.getInt64(part.steps * kRows), [&](Value* k) {
        Value* group = load(advanced(b, advanced(b, part.lhs, row, row_bytes), k, kGroupBytes), lhs,
                            kGroupBytes);
        for (const int half : {0, kRowBytes / 2}) {
          Value* groups =
              load(advanced(b, advanced(b, part.rhs, half), k, kRowBytes), rhs, kRowBytes / 2);
          Value* place = advanced(b, advanced(b, sums, half), row, kRowBytes);
          b.CreateStore(emit_dot(b, machine, {group, lhs}, {groups, rhs},
                                 load(place, sums_type, kRowBytes / 2)),
                        place);
        }
      });
    });
  }
}

}  // namespace

void emit_matrix_product(llvm::IRBuilder<>& b, const Machine& machine, DType sums_type, Value* sums,
                         std::span<const MatrixOperands> parts, int64_t row_bytes) {
  const DotInstruction* instruction =
      find_instruction(machine, is_float(sums_type) ? DType::BF16 : DType::U8);
  if (!instruction) return multiply_in_vectors(b, machine, sums_type, sums, parts, row_bytes);

  // The sums are in the first four registers. Two halves of each operand follow.
  constexpr int kLhs = 4;
  constexpr int kRhs = 6;
  const auto move = [&](Intrinsic::ID way, int tile, Value* memory, int64_t stride) {
    b.CreateIntrinsic(b.getVoidTy(), way, {b.getInt8(tile), memory, b.getInt64(stride)});
  };
  for (int tile = 0; tile < kLhs; ++tile)
    b.CreateIntrinsic(b.getVoidTy(), Intrinsic::x86_tilezero, {b.getInt8(tile)});
  for (const MatrixOperands& part : parts) {
    emit_loop(b, b.getInt64(part.steps), [&](Value* step) {
      Value* lhs = advanced(b, part.lhs, step, MatrixProduct::kStepBytes);
      Value* rhs = advanced(b, part.rhs, step, kRows * kRowBytes);
      // These registers are not renamed, so each is loaded just before its first use.
      for (const int i : {0, 1}) {
        move(Intrinsic::x86_tileloadd64, kLhs + i, advanced(b, lhs, i * kRows * row_bytes),
             row_bytes);
        for (const int j : {0, 1}) {
          if (i == 0)
            move(Intrinsic::x86_tileloadd64, kRhs + j, advanced(b, rhs, j * kRowBytes / 2),
                 kRowBytes);
          b.CreateIntrinsic(b.getVoidTy(), Intrinsic::lookupIntrinsicID(instruction->intrinsic),
                            {b.getInt8(2 * i + j), b.getInt8(kLhs + i), b.getInt8(kRhs + j)});
        }
      }
    });
  }
  for (int tile = 0; tile < kLhs; ++tile)
    move(Intrinsic::x86_tilestored64, tile,
         advanced(b, sums, tile / 2 * kRows * kRowBytes + tile % 2 * kRowBytes / 2), kRowBytes);
}

void acquire_matrix_unit(llvm::IRBuilder<>& b, const Machine& machine) {
  if (!find_instruction(machine, DType::U8)) return;
  // The palette comes first, then each register's bytes in a row as a uint16, and its rows.
  std::array<uint8_t, 64> shapes{1};
  for (int tile = 0; tile < kRegisters; ++tile) {
    shapes[16 + 2 * tile] = MatrixProduct::kStepBytes;
    shapes[48 + tile] = kRows;
  }
  llvm::Constant* bytes = llvm::ConstantDataArray::get(b.getContext(), shapes);
  auto* global = new llvm::GlobalVariable(*b.GetInsertBlock()->getModule(), bytes->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, bytes);
  b.CreateIntrinsic(b.getVoidTy(), Intrinsic::x86_ldtilecfg, {global});
}

void release_matrix_unit(llvm::IRBuilder<>& b, const Machine& machine) {
  if (find_instruction(machine, DType::U8))
    b.CreateIntrinsic(b.getVoidTy(), Intrinsic::x86_tilerelease, {});
}

}  // namespace ingot::emit
