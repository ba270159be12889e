// What the runtime needs of CUDA and of OpenCL.
#pragma once

#include <stdlib.h>

#include <new>

#include "program.hpp"

namespace ingot::embedded {

/// Never 0. Offsets in bytes may be added to it.
using DeviceAddress = uint64_t;

/// Kernels rely on every tensor starting at a multiple of this.
inline constexpr size_t kDeviceAlignment = 16;
inline constexpr unsigned kSharedChunkBytes = 16;

/// A kernel's parameters follow it in memory, and then the next launch. They are its buffers, the
/// scratch memory and the status word; and then these numbers: the tasks, the workers that share
/// them, each one's bytes of scratch, the first fault, and the dimensions.
struct KernelLaunch {
  uint32_t kernel;
  uint32_t blocks;
  uint16_t threads;
  uint16_t shared_chunks;
  uint16_t buffer_count;
  uint16_t parameter_count;

  unsigned shared_bytes() const { return shared_chunks * kSharedChunkBytes; }
  const uint64_t* parameters() const { return reinterpret_cast<const uint64_t*>(this + 1); }
  size_t bytes() const { return sizeof(*this) + parameter_count * sizeof(uint64_t); }
  const KernelLaunch* next() const {
    return reinterpret_cast<const KernelLaunch*>(parameters() + parameter_count);
  }
};

/// CUDA's limit, of 4 KB.
inline constexpr int kMostKernelParameters = 512;

struct KernelLaunches {
  const KernelLaunch* first;
  size_t count;
  size_t bytes;
};

/// What a driver keeps to repeat some launches sooner.
struct Replay;
/// A point in a stream.
struct Mark;

/// An artifact's kernels on one device. It serves one thread at a time, from `enter` to `leave`,
/// and does things in order. The first failure in that time goes to `error` and `status`.
class Driver {
 public:
  /// Frees it too.
  virtual void close() = 0;
  virtual void enter(void* stream) = 0;
  virtual void leave() = 0;

  /// Gives 0 on failure.
  virtual DeviceAddress allocate(size_t bytes) = 0;
  /// Nothing that is under way may use it.
  virtual void release(DeviceAddress address) = 0;
  virtual void clear(DeviceAddress to, size_t bytes) = 0;
  virtual void copy(DeviceAddress to, DeviceAddress from, size_t bytes) = 0;
  /// These two are done with the host's memory once `wait` returns.
  virtual void upload(DeviceAddress to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, DeviceAddress from, size_t bytes) = 0;

  /// `replay` is given if they are likely to come again.
  virtual void run(KernelLaunches launches, Replay** replay) = 0;
  virtual void forget(Replay* replay) = 0;
  virtual void wait() = 0;
  virtual void wait_for_all_streams() = 0;

  /// Moves the mark, or a new one if it is null, to the end of the stream.
  virtual void mark(Mark*& mark) = 0;
  /// What comes next in the stream waits for the mark. The host doesn't.
  virtual void follow(Mark* mark) = 0;
  virtual void forget(Mark* mark) = 0;

  Message* error = nullptr;
  IngotStatus status = INGOT_OK;
  /// The stream runs nothing now, but records a graph of the caller's.
  bool is_captured = false;

  /// Takes a format of `say`.
  template <typename... Values>
  [[gnu::cold]] void fail(IngotStatus kind, const char* format, Values... values) {
    if (status != INGOT_OK) return;
    status = kind;
    say(cleared(error), format, values...);
  }

 protected:
  ~Driver() = default;

  void fail_to_allocate(size_t bytes) {
    fail(INGOT_OUT_OF_MEMORY,
         "the GPU has no room for another %l bytes; use smaller inputs, or free its memory",
         static_cast<int64_t>(bytes));
  }
};

/// Makes a driver and calls its `open`. There is no operator new here.
template <typename Kind>
Driver* open_driver(const DeviceCode& code, int32_t device_id, Message& error) {
  void* memory = malloc(sizeof(Kind));
  if (!memory) {
    say(cleared(&error), "there is not enough memory for a context");
    return nullptr;
  }
  Kind* driver = new (memory) Kind;
  driver->error = &error;
  driver->open(code, device_id);
  if (driver->status == INGOT_OK) return driver;
  driver->close();
  return nullptr;
}

}  // namespace ingot::embedded
