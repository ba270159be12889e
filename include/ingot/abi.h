/* The C interface of a compiled model. It stands alone and is valid C99 and C++.
 *
 * An artifact exports one function, which returns its IngotArtifact. Later versions only add
 * fields at the end of the structs that start with `struct_size`, and new enumerators. */
#ifndef INGOT_ABI_H
#define INGOT_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_ABI_VERSION 1

/* What each call of a function that draws adds to its context's seed. */
#define INGOT_SEED_STEP UINT64_C(0x9e3779b97f4a7c15)

typedef int32_t IngotStatus;
enum {
  INGOT_OK = 0,
  INGOT_INVALID_ARGUMENT = 1, /* a wrong count, type, shape or value */
  INGOT_OUT_OF_MEMORY = 2,
  INGOT_UNSUPPORTED_DEVICE = 3, /* this machine lacks the instructions, the GPU or its driver */
  INGOT_DEVICE_FAILURE = 4,     /* the GPU's driver failed */
  INGOT_STOPPED = 5             /* `should_stop` asked for that */
};

/* Devices, types and tensors have DLPack's layout and codes: a DLTensor* may be cast. */
enum { INGOT_CPU = 1, INGOT_CUDA = 2, INGOT_OPENCL = 4 };
typedef struct IngotDevice {
  int32_t type;
  int32_t id;
} IngotDevice;

enum {
  INGOT_INT = 0,
  INGOT_UINT = 1,
  INGOT_FLOAT = 2,
  INGOT_BFLOAT = 4,
  INGOT_COMPLEX = 5,
  INGOT_BOOL = 6,
  INGOT_FLOAT8_E4M3B11FNUZ = 9,
  INGOT_FLOAT8_E4M3FN = 10,
  INGOT_FLOAT8_E4M3FNUZ = 11,
  INGOT_FLOAT8_E5M2 = 12,
  INGOT_FLOAT8_E5M2FNUZ = 13,
  INGOT_FLOAT8_E8M0FNU = 14,
  INGOT_FLOAT4_E2M1FN = 17
};

/* An element of 2 or 4 bits takes the low bits of a whole byte. DLPack calls that padded, and packs
 * by default: cast such a DLTensor only if it has DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED. */
typedef struct IngotDType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} IngotDType;

typedef struct IngotTensor {
  void* data;
  IngotDevice device;
  int32_t ndim;
  IngotDType dtype;
  int64_t* shape;
  int64_t* strides; /* in elements; NULL, or those of a dense row-major tensor */
  uint64_t byte_offset;
} IngotTensor;

typedef struct IngotTensorInfo {
  const char* name;
  IngotDType dtype;
  int32_t ndim;
  const int64_t* shape;         /* -1 where a size is chosen at run time */
  const char* const* dim_names; /* each size as text, such as "batch" or "224" */
} IngotTensorInfo;

typedef struct IngotFunctionInfo {
  const char* name;
  int32_t input_count;
  int32_t output_count;
  const IngotTensorInfo* inputs;
  const IngotTensorInfo* outputs;
} IngotFunctionInfo;

/* Runs task `index` on the thread numbered `worker`. */
typedef void (*IngotTask)(void* closure, int64_t index, int32_t worker);

/* Threads, which contexts of any artifact may share. A program may also bring its own. */
typedef struct IngotPool {
  uint32_t struct_size;
  int32_t threads;
  /* Runs tasks 0 to count - 1 and waits for them. Tasks of one run that overlap in time have
   * different workers, all below `threads`. Several threads may call it at once. */
  void (*run)(struct IngotPool* pool, IngotTask task, void* closure, int64_t count);
  void (*destroy)(struct IngotPool* pool);
} IngotPool;

/* Owns the working memory of calls and a model's state, such as an LSTM's. It serves one call at
 * a time: give each thread its own. */
typedef struct IngotContext IngotContext;

/* Zeroed fields select the defaults. */
typedef struct IngotContextOptions {
  uint32_t struct_size;
  int32_t threads; /* for a pool of the context's own; 0 takes the CPUs this process may use */
  IngotPool* pool; /* a shared pool instead, which must outlive the context */
  /* Gives the memory of an output whose `data` is NULL, or returns NULL. The memory stays the
   * caller's. By default the context lends memory that is valid until its next call. The output's
   * `shape` is filled in by then, if the artifact has `failed_check`. */
  void* (*allocate)(void* user, int32_t output, size_t bytes);
  void* user;
  int32_t profile; /* not 0: time each step */
} IngotContextOptions;

/* What a context's calls may take. Zeroed fields select the defaults. */
typedef struct IngotLimits {
  uint32_t struct_size;
  /* Of the host's memory, for intermediate values and for each output; by default, all it has. */
  uint64_t max_bytes;
  /* The calling thread asks it some 20 times a second. Anything but 0 ends the call. */
  int32_t (*should_stop)(void* user);
  void* user;
} IngotLimits;

/* Totals of one step of a function, over the calls of a profiling context. */
typedef struct IngotStepProfile {
  int64_t runs;
  int64_t nanoseconds;
  int64_t flops;
  int64_t bytes;
} IngotStepProfile;

typedef struct IngotArtifact {
  uint32_t struct_size;
  uint32_t abi_version;
  const char* description; /* JSON */
  int32_t function_count;
  const IngotFunctionInfo* const* functions;

  /* The pool's code is this artifact's: destroy the pool before unloading it. */
  IngotStatus (*create_pool)(int32_t threads, IngotPool** pool);

  /* `options` may be NULL. */
  IngotStatus (*create_context)(const IngotContextOptions* options, IngotContext** context);
  void (*destroy_context)(IngotContext* context);

  /* Inputs and outputs are in the order of the function's info. An output with `data` is checked
   * and written; it must not overlap another tensor, but may have exactly the memory of the input
   * that the description gives as its "may_share". An output whose `data` is NULL is filled in
   * whole, and its `shape` is valid until the context's next call. */
  IngotStatus (*call)(IngotContext* context, int32_t function, const IngotTensor* inputs,
                      int32_t input_count, IngotTensor* outputs, int32_t output_count);

  /* Why the context's last call failed. With NULL: why this thread could create no context. */
  const char* (*last_error)(const IngotContext* context);

  /* Returns the count of the function's steps, or 0 if the context doesn't profile. */
  int32_t (*profile)(const IngotContext* context, int32_t function, const IngotStepProfile** steps);

  /* The type of device that computes. Tensors may always be on the CPU, and for INGOT_CUDA also on
   * the device that was current when the context was made. An output is there only if its
   * `device` says so before the call. It then needs `data`, or gets it from `allocate`. */
  int32_t device_type;
  /* The CUDA stream of the context's next calls; at first the default one. A call whose tensors
   * are all on the device may return before it is done. */
  void (*set_stream)(IngotContext* context, void* stream);

  /* NULL in portable C. */
  void (*set_limits)(IngotContext* context, const IngotLimits* limits);

  /* Starts a repeatable sequence of draws for the random operators that have no seed of their own.
   * Until then, each call takes its seed from the system's entropy. */
  void (*set_seed)(IngotContext* context, uint64_t seed);
  /* An operator with a seed of its own draws by the count of the context's calls so far, which
   * `set_seed` makes 0. With this, contexts can share out the calls of one sequence. */
  void (*set_call_count)(IngotContext* context, uint64_t count);

  /* Which of the model's own checks the context's last call failed, from 1; otherwise 0. The
   * description lists those that test an assumption of the compile. */
  int32_t (*failed_check)(const IngotContext* context);
} IngotArtifact;

#ifdef __cplusplus
}
#endif

#endif
