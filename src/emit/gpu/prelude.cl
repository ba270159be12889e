/* Written by Ingot. It is OpenCL C 1.2. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF

typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;

#define REINTERPRET(type, x) AS_##type(x)
#define AS_int8_t as_char
#define AS_int16_t as_short
#define AS_int32_t as_int
#define AS_int64_t as_long
#define AS_uint8_t as_uchar
#define AS_uint16_t as_ushort
#define AS_uint32_t as_uint
#define AS_uint64_t as_ulong
#define AS_float as_float
#define AS_double as_double

#define HELPER static inline
#define KERNEL __kernel void
#define BLOCK_KERNEL(threads, blocks) \
  __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define THREAD get_local_id(0)
#define BLOCK get_group_id(0)
#define GLOBAL_THREAD get_global_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define AWAIT_EARLIER_KERNELS
#define REPORT(status, fault) atomic_cmpxchg(status, 0, (int)(fault))

/* The host can't point into a buffer, so it passes an offset too. */
#define GLOBAL __global
#define LOCAL __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define TAKE(type, name) __global char *name##_buffer, long name##_offset
#define OPEN(type, name) __global type* name = (__global type*)(name##_buffer + name##_offset);
#define TAKE_CONSTANT TAKE
#define OPEN_CONSTANT(type, name) \
  const __global type* restrict name = (__global type*)(name##_buffer + name##_offset);
#define SHARED(type, name, count, offset) __local type name[count] ALIGNED(16)
#define PREFETCH(name, bytes)

#define PARTNERS(lanes, threads) __local ulong offers[lanes][threads]
#define AWAIT_PARTNERS BARRIER
#define OFFER(type, lane, x, distance) *(__local type*)&offers[lane][thread] = x
#define READ_PARTNER(type, lane, x, distance) *(__local type*)&offers[lane][thread ^ distance]

HELPER float widen_f16(ushort x) { return vload_half(0, (const half*)&x); }
HELPER float widen_bf16(ushort x) { return as_float((uint)x << 16); }
HELPER float widen_f32(float x) { return as_float(as_uint(x) & 0xffffe000); }
HELPER int widen_i8(char x) { return x; }

/* The first goes into the low half. */
HELPER uint round_to_f16(float a, float b) {
  uint pair;
  vstore_half2_rte((float2)(a, b), 0, (half*)&pair);
  return pair;
}
HELPER uint round_one_to_bf16(float x) {
  return x != x ? 0x7fc0 : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}
HELPER uint round_to_bf16(float a, float b) {
  return round_one_to_bf16(a) | round_one_to_bf16(b) << 16;
}

HELPER float min_f32(float a, float b) { return b < a || b != b ? b : a; }
HELPER float max_f32(float a, float b) { return b > a || b != b ? b : a; }
#define exp_f32 exp

HELPER int dot_bytes(uint a, uint b, int sum) {
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return sum + products.x + products.y + products.z + products.w;
}

/* Copies and products are done at once, so there is nothing to wait for. */
#define COPY_CHUNK(to, from, exists) \
  { Words4 chunk = {0}; if (exists) chunk = *(const __global Words4*)(from); *(__local Words4*)(to) = chunk; }
#define END_COPIES
#define AWAIT_COPIES(pending)
#define AWAIT_PRODUCTS(sums, pending)

/* What tensor cores do, one product at a time. */
HELPER int place_in_tile(int line, int k, int size, bool is_transposed) {
  const int row = is_transposed ? line / 64 * 64 + k : line;
  const int column = is_transposed ? line % 64 : k;
  return (row * 128 + (column * size ^ row % 8 * 16)) / size;
}
#define ELEMENT(type, tile, line, k, is_transposed) \
  widen_##type((tile)[place_in_tile(line, k, sizeof *(tile), is_transposed)])
#define MULTIPLY(type, warps, row_tiles, column_tiles, steps, sums, lhs, lhs_transposed, rhs,  \
                 rhs_transposed)                                                               \
  for (int sum = 0; sum < row_tiles * column_tiles * 4; ++sum) {                               \
    const int row =                                                                            \
        (thread / 32 + sum / 4 / column_tiles * warps) * 16 + sum / 2 % 2 * 8 + thread % 32 / 4; \
    const int column = sum / 4 % column_tiles * 8 + thread % 4 * 2 + sum % 2;                  \
    for (int k = 0; k < steps * 32 / sizeof *(lhs); ++k)                                       \
      sums[sum] += ELEMENT(type, lhs, row, k, lhs_transposed) *                                \
                   ELEMENT(type, rhs, column, k, rhs_transposed);                              \
  }
