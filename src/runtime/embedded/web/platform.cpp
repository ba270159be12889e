// WebAssembly below the portable runtime, and the functions that loader.mjs calls. An instance of
// the module has one context.
#include <stddef.h>
#include <stdlib.h>

#include "../../portable/artifact.h"
#include "../../portable/runtime.h"
#include "../pool.hpp"
#include "../program.hpp"
#include "loader.hpp"

/// The linker writes it. It runs the constructors of custom operators.
extern "C" void run_constructors() asm("__wasm_call_ctors");

// The loader writes and reads these fields.
static_assert(sizeof(IngotTensor) == 40 && offsetof(IngotTensor, device) == 4 &&
              offsetof(IngotTensor, ndim) == 12 && offsetof(IngotTensor, dtype) == 16 &&
              offsetof(IngotTensor, shape) == 20);

namespace ingot::embedded {
namespace {

constexpr size_t kAlignment = 64;

constinit IngotContext* only_context = nullptr;
constinit char* weights = nullptr;

Arena allocate_block(size_t bytes) {
  auto* data = static_cast<char*>(aligned_alloc(kAlignment, round_up(bytes, kAlignment)));
  return {data, data ? bytes : 0};
}

constexpr Platform kWeb = {.open = [](IngotContext* context) -> IngotStatus {
                             context->limits.max_bytes = PTRDIFF_MAX;
                             return INGOT_OK;
                           },
                           .close = [](IngotContext*) {},
                           .new_pool = new_pool,
                           .allocate = allocate_block,
                           .release = [](Arena arena) { free(arena.data); },
                           .nanoseconds = [] { return int64_t{0}; },
                           // The loader sets a seed.
                           .add_entropy = [](uint64_t*) { return false; },
                           .run =
                               [](Call* call) {
                                 IngotContext& context = *call->context;
                                 context.buffers[kWeights] =
                                     weights + call->function->weight_offset;
                                 return call->function->run(context.buffers, context.dims, 0, call);
                               }};

}  // namespace

extern "C" {

bool embedded_goes_on(const int64_t* /*dims*/) { return true; }

const IngotArtifact* embedded_entry() {
  static constinit IngotArtifact artifact = {};
  const Program& program = embedded_program;
  artifact = ARTIFACT(program.description, program.function_count,
                      reinterpret_cast<const IngotFunctionInfo* const*>(program.functions),
                      INGOT_CPU, nullptr, nullptr);
  return &artifact;
}

/// Returns where the weights are to go, or null if there is no memory.
EXPORTED_AS("openModel") char* open_model(size_t weight_bytes, int32_t threads) {
  run_constructors();
  const IngotContextOptions options = {.struct_size = sizeof options, .threads = threads};
  if (create_context(&options, &only_context) != INGOT_OK) return nullptr;
  // This starts the workers now, since a page that is busy with calls would never let them.
  only_context->pool->run(only_context->pool, [](void*, int64_t, int32_t) {}, nullptr, threads);
  return weights = allocate_block(weight_bytes).data;
}

EXPORTED_AS("describeModel") const char* describe_model() { return embedded_program.description; }

EXPORTED_AS("inputType") const IngotDType* input_type(int32_t function, int32_t input) {
  return &embedded_program.functions[function]->info.inputs[input].dtype;
}

EXPORTED_AS("setSeed") void seed_model(uint64_t seed) { set_seed(only_context, seed); }

/// The outputs follow the inputs. Returns what went wrong, or null.
EXPORTED_AS("callModel")
const char* call_model(int32_t function, IngotTensor* tensors, int32_t inputs, int32_t outputs) {
  const IngotStatus status =
      call_function(only_context, function, tensors, inputs, tensors + inputs, outputs);
  return status == INGOT_OK ? nullptr : last_error(only_context);
}
}

}  // namespace ingot::embedded

constinit const Platform embedded_platform = ingot::embedded::kWeb;
