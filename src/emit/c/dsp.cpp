// Four bytes are held in a word, and so are two int16.
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/c/panel_product.hpp"

namespace ingot::emit::c {
namespace dsp {
namespace {

using namespace loops;

constexpr Type kBytes{DType::I8, 4};
constexpr Type kHalves{DType::I16, 2};

// Compilers neither fold the rotation into their own sxtb16, nor have a name for smmlar. What
// is volatile stays in order: GCC would else do all of a loop's loads first, and spill them. It
// would also spill what it moves out of loops. A panel's assembly needs the frame pointer's
// register.
constexpr std::string_view kPreamble =
    R"(#ifdef __clang__
#define IN_REGISTER(name)
#else
#pragma GCC optimize("omit-frame-pointer", "no-tree-loop-im")
#define IN_REGISTER(name) __asm__(name)
#endif

typedef uint32_t __attribute__((aligned(1), may_alias)) LooseWord;

INLINE uint32_t even_bytes(uint32_t x) {
  __asm__("sxtb16 %0, %1" : "=r"(x) : "r"(x));
  return x;
}
INLINE uint32_t odd_bytes(uint32_t x) {
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(x) : "r"(x));
  return x;
}
INLINE int32_t add_high_product(int32_t a, int32_t b, int32_t sum) {
  __asm__("smmlar %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"(sum));
  return sum;
}
INLINE int32_t short_product(int32_t a, int32_t b) {
  __asm__ volatile("smulbb %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
  return a;
}
INLINE int32_t add_short_product(int32_t a, int32_t b, int32_t sum) {
  __asm__ volatile("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#define SATURATED(bits, x, shift) __extension__({ \
  int32_t result; \
  __asm__("ssat %0, #" #bits ", %1" shift : "=r"(result) : "r"(x)); \
  result; \
})
INLINE int32_t high_product(int32_t a, int32_t b) {
  __asm__("smmulr %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
  return a;
}
)";

std::string holder(Type type) { return type == kBytes || type == kHalves ? "uint32_t" : ""; }

std::string extract(Type type, const std::string& whole, int lane) {
  return fmt::format("(int{}_t)({} >> {})", bit_width(type.dtype), whole,
                     bit_width(type.dtype) * lane);
}

std::string assemble(const Operands& x, RegisterId id) {
  const auto [dtype, count] = x.type_of(id);
  const auto lanes = transformed(sequence(0, count), [&](int i) {
    return fmt::format("(uint32_t)(uint{}_t){} << {}", bit_width(dtype), x.lane(id, i),
                       bit_width(dtype) * i);
  });
  return fmt::to_string(fmt::join(lanes, " | "));
}

/// The even or the odd bytes of a word as int16, if it is that; else empty.
std::string widened_bytes(const Operands& x, RegisterId id) {
  const auto narrow = x.operands_of(ScalarOp::Cast, id);
  const auto* shuffle =
      narrow.empty() ? nullptr : std::get_if<Shuffle>(&x.definition(narrow[0]).action);
  if (!shuffle || shuffle->second || x.type_of(shuffle->source) != kBytes ||
      shuffle->lanes[1] != shuffle->lanes[0] + 2)
    return "";
  return fmt::format("{}_bytes({})", shuffle->lanes[0] == 0 ? "even" : "odd",
                     x.whole(shuffle->source));
}

bool is_widened_byte(const Operands& x, RegisterId id) {
  const auto narrow = x.operands_of(ScalarOp::Cast, id);
  return !narrow.empty() && size_of(x.type_of(narrow[0]).dtype) == 1;
}

std::string lane(const Operands& x, RegisterId id, int lane) {
  if (x.type_of(id).dtype != DType::I32) return "";
  const auto at = [&](RegisterId of) { return x.lane(of, lane); };
  if (const auto in = x.operands_of(ScalarOp::MulHigh, id); !in.empty())
    return fmt::format("high_product({}, {})", at(in[0]), at(in[1]));
  if (const auto in = x.operands_of(ScalarOp::Fma, id);
      !in.empty() && is_widened_byte(x, in[0]) && is_widened_byte(x, in[1])) {
    return x.known_integer(in[2]) == 0
               ? fmt::format("short_product({}, {})", at(in[0]), at(in[1]))
               : fmt::format("add_short_product({}, {}, {})", at(in[0]), at(in[1]), at(in[2]));
  }
  const auto terms = x.operands_of(ScalarOp::Add, id);
  for (size_t i = 0; i < terms.size(); ++i) {
    if (const auto in = x.operands_of(ScalarOp::MulHigh, terms[i]); !in.empty())
      return fmt::format("add_high_product({}, {}, {})", at(in[0]), at(in[1]), at(terms[1 - i]));
  }
  const std::optional<Saturation> saturation = Saturation::of(x, id);
  if (!saturation || !saturation->is_signed) return "";
  const auto shift = x.operands_of(ScalarOp::ShiftRight, saturation->source);
  const int64_t count = shift.empty() ? 0 : x.known_integer(shift[1]).value_or(0);
  return count > 0
             ? fmt::format(R"(SATURATED({}, {}, ", asr #{}"))", saturation->bits, at(shift[0]),
                           count)
             : fmt::format(R"(SATURATED({}, {}, ""))", saturation->bits, at(saturation->source));
}

std::string value(const Operands& x, const Statement& statement) {
  const RegisterId id = statement.result;
  const Type type = x.type_of(id);
  if (const auto* load = std::get_if<Load>(&statement.action))
    return type.lanes > 1 ? "*(const LooseWord*)" + x.pointer(load->from) : "";
  if (type == kHalves) return widened_bytes(x, id);
  if (const auto in = x.operands_of(ScalarOp::Select, id);
      type == kBytes && !in.empty() && !x.uniform(in[0]).empty())
    return fmt::format("{} ? {} : {}", x.lane(in[0]), x.whole(in[1]), x.whole(in[2]));
  return "";
}

std::string store(const Operands& x, const std::string& pointer, RegisterId id) {
  // Joining lanes that were computed one by one would cost more than storing them so.
  if (std::holds_alternative<Compute>(x.definition(id).action) &&
      value(x, x.definition(id)).empty())
    return "";
  return fmt::format("*(LooseWord*){} = {}", pointer, x.whole(id));
}

}  // namespace
}  // namespace dsp

const InstructionSet kDsp{
    "defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && "
    "!defined(__ARM_BIG_ENDIAN)",
    dsp::kPreamble,
    dsp::holder,
    dsp::extract,
    dsp::assemble,
    dsp::value,
    dsp::lane,
    dsp::store,
    multiply_panel_by_dsp};

}  // namespace ingot::emit::c
