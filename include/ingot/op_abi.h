/* The C interface of a library of custom operators. C++ and CUDA code uses op.hpp instead.
 *
 * Later versions only add fields at the end of IngotOpLibrary and IngotOpInfo. */
#ifndef INGOT_OP_ABI_H
#define INGOT_OP_ABI_H

#include "abi.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifndef INGOT_OP_ABI_VERSION
#define INGOT_OP_ABI_VERSION 1
#endif

enum {
  INGOT_OP_MAX_RANK = 32,
  INGOT_OP_MAX_TENSORS = 64, /* inputs, attributes and outputs together */
  INGOT_OP_ERROR_BYTES = 1024
};

typedef struct IngotOpPort {
  const char* name;
  int32_t dtype_count; /* 0 if it takes any type */
  const IngotDType* dtypes;
} IngotOpPort;

/* A value is a tensor of int64 or float64, of rank 0 or 1; or for text, of uint8 and rank 1. */
typedef struct IngotOpAttribute {
  const char* name;
  int32_t is_required;
  IngotTensor value; /* the default; if it is required, only the type and the rank count */
} IngotOpAttribute;

typedef struct IngotOpInfo {
  const char* name;
  int32_t input_count;
  int32_t attribute_count;
  int32_t output_count;
  const IngotOpPort* inputs;
  const IngotOpAttribute* attributes;
  const IngotOpPort* outputs;
  uint32_t devices; /* bit 1 << type for each type of device that has a kernel */
} IngotOpInfo;

/* A handle for a size, which may be chosen only when the model runs. */
typedef int32_t IngotOpSize;

/* The caller's arithmetic on sizes. Each function takes `host` first. */
typedef struct IngotOpSizes {
  void* host;
  IngotOpSize (*constant)(void* host, int64_t value);
  /* One of + - * /, where division rounds down, or < or > for the lesser or the greater. */
  IngotOpSize (*combine)(void* host, char operation, IngotOpSize a, IngotOpSize b);
  /* Returns 0 if it is not known yet. */
  int32_t (*value_of)(void* host, IngotOpSize size, int64_t* value);
  /* Fails with `why`, now or when the model runs, unless a <= b. */
  void (*require)(void* host, IngotOpSize a, IngotOpSize b, const char* why);
} IngotOpSizes;

typedef struct IngotOpType {
  IngotDType dtype;
  int32_t ndim;
  IngotOpSize shape[INGOT_OP_MAX_RANK];
} IngotOpType;

/* Its functions return 0, or write text of at most INGOT_OP_ERROR_BYTES, with its NUL, to `error`.
 * Threads may call them at once. */
typedef struct IngotOpLibrary {
  uint32_t struct_size;
  uint32_t abi_version;
  int32_t operator_count;
  const IngotOpInfo* const* operators;
  int32_t (*infer)(const char* name, const IngotOpSizes* sizes, const IngotOpType* inputs,
                   const IngotTensor* attributes, IngotOpType* outputs, char* error);
  /* Takes the inputs, the attributes and the outputs, all dense. The attributes are on the CPU, and
   * the others on one device, whose stream `stream` is. */
  int32_t (*run)(const char* name, const IngotTensor* tensors, void* stream, char* error);
} IngotOpLibrary;

/* The one function that such a library exports. */
const IngotOpLibrary* ingot_operators(void);

#ifdef __cplusplus
}
#endif

#endif
