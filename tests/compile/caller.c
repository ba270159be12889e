/* Calls ./model.so or model.dll, or with IS_LINKED the model that it is linked with, on THREADS
 * threads, for a test that can't load it itself. Each input on stdin is its sizes, its count of
 * bytes, and those. Each output on stdout is its sizes and its bytes. A refusal's message goes
 * there instead, with the status 2. */
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "ingot/abi.h"

enum { kMostTensors = 1024, kMostAxes = 32 };

static void read_bytes(void* to, size_t count) {
  if (fread(to, 1, count, stdin) != count) abort();
}

#ifdef _WIN32
static void* before_guard_page(size_t bytes) {
  const size_t usable = (bytes / 4096 + 1) * 4096;
  char* start = VirtualAlloc(NULL, usable + 4096, MEM_RESERVE, PAGE_NOACCESS);
  return (char*)VirtualAlloc(start, usable, MEM_COMMIT, PAGE_READWRITE) + usable - bytes;
}

static void* find_entry(void) {
  return GetProcAddress(LoadLibraryA(".\\model.dll"), "ingot_model");
}
#else
static void* before_guard_page(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = (bytes + page - 1) / page * page;
  char* start = mmap(NULL, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start, usable, PROT_READ | PROT_WRITE);
  return start + usable - bytes;
}

#ifdef IS_LINKED
const IngotArtifact* ingot_model(void);
static void* find_entry(void) { return ingot_model; }
#else
static void* find_entry(void) { return dlsym(dlopen("./model.so", RTLD_NOW), "ingot_model"); }
#endif
#endif

int main(int argc, char** argv) {
  static IngotTensor inputs[kMostTensors];
  static IngotTensor outputs[kMostTensors];
  static int64_t shapes[kMostTensors][kMostAxes];
  const IngotArtifact* (*entry)(void) = find_entry();
  if (argc != 2 || !entry) return fputs(entry ? "usage" : "can't load the model", stderr), 1;
#ifdef _WIN32
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
#endif
  const IngotArtifact* model = entry();
  const IngotFunctionInfo* function = model->functions[0];

  for (int i = 0; i < function->input_count; ++i) {
    const IngotTensorInfo* info = &function->inputs[i];
    int64_t bytes = 0;
    read_bytes(shapes[i], info->ndim * sizeof(int64_t));
    read_bytes(&bytes, sizeof bytes);
    inputs[i] =
        (IngotTensor){before_guard_page(bytes), {INGOT_CPU, 0}, info->ndim, info->dtype, shapes[i]};
    read_bytes(inputs[i].data, bytes);
  }
  const IngotContextOptions options = {.threads = (int32_t)strtol(argv[1], NULL, 10)};
  IngotContext* context = NULL;
  if (model->create_context(&options, &context) ||
      model->call(context, 0, inputs, function->input_count, outputs, function->output_count)) {
    return fputs(model->last_error(context), stdout), 2;
  }
  for (const IngotTensor* output = outputs; output < outputs + function->output_count; ++output) {
    size_t count = 1;
    for (int axis = 0; axis < output->ndim; ++axis) count *= output->shape[axis];
    fwrite(output->shape, sizeof(int64_t), output->ndim, stdout);
    fwrite(output->data, (output->dtype.bits + 7) / 8, count, stdout);
  }
  model->destroy_context(context);
  return 0;
}
