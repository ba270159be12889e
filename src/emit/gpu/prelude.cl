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
#define BLOCK_KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define THREAD get_local_id(0)
#define BLOCK get_group_id(0)
#define GLOBAL_THREAD get_global_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define REPORT(status, fault) atomic_cmpxchg(status, 0, (int)(fault))

/* The host can't point into a buffer, so it passes an offset too. */
#define GLOBAL __global
#define TAKE(type, name) __global char *name##_buffer, long name##_offset
#define OPEN(type, name) __global type* name = (__global type*)(name##_buffer + name##_offset);
#define TAKE_INPUT TAKE
#define OPEN_INPUT(type, name) \
  const __global type* restrict name = (__global type*)(name##_buffer + name##_offset);
#define SHARED(type, name, count) __local type name[count] __attribute__((aligned(16)))

/* What tensor cores do, one product at a time. */
#define ELEMENT_f16(row, k) vload_half(k, (const __local half*)(row))
#define ELEMENT_bf16(row, k) as_float((uint)(row)[k] << 16)
#define ELEMENT_f32(row, k) (row)[k]
#define MULTIPLY(type, row_tiles, column_tiles, sums, lhs, rhs, pitch)           \
  for (int sum = 0; sum < row_tiles * column_tiles * 4; ++sum) {                 \
    const int row = sum / 4 / column_tiles * 16 + sum / 2 % 2 * 8 + thread % 32 / 4; \
    const int column = sum / 4 % column_tiles * 8 + thread % 4 * 2 + sum % 2;    \
    for (int k = 0; k < 32 / sizeof *(lhs); ++k)                                 \
      sums[sum] += ELEMENT_##type((lhs) + row * pitch, k) * ELEMENT_##type((rhs) + column * pitch, k); \
  }
