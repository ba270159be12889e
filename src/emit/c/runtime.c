/* abi.h in portable C. C99 has no threads, so steps run on the caller's, unless it brings a pool.
 */
/* GCC 12 vectorises a loop with several sums of narrow integers wrongly. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
#pragma GCC optimize("no-tree-loop-vectorize")
#endif

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The weights are little-endian."
#endif

/* Long data is written as rows of characters with no NUL between them. */
#if defined(__has_warning)
#if __has_warning("-Wunterminated-string-initialization")
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif
#elif defined(__GNUC__) && __GNUC__ >= 15
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif

#ifdef __GNUC__
#define HELPER static inline __attribute__((unused))
#else
#define HELPER static inline
#endif

#if defined(__GNUC__) && defined(__ELF__)
#define DESCRIPTION_SECTION __attribute__((section(".ingot.description")))
#else
#define DESCRIPTION_SECTION
#endif

/* 0, or the number (from 1) of a message, or kReported if the context has the message already. */
typedef int32_t Fault;
enum { kReported = -1, kMostThreads = 1024 };

typedef Fault (*Kernel)(void* const* buffers, const int64_t* dims, int64_t task, char* scratch);
/* Its buffers are the weights, the inputs, the outputs and the arenas. */
typedef Fault (*Run)(void* const* buffers, int64_t* dims, IngotContext* context);

typedef struct Function {
  IngotFunctionInfo info;
  int32_t dim_count;
  int32_t input_dim_count;
  int32_t step_count;
  int32_t arena_count;
  const char* const* dim_names;
  /* For every axis of every input in turn: which dimension it is, or -1 if its size is fixed. */
  const int32_t* input_dims;
  /* For each output, the input whose memory it may have, or -1. */
  const int32_t* may_share;
  const char* const* messages;
  const char* weights;
  Run run;
  /* NULL unless it draws, so that other models need no files and no calendar. */
  void (*bind_random_key)(IngotContext* context, int64_t* digits);
} Function;

static const IngotArtifact* this_artifact(void);

HELPER int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
HELPER int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
/* Rounds down, and takes a divisor below 1 as 1. */
HELPER int64_t quotient(int64_t a, int64_t b) {
  return a < 0 ? -1 - (-1 - a) / most(b, 1) : a / most(b, 1);
}

/* Memory. */

typedef struct Block {
  char* data;
  size_t capacity;
} Block;

/* Returns 0 if there is no memory. It doubles what grows, so adding rows takes linear time. */
static int grow(Block* block, int64_t bytes, int64_t kept) {
  if (block->data && (uint64_t)bytes <= block->capacity) return 1;
  if (bytes < 0 || (uint64_t)bytes > SIZE_MAX / 2) return 0;
  const size_t capacity = (size_t)most(bytes, kept > 0 ? 2 * (int64_t)block->capacity : 1);
  if (kept == 0) {
    free(block->data);
    *block = (Block){NULL, 0};
  }
  char* data = realloc(block->data, capacity);
  if (data) *block = (Block){data, capacity};
  return data != NULL;
}

/* What a context keeps for one of a function's buffers. */
typedef struct Slot {
  size_t bytes;
  /* An arena, or the memory and the shape that are lent for an output. */
  Block block;
  int64_t shape[32];
} Slot;

/* The lowest task that failed on one worker. */
typedef struct Failure {
  Fault fault;
  int64_t task;
} Failure;

struct IngotContext {
  IngotContextOptions options;
  int32_t threads;
  int32_t slot_count;
  Slot* slots;
  void** buffers;
  int64_t* dims;
  Failure* failures;
  IngotStepProfile* all_steps;
  Block scratch;
  void* state;
  /* The function that was the last to recall the state, unless that call failed. */
  const Function* committed;
  /* For the next call that draws. */
  int has_seed;
  uint64_t seed;
  uint64_t call_count;
  char error[2048];

  /* Of the call that is running. */
  const Function* function;
  IngotTensor* outputs;
  IngotStepProfile* steps;
  IngotStatus status;
  int64_t scratch_stride;
  Kernel kernel;
  void* const* arguments;
};

/* Messages. */

static void say(IngotContext* context, const char* format, ...) {
  const size_t length = strlen(context->error);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context->error + length, sizeof context->error - length, format, arguments);
  va_end(arguments);
}

/* As in "f32[2,3]". With `names`, those stand for the sizes. */
static void say_type(IngotContext* context, IngotDType type, int32_t rank, const int64_t* shape,
                     const char* const* names) {
  const char* kind = type.code == INGOT_UINT                             ? "ui"
                     : type.code == INGOT_BFLOAT                         ? "bf"
                     : type.code == INGOT_INT || type.code == INGOT_BOOL ? "i"
                                                                         : "f";
  if (type.code == INGOT_COMPLEX) {
    say(context, "complex<f%d>[", type.bits / 2);
  } else {
    say(context, "%s%d[", kind, type.code == INGOT_BOOL ? 1 : type.bits);
  }
  for (int32_t axis = 0; shape && axis < rank && axis < 32; ++axis) {
    say(context, axis > 0 ? "," : "");
    names ? say(context, "%s", names[axis]) : say(context, "%lld", (long long)shape[axis]);
  }
  say(context, "]");
}

/* Adds the values of the inputs' dimensions, and of the others that the cause names. */
static Fault explain(IngotContext* context, IngotStatus status, const char* cause) {
  const Function* function = context->function;
  int shown = 0;
  say(context, "%s", cause);
  for (int32_t dim = 0; dim < function->dim_count; ++dim) {
    const char* name = function->dim_names[dim];
    if (dim < function->input_dim_count ? context->dims[dim] < 0 : !strstr(cause, name)) continue;
    say(context, "%s%s=%lld", shown++ ? ", " : " (", name, (long long)context->dims[dim]);
  }
  say(context, shown ? ")" : "");
  context->status = status;
  return kReported;
}

static Fault out_of_memory(IngotContext* context) {
  return explain(context, INGOT_OUT_OF_MEMORY, "there is not enough memory for the model's values");
}

/* Tensors, which are numbered as their slots are. */

static const IngotTensorInfo* info_of(const IngotContext* context, int32_t slot) {
  const IngotFunctionInfo* info = &context->function->info;
  return slot <= info->input_count ? &info->inputs[slot - 1]
                                   : &info->outputs[slot - 1 - info->input_count];
}

static Fault refuse(IngotContext* context, int32_t slot, const char* problem) {
  say(context, "%s '%s' %s", slot <= context->function->info.input_count ? "input" : "output",
      info_of(context, slot)->name, problem);
  context->status = INGOT_INVALID_ARGUMENT;
  return kReported;
}

static Fault refuse_type(IngotContext* context, int32_t slot, const IngotTensor* tensor) {
  const IngotTensorInfo* info = info_of(context, slot);
  refuse(context, slot, "must be ");
  say_type(context, info->dtype, info->ndim, info->shape, info->dim_names);
  say(context, ", but is ");
  say_type(context, tensor->dtype, tensor->ndim, tensor->shape, NULL);
  return explain(context, INGOT_INVALID_ARGUMENT, "");
}

/* Compares the type, the rank and the sizes that aren't -1. */
static int matches(const IngotTensor* tensor, const IngotTensorInfo* info, const int64_t* shape) {
  if (memcmp(&tensor->dtype, &info->dtype, sizeof info->dtype) != 0 || tensor->ndim != info->ndim ||
      (tensor->ndim > 0 && !tensor->shape))
    return 0;
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
    if (shape[axis] != -1 && tensor->shape[axis] != shape[axis]) return 0;
  }
  return 1;
}

/* -1 if it is beyond any address space. */
static int64_t count_bytes(IngotDType type, int32_t rank, const int64_t* shape) {
  int64_t bytes = (type.bits + 7) / 8;
  for (int32_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 0) return 0;
    bytes = bytes < 0 || bytes > PTRDIFF_MAX / shape[axis] ? -1 : bytes * shape[axis];
  }
  return bytes;
}

static Fault bind_memory(IngotContext* context, int32_t slot, const IngotTensor* tensor) {
  const int64_t bytes = count_bytes(tensor->dtype, tensor->ndim, tensor->shape);
  if (tensor->device.type != INGOT_CPU) return refuse(context, slot, "must be on the CPU");
  if (bytes < 0) return refuse(context, slot, "is too large");
  context->buffers[slot] = tensor->data ? (char*)tensor->data + tensor->byte_offset : NULL;
  context->slots[slot].bytes = (size_t)bytes;
  if (bytes == 0) return 0;
  if (!tensor->data) return refuse(context, slot, "has elements, but its data is NULL");
  int64_t stride = 1;
  for (int32_t axis = tensor->ndim - 1; tensor->strides && axis >= 0;
       stride *= tensor->shape[axis--]) {
    if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride)
      return refuse(context, slot, "isn't dense and row-major; pass a contiguous copy");
  }
  if ((uintptr_t)context->buffers[slot] %
          ((tensor->dtype.bits + 7U) / (tensor->dtype.code == INGOT_COMPLEX ? 16 : 8)) !=
      0)
    return refuse(context, slot, "must be aligned to the size of its elements");
  return 0;
}

static Fault bind_inputs(IngotContext* context, const IngotTensor* inputs) {
  const Function* function = context->function;
  for (int32_t slot = 1, next = 0; slot <= function->info.input_count; ++slot) {
    const IngotTensor* tensor = &inputs[slot - 1];
    if (!matches(tensor, info_of(context, slot), info_of(context, slot)->shape))
      return refuse_type(context, slot, tensor);
    for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
      const int32_t dim = function->input_dims[next++];
      const int64_t size = tensor->shape[axis];
      if (dim < 0) continue;
      if (size < 0 || size > INT32_MAX)
        return refuse(context, slot, "has a size that is not from 0 to 2147483647");
      if (context->dims[dim] >= 0 && context->dims[dim] != size)
        return refuse_type(context, slot, tensor);
      context->dims[dim] = size;
    }
    if (bind_memory(context, slot, tensor)) return kReported;
  }
  return 0;
}

/* C99 has no entropy, so what it does have serves where there is no such device. */
HELPER uint64_t entropy(const IngotContext* context) {
  uint64_t bits = 0;
  FILE* device = fopen("/dev/urandom", "rb");
  if (device) {
    setbuf(device, NULL);
    if (fread(&bits, sizeof bits, 1, device) != 1) bits = 0;
    fclose(device);
  }
  return bits + ((uint64_t)time(NULL) << 32) + (uint64_t)clock() + (uintptr_t)context;
}

/* The dimensions after the inputs' are the digits of the seed and of the count of calls. */
HELPER void bind_random_key(IngotContext* context, int64_t* digits) {
  if (!context->has_seed) context->seed += entropy(context);
  for (int k = 0; k < 4; ++k) {
    digits[k] = (int64_t)(context->seed >> 16 * k & 0xffff);
    digits[4 + k] = (int64_t)(context->call_count >> 16 * k & 0xffff);
  }
  context->seed += INGOT_SEED_STEP;
  ++context->call_count;
}

/* The first slot of a tensor but `own` and `shared` that overlaps a range, or 0. */
static int32_t find_overlap(const IngotContext* context, const void* data, size_t bytes,
                            int32_t own, int32_t shared) {
  const IngotFunctionInfo* info = &context->function->info;
  for (int32_t slot = 1; bytes > 0 && slot <= info->input_count + info->output_count; ++slot) {
    const uintptr_t distance = (uintptr_t)context->buffers[slot] - (uintptr_t)data;
    const size_t other = context->slots[slot].bytes;
    if (slot != own && slot != shared && other > 0 && (distance < bytes || 0 - distance < other))
      return slot;
  }
  return 0;
}

/* What generated code calls. */

HELPER Fault provide(IngotContext* context, int32_t output, const int64_t* shape) {
  const int32_t slot = 1 + context->function->info.input_count + output;
  const IngotTensorInfo* info = info_of(context, slot);
  IngotTensor* tensor = &context->outputs[output];
  Slot* own = &context->slots[slot];
  if (!tensor->data || tensor->data == own->block.data) {
    const int64_t bytes = count_bytes(info->dtype, info->ndim, shape);
    const int32_t reader = find_overlap(context, own->block.data, own->block.capacity, slot, 0);
    if (reader)
      return refuse(context, reader,
                    "is in memory that an earlier call lent and this one takes back; pass a copy");
    if (bytes < 0) return refuse(context, slot, "is too large");
    void* data = context->options.allocate
                     ? context->options.allocate(context->options.user, output, (size_t)bytes)
                 : grow(&own->block, bytes, 0) ? own->block.data
                                               : NULL;
    if (!data && bytes > 0) return out_of_memory(context);
    for (int32_t axis = 0; axis < info->ndim; ++axis) own->shape[axis] = shape[axis];
    *tensor = (IngotTensor){data, {INGOT_CPU, 0}, info->ndim, info->dtype, own->shape, NULL, 0};
  } else if (!matches(tensor, info, shape)) {
    return refuse_type(context, slot, tensor);
  }
  if (bind_memory(context, slot, tensor)) return kReported;
  const int32_t input = 1 + context->function->may_share[output];
  const int is_shared = input > 0 && context->buffers[input] == context->buffers[slot] &&
                        context->slots[input].bytes == own->bytes;
  return find_overlap(context, context->buffers[slot], own->bytes, slot, is_shared ? input : 0)
             ? refuse(context, slot, "overlaps another tensor; give it memory of its own")
             : 0;
}

HELPER Fault reserve(IngotContext* context, int64_t arena, int64_t bytes, int64_t kept) {
  const IngotFunctionInfo* info = &context->function->info;
  /* Counted from the end, so that no function takes memory that another has lent. */
  Block* block = &context->slots[context->slot_count - 1 - arena].block;
  if (!grow(block, bytes, kept)) return out_of_memory(context);
  context->buffers[1 + info->input_count + info->output_count + arena] = block->data;
  return 0;
}

HELPER Fault recall(IngotContext* context, int64_t arena, int64_t bytes, int32_t resumes) {
  const IngotFunctionInfo* info = &context->function->info;
  context->dims[resumes] = context->committed == context->function;
  context->committed = NULL;
  if (!context->state) context->state = calloc((size_t)most(bytes, 1), 1);
  context->buffers[1 + info->input_count + info->output_count + arena] = context->state;
  return context->state ? 0 : out_of_memory(context);
}

HELPER Fault reserve_scratch(IngotContext* context, int64_t bytes) {
  if (bytes < 0 || bytes > INT64_MAX / kMostThreads ||
      !grow(&context->scratch, bytes * context->threads, 0))
    return out_of_memory(context);
  context->scratch_stride = bytes;
  return 0;
}

static void run_task(void* closure, int64_t task, int32_t worker) {
  IngotContext* context = closure;
  char* scratch =
      context->scratch.data ? context->scratch.data + worker * context->scratch_stride : NULL;
  const Fault fault = context->kernel(context->arguments, context->dims, task, scratch);
  Failure* failure = &context->failures[worker];
  if (fault && (!failure->fault || task < failure->task)) *failure = (Failure){fault, task};
}

static void run_in_turn(IngotPool* pool, IngotTask task, void* closure, int64_t count) {
  (void)pool;
  for (int64_t index = 0; index < count; ++index) task(closure, index, 0);
}

HELPER void record(IngotContext* context, int32_t step, clock_t start, int64_t flops,
                   int64_t bytes) {
  if (!context->steps) return;
  IngotStepProfile* totals = &context->steps[step];
  totals->runs += 1;
  totals->nanoseconds += (int64_t)((double)(clock() - start) * 1e9 / CLOCKS_PER_SEC);
  totals->flops += flops;
  totals->bytes += bytes;
}

HELPER Fault launch(IngotContext* context, int32_t step, Kernel kernel, void* const* arguments,
                    int64_t tasks, int64_t flops, int64_t bytes) {
  IngotPool* pool = context->options.pool;
  const clock_t start = context->steps ? clock() : 0;
  context->kernel = kernel;
  context->arguments = arguments;
  (pool && tasks > 1 ? pool->run : run_in_turn)(pool, run_task, context, tasks);
  record(context, step, start, flops, bytes);
  Failure first = {0, INT64_MAX};
  for (Failure* failure = context->failures; failure < context->failures + context->threads;
       ++failure) {
    if (failure->fault && failure->task < first.task) first = *failure;
    failure->fault = 0;
  }
  return first.fault;
}

/* `layout` has each tensor's code, bits, rank and sizes. The message `place` names the node. */
HELPER Fault invoke(IngotContext* context, int32_t step, const IngotOpLibrary* library,
                    const char* name, int32_t count, void* const* data, int64_t* layout,
                    Fault place) {
  IngotTensor tensors[INGOT_OP_MAX_TENSORS];
  for (int32_t i = 0; i < count; ++i, layout += 3 + layout[2]) {
    tensors[i] = (IngotTensor){data[i],
                               {INGOT_CPU, 0},
                               (int32_t)layout[2],
                               {(uint8_t)layout[0], (uint8_t)layout[1], 1},
                               layout + 3,
                               NULL,
                               0};
  }
  char error[INGOT_OP_ERROR_BYTES];
  const clock_t start = context->steps ? clock() : 0;
  if (library->run(name, tensors, NULL, error) == 0) {
    record(context, step, start, 0, 0);
    return 0;
  }
  say(context, "%s%s", context->function->messages[place - 1], error);
  context->status = INGOT_INVALID_ARGUMENT;
  return kReported;
}

/* The artifact's table. */

static const Function* function_at(int32_t index) {
  const IngotArtifact* artifact = this_artifact();
  return index >= 0 && index < artifact->function_count
             ? (const Function*)artifact->functions[index]
             : NULL;
}

static int32_t steps_before(int32_t function) {
  return function == 0 ? 0 : steps_before(function - 1) + function_at(function - 1)->step_count;
}

static const char* creation_error = "";

static IngotStatus refuse_creation(IngotStatus status, const char* reason) {
  creation_error = reason;
  return status;
}

static void keep_pool(IngotPool* pool) { (void)pool; }

static IngotStatus create_pool(int32_t threads, IngotPool** pool) {
  static IngotPool one_thread = {sizeof one_thread, 1, run_in_turn, keep_pool};
  if (!pool || threads < 0 || threads > kMostThreads)
    return refuse_creation(
        INGOT_INVALID_ARGUMENT,
        "a pool needs a place, and from 1 to 1024 threads, or 0 for the default");
  *pool = &one_thread;
  return INGOT_OK;
}

static void destroy_context(IngotContext* context) {
  if (!context) return;
  for (int32_t slot = 0; context->slots && slot < context->slot_count; ++slot)
    free(context->slots[slot].block.data);
  void* const owned[] = {
      context->slots,     context->buffers,      context->dims,  context->failures,
      context->all_steps, context->scratch.data, context->state, context};
  for (size_t i = 0; i < sizeof owned / sizeof *owned; ++i) free(owned[i]);
}

static IngotStatus create_context(const IngotContextOptions* options, IngotContext** result) {
  const IngotPool* pool = options ? options->pool : NULL;
  if (!result)
    return refuse_creation(INGOT_INVALID_ARGUMENT, "the place for the new context is NULL");
  *result = NULL;
  if (options && options->struct_size != 0 && options->struct_size < sizeof *options)
    return refuse_creation(INGOT_INVALID_ARGUMENT,
                           "struct_size must be sizeof(IngotContextOptions)");
  if (pool && (pool->threads < 1 || !pool->run))
    return refuse_creation(INGOT_INVALID_ARGUMENT, "a pool must have at least 1 thread, and `run`");

  int64_t tensors = 0;
  int64_t arenas = 0;
  int64_t dims = 1;
  for (int32_t i = 0; function_at(i); ++i) {
    const Function* function = function_at(i);
    tensors = most(tensors, function->info.input_count + function->info.output_count);
    arenas = most(arenas, function->arena_count);
    dims = most(dims, function->dim_count);
  }
  IngotContext* context = calloc(1, sizeof *context);
  if (context) {
    if (options) context->options = *options;
    context->threads = pool ? pool->threads : 1;
    context->slot_count = (int32_t)(1 + tensors + arenas);
    context->slots = calloc((size_t)context->slot_count, sizeof(Slot));
    context->buffers = calloc((size_t)context->slot_count, sizeof(void*));
    context->dims = calloc((size_t)dims, sizeof(int64_t));
    context->failures = calloc((size_t)context->threads, sizeof(Failure));
    context->all_steps =
        calloc((size_t)steps_before(this_artifact()->function_count) + 1, sizeof(IngotStepProfile));
  }
  if (!context || !context->slots || !context->buffers || !context->dims || !context->failures ||
      !context->all_steps) {
    destroy_context(context);
    return refuse_creation(INGOT_OUT_OF_MEMORY, "there is not enough memory for a context");
  }
  *result = context;
  return INGOT_OK;
}

static int has_count(IngotContext* context, const char* role, int32_t expected, int32_t given) {
  if (given != expected)
    say(context, "expected %ld %s%s, but got %ld", (long)expected, role, expected == 1 ? "" : "s",
        (long)given);
  return given == expected;
}

static IngotStatus call(IngotContext* context, int32_t index, const IngotTensor* inputs,
                        int32_t input_count, IngotTensor* outputs, int32_t output_count) {
  if (!context) return INGOT_INVALID_ARGUMENT;
  const Function* function = context->function = function_at(index);
  context->error[0] = '\0';
  if (!function) say(context, "there is no function %ld", (long)index);
  if (!function ||
      !has_count(context, "input", function->info.input_count, inputs ? input_count : 0) ||
      !has_count(context, "output", function->info.output_count, outputs ? output_count : 0)) {
    return INGOT_INVALID_ARGUMENT;
  }
  context->outputs = outputs;
  context->status = INGOT_OK;
  context->steps = context->options.profile ? context->all_steps + steps_before(index) : NULL;
  context->buffers[0] = (void*)function->weights;
  for (int32_t dim = 0; dim < function->input_dim_count; ++dim) context->dims[dim] = -1;
  for (int32_t slot = 0; slot < context->slot_count; ++slot) context->slots[slot].bytes = 0;
  if (bind_inputs(context, inputs)) return context->status;
  if (function->bind_random_key)
    function->bind_random_key(context, context->dims + function->input_dim_count);
  const Fault fault = function->run(context->buffers, context->dims, context);
  if (fault > 0) explain(context, INGOT_INVALID_ARGUMENT, function->messages[fault - 1]);
  return context->status;
}

static const char* last_error(const IngotContext* context) {
  return context ? context->error : creation_error;
}

static void set_stream(IngotContext* context, void* stream) { (void)context, (void)stream; }

static void set_seed(IngotContext* context, uint64_t seed) {
  if (!context) return;
  context->has_seed = 1;
  context->seed = seed;
  context->call_count = 0;
}

static void set_call_count(IngotContext* context, uint64_t count) {
  if (context) context->call_count = count;
}

static int32_t profile(const IngotContext* context, int32_t function,
                       const IngotStepProfile** steps) {
  *steps = context && context->options.profile && function_at(function)
               ? context->all_steps + steps_before(function)
               : NULL;
  return *steps ? function_at(function)->step_count : 0;
}
