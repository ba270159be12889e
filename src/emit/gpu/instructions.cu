// Written by Ingot. It is CUDA C++ for NVRTC, and includes nothing.
// This part wraps instructions of PTX. An emulation on the host brings its own.
#ifndef INGOT_EMULATED
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

#define HELPER static __device__ __forceinline__

// The pattern of a tile repeats every 1,024 bytes.
extern __shared__ __align__(1024) char shared[];
HELPER uint32_t shared_address(const void* p) { return __cvta_generic_to_shared(p); }

HELPER float widen_f16(uint16_t x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

#define BINARY(Result, name, instruction, constraint)                  \
  HELPER Result name(float a, float b) {                               \
    Result y;                                                          \
    asm(instruction " %0, %2, %1;" : constraint(y) : "f"(a), "f"(b)); \
    return y;                                                          \
  }
// The first goes into the low half.
BINARY(uint32_t, round_to_f16, "cvt.rn.f16x2.f32", "=r")
BINARY(uint32_t, round_to_bf16, "cvt.rn.bf16x2.f32", "=r")
BINARY(float, min_f32, "min.NaN.f32", "=f")
BINARY(float, max_f32, "max.NaN.f32", "=f")

HELPER float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

HELPER int dot_bytes(uint32_t a, uint32_t b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

HELPER void prefetch(const void* p) { asm volatile("prefetch.global.L2 [%0];" : : "l"(p)); }

// From sm_90 on, a kernel starts while the one before it still runs.
HELPER void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" : : : "memory");
#endif
}

// The rest of the 16 bytes become zeros.
HELPER void copy_async(uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(to), "l"(from), "r"(bytes)
               : "memory");
}
HELPER void end_copies() { asm volatile("cp.async.commit_group;" : : : "memory"); }
template <int kPending>
HELPER void await_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

// Four matrices of 8 rows of 16 bytes. Each thread gives the address of one row.
template <bool kTransposed>
HELPER void load_matrices(uint32_t* to, uint32_t row) {
#define LDMATRIX(suffix)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
               : "r"(row)                                                                \
               : "memory")
  if (kTransposed) LDMATRIX(".trans");
  if (!kTransposed) LDMATRIX("");
}

#define MMA(type, SumType, instruction, sum)                                            \
  struct Mma_##type {                                                                   \
    using Sum = SumType;                                                                \
    HELPER void add(Sum* c, const uint32_t* a, const uint32_t* b) {                     \
      asm("mma.sync.aligned." instruction                                               \
          " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
          : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])                                  \
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));          \
    }                                                                                   \
  };
MMA(f16, float, "m16n8k16.row.col.f32.f16.f16.f32", "+f")
MMA(bf16, float, "m16n8k16.row.col.f32.bf16.bf16.f32", "+f")
MMA(f32, float, "m16n8k8.row.col.f32.tf32.tf32.f32", "+f")
MMA(i8, int, "m16n8k32.row.col.s32.s8.s8.s32", "+r")

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HAS_WGMMA
// Its `add` takes the sums and two descriptors of tiles. The cases follow below.
template <typename Mma, int kColumnTiles, bool kLhsTransposed, bool kRhsTransposed>
struct Wgmma;
HELPER void show_tiles_to_wgmma() { asm volatile("fence.proxy.async.shared::cta;" : : : "memory"); }
HELPER void begin_wgmma() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
HELPER void end_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"); }
template <int kPending>
HELPER void await_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
}
// The compiler moves no use of a sum across this.
HELPER void pin(float& sum) { asm volatile("" : "+f"(sum) : : "memory"); }
HELPER void pin(int& sum) { asm volatile("" : "+r"(sum) : : "memory"); }
#endif
#endif
