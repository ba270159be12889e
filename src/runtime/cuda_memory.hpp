// Memory on CUDA devices, which launches go on using after the call that queued them has returned.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace ingot {

struct CudaStream {
  int device;
  void* handle;

  bool operator==(const CudaStream&) const = default;

  /// Whether it records a graph, and runs nothing.
  bool is_captured() const;
  /// What comes next in it waits for all that is in the other. The host doesn't.
  void follow(void* other) const;
};

/// Null if the device has no room. It is freed only once the device is idle.
std::shared_ptr<std::byte[]> allocate_on_cuda(size_t bytes, CudaStream stream);

/// Whether memory came from that function for this stream. Only that stream will use it again.
bool belongs_to(const std::shared_ptr<const void>& memory, CudaStream stream);

/// Keeps the owners of memory alive for as long as a stream may use it. It serves one thread at a
/// time.
class InFlight {
 public:
  InFlight() = default;
  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;
  /// It doesn't wait.
  ~InFlight();

  /// Until the stream has done what is in it now. The owner of a captured graph sees to that
  /// itself.
  void hold(std::shared_ptr<const void> owner, CudaStream stream);
  /// Lets go of those whose time is up.
  void release_finished();

 private:
  struct Held {
    std::shared_ptr<const void> owner;
    CudaStream stream;
    void* event;
  };

  std::vector<Held> held_;
};

}  // namespace ingot
