/* Stands in for libcuda.so.1. Its device is the host: the kernels are those of the library that
 * FAKE_CUDA_KERNELS names, and it writes the calls that matter to FAKE_CUDA_LOG. Launches run at
 * once, but count as queued until somebody waits. The stream 99 is always being captured. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Kernel {
  int parameter_count;
  void (*run)(unsigned blocks, unsigned threads, unsigned shared_bytes, const uint64_t* parameters);
} Kernel;

typedef struct NodeParameters {
  const Kernel* kernel;
  unsigned blocks[3], threads[3], shared_bytes;
  uint64_t** parameters;
  void** extra;
} NodeParameters;

typedef struct Launch {
  unsigned blocks[3], threads[3], shared_bytes;
  void* stream;
  void* attributes;
  unsigned attribute_count;
} Launch;

typedef struct Node {
  NodeParameters launch;
  uint64_t values[64];
} Node;

typedef struct Graph {
  int count, edges;
  Node nodes[64];
} Graph;

enum {
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NO_DEVICE = 100,
  NO_CONTEXT = 201,
  NO_BINARY = 209,
  NOT_READY = 600,
  CAPTURE_FAILED = 900
};
enum { CAPTURED = 99, RELAXED = 2 };

/* A context is its device's number, plus 1. */
static _Thread_local uintptr_t contexts[16];
static _Thread_local int pushed, capture_mode;
static int queued;

static long setting(const char* name, long otherwise) {
  return getenv(name) ? strtol(getenv(name), NULL, 10) : otherwise;
}

static int note(const char* what, uintptr_t number) {
  FILE* log = fopen(getenv("FAKE_CUDA_LOG"), "a");
  fprintf(log, "%s %lu\n", what, number);
  fclose(log);
  return pushed ? 0 : NO_CONTEXT;
}

static void set(Node* node, const NodeParameters* given) {
  node->launch = *given;
  for (int i = 0; i < given->kernel->parameter_count; ++i) node->values[i] = *given->parameters[i];
}

static void run(const Node* node) {
  node->launch.kernel->run(node->launch.blocks[0], node->launch.threads[0],
                           node->launch.shared_bytes, node->values);
  queued = 1;
}

int cuInit(unsigned flags) { return setting("FAKE_CUDA_DEVICES", 1) ? flags : NO_DEVICE; }
int cuDriverGetVersion(int* version) { return *version = setting("FAKE_CUDA_VERSION", 13000), 0; }
int cuGetErrorString(int error, const char** text) {
  *text = error == NO_BINARY ? "no kernel image is available" : "an error";
  return 0;
}
int cuDeviceGetCount(int* count) { return *count = setting("FAKE_CUDA_DEVICES", 1), 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int size, int device) {
  return snprintf(name, size, "Fake %d", device), 0;
}
int cuDeviceGetAttribute(int* value, int which, int device) {
  const long level = setting("FAKE_CUDA_LEVEL", 90);
  if (which == 97) return *value = (level == 90 ? 227 : 99) << 10, 0;
  return *value = which == 75 ? level / 10 : level % 10, 0;
}
int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return *bytes = setting("FAKE_CUDA_MEMORY", 1 << 30), 0;
}
int cuDevicePrimaryCtxRetain(void** context, int device) {
  return *context = (void*)(uintptr_t)(device + 1), 0;
}
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxPushCurrent_v2(void* context) { return contexts[pushed++] = (uintptr_t)context, 0; }
int cuCtxPopCurrent_v2(void** context) { return --pushed, 0; }
int cuCtxGetDevice(int* device) {
  return pushed ? *device = contexts[pushed - 1] - 1, 0 : NO_CONTEXT;
}
int cuCtxSynchronize(void) { return queued = 0, note("drain", 0); }
int cuStreamSynchronize(uintptr_t stream) {
  return stream == CAPTURED ? CAPTURE_FAILED : (queued = 0, note("wait", stream));
}
int cuStreamIsCapturing(uintptr_t stream, int* status) { return *status = stream == CAPTURED, 0; }
int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int earlier = capture_mode;
  return capture_mode = *mode, *mode = earlier, 0;
}

/* An event holds its stream. */
int cuEventCreate(uintptr_t** event, unsigned flags) { return *event = malloc(sizeof **event), 0; }
int cuEventDestroy_v2(uintptr_t* event) { return free(event), 0; }
int cuEventRecord(uintptr_t* event, uintptr_t stream) { return *event = stream, 0; }
int cuEventQuery(uintptr_t* event) {
  return *event == CAPTURED ? CAPTURE_FAILED : queued ? NOT_READY : 0;
}
int cuStreamWaitEvent(uintptr_t stream, uintptr_t* event, unsigned flags) {
  return (stream == CAPTURED) != (*event == CAPTURED) ? CAPTURE_FAILED : note("follow", *event);
}

/* It takes only PTX, as a GPU later than the artifact's does. */
int cuModuleLoadData(void** module, const char* image) {
  const char* target = strstr(image, ".target sm_");
  if (!target || strtol(target + 11, NULL, 10) > setting("FAKE_CUDA_LEVEL", 90)) return NO_BINARY;
  *module = dlopen(getenv("FAKE_CUDA_KERNELS"), RTLD_NOW);
  return *module ? note("load", contexts[pushed - 1] - 1) : INVALID_VALUE;
}
int cuModuleUnload(void* module) { return dlclose(module); }
int cuModuleGetFunction(void** function, void* module, const char* name) {
  char symbol[32];
  snprintf(symbol, sizeof symbol, "launch_%s", name);
  *function = dlsym(module, symbol);
  return *function ? 0 : INVALID_VALUE;
}
int cuFuncSetAttribute(void* function, int which, int value) { return 0; }
int cuFuncGetAttribute(int* level, int which, void* function) {
  return *level = setting("FAKE_CUDA_LEVEL", 90), 0;
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  if (capture_mode != RELAXED) return CAPTURE_FAILED;
  if (bytes == 0) return INVALID_VALUE;
  if (bytes > (size_t)setting("FAKE_CUDA_MEMORY", 1 << 30)) return OUT_OF_MEMORY;
  *address = memset(malloc(bytes), 0xff, bytes);
  return note("allocate", bytes);
}
int cuMemFree_v2(void* address) { return free(address), note("free", 0); }
int cuMemsetD8Async(void* to, unsigned char value, size_t bytes, void* stream) {
  return memset(to, value, bytes), note("clear", bytes);
}
int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes, void* stream) {
  return memcpy(to, from, bytes), note("copy", bytes);
}
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes, void* stream) {
  return memcpy(to, from, bytes), note("upload", bytes);
}
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes, void* stream) {
  return memcpy(to, from, bytes), note("download", bytes);
}

int cuLaunchKernelEx(const Launch* launch, const Kernel* kernel, uint64_t** parameters,
                     void** extra) {
  Node node;
  set(&node,
      &(NodeParameters){
          kernel, {launch->blocks[0]}, {launch->threads[0]}, launch->shared_bytes, parameters});
  run(&node);
  return note("kernel", (uintptr_t)launch->stream);
}

int cuGraphCreate(Graph** graph, unsigned flags) { return *graph = calloc(1, sizeof **graph), 0; }
int cuGraphDestroy(Graph* graph) { return free(graph), 0; }
int cuGraphAddKernelNode(Node** node, Graph* graph, Node** after, size_t count,
                         const NodeParameters* given) {
  graph->edges += count == 1 && *after == &graph->nodes[graph->count - 1];
  set(*node = &graph->nodes[graph->count++], given);
  return 0;
}
int cuGraphAddDependencies_v2(Graph* graph, Node** from, Node** to, const char* kind,
                              size_t count) {
  return graph->edges += count == 1 && *from + 1 == *to, note("overlap", kind[0]);
}
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long flags) {
  if (graph->edges != graph->count - 1) return INVALID_VALUE;
  return *executable = graph, note("instantiate", graph->count);
}
int cuGraphExecKernelNodeSetParams(Graph* executable, Node* node, const NodeParameters* given) {
  return set(node, given), note("update", 0);
}
int cuGraphExecDestroy(Graph* executable) { return 0; }
int cuGraphLaunch(Graph* executable, void* stream) {
  for (int i = 0; i < executable->count; ++i) run(&executable->nodes[i]);
  return note("graph", (uintptr_t)stream);
}
