/* An operator in plain C: x where that is positive, and elsewhere slope * x.
 *
 *   ingot op build leaky.c -o leaky.so
 */
#include <ingot/op_abi.h>

static const IngotDType kFloat = {INGOT_FLOAT, 32, 1};
static const IngotOpPort kInput = {"x", 1, &kFloat}, kOutput = {"y", 1, &kFloat};
static const double kUsualSlope = 0.25;
static const IngotOpAttribute kSlope = {
    "slope", 0, {.data = (void*)&kUsualSlope, .dtype = {INGOT_FLOAT, 64, 1}}};
static const IngotOpInfo kLeaky = {"Leaky", 1, 1, 1, &kInput, &kSlope, &kOutput, 1 << INGOT_CPU};

static int32_t infer(const char* name, const IngotOpSizes* sizes, const IngotOpType* inputs,
                     const IngotTensor* attributes, IngotOpType* outputs, char* error) {
  (void)name, (void)sizes, (void)attributes, (void)error;
  outputs[0] = inputs[0];
  return 0;
}

/* The tensors are the inputs, the attributes and the outputs. */
static int32_t run(const char* name, const IngotTensor* tensors, void* stream, char* error) {
  (void)name, (void)stream, (void)error;
  const float* x = tensors[0].data;
  const float slope = (float)*(const double*)tensors[1].data;
  float* y = tensors[2].data;
  size_t count = 1;
  for (int32_t axis = 0; axis < tensors[0].ndim; ++axis) count *= (size_t)tensors[0].shape[axis];
  for (size_t i = 0; i < count; ++i) y[i] = x[i] > 0 ? x[i] : slope * x[i];
  return 0;
}

const IngotOpLibrary* ingot_operators(void) {
  static const IngotOpInfo* const all[] = {&kLeaky};
  static const IngotOpLibrary library = {sizeof library, INGOT_OP_ABI_VERSION, 1, all, infer, run};
  return &library;
}
