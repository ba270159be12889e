// Narrow integers are held widened, so that four lanes are always words and eight are halves.
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/instructions.hpp"

namespace ingot::emit::c {
namespace helium {
namespace {

using namespace loops;

// GCC would move each product to where its sum is used, after all the loads, and spill those.
constexpr std::string_view kPreamble = R"(#ifndef __clang__
#pragma GCC optimize("no-tree-ter", "no-tree-reassoc", "no-schedule-insns")
#endif
#include <arm_mve.h>

INLINE int32x4_t four_words(int32_t a, int32_t b, int32_t c, int32_t d) {
  int32x4_t x;
  __asm__("vmov %e0, %1, %2\n\tvmov %f0, %3, %4" : "=w"(x) : "r"(a), "r"(b), "r"(c), "r"(d));
  return x;
}
)";

// GCC 12 takes each of these loads and stores for one of only its first element.
constexpr std::string_view kFence = R"(__asm__ volatile("" ::: "memory");)";

int lane_bits(Type type) { return 128 / type.lanes; }

std::string holder(Type type) {
  using enum DType;
  const bool is_held = type.lanes == 4 ? contains(std::array{I8, U8, I16, U16, I32}, type.dtype)
                                       : type.dtype == I8 && (type.lanes == 8 || type.lanes == 16);
  return is_held ? fmt::format("int{}x{}_t", lane_bits(type), type.lanes) : "";
}

int alignment(Type type) { return size_of(type.dtype); }

std::string extract(Type type, const std::string& whole, int lane) {
  return fmt::format("({}){}[{}]", type_name(type.dtype), whole, lane);
}

std::string assemble(const Operands& x, RegisterId id) {
  const Type type = x.type_of(id);
  if (!x.uniform(id).empty()) return fmt::format("vdupq_n_s{}({})", lane_bits(type), x.uniform(id));
  const auto lanes = transformed(sequence(0, type.lanes), [&](int i) { return x.lane(id, i); });
  return type.lanes == 4 ? fmt::format("four_words({})", fmt::join(lanes, ", "))
                         : fmt::format("({}){{{}}}", holder(type), fmt::join(lanes, ", "));
}

/// The name of a load or a store, such as vldrbq_s32.
std::string access(std::string_view verb, Type type) {
  return fmt::format("{}{}q_{}{}", verb, " bh w"[size_of(type.dtype)],
                     is_signed_integer(type.dtype) ? 's' : 'u', lane_bits(type));
}

/// The low bits of each word, extended as `type` is.
std::string wrapped(const std::string& words, DType type) {
  const int unused = 32 - bit_width(type);
  if (unused == 0) return words;
  return is_signed_integer(type)
             ? fmt::format("vshrq_n_s32(vshlq_n_s32({0}, {1}), {1})", words, unused)
             : fmt::format("vandq_s32({}, vdupq_n_s32({}))", words, (1 << bit_width(type)) - 1);
}

std::string shift(const Operands& x, bool is_left, RegisterId words, RegisterId count) {
  // A literal count then becomes an immediate.
  if (!x.uniform(count).empty())
    return is_left
               ? fmt::format("(int32x4_t)((uint32x4_t){} << {})", x.whole(words), x.uniform(count))
               : fmt::format("{} >> {}", x.whole(words), x.uniform(count));
  return fmt::format(fmt::runtime(is_left ? "vshlq_s32({}, {})" : "vshlq_s32({}, vnegq_s32({}))"),
                     x.whole(words), x.whole(count));
}

std::string compute(const Operands& x, const Compute& s, Type type) {
  using enum ScalarOp;
  const std::vector<RegisterId>& in = s.operands;
  if (s.op == Select)
    return x.uniform(in[0]).empty()
               ? ""
               : fmt::format("{} ? {} : {}", x.lane(in[0]), x.whole(in[1]), x.whole(in[2]));
  const DType from = x.type_of(in[0]).dtype;
  if (type.lanes != 4 || holder({from, 4}).empty()) return "";
  const auto call = [&](std::string_view name) {
    return fmt::format(
        "{}_s32({})", name,
        fmt::join(transformed(in, [&](RegisterId id) { return x.whole(id); }), ", "));
  };
  const auto arithmetic = [&](std::string_view name) {
    return wrapped(x.uniform(in[1]).empty()
                       ? call(name)
                       : fmt::format("{}_n_s32({}, {})", name, x.whole(in[0]), x.uniform(in[1])),
                   type.dtype);
  };
  switch (s.op) {
    case Cast:
    case Bitcast: return type.dtype == from ? x.whole(in[0]) : wrapped(x.whole(in[0]), type.dtype);
    case Add: return arithmetic("vaddq");
    case Sub: return arithmetic("vsubq");
    case Mul: return arithmetic("vmulq");
    case Fma:
      return wrapped(fmt::format("vaddq_s32(vmulq_s32({}, {}), {})", x.whole(in[0]), x.whole(in[1]),
                                 x.whole(in[2])),
                     type.dtype);
    case MulHigh: return call("vrmulhq");
    case Neg: return wrapped(call("vnegq"), type.dtype);
    case Abs: return wrapped(call("vabsq"), type.dtype);
    case Min: return call("vminq");
    case Max: return call("vmaxq");
    case And: return call("vandq");
    case Or: return call("vorrq");
    case Xor: return call("veorq");
    case ShiftLeft: return wrapped(shift(x, true, in[0], in[1]), type.dtype);
    case ShiftRight: return shift(x, false, in[0], in[1]);
    default: return "";
  }
}

std::string value(const Operands& x, const Statement& statement) {
  const Type type = x.type_of(statement.result);
  if (const auto* load = std::get_if<Load>(&statement.action))
    return fmt::format("({}){}({})", holder(type), access("vldr", type), x.pointer(load->from));
  if (const auto* dot = std::get_if<Dot>(&statement.action);
      dot && type.lanes == 1 && !holder(x.type_of(dot->group)).empty())
    return fmt::format("vmladavaq_s{}({}, {}, {})", lane_bits(x.type_of(dot->group)),
                       x.lane(dot->sums), x.whole(dot->group), x.whole(dot->groups));
  const auto* operation = std::get_if<Compute>(&statement.action);
  return operation && type.lanes > 1 ? compute(x, *operation, type) : "";
}

std::string store(const Operands& x, const std::string& pointer, RegisterId id) {
  const Type type = x.type_of(id);
  // A store drops the high bits by itself.
  const auto wide = x.operands_of(ScalarOp::Cast, id);
  const RegisterId source = !wide.empty() && !holder(x.type_of(wide[0])).empty() ? wide[0] : id;
  return fmt::format("{}({}, ({}{}){})", access("vstr", type), pointer,
                     is_signed_integer(type.dtype) ? "" : "u", holder(type), x.whole(source));
}

}  // namespace
}  // namespace helium

const InstructionSet kHelium{
    "defined(__GNUC__) && defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)",
    helium::kPreamble,
    helium::holder,
    helium::alignment,
    helium::extract,
    helium::assemble,
    helium::value,
    helium::store,
    helium::kFence};

}  // namespace ingot::emit::c
