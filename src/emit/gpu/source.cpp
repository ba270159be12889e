#include "emit/gpu/source.hpp"

#include "emit/gpu/kernel_writer.hpp"
#include "emit/gpu/wgmma.hpp"

namespace ingot::emit::gpu {
namespace {

constexpr std::string_view kCudaInstructions =
#include "instructions.cu.inc"
    ;
constexpr std::string_view kCudaPrelude =
#include "prelude.cu.inc"
    ;
constexpr std::string_view kOpenClPrelude =
#include "prelude.cl.inc"
    ;
constexpr std::string_view kCommonPrelude = R"(
#undef INT64_MIN
#define INT64_MIN (-0x7fffffffffffffff - 1)
HELPER int64_t quotient(int64_t a, int64_t b) { return b < 1 ? a : a / b - (a % b < 0); }

// What one instruction loads or stores, or a few in a row.
typedef struct { uint32_t word[1]; } Words1;
typedef struct ALIGNED(8) { uint32_t word[2]; } Words2;
typedef struct ALIGNED(16) { uint32_t word[4]; } Words4;
typedef struct ALIGNED(16) { uint32_t word[8]; } Words8;
)";

}  // namespace

std::string source(const loops::Programs& programs, Language language) {
  std::string text = language == Language::Cuda
                         ? fmt::format("{}\n{}", kCudaInstructions, kCudaPrelude)
                         : std::string(kOpenClPrelude);
  text += kCommonPrelude;
  if (language == Language::Cuda) text += define_wgmma(programs);
  const bool can_fail = has_kernels_that_can_fail(programs);
  for (int number = 0; const loops::Program& program : programs) {
    for (const loops::Function& kernel : program.kernels)
      text += "\n" + define_kernel(kernel, program, number++, can_fail);
  }
  return text;
}

}  // namespace ingot::emit::gpu
