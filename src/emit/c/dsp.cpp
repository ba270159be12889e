// Four bytes are held in a word, and four int16 in two.
#include "base/text.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/instructions.hpp"

namespace ingot::emit::c {
namespace dsp {
namespace {

using namespace loops;

constexpr Type kBytes{DType::I8, 4};
constexpr Type kHalves{DType::I16, 4};

// Compilers neither fold the rotation into their own sxtb16, nor have a name for smmlar.
constexpr std::string_view kPreamble =
    R"(typedef uint32_t __attribute__((aligned(1), may_alias)) LooseWord;
typedef uint64_t __attribute__((aligned(4), may_alias)) Halves;

INLINE uint32_t even_bytes(uint32_t x) {
  __asm__("sxtb16 %0, %1" : "=r"(x) : "r"(x));
  return x;
}
INLINE uint32_t odd_bytes(uint32_t x) {
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(x) : "r"(x));
  return x;
}
INLINE int32_t dot_pairs(uint32_t a, uint32_t b, int32_t sum) {
  __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
INLINE int32_t add_high_product(int32_t a, int32_t b, int32_t sum) {
  __asm__("smmlar %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"(sum));
  return sum;
}
INLINE int32_t high_product(int32_t a, int32_t b) {
  __asm__("smmulr %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
  return a;
}
)";

std::string holder(Type type) {
  return type == kBytes ? "uint32_t" : type == kHalves ? "uint64_t" : "";
}

std::string extract(Type type, const std::string& whole, int lane) {
  return fmt::format("({})({} >> {})", type_name(type.dtype), whole, lane * bit_width(type.dtype));
}

std::string assemble(const Operands& x, RegisterId id) {
  const Type type = x.type_of(id);
  std::string text;
  for (int lane = 0; lane < type.lanes; ++lane)
    text += fmt::format("{}({})(u{}){} << {}", lane ? " | " : "", holder(type),
                        type_name(type.dtype), x.lane(id, lane), lane * bit_width(type.dtype));
  return text;
}

/// The word that a vector of int16 is the even and then the odd bytes of, or empty.
std::string widened_word(const Operands& x, RegisterId id) {
  const auto narrow = x.operands_of(ScalarOp::Cast, id);
  const auto* shuffle =
      narrow.empty() ? nullptr : std::get_if<Shuffle>(&x.definition(narrow[0]).action);
  return shuffle && shuffle->lanes == std::vector{0, 2, 1, 3} &&
                 x.type_of(shuffle->source) == kBytes
             ? x.whole(shuffle->source)
             : "";
}

/// The two words of pairs that a vector is multiplied as.
std::array<std::string, 2> pairs_of(const Operands& x, RegisterId id) {
  const std::string word = x.type_of(id) == kBytes ? x.whole(id) : widened_word(x, id);
  if (word.empty())
    return {"(uint32_t)" + x.whole(id), fmt::format("(uint32_t)({} >> 32)", x.whole(id))};
  return {fmt::format("even_bytes({})", word), fmt::format("odd_bytes({})", word)};
}

std::string value(const Operands& x, const Statement& statement) {
  const RegisterId id = statement.result;
  const Type type = x.type_of(id);
  if (const auto* load = std::get_if<Load>(&statement.action))
    return fmt::format("*(const {}*){}", type == kBytes ? "LooseWord" : "Halves",
                       x.pointer(load->from));
  if (const auto* dot = std::get_if<Dot>(&statement.action);
      dot && type.lanes == 1 && !holder(x.type_of(dot->group)).empty()) {
    const auto a = pairs_of(x, dot->group);
    const auto b = pairs_of(x, dot->groups);
    return fmt::format("dot_pairs({}, {}, dot_pairs({}, {}, {}))", a[1], b[1], a[0], b[0],
                       x.lane(dot->sums));
  }
  if (type == kHalves && !widened_word(x, id).empty())
    return fmt::format("(uint64_t){1} << 32 | {0}", pairs_of(x, id)[0], pairs_of(x, id)[1]);
  if (const auto in = x.operands_of(ScalarOp::Select, id);
      type == kBytes && !in.empty() && !x.uniform(in[0]).empty())
    return fmt::format("{} ? {} : {}", x.lane(in[0]), x.whole(in[1]), x.whole(in[2]));
  if (type != Type{DType::I32}) return "";
  if (const auto in = x.operands_of(ScalarOp::MulHigh, id); !in.empty())
    return fmt::format("high_product({}, {})", x.lane(in[0]), x.lane(in[1]));
  const auto terms = x.operands_of(ScalarOp::Add, id);
  for (size_t i = 0; i < terms.size(); ++i) {
    if (const auto in = x.operands_of(ScalarOp::MulHigh, terms[i]); !in.empty())
      return fmt::format("add_high_product({}, {}, {})", x.lane(in[0]), x.lane(in[1]),
                         x.lane(terms[1 - i]));
  }
  return "";
}

/// Only patches hold vectors of int16, and those are aligned.
std::string store(const Operands& x, const std::string& pointer, RegisterId id) {
  return fmt::format("*({}*){} = {}", x.type_of(id) == kBytes ? "LooseWord" : "Halves", pointer,
                     x.whole(id));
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
    dsp::store};

}  // namespace ingot::emit::c
