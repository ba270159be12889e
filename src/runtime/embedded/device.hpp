// A context's memory on a GPU, and the launches that it has yet to hand to the driver.
#pragma once

#include "driver.hpp"
#include "system.hpp"

namespace ingot::embedded {

struct DeviceArena {
  DeviceAddress address;
  size_t capacity;
};

/// All zeros is a closed one. The contexts on one GPU share the driver and the weights, and take
/// turns.
class Device {
 public:
  /// On CUDA, it takes the thread's current device.
  IngotStatus open(size_t slot_count, Message& error);
  void close();
  /// Whether a fork has copied it from the process that opened it. It may then only be closed.
  bool is_inherited() const;

  /// All that follows goes between these two. `leave` tells how the driver has fared.
  void enter(Message& error);
  IngotStatus leave();

  int32_t id() const { return id_; }
  Driver& driver() const;
  DeviceAddress weights() const;
  bool has_failed() const { return driver().status != INGOT_OK; }

  /// Makes room, and keeps the first `kept` bytes.
  bool reserve(DeviceArena& arena, size_t bytes, size_t kept = 0);

  /// Waits with it until the next `submit`.
  void launch(uint32_t kernel, int32_t threads, int32_t shared_bytes, int64_t tasks,
              const uint64_t* words, int32_t buffer_count, int32_t dim_count, Fault first_fault);
  void submit();
  /// The same at the end of a call of this function, which may then be replayed.
  void submit_last(int32_t function);
  /// Submits and waits. Returns a kernel's fault, kReported if the driver has failed, or 0.
  Fault finish();

  void* stream;
  /// What `run` takes, by RunSlot; and memory for each arena, or for a tensor from the host.
  void** slots;
  DeviceArena* memory;
  DeviceArena state;
  /// Of each worker of the next launch.
  size_t scratch_bytes;
  /// Holds the tensors of an operator that runs on the host.
  Arena on_host;

 private:
  void submit(Replay** replay);
  void retire(DeviceArena& arena);

  bool is_open_;
  int32_t id_;
  size_t slot_count_;
  void* last_stream_;
  /// The end of the last call.
  Mark* last_call_;
  /// A graph of the caller's may then use any memory that the context has had, which waits here
  /// until it closes.
  bool was_captured_;
  Arena retired_;
  size_t retired_count_;
  DeviceArena scratch_;
  /// Two pairs of words, of which captured launches get the second. Each has the first fault of
  /// any kernel, or 0; and whether to trap, since nobody will read that.
  DeviceArena status_;
  Replay** replays_;

  Arena pending_;
  size_t pending_count_;
  size_t pending_bytes_;
  bool has_submitted_;
};

}  // namespace ingot::embedded
