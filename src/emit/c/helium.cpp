// Narrow integers are held widened, so that four lanes are always words and eight are halves.
#include <cmath>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/panel_product.hpp"

namespace ingot::emit::c {
namespace helium {
namespace {

using namespace loops;

// GCC would move each product to where its sum is used, after all the loads, and spill those. It
// would also spill the constants that it moves out of loops, and its own vectors of floats would
// take subnormal numbers for zero.
constexpr std::string_view kPreamble = R"(#ifndef __clang__
#pragma GCC optimize("no-tree-ter", "no-tree-reassoc", "no-schedule-insns")
#pragma GCC optimize("no-move-loop-invariants", "no-tree-vectorize")
#endif
#include <arm_mve.h>

#define IN_REGISTER(name) __asm__(name)

INLINE int32x4_t four_words(int32_t a, int32_t b, int32_t c, int32_t d) {
  int32x4_t x;
  __asm__("vmov %e0, %1, %2\n\tvmov %f0, %3, %4" : "=w"(x) : "r"(a), "r"(b), "r"(c), "r"(d));
  return x;
}
/* Saturates each element to its lower half, and leaves the upper undefined. */
#define NARROWED(instruction, x) __extension__({ \
  int32x4_t narrowed; \
  __asm__(instruction " %q0, %q1" : "=w"(narrowed) : "w"(x)); \
  narrowed; \
})

#if __ARM_FEATURE_MVE & 2
typedef float32x4_t Floats;
#define load_floats vldrwq_f32
#define store_floats vstrwq_f32
#define add_products vfmaq_f32
#define add_multiples vfmaq_n_f32
#define where_greater(a, b, x, y) vpselq_f32(x, y, vcmpgtq_f32(a, b))
#define where_nan(a, y) vpselq_f32(y, a, vcmpeqq_f32(a, a))
#else
typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));
#define load_floats(from) (*(const Floats*)(from))
#define store_floats(to, x) (*(Floats*)(to) = (x))
#define add_products(sum, a, b) ((sum) + (a) * (b))
#define add_multiples add_products
INLINE Floats where_greater(Floats a, Floats b, Floats x, Floats y) {
  for (int i = 0; i < 4; ++i) y[i] = a[i] > b[i] ? x[i] : y[i];
  return y;
}
INLINE Floats where_nan(Floats a, Floats y) {
  for (int i = 0; i < 4; ++i) y[i] = a[i] != a[i] ? a[i] : y[i];
  return y;
}
#endif
)";

// GCC 12 takes each of these loads and stores for one of only its first element.
constexpr std::string_view kFence = R"(__asm__ volatile("" ::: "memory");)";

constexpr Type kFloats{DType::F32, 4};

int lane_bits(Type type) { return 128 / type.lanes; }

std::string holder(Type type) {
  using enum DType;
  if (type == kFloats) return "Floats";
  const bool is_held = type.lanes == 4 ? contains(std::array{I8, U8, I16, U16, I32}, type.dtype)
                                       : type.dtype == I8 && (type.lanes == 8 || type.lanes == 16);
  return is_held ? fmt::format("int{}x{}_t", lane_bits(type), type.lanes) : "";
}

std::string extract(Type type, const std::string& whole, int lane) {
  return fmt::format("({}){}[{}]", type_name(type.dtype), whole, lane);
}

std::string assemble(const Operands& x, RegisterId id) {
  const Type type = x.type_of(id);
  if (type != kFloats && !x.uniform(id).empty())
    return fmt::format("vdupq_n_s{}({})", lane_bits(type), x.uniform(id));
  const auto lanes = transformed(sequence(0, type.lanes), [&](int i) { return x.lane(id, i); });
  return type.lanes == 4 && type != kFloats
             ? fmt::format("four_words({})", fmt::join(lanes, ", "))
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

/// The factors of an Fma, with one that is the same in all lanes last.
std::pair<RegisterId, RegisterId> factors_of(const Operands& x, const Compute& fma) {
  const std::vector<RegisterId>& in = fma.operands;
  return x.uniform(in[0]).empty() ? std::pair(in[0], in[1]) : std::pair(in[1], in[0]);
}

std::string compute_floats(const Operands& x, const Compute& s) {
  using enum ScalarOp;
  const auto in = transformed(s.operands, [&](RegisterId id) { return x.whole(id); });
  switch (s.op) {
    case Add:
    case Sub:
    case Mul:
    case Neg: return operation(s.op, DType::F32, DType::F32, in);
    case Fma: {
      const auto [a, b] = factors_of(x, s);
      return x.uniform(b).empty()
                 ? fmt::format("add_products({}, {}, {})", in[2], in[0], in[1])
                 : fmt::format("add_multiples({}, {}, {})", in[2], x.whole(a), x.uniform(b));
    }
    // Helium's own minimum and maximum would drop a NaN.
    case Min:
    case Max: {
      const std::string chosen = fmt::format("where_greater({}, {}, {}, {})", in[s.op == Max],
                                             in[s.op == Min], in[1], in[0]);
      const std::optional<Scalar> bound = x.known(s.operands[1]);
      return bound && !std::isnan(bound->to_double())
                 ? chosen
                 : fmt::format("where_nan({}, {})", in[1], chosen);
    }
    default: return "";
  }
}

std::string multiply_add(const Operands& x, const Compute& fma) {
  const auto [a, b] = factors_of(x, fma);
  const std::string sum = x.whole(fma.operands[2]);
  const bool starts = x.known_integer(fma.operands[2]) == 0;
  if (!x.uniform(b).empty()) {
    return starts ? fmt::format("vmulq_n_s32({}, {})", x.whole(a), x.uniform(b))
                  : fmt::format("vmlaq_n_s32({}, {}, {})", sum, x.whole(a), x.uniform(b));
  }
  const std::string product = fmt::format("vmulq_s32({}, {})", x.whole(a), x.whole(b));
  return starts ? product : fmt::format("vaddq_s32({}, {})", product, sum);
}

/// A mask for bytes fits the instruction, and so takes no register.
std::string masked_bytes(const Operands& x, RegisterId words, RegisterId mask) {
  const auto narrow = x.operands_of(ScalarOp::Cast, words);
  if (narrow.empty() || x.type_of(narrow[0]).dtype != DType::U8 ||
      x.type_of(words).dtype != DType::I32 || !x.known_integer(mask))
    return "";
  return fmt::format("vbicq_n_s32({}, {})", x.whole(words), ~*x.known_integer(mask) & UINT8_MAX);
}

std::string compute(const Operands& x, const Compute& s, Type type) {
  using enum ScalarOp;
  const std::vector<RegisterId>& in = s.operands;
  if (s.op == Select)
    return x.uniform(in[0]).empty()
               ? ""
               : fmt::format("{} ? {} : {}", x.lane(in[0]), x.whole(in[1]), x.whole(in[2]));
  const DType from = x.type_of(in[0]).dtype;
  if (type == kFloats) return compute_floats(x, s);
  if (type.lanes != 4 || is_float(from) || holder({from, 4}).empty()) return "";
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
    case Fma: return wrapped(multiply_add(x, s), type.dtype);
    case MulHigh: return call("vrmulhq");
    case Neg: return wrapped(call("vnegq"), type.dtype);
    case Abs: return wrapped(call("vabsq"), type.dtype);
    case Min: return call("vminq");
    case Max: return call("vmaxq");
    case And: {
      const std::string masked = masked_bytes(x, in[0], in[1]);
      return masked.empty() ? call("vandq") : masked;
    }
    case Not: return wrapped(call("vmvnq"), type.dtype);
    case Or: return call("vorrq");
    case Xor: return call("veorq");
    case ShiftLeft: return wrapped(shift(x, true, in[0], in[1]), type.dtype);
    case ShiftRight: return shift(x, false, in[0], in[1]);
    default: return "";
  }
}

std::string value(const Operands& x, const Statement& statement) {
  const Type type = x.type_of(statement.result);
  if (const auto* load = std::get_if<Load>(&statement.action)) {
    if (type.lanes == 1) return "";
    if (type == kFloats) return fmt::format("load_floats({})", x.pointer(load->from));
    return fmt::format("({}){}({})", holder(type), access("vldr", type), x.pointer(load->from));
  }
  const auto* operation = std::get_if<Compute>(&statement.action);
  return operation && type.lanes > 1 ? compute(x, *operation, type) : "";
}

/// Words whose low `bits` are those of a register's lanes, which is all that a store needs. The
/// bounds of a saturation to so many would take two registers.
std::string low_bits_of(const Operands& x, RegisterId id, int bits) {
  if (x.type_of(id).lanes != 4 || bits == 32) return x.whole(id);
  for (const ScalarOp op : {ScalarOp::Cast, ScalarOp::Bitcast}) {
    const auto in = x.operands_of(op, id);
    if (!in.empty() && is_integer(x.type_of(in[0]).dtype) && !holder(x.type_of(in[0])).empty() &&
        bit_width(x.type_of(in[0]).dtype) >= bits)
      return low_bits_of(x, in[0], bits);
  }
  if (const auto in = x.operands_of(ScalarOp::Xor, id); !in.empty())
    return fmt::format("veorq_s32({}, {})", low_bits_of(x, in[0], bits), x.whole(in[1]));
  const std::optional<Saturation> saturation = Saturation::of(x, id);
  if (!saturation || saturation->bits != bits) return x.whole(id);
  // vqshrn could take a shift along, but binutils 2.40 assembles it as the form that rounds.
  const std::string_view last = saturation->is_signed ? "vqmovnb" : "vqmovunb";
  const std::string words = x.whole(saturation->source);
  return bits == 16
             ? fmt::format(R"(NARROWED("{}.s32", {}))", last, words)
             : fmt::format(R"(NARROWED("{}.s16", NARROWED("vqmovnb.s32", {})))", last, words);
}

std::string store(const Operands& x, const std::string& pointer, RegisterId id) {
  const Type type = x.type_of(id);
  if (type == kFloats) return fmt::format("store_floats({}, {})", pointer, x.whole(id));
  return fmt::format("{}({}, ({}{}){})", access("vstr", type), pointer,
                     is_signed_integer(type.dtype) ? "" : "u", holder(type),
                     low_bits_of(x, id, bit_width(type.dtype)));
}

}  // namespace
}  // namespace helium

const InstructionSet kHelium{
    "defined(__GNUC__) && defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)",
    helium::kPreamble,
    helium::holder,
    helium::extract,
    helium::assemble,
    helium::value,
    nullptr,
    helium::store,
    multiply_panel_by_helium,
    helium::kFence};

}  // namespace ingot::emit::c
