// The words that kernels are written in.
#define KERNEL extern "C" __global__ void
#define BLOCK_KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define GLOBAL_THREAD ((int64_t)blockIdx.x * blockDim.x + threadIdx.x)
#define BARRIER __syncthreads()
#define AWAIT_EARLIER_KERNELS await_earlier_kernels()
// The second word is set if the host won't look at the first.
#define REPORT(status, fault) (status[1] ? __trap() : (void)atomicCAS(status, 0, (int)(fault)))

#define GLOBAL
#define LOCAL
#define ALIGNED(bytes) alignas(bytes)
#define TAKE(type, name) type* name
#define OPEN(type, name)
#define TAKE_CONSTANT(type, name) const type* __restrict__ name
#define OPEN_CONSTANT(type, name)
#define SHARED(type, name, count, offset) type* const name = (type*)(shared + offset)

#define PARTNERS(lanes, threads)
#define AWAIT_PARTNERS
#define OFFER(type, lane, x, distance)
#define READ_PARTNER(type, lane, x, distance) (type) __shfl_xor_sync(~0u, x, distance)

// All threads of the kernel share out the lines of the cache.
#define PREFETCH(name, bytes)                                                          \
  _Pragma("unroll 1") for (int64_t line = GLOBAL_THREAD; line < (bytes + 127) / 128; \
                           line += gridDim.x * (int64_t)blockDim.x)                    \
      prefetch((const char*)name + 128 * line)

#define REINTERPRET(type, x) reinterpret<type>(x)
template <typename To, typename From>
HELPER To reinterpret(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

HELPER float exp_f32(float x) { return power_of_two(x * 1.44269504f); }

#define COPY_CHUNK(to, from, exists) copy_async(shared_address(to), from, exists ? 16 : 0)
#define END_COPIES end_copies()
#define MULTIPLY(type, warps, row_tiles, column_tiles, steps, sums, lhs, lhs_transposed, rhs,  \
                 rhs_transposed)                                                               \
  multiply<Mma_##type, warps, row_tiles, column_tiles, steps, lhs_transposed, rhs_transposed>( \
      sums, shared_address(lhs), shared_address(rhs))

#ifdef HAS_WGMMA
#define AWAIT_COPIES(pending) await_copies<pending>(), show_tiles_to_wgmma()
#define AWAIT_PRODUCTS(sums, pending) await_wgmma<pending>(), pin_all<sizeof sums / 4>(sums)

template <int kCount, typename Sum>
HELPER void pin_all(Sum* sums) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) pin(sums[i]);
}

// The high word says that 8 lines take 1,024 bytes, and are swizzled by 128. The low one has the
// address, and the 8,192 bytes from one transposed square to the next. All count 16 bytes.
template <bool kTransposed>
HELPER uint64_t describe(uint32_t tile, int line, int step) {
  const uint32_t low = (tile >> 4 & 0x3fff) + (512 << 16) + line * 8 + step * (kTransposed ? 128 : 2);
  const uint32_t words[] = {low, 1 << 30 | 64};
  uint64_t both;
  memcpy(&both, words, sizeof both);
  return both;
}

template <typename Mma, int kWarps, int kRowTiles, int kColumnTiles, int kSteps,
          bool kLhsTransposed, bool kRhsTransposed>
HELPER void multiply(typename Mma::Sum* sums, uint32_t lhs, uint32_t rhs) {
  // The shuffle tells the compiler that the whole warp has one value.
  const int group = kWarps == 4 ? 0 : __shfl_sync(~0u, threadIdx.x / 128, 0);
  pin_all<kRowTiles * kColumnTiles * 4>(sums);
  begin_wgmma();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (int i = 0; i < kRowTiles; ++i)
      Wgmma<Mma, kColumnTiles, kLhsTransposed, kRhsTransposed>::add(
          sums + i * kColumnTiles * 4,
          describe<kLhsTransposed>(lhs, 64 * group + 16 * kWarps * i, step),
          describe<kRhsTransposed>(rhs, 0, step));
  }
  end_wgmma();
}
#else
#define AWAIT_COPIES(pending) await_copies<pending>()
#define AWAIT_PRODUCTS(sums, pending)

// Each 8 threads name the first of 8 lines, and a chunk of their depth.
template <bool kTransposed>
HELPER void load_fragments(uint32_t* to, uint32_t tile, unsigned line, unsigned chunk) {
  const unsigned own = threadIdx.x % 8;
  const unsigned row = kTransposed ? line / 64 * 64 + 8 * chunk : line;
  const unsigned column = kTransposed ? line / 8 % 8 : chunk;
  load_matrices<kTransposed>(to, tile + (row + own) * 128 + (column ^ own) * 16);
}

// Counted in words of 32 bits, the fragments of all types lie alike.
template <typename Mma, int kWarps, int kRowTiles, int kColumnTiles, int kSteps,
          bool kLhsTransposed, bool kRhsTransposed>
HELPER void multiply(typename Mma::Sum* sums, uint32_t lhs, uint32_t rhs) {
  const unsigned warp = threadIdx.x / 32, odd = threadIdx.x / 8 % 2, late = threadIdx.x / 16 % 2;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    uint32_t a[kRowTiles][4], b[4];
#pragma unroll
    for (int i = 0; i < kRowTiles; ++i)
      load_fragments<kLhsTransposed>(a[i], lhs + 2048 * kWarps * i, 16 * warp + 8 * odd,
                                     2 * step + late);
#pragma unroll
    for (int j = 0; j < kColumnTiles; j += 2) {
      load_fragments<kRhsTransposed>(b, rhs + 8192 * (j / 8), 8 * (j % 8 + late), 2 * step + odd);
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles; ++i)
        Mma::add(sums + (i / 2 * kColumnTiles + j + i % 2) * 4, a[i / 2], b + i % 2 * 2);
    }
  }
}
#endif
