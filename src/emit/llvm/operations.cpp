// Scalar operations as LLVM instructions. No fast-math flag is ever set.
#include "base/check.hpp"
#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

using llvm::Value;
using Operands = std::span<Value* const>;
using enum ScalarOp;
namespace Intrinsic = llvm::Intrinsic;

/// Calls the C library's function on each lane.
Value* call_libm(llvm::IRBuilder<>& b, ScalarOp op, Operands x) {
  llvm::Type* type = x[0]->getType();
  llvm::Type* scalar = type->getScalarType();
  const std::string name = std::string(info(op).name) + (scalar->isFloatTy() ? "f" : "");
  const llvm::FunctionCallee function = b.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(scalar, std::vector(x.size(), scalar), false));
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (!vector) return b.CreateCall(function, {x.data(), x.size()});
  Value* result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < vector->getNumElements(); ++lane) {
    std::vector<Value*> arguments;
    for (Value* operand : x) arguments.push_back(b.CreateExtractElement(operand, lane));
    result = b.CreateInsertElement(result, b.CreateCall(function, arguments), lane);
  }
  return result;
}

/// Against a constant, as in Relu, this is one instruction; llvm.maximum takes several.
Value* float_extreme(llvm::IRBuilder<>& b, ScalarOp op, Value* x, Value* y) {
  Value* y_wins = op == Max ? b.CreateFCmpOGT(y, x) : b.CreateFCmpOLT(y, x);
  Value* unless_y_is_nan = b.CreateSelect(y_wins, y, x);
  // All ones are a NaN. A second select would be merged with the first, which then is no maximum.
  llvm::Type* bits = x->getType()->getWithNewType(b.getIntNTy(x->getType()->getScalarSizeInBits()));
  Value* ones_if_nan = b.CreateSExt(b.CreateFCmpUNO(y, y), bits);
  return b.CreateBitCast(b.CreateOr(b.CreateBitCast(unless_y_is_nan, bits), ones_if_nan),
                         x->getType());
}

Value* on_floats(llvm::IRBuilder<>& b, ScalarOp op, Operands x, bool is_reproducible) {
  switch (op) {
    case Add: return b.CreateFAdd(x[0], x[1]);
    case Sub: return b.CreateFSub(x[0], x[1]);
    case Mul: return b.CreateFMul(x[0], x[1]);
    case Div: return b.CreateFDiv(x[0], x[1]);
    case Neg: return b.CreateFNeg(x[0]);
    case Min:
    case Max: {
      // Of two zeros, the first wins, so only the sign of a zero can tell their order.
      const bool swaps = llvm::isa<llvm::Constant>(x[0]) && !is_reproducible;
      return float_extreme(b, op, x[swaps], x[!swaps]);
    }
    case Fma:
      return b.CreateIntrinsic(is_reproducible ? Intrinsic::fma : Intrinsic::fmuladd,
                               {x[0]->getType()}, {x[0], x[1], x[2]});
    case Abs: return b.CreateUnaryIntrinsic(Intrinsic::fabs, x[0]);
    case Floor: return b.CreateUnaryIntrinsic(Intrinsic::floor, x[0]);
    case Ceil: return b.CreateUnaryIntrinsic(Intrinsic::ceil, x[0]);
    case Round: return b.CreateUnaryIntrinsic(Intrinsic::roundeven, x[0]);
    case Sqrt: return b.CreateUnaryIntrinsic(Intrinsic::sqrt, x[0]);
    case Equal: return b.CreateFCmpOEQ(x[0], x[1]);
    case NotEqual: return b.CreateFCmpUNE(x[0], x[1]);
    case Less: return b.CreateFCmpOLT(x[0], x[1]);
    case LessEqual: return b.CreateFCmpOLE(x[0], x[1]);
    default: return call_libm(b, op, x);
  }
}

Value* multiply_high(llvm::IRBuilder<>& b, Value* x, Value* y) {
  const auto rounded = [&](Value* p, Value* q) {
    return b.CreateAdd(b.CreateMul(p, q), llvm::ConstantInt::get(p->getType(), 1ULL << 31));
  };
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (!vector || vector->getNumElements() % 8 != 0) {
    llvm::Type* wide = x->getType()->getWithNewBitWidth(64);
    return b.CreateTrunc(b.CreateLShr(rounded(b.CreateSExt(x, wide), b.CreateSExt(y, wide)), 32),
                         x->getType());
  }
  // x86 multiplies the even lanes into 64 bits, so the odd ones only move to their places.
  const int lanes = vector->getNumElements();
  llvm::Type* wide = llvm::FixedVectorType::get(b.getInt64Ty(), lanes / 2);
  const auto products = [&](int odd) {
    const auto own = [&](Value* z) {
      Value* pairs = b.CreateBitCast(z, wide);
      return b.CreateAShr(odd ? pairs : b.CreateShl(pairs, 32), 32);
    };
    return b.CreateBitCast(rounded(own(x), own(y)), x->getType());
  };
  std::vector<int> high_halves;
  for (int lane = 0; lane < lanes; ++lane)
    high_halves.push_back(lane % 2 ? lanes + lane : lane + 1);
  Value* even = products(0);
  return b.CreateShuffleVector(even, products(1), high_halves);
}

Value* on_integers(llvm::IRBuilder<>& b, ScalarOp op, bool is_signed, Operands x) {
  switch (op) {
    case Add: return b.CreateAdd(x[0], x[1]);
    case Sub: return b.CreateSub(x[0], x[1]);
    case Mul: return b.CreateMul(x[0], x[1]);
    case Fma: return b.CreateAdd(b.CreateMul(x[0], x[1]), x[2]);
    case Div: return is_signed ? b.CreateSDiv(x[0], x[1]) : b.CreateUDiv(x[0], x[1]);
    case Rem: return is_signed ? b.CreateSRem(x[0], x[1]) : b.CreateURem(x[0], x[1]);
    case Neg: return b.CreateNeg(x[0]);
    case Abs: return is_signed ? b.CreateBinaryIntrinsic(Intrinsic::abs, x[0], b.getFalse()) : x[0];
    case Min:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, x[0], x[1]);
    case Max:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, x[0], x[1]);
    case Equal: return b.CreateICmpEQ(x[0], x[1]);
    case NotEqual: return b.CreateICmpNE(x[0], x[1]);
    case Less: return is_signed ? b.CreateICmpSLT(x[0], x[1]) : b.CreateICmpULT(x[0], x[1]);
    case LessEqual: return is_signed ? b.CreateICmpSLE(x[0], x[1]) : b.CreateICmpULE(x[0], x[1]);
    case And: return b.CreateAnd(x[0], x[1]);
    case Or: return b.CreateOr(x[0], x[1]);
    case Xor: return b.CreateXor(x[0], x[1]);
    case Not: return b.CreateNot(x[0]);
    case ShiftLeft: return b.CreateShl(x[0], x[1]);
    case ShiftRight: return is_signed ? b.CreateAShr(x[0], x[1]) : b.CreateLShr(x[0], x[1]);
    case MulHigh: return multiply_high(b, x[0], x[1]);
    default: bug("not an operation on integers");
  }
}

/// On x86-64, LLVM's own saturating conversion goes lane by lane.
Value* saturate_to_narrow(llvm::IRBuilder<>& b, Value* x, DType to, llvm::Type* type) {
  const auto constant = [&](double value) { return llvm::ConstantFP::get(x->getType(), value); };
  Value* low = constant(Scalar::lowest(to).to_double());
  Value* high = constant(Scalar::highest(to).to_double());
  if (is_signed_integer(to)) x = b.CreateSelect(b.CreateFCmpORD(x, x), x, constant(0));
  x = b.CreateSelect(b.CreateFCmpOGT(x, low), x, low);
  x = b.CreateSelect(b.CreateFCmpOLT(x, high), x, high);
  return b.CreateTrunc(b.CreateFPToSI(x, type->getWithNewType(b.getInt32Ty())), type);
}

Value* convert(llvm::IRBuilder<>& b, Value* x, DType from, DType to, llvm::Type* type) {
  if (to == DType::Bool) {
    Value* zero = llvm::Constant::getNullValue(x->getType());
    return is_float(from) ? b.CreateFCmpUNE(x, zero) : b.CreateICmpNE(x, zero);
  }
  if (from == DType::F16) x = b.CreateBitCast(x, x->getType()->getWithNewType(b.getHalfTy()));
  if (is_float(from) && is_float(to)) return b.CreateFPCast(x, type);
  if (is_float(from) && size_of(to) < size_of(DType::I32))
    return saturate_to_narrow(b, x, to, type);
  if (is_float(from)) {
    return b.CreateIntrinsic(is_signed_integer(to) ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat,
                             {type, x->getType()}, {x});
  }
  if (!is_float(to)) return b.CreateIntCast(x, type, is_signed_integer(from));
  return is_signed_integer(from) ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
}

}  // namespace

llvm::Type* llvm_type(llvm::LLVMContext& context, loops::Type type) {
  llvm::Type* scalar =
      type.dtype == DType::F32 ? llvm::Type::getFloatTy(context)
      : type.dtype == DType::F64
          ? llvm::Type::getDoubleTy(context)
          : llvm::Type::getIntNTy(context, type.dtype == DType::Bool ? 1 : 8 * size_of(type.dtype));
  return type.lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, type.lanes);
}

Value* emit_operation(llvm::IRBuilder<>& b, ScalarOp op, DType from, DType to, Operands operands,
                      bool is_reproducible) {
  llvm::Type* result = operands[0]->getType()->getWithNewType(llvm_type(b.getContext(), {to}));
  if (op == Select) return b.CreateSelect(operands[0], operands[1], operands[2]);
  if (op == Bitcast) return b.CreateBitCast(operands[0], result);
  if (op == Cast) return convert(b, operands[0], from, to, result);
  return is_float(from) ? on_floats(b, op, operands, is_reproducible)
                        : on_integers(b, op, is_signed_integer(from), operands);
}

}  // namespace ingot::emit
