/* The runtime's state, and what it needs of the platform below it. */
#pragma once

#include "message.h"

/* Data that different threads write stays this far apart. CPUs fetch cache lines in pairs. */
static const size_t kSharingDistance = 128;
static const int32_t kMaxThreads = 1024;

/* A block of memory that is kept from call to call, and only grows. All zeros is an empty one. */
typedef struct Arena {
  char* data;
  size_t capacity;
} Arena;

/* The most that any of the artifact's functions has of each. */
typedef struct Extents {
  int32_t dims;
  int32_t slots;
  int32_t outputs;
  int32_t output_axes;
  int32_t arenas;
} Extents;

/* A task that has failed, or all zeros. */
typedef struct Failure {
  Fault fault;
  int64_t task;
} Failure;

/* What is kept between calls, so that a call allocates nothing. */
struct IngotContext {
  const IngotArtifact* artifact;
  IngotContextOptions options;
  IngotLimits limits;
  /* `options.pool`, or the context's own. */
  IngotPool* pool;
  /* The lowest task that each worker has failed in the step that is running. */
  Failure* failures;
  /* For the platform's own use. */
  void* device;
  /* Which of the machine's GPUs that is. */
  int32_t device_id;

  /* The lengths of the arrays below. */
  Extents most;
  /* The element before the first is for `embedded_goes_on`. */
  int64_t* dims;
  /* Both by slot. */
  void** buffers;
  size_t* buffer_bytes;
  /* What outputs borrow. */
  Arena* lent_data;
  int64_t* lent_shapes;
  Arena* arenas;
  /* Of all `arenas`. */
  size_t arena_bytes;
  /* The largest block that the running call has asked for, and that the one before did. */
  uint64_t demand;
  uint64_t last_demand;

  Arena scratch;
  Arena state;
  /* The function that was the last to recall the state, unless that call failed. */
  const Function* committed;
  /* For the next call that draws. */
  bool has_seed;
  uint64_t seed;
  uint64_t call_count;

  /* The steps of each function in turn, or NULL unless the context profiles. */
  IngotStepProfile* steps;
  Fault failed_check;
  Message error;
};

/* A call that is running. */
struct Call {
  IngotContext* context;
  int32_t index;
  const Function* function;
  const IngotTensor* inputs;
  IngotTensor* outputs;
  /* NULL unless the context profiles. */
  IngotStepProfile* steps;
  /* What a fault of kReported stands for. */
  IngotStatus status;
  char* scratch;
  size_t scratch_stride;
  bool has_committed;
};

/* All that differs between the embedded runtime and portable C. */
typedef struct Platform {
  /* Sets a new context's limits and device, or calls `refuse_creation`. `close` follows anyway. */
  IngotStatus (*open)(IngotContext* context);
  void (*close)(IngotContext* context);
  /* Takes 1 to kMaxThreads, or 0 for the default. Returns NULL if there is no memory. */
  IngotPool* (*new_pool)(int32_t threads);
  /* At least `bytes`, aligned as the kernels expect, or an empty arena if there is no memory. */
  Arena (*allocate)(size_t bytes);
  void (*release)(Arena arena);
  int64_t (*nanoseconds)(void);
  /* Makes a seed unpredictable, or returns false. */
  bool (*add_entropy)(uint64_t* seed);
  /* Gives the function its weights, and calls its `run`. */
  Fault (*run)(Call* call);
} Platform;

SHARED const Platform embedded_platform;

static inline uint64_t round_up(uint64_t bytes, uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}
static inline int32_t first_output(const Function* function) {
  return kFirstTensor + function->info.input_count;
}
static inline int32_t first_arena(const Function* function) {
  return first_output(function) + function->info.output_count;
}

/* Makes room, or returns false. Growing discards all but the first `kept` bytes. */
SHARED bool reserve_arena(Arena* arena, uint64_t bytes, size_t kept);
SHARED void release_arena(Arena* arena);
/* After a call: gives back large blocks, unless this call and the one before both needed such. */
SHARED void release_unusual_memory(IngotContext* context);

/* Replaces the context's error, and returns kReported. */
SHARED ATTRIBUTE(cold)
Fault report(Call* call, IngotStatus status, const char* format, ...);
/* The same, followed by the values of the inputs' dimensions and of others that the cause names. */
SHARED ATTRIBUTE(cold)
Fault explain(Call* call, IngotStatus status, const char* cause);
/* The reason must outlive the context. */
SHARED IngotStatus refuse_creation(IngotStatus status, const char* reason);

/* NULL if there is no such function. */
SHARED const Function* function_at(const IngotContext* context, int32_t index);
/* The totals of a function's steps, or NULL if the context doesn't profile. */
SHARED IngotStepProfile* steps_of(const IngotContext* context, int32_t function);

/* Checks the inputs, and fills in the context's `dims` and their `buffers`. */
SHARED Fault bind_inputs(Call* call);
/* Sets the dimension `resumes` of loops::Recall. */
SHARED void begin_with_state(Call* call, int32_t resumes);

/* The time between these two goes into the step's profile, if the context keeps one. */
SHARED void begin_step(const Call* call, int32_t step, int64_t flops, int64_t bytes);
SHARED void end_step(const Call* call, int32_t step);

/* The two halves of `embedded_invoke`, between which a GPU moves the tensors. */
SHARED void describe_tensors(IngotTensor* tensors, int32_t count, void* const* data,
                             int64_t* layout);
SHARED Fault run_operator(Call* call, const IngotOpLibrary* library, const char* name,
                          const IngotTensor* tensors, void* stream, Fault place);
