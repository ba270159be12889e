// Calling an artifact's C interface with Tensors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "ingot/abi.h"
#include "ingot/module.hpp"
#include "runtime/cuda_memory.hpp"
#include "runtime/random_sequence.hpp"

namespace ingot {

DeviceKind device_of(const IngotArtifact& artifact);

/// A context, and what a call through it needs. It serves one thread at a time. On CUDA, it
/// stays on the device that was current when it was made.
class Caller {
 public:
  Caller(const IngotArtifact& artifact, IngotPool& pool, const ModuleOptions& options);
  ~Caller();
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  std::vector<Tensor> call(int32_t function, const FunctionInfo& info,
                           std::span<const Tensor> inputs, std::span<const Tensor> outputs = {});
  /// Outputs that have no data, or all without `outputs`, get new memory.
  std::vector<Tensor> call(int32_t function, const FunctionInfo& info,
                           std::span<const IngotTensor> inputs,
                           std::span<const Tensor> outputs = {});

  std::vector<Tensor> call(int32_t function, const FunctionInfo& info,
                           std::span<const Tensor> inputs, const OutputAllocator& allocator);

  int device_id() const { return stream_.device; }

  /// See IngotArtifact::failed_check.
  int32_t failed_check() const;

  /// For the next call, of an artifact that draws.
  void set_key(RandomSequence::Key key);

  /// Forgets the state and the profile.
  void renew_context();

  std::span<const IngotStepProfile> profile(int32_t function) const;

 private:
  struct Block {
    std::shared_ptr<std::byte[]> memory;
    size_t bytes = 0;
    bool is_on_gpu = false;
  };

  void hold_until_done(std::span<const Tensor> tensors);
  std::shared_ptr<std::byte[]> memory_for(int32_t output, size_t bytes);
  static void* allocate(void* caller, int32_t output, size_t bytes) noexcept;

  static int32_t should_stop(void* caller) noexcept;

  const IngotArtifact& artifact_;
  IngotContextOptions options_;
  IngotLimits limits_;
  /// What has stopped the call.
  std::exception_ptr interrupt_;
  IngotContext* context_ = nullptr;
  /// In this call.
  CudaStream stream_;
  const OutputAllocator* allocator_ = nullptr;
  bool has_outputs_on_gpu_ = false;
  std::vector<IngotTensor> inputs_;
  std::vector<IngotTensor> outputs_;
  std::vector<std::shared_ptr<const void>> output_memory_;
  /// For each large output, its memory in the last two calls: a caller often holds one result while
  /// it asks for the next.
  std::vector<std::array<Block, 2>> recent_;
  /// The outputs of captured calls, which each replay writes again.
  std::vector<std::shared_ptr<const void>> captured_;
  InFlight in_flight_;
};

}  // namespace ingot
