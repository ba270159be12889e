// Written by Ingot. It is CUDA C++ for NVRTC, and includes nothing.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

#define HELPER static __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define BLOCK_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define GLOBAL_THREAD ((int64_t)blockIdx.x * blockDim.x + threadIdx.x)
#define BARRIER __syncthreads()
#define REPORT(status, fault) atomicCAS(status, 0, (int)(fault))

#define GLOBAL
#define TAKE(type, name) type* name
#define OPEN(type, name)
#define TAKE_INPUT(type, name) const type* __restrict__ name
#define OPEN_INPUT(type, name)
#define SHARED(type, name, count) __shared__ __align__(16) type name[count]

#define REINTERPRET(type, x) reinterpret<type>(x)
template <typename To, typename From>
HELPER To reinterpret(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

#define MMA(type, instruction)                                                            \
  struct Mma_##type {                                                                     \
    HELPER void add(float* c, const uint32_t* a, const uint32_t* b) {                     \
      asm volatile("mma.sync.aligned." instruction                                        \
                   ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                   : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));   \
    }                                                                                     \
  };
MMA(f16, "m16n8k16.row.col.f32.f16.f16")
MMA(bf16, "m16n8k16.row.col.f32.bf16.bf16")
MMA(f32, "m16n8k8.row.col.f32.tf32.tf32")

// Counted in words of 32 bits, the fragments of all three instructions lie alike: a thread holds
// the words t and t + 4 of row g, and on the left also of row g + 8.
#define MULTIPLY(type, row_tiles, column_tiles, sums, lhs, rhs, pitch) \
  multiply<Mma_##type, row_tiles, column_tiles, pitch * sizeof *(lhs) / 4>(sums, lhs, rhs)
template <typename Mma, int kRowTiles, int kColumnTiles, int kPitch>
HELPER void multiply(float* sums, const void* lhs, const void* rhs) {
  const int own = threadIdx.x % 32 / 4 * kPitch + threadIdx.x % 4;
  const uint32_t* left = (const uint32_t*)lhs + own;
  const uint32_t* right = (const uint32_t*)rhs + own;
  uint32_t a[kRowTiles][4];
  uint32_t b[kColumnTiles][2];
#pragma unroll
  for (int i = 0; i < kRowTiles * 4; ++i)
    a[i / 4][i % 4] = left[(i / 4 * 16 + i % 2 * 8) * kPitch + i / 2 % 2 * 4];
#pragma unroll
  for (int j = 0; j < kColumnTiles * 2; ++j) b[j / 2][j % 2] = right[j / 2 * 8 * kPitch + j % 2 * 4];
#pragma unroll
  for (int tile = 0; tile < kRowTiles * kColumnTiles; ++tile)
    Mma::add(sums + 4 * tile, a[tile / kColumnTiles], b[tile % kColumnTiles]);
}
