// Stands in for libcuda.so.1. Its device is the host, and it writes the calls that matter to the
// file FAKE_CUDA_LOG. Launches run at once, but count as queued until somebody waits. The stream 99
// is always being captured.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "module.hpp"
#include "threads.hpp"

namespace {

enum {
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kNoContext = 201,
  kNoBinary = 209,
  kNotReady = 600,
  kCaptureFailed = 900
};
constexpr uintptr_t kCapturedStream = 99;
constexpr int kRelaxedCapture = 2;

long setting(const char* name, long otherwise) {
  return getenv(name) ? strtol(getenv(name), nullptr, 10) : otherwise;
}
int device_count() { return setting("FAKE_CUDA_DEVICES", 1); }
int level() { return setting("FAKE_CUDA_LEVEL", 90); }
size_t memory_bytes() { return setting("FAKE_CUDA_MEMORY", 1L << 32); }
int most_shared_bytes() { return (level() == 90 ? 227 : level() == 80 ? 163 : 99) << 10; }

/// A context is its device's number, plus 1.
thread_local uintptr_t contexts[16];
thread_local int pushed, capture_mode;
std::atomic<bool> is_queued;
std::mutex mutex;

int note(const char* what, uintptr_t number) {
  if (const char* path = getenv("FAKE_CUDA_LOG")) {
    FILE* log = fopen(path, "a");
    fprintf(log, "%s %lu\n", what, number);
    fclose(log);
  }
  return pushed ? 0 : kNoContext;
}

// An address on a device has its context in bits that no address on the host may have. So the host
// crashes if it reads the device's memory, and a kernel if it reads any other.
constexpr int kFirstContextBit = 52;
uint64_t context_bits() { return contexts[pushed - 1] << kFirstContextBit; }

void* on_host(uint64_t address) {
  if (address >> kFirstContextBit == 0) fault("an address on the host is taken for the device's");
  return reinterpret_cast<void*>(address % (uint64_t{1} << kFirstContextBit));
}

struct Mapping {
  void* start;
  size_t bytes;
};
std::map<uint64_t, Mapping> allocations;

struct Function {
  const Kernel* kernel;
  int level;
  unsigned shared_bytes_limit = 48 << 10;
};

struct Module {
  void* library;
  int level;
  std::deque<Function> functions;
};

struct Grid {
  unsigned blocks[3], threads[3], shared_bytes;
};

struct NodeParameters {
  const Function* function;
  Grid grid;
  uint64_t** parameters;
};

struct LaunchConfig {
  Grid grid;
  uintptr_t stream;
};

struct Node {
  int set(const NodeParameters& given) {
    kernel = given.function->kernel;
    grid = given.grid;
    values.clear();
    for (int i = 0; i < kernel->parameter_count; ++i)
      values.push_back(*given.parameters[i] ^ (kernel->is_pointer[i] ? context_bits() : 0));
    const bool fits = grid.blocks[0] - 1 < INT32_MAX && grid.threads[0] - 1 < kMostThreads &&
                      grid.shared_bytes <= given.function->shared_bytes_limit;
    return fits ? 0 : kInvalidValue;
  }

  void run() const {
    const std::lock_guard lock(mutex);
    run_grid(*kernel, grid.blocks[0], grid.threads[0], grid.shared_bytes, values.data());
    is_queued = true;
  }

  const Kernel* kernel;
  Grid grid;
  std::vector<uint64_t> values;
  const Node* earlier;
};

using Graph = std::deque<Node>;

}  // namespace

extern "C" {

int cuInit(unsigned flags) {
  static const pid_t first = getpid();
  return getpid() != first ? kNotInitialized : device_count() > 0 ? flags : kNoDevice;
}
int cuDriverGetVersion(int* version) { return *version = setting("FAKE_CUDA_VERSION", 13000), 0; }
int cuGetErrorString(int error, const char** text) {
  *text = error == kNoBinary ? "no kernel image is available" : "an error";
  return 0;
}
int cuDeviceGetCount(int* count) { return *count = device_count(), 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int size, int device) {
  return snprintf(name, size, "Fake %d", device), 0;
}
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 97 ? most_shared_bytes() : which == 75 ? level() / 10 : level() % 10;
  return 0;
}
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = memory_bytes(), 0; }
int cuDevicePrimaryCtxRetain(uintptr_t* context, int device) { return *context = device + 1, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  return *flags = 0, *is_active = 1, 0;
}
int cuCtxPushCurrent_v2(uintptr_t context) { return contexts[pushed++] = context, 0; }
int cuCtxPopCurrent_v2(void** context) { return --pushed, 0; }
int cuCtxSetCurrent(uintptr_t context) {
  pushed += pushed == 0;
  return contexts[pushed - 1] = context, 0;
}
int cuCtxGetDevice(int* device) {
  return pushed ? *device = contexts[pushed - 1] - 1, 0 : kNoContext;
}
int cuCtxSynchronize() { return is_queued = false, note("drain", 0); }
int cuStreamSynchronize(uintptr_t stream) {
  return stream == kCapturedStream ? kCaptureFailed : (is_queued = false, note("wait", stream));
}
int cuStreamIsCapturing(uintptr_t stream, int* status) {
  return *status = stream == kCapturedStream, 0;
}
int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, capture_mode), 0; }

// An event holds its stream.
int cuEventCreate(uintptr_t** event, unsigned flags) { return *event = new uintptr_t{}, 0; }
int cuEventDestroy_v2(uintptr_t* event) { return delete event, 0; }
int cuEventRecord(uintptr_t* event, uintptr_t stream) { return *event = stream, 0; }
int cuEventQuery(uintptr_t* event) {
  return *event == kCapturedStream ? kCaptureFailed : is_queued ? kNotReady : 0;
}
int cuStreamWaitEvent(uintptr_t stream, uintptr_t* event, unsigned flags) {
  return (stream == kCapturedStream) != (*event == kCapturedStream) ? kCaptureFailed
                                                                    : note("follow", *event);
}

int cuModuleLoadData(Module** module, const char* image) {
  if (!suits(image, level())) return kNoBinary;
  *module = new Module{load_module(image), level_of(image)};
  return note("load", contexts[pushed - 1] - 1);
}
int cuModuleUnload(Module* module) { return dlclose(module->library), delete module, 0; }
int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  const Kernel* kernel = find_kernel(module->library, name);
  if (!kernel) return kInvalidValue;
  return *function = &module->functions.emplace_back(kernel, module->level), 0;
}
int cuFuncSetAttribute(Function* function, int which, int shared_bytes) {
  function->shared_bytes_limit = shared_bytes;
  return which == 8 && shared_bytes <= most_shared_bytes() ? 0 : kInvalidValue;
}
int cuFuncGetAttribute(int* value, int which, Function* function) {
  return *value = function->level, which == 5 ? 0 : kInvalidValue;
}

/// It starts as NaN, and ends where a page begins that nothing may touch.
int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  if (capture_mode != kRelaxedCapture) return kCaptureFailed;
  if (bytes == 0) return kInvalidValue;
  if (bytes > memory_bytes()) return kOutOfMemory;
  const size_t page = getpagesize();
  const size_t usable = (bytes + page - 1) / page * page;
  auto* start = static_cast<char*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  memset(start, 0xff, usable);
  mprotect(start + usable, page, PROT_NONE);
  *address = reinterpret_cast<uint64_t>(start + usable - bytes) / 16 * 16 | context_bits();
  const std::lock_guard lock(mutex);
  allocations[*address] = {start, usable + page};
  return note("allocate", bytes);
}
int cuMemFree_v2(uint64_t address) {
  const std::lock_guard lock(mutex);
  const auto found = allocations.extract(address);
  if (!found) fault("memory is freed that is not allocated");
  munmap(found.mapped().start, found.mapped().bytes);
  return note("free", 0);
}
int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void* stream) {
  return memset(on_host(to), value, bytes), note("clear", bytes);
}
int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void* stream) {
  return memcpy(on_host(to), on_host(from), bytes), note("copy", bytes);
}
int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void* stream) {
  return memcpy(on_host(to), from, bytes), note("upload", bytes);
}
int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, void* stream) {
  return memcpy(to, on_host(from), bytes), note("download", bytes);
}

int cuLaunchKernelEx(const LaunchConfig* config, const Function* function, uint64_t** parameters,
                     void** extra) {
  Node node;
  if (const int error = node.set({function, config->grid, parameters})) return error;
  node.run();
  return note("kernel", config->stream);
}

int cuGraphCreate(Graph** graph, unsigned flags) { return *graph = new Graph, 0; }
int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphAddKernelNode(Node** node, Graph* graph, Node** after, size_t count,
                         const NodeParameters* given) {
  *node = &graph->emplace_back(Node{.earlier = count == 1 ? *after : nullptr});
  return (*node)->set(*given);
}
int cuGraphAddDependencies_v2(Graph* graph, Node** from, Node** to, const char* kind,
                              size_t count) {
  return (*to)->earlier = *from, note("overlap", kind[0]);
}
/// It takes only a chain.
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long flags) {
  for (const Node* earlier = nullptr; const Node& node : *graph) {
    if (node.earlier != std::exchange(earlier, &node)) return kInvalidValue;
  }
  return *executable = graph, note("instantiate", graph->size());
}
int cuGraphExecKernelNodeSetParams(Graph* executable, Node* node, const NodeParameters* given) {
  const int error = node->set(*given);
  return error ? error : note("update", 0);
}
int cuGraphExecDestroy(Graph* executable) { return 0; }
int cuGraphLaunch(Graph* executable, uintptr_t stream) {
  for (const Node& node : *executable) node.run();
  return note("graph", stream);
}

}  // extern "C"
