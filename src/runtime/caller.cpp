#include "runtime/caller.hpp"

#include <atomic>
#include <new>
#include <optional>
#include <utility>

#include "base/check.hpp"
#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "ingot/device.hpp"

namespace ingot {

namespace {

IngotTensor as_abi_tensor(const Tensor& x) {
  return {.data = x.data(),
          .device = x.device(),
          .ndim = static_cast<int32_t>(x.shape().size()),
          .dtype = to_abi(x.dtype()),
          .shape = const_cast<int64_t*>(x.shape().data())};
}

}  // namespace

DeviceKind device_of(const IngotArtifact& artifact) {
  const bool tells = artifact.struct_size > offsetof(IngotArtifact, device_type);
  return tells ? static_cast<DeviceKind>(artifact.device_type) : DeviceKind::Cpu;
}

Caller::Caller(const IngotArtifact& artifact, IngotPool& pool, const ModuleOptions& options)
    : artifact_(artifact),
      options_{.struct_size = sizeof(options_),
               .pool = &pool,
               .allocate = allocate,
               .user = this,
               .profile = options.profile},
      limits_{sizeof(limits_), options.max_memory, should_stop, this},
      stream_{device_of(artifact) == DeviceKind::Cuda ? CudaDeviceScope::current() : 0, nullptr} {
  renew_context();
}

void Caller::renew_context() {
  std::optional<CudaDeviceScope> same_device;
  if (context_ && device_of(artifact_) == DeviceKind::Cuda) same_device.emplace(device_id());
  IngotContext* fresh = nullptr;
  if (artifact_.create_context(&options_, &fresh) != INGOT_OK)
    fail("{}", artifact_.last_error(nullptr));
  artifact_.destroy_context(std::exchange(context_, fresh));
  if (artifact_.struct_size > offsetof(IngotArtifact, set_limits) && artifact_.set_limits)
    artifact_.set_limits(context_, &limits_);
}

int32_t Caller::failed_check() const {
  const bool tells = artifact_.struct_size > offsetof(IngotArtifact, failed_check);
  return tells ? artifact_.failed_check(context_) : 0;
}

void Caller::set_key(RandomSequence::Key key) {
  artifact_.set_seed(context_, key.seed);
  artifact_.set_call_count(context_, key.call_count);
}

int32_t Caller::should_stop(void* caller) noexcept {
  try {
    check_for_interrupt();
    return 0;
  } catch (...) {
    static_cast<Caller*>(caller)->interrupt_ = std::current_exception();
    return 1;
  }
}

Caller::~Caller() { artifact_.destroy_context(context_); }

void Caller::hold_until_done(std::span<const Tensor> tensors) {
  for (const Tensor& x : tensors) {
    if (x.device().type == INGOT_CUDA && x.owner() && !belongs_to(x.owner(), stream_))
      in_flight_.hold(x.owner(), stream_);
  }
}

std::shared_ptr<std::byte[]> Caller::memory_for(int32_t output, size_t bytes) {
  // From about this size, new memory comes as fresh pages, which take longer than filling them.
  constexpr size_t kLarge = 128 << 10;
  // A larger block goes back to the system as soon as the caller lets go of it.
  constexpr size_t kLargestKept = 64 << 20;
  if ((bytes < kLarge || bytes > kLargestKept) && !has_outputs_on_gpu_)
    return std::make_shared_for_overwrite<std::byte[]>(bytes);
  if (has_outputs_on_gpu_ && stream_.is_captured()) {
    auto memory = allocate_on_cuda(bytes, stream_);
    captured_.push_back(memory);
    return memory;
  }
  recent_.resize(std::max<size_t>(recent_.size(), output + 1));
  auto& [last, earlier] = recent_[output];
  const auto is_usable = [&](const Block& x) {
    return x.memory.use_count() == 1 && x.bytes >= bytes && x.bytes / 2 <= bytes &&
           (has_outputs_on_gpu_ ? belongs_to(x.memory, stream_) : !x.is_on_gpu);
  };
  if (!is_usable(last)) std::swap(last, earlier);
  if (!is_usable(last)) {
    last = {has_outputs_on_gpu_ ? allocate_on_cuda(bytes, stream_)
                                : std::make_shared_for_overwrite<std::byte[]>(bytes),
            bytes, has_outputs_on_gpu_};
  }
  // Another thread may have been the last to read it.
  std::atomic_thread_fence(std::memory_order_acquire);
  return last.memory;
}

void* Caller::allocate(void* caller, int32_t output, size_t bytes) noexcept {
  // Aligning by hand takes one plain allocation, which is much quicker than an aligned one.
  constexpr size_t kAlignment = 64;
  size_t space = bytes + kAlignment;
  Caller& self = *static_cast<Caller*>(caller);
  try {
    if (self.allocator_) {
      const IngotTensor& wanted = self.outputs_[output];
      if (void* given = (*self.allocator_)(output, std::span(wanted.shape, wanted.ndim)))
        return given;
    }
    auto memory = self.memory_for(output, space);
    void* data = memory.get();
    self.output_memory_[output] = std::move(memory);
    return std::align(kAlignment, bytes, data, space);
  } catch (const std::exception&) {
    return nullptr;
  }
}

std::vector<Tensor> Caller::call(int32_t function, const FunctionInfo& info,
                                 std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  inputs_.clear();
  for (const Tensor& input : inputs) inputs_.push_back(as_abi_tensor(input));
  std::vector<Tensor> results = call(function, info, inputs_, outputs);
  hold_until_done(inputs);
  return results;
}

std::vector<Tensor> Caller::call(int32_t function, const FunctionInfo& info,
                                 std::span<const Tensor> inputs, const OutputAllocator& allocator) {
  const auto forget = [](Caller* self) { self->allocator_ = nullptr; };
  const std::unique_ptr<Caller, decltype(forget)> until_the_end(this);
  if (allocator) allocator_ = &allocator;
  return call(function, info, inputs);
}

std::vector<Tensor> Caller::call(int32_t function, const FunctionInfo& info,
                                 std::span<const IngotTensor> inputs,
                                 std::span<const Tensor> outputs) {
  const bool is_cuda = device_of(artifact_) == DeviceKind::Cuda;
  if (is_cuda) {
    stream_.handle = CudaStreamScope::current();
    artifact_.set_stream(context_, stream_.handle);
    in_flight_.release_finished();
  }
  has_outputs_on_gpu_ = is_cuda && !inputs.empty() && inputs[0].device.type == INGOT_CUDA;
  const IngotTensor missing{.device = {has_outputs_on_gpu_ ? INGOT_CUDA : INGOT_CPU,
                                       has_outputs_on_gpu_ ? device_id() : 0}};
  outputs_.assign(outputs.empty() ? info.outputs.size() : 0, missing);
  for (const Tensor& output : outputs)
    outputs_.push_back(output.data() ? as_abi_tensor(output) : missing);
  output_memory_.resize(outputs_.size());
  if (artifact_.call(context_, function, inputs.data(), static_cast<int32_t>(inputs.size()),
                     outputs_.data(), static_cast<int32_t>(outputs_.size())) != INGOT_OK) {
    output_memory_.clear();
    if (interrupt_) std::rethrow_exception(std::exchange(interrupt_, nullptr));
    fail("{}", printable(artifact_.last_error(context_)));
  }

  hold_until_done(outputs);

  std::vector<Tensor> results;
  results.reserve(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs.empty() && outputs[i].data()) {
      results.push_back(outputs[i]);
      continue;
    }
    const IngotTensor& output = outputs_[i];
    results.emplace_back(info.outputs[i].dtype,
                         std::vector(output.shape, output.shape + output.ndim), output.data,
                         std::move(output_memory_[i]), output.device);
  }
  return results;
}

std::span<const IngotStepProfile> Caller::profile(int32_t function) const {
  const IngotStepProfile* steps = nullptr;
  const int32_t count = artifact_.profile(context_, function, &steps);
  return {steps, static_cast<size_t>(count)};
}

}  // namespace ingot
