/* Products are fused with sums where the host fuses them, and nowhere else. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#elif defined(__FP_FAST_FMAF)
#pragma GCC optimize("fp-contract=off")
#endif

#include <math.h>
#include <stdint.h>

/* The quick forms are for long sums, which would take a core without the instruction far longer. */
#if defined(__GNUC__) && (defined(__FP_FAST_FMA) || (defined(__ARM_FEATURE_FMA) && __ARM_FP & 8))
#define FMA_F64 __builtin_fma
#define QUICK_FMA_F64 __builtin_fma
#else
#define FMA_F64 fma
#define QUICK_FMA_F64(a, b, c) ((a) * (b) + (c))
#endif

#if defined(__GNUC__) && (defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA))
#define FMA_F32 __builtin_fmaf
#define QUICK_FMA_F32 __builtin_fmaf
#elif defined(__AVR__)
/* On 8 bits, the function below would make exp and tanh ten times slower. */
#define FMA_F32 QUICK_FMA_F32
#define QUICK_FMA_F32(a, b, c) ((a) * (b) + (c))
#else
#define QUICK_FMA_F32(a, b, c) ((a) * (b) + (c))

/* The small C libraries' fmaf round twice, and doubles would take kilobytes of their routines. */
static inline float FMA_F32(float a, float b, float c) {
  union {
    float real;
    uint32_t bits;
  } x[3] = {{a}, {b}, {c}};
  uint32_t digits[3];
  int powers[3];
  for (int i = 0; i < 3; ++i) {
    const int field = (int)(x[i].bits >> 23 & 255);
    digits[i] = (x[i].bits & 0x7fffff) | (field ? 0x800000 : 0);
    powers[i] = (field ? field : 1) - 150;
    /* With a zero, an infinity or a NaN, there is at most one rounding. */
    if (field == 255 || digits[i] == 0) return i < 2 ? a * b + c : field ? c : a * b;
  }

  /* Each term is an integer whose top bit is bit 61, times a power of two. */
  uint64_t term[2] = {(uint64_t)digits[0] * digits[1] << 14, (uint64_t)digits[2] << 38};
  int power[2] = {powers[0] + powers[1] - 14, powers[2] - 38};
  const uint32_t sign[2] = {(x[0].bits ^ x[1].bits) & 0x80000000, x[2].bits & 0x80000000};
  for (int i = 0; i < 2; ++i)
    for (; term[i] >> 61 == 0; --power[i]) term[i] <<= 1;
  const int large = power[0] != power[1] ? power[1] > power[0] : term[1] > term[0];
  const int gap = power[large] - power[!large] < 63 ? power[large] - power[!large] : 63;
  /* The last bit stands for all that are shifted out. */
  uint64_t sum = term[!large] >> gap;
  sum |= sum << gap != term[!large];
  sum = sign[0] == sign[1] ? term[large] + sum : term[large] - sum;
  if (sum == 0) return 0;

  int field = power[large] + 62 + 127;
  for (; sum >> 62 == 0; --field) sum <<= 1;
  for (; field < 1; ++field) sum = sum >> 1 | (sum & 1);
  /* A tie goes to the even neighbour, and a carry into the exponent. */
  const uint32_t rounded = (uint32_t)((sum + ((uint64_t)1 << 38) - 1 + (sum >> 39 & 1)) >> 39);
  x[0].bits = sign[large] | (field > 254 ? 0x7f800000 : ((uint32_t)(field - 1) << 23) + rounded);
  return x[0].real;
}
#endif
