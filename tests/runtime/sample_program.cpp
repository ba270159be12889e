// What the compiler would generate for two small functions:
//   main(a: f32[rows,4], b: i32[rows]) -> (y: f32[rows,4] = a * weight + b, count: i64[] = rows)
//   reserve(x: f32[megabytes,0]) -> (address: i64[]), which tells where an arena of that size is
#include <cstring>

#include "runtime/embedded/program.hpp"

#ifndef SAMPLE_CPU_FEATURES
#define SAMPLE_CPU_FEATURES 0
#endif

namespace ingot::embedded {
namespace {

constexpr int64_t kColumns = 4;
constexpr int64_t kRowBytes = kColumns * sizeof(float);
constexpr int64_t kMegabyte = 1 << 20;

enum : Fault { kTooManyRows = 1, kMinusOne, kMinusTwo, kMisaligned };
constexpr const char* kMessages[] = {"too many rows", "b holds -1", "b holds -2", "misaligned"};

enum : int32_t { kA = kFirstTensor, kB, kY, kCount, kArena };
enum : int32_t { kAddress = kFirstTensor + 1, kReservedArena };

bool misaligned(const void* memory) { return reinterpret_cast<uintptr_t>(memory) % 64 != 0; }

Fault scale_row(void* const* buffers, const int64_t*, int64_t row, void* scratch) {
  if (misaligned(scratch) || misaligned(buffers[kArena])) return kMisaligned;
  const int32_t b = static_cast<const int32_t*>(buffers[kB])[row];
  if (b == -1) return kMinusOne;
  if (b == -2) return kMinusTwo;
  const float* a = static_cast<const float*>(buffers[kA]) + row * kColumns;
  const unsigned char weight = *static_cast<const unsigned char*>(buffers[kWeights]) - '0';
  for (int64_t i = 0; i < kColumns; ++i) static_cast<volatile float*>(scratch)[i] = a[i] * weight;
  std::memcpy(static_cast<char*>(buffers[kArena]) + row * kRowBytes, scratch, kRowBytes);
  return 0;
}

Fault shift_row(void* const* buffers, const int64_t*, int64_t row, void*) {
  const int32_t b = static_cast<const int32_t*>(buffers[kB])[row];
  for (int64_t i = row * kColumns; i < (row + 1) * kColumns; ++i) {
    static_cast<float*>(buffers[kY])[i] = static_cast<const float*>(buffers[kArena])[i] + b;
  }
  return 0;
}

Fault run_main(void* const* buffers, int64_t* dims, int64_t, Call* call) {
  const int64_t rows = dims[0];
  if (rows > 100'000) return kTooManyRows;
  const int64_t shape[] = {rows, kColumns};
  if (embedded_reserve(call, 0, rows * kRowBytes, 0) || embedded_reserve_scratch(call, kRowBytes) ||
      embedded_provide(call, 0, shape) || embedded_provide(call, 1, nullptr)) {
    return kReported;
  }
  *static_cast<int64_t*>(buffers[kCount]) = rows;
  if (const Fault fault = embedded_launch(call, 0, scale_row, buffers, rows, rows, 10))
    return fault;
  return embedded_launch(call, 1, shift_row, buffers, rows, 2 * rows, 20);
}

Fault fill_arena(void* const* buffers, const int64_t* dims, int64_t, void*) {
  std::memset(buffers[kReservedArena], 1, dims[0] * kMegabyte);
  *static_cast<int64_t*>(buffers[kAddress]) = reinterpret_cast<int64_t>(buffers[kReservedArena]);
  return 0;
}

Fault run_reserve(void* const* buffers, int64_t* dims, int64_t, Call* call) {
  if (embedded_reserve(call, 0, dims[0] * kMegabyte, 0) || embedded_provide(call, 0, nullptr))
    return kReported;
  return embedded_launch(call, 0, fill_arena, buffers, 1, 0, 0);
}

constexpr IngotDType kF32 = {INGOT_FLOAT, 32, 1};
constexpr IngotDType kI32 = {INGOT_INT, 32, 1};
constexpr IngotDType kI64 = {INGOT_INT, 64, 1};

constexpr int64_t kRowsShape[] = {-1, kColumns};
constexpr const char* kRowsNames[] = {"rows", "4"};
constexpr int32_t kInputDims[] = {0, -1, 0};
constexpr IngotTensorInfo kMainInputs[] = {{"a", kF32, 2, kRowsShape, kRowsNames},
                                           {"b", kI32, 1, kRowsShape, kRowsNames}};
constexpr IngotTensorInfo kMainOutputs[] = {{"y", kF32, 2, kRowsShape, kRowsNames},
                                            {"count", kI64, 0, nullptr, nullptr}};
constexpr Function kMain = {.info = {"main", 2, 2, kMainInputs, kMainOutputs},
                            .dim_count = 1,
                            .input_dim_count = 1,
                            .step_count = 2,
                            .arena_count = 1,
                            .dim_names = kRowsNames,
                            .input_dims = kInputDims,
                            .messages = kMessages,

                            .run = run_main};

constexpr int64_t kEmptyShape[] = {-1, 0};
constexpr const char* kEmptyNames[] = {"megabytes", "0"};
constexpr IngotTensorInfo kReserveInput = {"x\x1b", kF32, 2, kEmptyShape, kEmptyNames};
constexpr IngotTensorInfo kReserveOutput = {"address", kI64, 0, nullptr, nullptr};
constexpr Function kReserve = {.info = {"reserve", 1, 1, &kReserveInput, &kReserveOutput},
                               .dim_count = 1,
                               .input_dim_count = 1,
                               .step_count = 1,
                               .arena_count = 1,
                               .dim_names = kEmptyNames,
                               .input_dims = kInputDims,

                               .run = run_reserve};

constexpr const Function* kFunctions[] = {&kMain, &kReserve};

// Text, so that tests can find the weight in a library and make another model of it.
const unsigned char kWeightBytes[] = "2 is the weight";

[[gnu::section(".ingot.description")]] const char kDescription[] =
    R"({"format_version":1,"abi_version":1,"symbol":"ingot_sample","target":"sample"})";

}  // namespace

extern "C" const Program embedded_program = {SAMPLE_CPU_FEATURES, 2,      kFunctions, kDescription,
                                             kWeightBytes,        nullptr};

}  // namespace ingot::embedded
