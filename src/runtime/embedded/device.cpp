#include "device.hpp"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include <initializer_list>

#include "forks.hpp"
#include "system.hpp"
#include "weights.hpp"

namespace ingot::embedded {
namespace {

/// In a block whose threads each have a task of their own.
constexpr int64_t kLoneThreads = 128;
constexpr int64_t kMostWorkers = int64_t{1} << 30;
/// Fewer workers take more tasks each if their scratch memory would pass this.
constexpr size_t kScratchBudget = size_t{256} << 20;
/// The device starts on a long loop before the host has gone through it.
constexpr size_t kMostPending = 8192;

constexpr int32_t kMostGpus = 64;
constexpr Fault kFirstStatus[] = {0, false, 0, true};

constinit struct {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  /// The process that has opened the driver, or 0. No other may touch the rest, or the mutex.
  std::atomic<pid_t> opener = 0;
  int contexts = 0;
  Driver* driver = nullptr;
  DeviceArena weights = {};
} gpus[kMostGpus];

const DeviceCode& device_code() { return *chosen_program().device; }

}  // namespace

Driver& Device::driver() const { return *gpus[id_].driver; }
DeviceAddress Device::weights() const { return gpus[id_].weights.address; }

bool Device::is_inherited() const {
  const pid_t opener = gpus[id_].opener;
  return opener != 0 && opener != getpid();
}

IngotStatus Device::open(size_t slot_count, Message& error) {
  slots = allocate_zeroed<void*>(slot_count);
  memory = allocate_zeroed<DeviceArena>(slot_count);
  replays_ = allocate_zeroed<Replay*>(chosen_program().function_count);
  slot_count_ = slot_count;
  if (!slots || !memory || !replays_) {
    say(cleared(&error), "there is not enough memory for a context");
    return INGOT_OUT_OF_MEMORY;
  }
  id_ = device_code().current_device ? device_code().current_device() : 0;
  if (id_ >= kMostGpus) {
    say(cleared(&error), "Ingot uses only the first %d GPUs; set CUDA_VISIBLE_DEVICES", kMostGpus);
    return INGOT_UNSUPPORTED_DEVICE;
  }
  if (is_inherited()) {
    say(cleared(&error), "%s", kDriverIsInherited);
    return INGOT_UNSUPPORTED_DEVICE;
  }
  auto& gpu = gpus[id_];
  pthread_mutex_lock(&gpu.mutex);
  gpu.opener = getpid();
  if (!gpu.driver) gpu.driver = device_code().open(device_code(), id_, error);
  is_open_ = gpu.driver != nullptr;
  if (!is_open_) gpu.opener = 0;
  gpu.contexts += is_open_;
  pthread_mutex_unlock(&gpu.mutex);
  if (!is_open_) return INGOT_UNSUPPORTED_DEVICE;

  enter(error);
  const size_t bytes = device_code().weight_bytes;
  if (bytes > 0 && !gpu.weights.address && reserve(gpu.weights, bytes))
    driver().upload(weights(), chosen_weights(), bytes);
  if (reserve(status_, sizeof kFirstStatus))
    driver().upload(status_.address, kFirstStatus, sizeof kFirstStatus);
  driver().wait();
  return leave();
}

void Device::close() {
  // What a child has inherited on the device is still its parent's.
  if (is_open_ && !is_inherited()) {
    auto& gpu = gpus[id_];
    const auto release = [&](DeviceArena& arena) {
      if (arena.address) driver().release(arena.address);
      arena = {};
    };
    Message ignored;
    // The stream may be gone by now.
    stream = last_stream_ = nullptr;
    enter(ignored);
    driver().wait_for_all_streams();
    for (int32_t i = 0; i < chosen_program().function_count; ++i) driver().forget(replays_[i]);
    if (last_call_) driver().forget(last_call_);
    for (size_t i = 0; i < slot_count_; ++i) release(memory[i]);
    for (size_t i = 0; i < retired_count_; ++i)
      release(reinterpret_cast<DeviceArena*>(retired_.data)[i]);
    for (DeviceArena* arena : {&state, &scratch_, &status_}) release(*arena);
    if (--gpu.contexts == 0) release(gpu.weights);
    driver().leave();
    if (gpu.contexts == 0) {
      driver().close();
      gpu.driver = nullptr;
    }
    pthread_mutex_unlock(&gpu.mutex);
  }
  release_arena(&retired_);
  release_arena(&pending_);
  release_arena(&on_host);
  free(slots);
  free(memory);
  free(replays_);
  *this = {};
}

void Device::enter(Message& error) {
  pthread_mutex_lock(&gpus[id_].mutex);
  driver().error = &error;
  driver().status = INGOT_OK;
  driver().enter(stream);
  has_submitted_ = false;
  was_captured_ |= driver().is_captured;
  if (driver().is_captured) return;
  // The last call may still be using the arenas.
  if (stream != last_stream_ && last_call_) driver().follow(last_call_);
  last_stream_ = stream;
}

IngotStatus Device::leave() {
  if (!driver().is_captured) driver().mark(last_call_);
  const IngotStatus status = driver().status;
  driver().leave();
  pthread_mutex_unlock(&gpus[id_].mutex);
  return status;
}

void Device::retire(DeviceArena& arena) {
  const size_t bytes = retired_count_ * sizeof arena;
  if (!was_captured_) {
    driver().wait();
    driver().release(arena.address);
  } else if (reserve_arena(&retired_, bytes + sizeof arena, bytes)) {
    reinterpret_cast<DeviceArena*>(retired_.data)[retired_count_++] = arena;
  }
  arena = {};
}

bool Device::reserve(DeviceArena& arena, size_t bytes, size_t kept) {
  if (arena.address && bytes <= arena.capacity) return true;
  if (arena.address) submit();
  if (arena.address && kept == 0 && !was_captured_) retire(arena);
  // Doubling makes adding row after row take linear time, and bounds what is retired.
  if (bytes < 2 * arena.capacity) bytes = 2 * arena.capacity;
  if (bytes == 0) bytes = 1;
  const DeviceAddress address = driver().allocate(bytes);
  if (!address) return false;
  if (arena.address) {
    if (kept > 0) driver().copy(address, arena.address, kept);
    retire(arena);
  }
  arena = {address, bytes};
  return true;
}

void Device::launch(uint32_t kernel, int32_t threads, int32_t shared_bytes, int64_t tasks,
                    const uint64_t* words, int32_t buffer_count, int32_t dim_count,
                    Fault first_fault) {
  const size_t stride = round_up(scratch_bytes, kSharingDistance);
  scratch_bytes = 0;
  if (tasks <= 0) return;
  uint64_t workers = tasks < kMostWorkers ? tasks : kMostWorkers;
  if (stride > 0) {
    if (workers > kScratchBudget / stride + 1) workers = kScratchBudget / stride + 1;
    if (!reserve(scratch_, workers * stride)) return;
  }
  const uint64_t common[] = {stride > 0 ? scratch_.address : 0,
                             status_.address + (driver().is_captured ? sizeof kFirstStatus / 2 : 0),
                             static_cast<uint64_t>(tasks),
                             workers,
                             stride,
                             static_cast<uint64_t>(first_fault)};
  const int32_t count = buffer_count + sizeof common / sizeof *common + dim_count;
  if (count > kMostKernelParameters)
    return driver().fail(INGOT_UNSUPPORTED_DEVICE, "a kernel reads more tensors than a GPU takes");
  const KernelLaunch header = {
      kernel,
      static_cast<uint32_t>(threads > 1 ? workers : (workers - 1) / kLoneThreads + 1),
      static_cast<uint16_t>(threads > 1 ? threads : kLoneThreads),
      static_cast<uint16_t>(shared_bytes / kSharedChunkBytes),
      static_cast<uint16_t>(buffer_count + 2),
      static_cast<uint16_t>(count)};
  if (!reserve_arena(&pending_, pending_bytes_ + header.bytes(), pending_bytes_))
    return driver().fail(INGOT_OUT_OF_MEMORY, "there is not enough memory to launch a kernel");

  const auto append = [&](const void* data, size_t bytes) {
    memcpy(pending_.data + pending_bytes_, data, bytes);
    pending_bytes_ += bytes;
  };
  append(&header, sizeof header);
  append(words, buffer_count * sizeof *words);
  append(common, sizeof common);
  append(words + buffer_count, dim_count * sizeof *words);
  if (++pending_count_ == kMostPending) submit();
}

void Device::submit(Replay** replay) {
  if (pending_count_ > 0 && !has_failed()) {
    driver().run(
        {reinterpret_cast<const KernelLaunch*>(pending_.data), pending_count_, pending_bytes_},
        replay);
    has_submitted_ = true;
  }
  pending_count_ = pending_bytes_ = 0;
}

void Device::submit() { submit(nullptr); }
void Device::submit_last(int32_t function) {
  submit(has_submitted_ ? nullptr : &replays_[function]);
}

Fault Device::finish() {
  submit();
  Fault fault = 0;
  if (device_code().kernels_can_fail) driver().download(&fault, status_.address, sizeof fault);
  driver().wait();
  if (fault != 0) driver().clear(status_.address, sizeof fault);
  return has_failed() ? kReported : fault;
}

}  // namespace ingot::embedded
