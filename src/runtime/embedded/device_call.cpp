#include "device_call.hpp"

namespace ingot::embedded {
namespace {

void* as_slot(DeviceAddress address) { return reinterpret_cast<void*>(address); }
DeviceAddress address_in(const void* slot) { return reinterpret_cast<DeviceAddress>(slot); }

Fault outcome(const Call& call) { return device_of(call).has_failed() ? kReported : 0; }

bool is_aligned(const void* address) { return address_in(address) % kDeviceAlignment == 0; }

/// Gives the kernels copies of the tensors that are on the host, or not aligned, and copies back
/// what they write.
class Staging {
 public:
  explicit Staging(const Call& call)
      : call_(call), device_(device_of(call)), count_(call.function->info.input_count) {
    for (int32_t i = 0; i < count_; ++i) writes_inputs_ |= call.function->is_written[i];
  }

  void copy_in() {
    for (int32_t i = 0; i < count_ && !device_.has_failed(); ++i) {
      slot(i) = bytes(i) > 0 ? given(i) : nullptr;
      if (bytes(i) == 0 || (!is_on_host(i) && is_aligned(given(i)))) continue;
      const Span span = span_around(i);
      if (span.is_shared && !is_on_host(i)) continue;
      DeviceArena& copy = device_.memory[kFirstTensor + span.owner];
      // Elements of any type in a span stay aligned.
      const uintptr_t origin = span.begin - (span.is_shared ? span.begin % kDeviceAlignment : 0);
      if (!device_.reserve(copy, span.end - origin)) return;
      const DeviceAddress address = copy.address + (address_in(given(i)) - origin);
      slot(i) = as_slot(address);
      is_on_host(i) ? device_.driver().upload(address, given(i), bytes(i))
                    : device_.driver().copy(address, address_in(given(i)), bytes(i));
      touches_host_ |= is_on_host(i);
    }
  }

  void copy_out() {
    for (int32_t i = 0; i < count_ + call_.function->info.output_count; ++i) {
      if (bytes(i) == 0 || (i < count_ && !call_.function->is_written[i])) continue;
      if (is_on_host(i)) {
        device_.driver().download(given(i), address_in(slot(i)), bytes(i));
        touches_host_ = true;
      } else if (slot(i) != given(i)) {
        device_.driver().copy(address_in(given(i)), address_in(slot(i)), bytes(i));
      }
    }
  }

  bool touches_host() const { return touches_host_; }

 private:
  struct Span {
    uintptr_t begin;
    uintptr_t end;
    int32_t owner;
    bool is_shared = false;
  };

  void*& slot(int32_t i) const { return device_.slots[kFirstTensor + i]; }
  void* given(int32_t i) const { return call_.context->buffers[kFirstTensor + i]; }
  size_t bytes(int32_t i) const { return call_.context->buffer_bytes[kFirstTensor + i]; }
  bool is_on_host(int32_t i) const {
    return (i < count_ ? call_.inputs[i] : call_.outputs[i - count_]).device.type == INGOT_CPU;
  }

  /// A kernel's arguments that overlap must still do so, if one of them is written.
  Span span_around(int32_t input) const {
    const Span own = {address_in(given(input)), address_in(given(input)) + bytes(input), input};
    Span span = own;
    bool is_written = false;
    for (bool has_grown = writes_inputs_; has_grown;) {
      has_grown = false;
      for (int32_t i = 0; i < count_; ++i) {
        const uintptr_t begin = address_in(given(i));
        const uintptr_t end = begin + bytes(i);
        if (bytes(i) == 0 || is_on_host(i) != is_on_host(input) || end <= span.begin ||
            begin >= span.end)
          continue;
        has_grown |= begin < span.begin || end > span.end;
        is_written |= call_.function->is_written[i];
        span = {begin < span.begin ? begin : span.begin, end > span.end ? end : span.end,
                i < span.owner ? i : span.owner, span.is_shared || i != input};
      }
    }
    return is_written ? span : own;
  }

  const Call& call_;
  Device& device_;
  int32_t count_;
  bool writes_inputs_ = false;
  bool touches_host_ = false;
};

/// A replay would repeat what the host has decided for this one call.
void refuse_capture(Device& device, const char* reason) {
  if (device.driver().is_captured)
    device.driver().fail(INGOT_INVALID_ARGUMENT, "the stream is being captured, but the model %s",
                         reason);
}

}  // namespace

Fault run_on_device(Call& call) {
  Device& device = device_of(call);
  device.enter(call.context->error);
  device.slots[kWeights] = as_slot(device.weights() + call.function->weight_offset);
  if (call.function->draws) refuse_capture(device, "draws new random numbers in each call");
  Staging staging(call);
  staging.copy_in();
  Fault fault = outcome(call);
  if (fault == 0) fault = call.function->run(device.slots, call.context->dims, 0, &call);
  if (fault == 0) {
    device.submit_last(call.index);
    staging.copy_out();
  }
  if (device.driver().is_captured) {
    device.submit();
  } else if (fault != 0 || staging.touches_host() || chosen_program().device->kernels_can_fail) {
    // A kernel's fault came first.
    if (const Fault earlier = device.finish()) fault = earlier;
  }
  const IngotStatus status = device.leave();
  if (status != INGOT_OK) call.status = status;
  return status != INGOT_OK ? kReported : fault;
}

Fault embedded_device_reserve(Call* call, int64_t arena, int64_t bytes, int64_t kept) {
  Device& device = device_of(*call);
  const int64_t slot = first_arena(call->function) + arena;
  device.reserve(device.memory[slot], bytes, kept);
  device.slots[slot] = as_slot(device.memory[slot].address);
  return outcome(*call);
}

Fault embedded_device_recall(Call* call, int64_t arena, int64_t bytes, int32_t resumes) {
  begin_with_state(call, resumes);
  Device& device = device_of(*call);
  refuse_capture(device, "keeps a state from call to call");
  if (!device.has_failed() && !device.state.address && device.reserve(device.state, bytes))
    device.driver().clear(device.state.address, device.state.capacity);
  device.slots[first_arena(call->function) + arena] = as_slot(device.state.address);
  return outcome(*call);
}

/// Launches that follow a kernel's fault do nothing, so there is no need to wait for the others.
Fault embedded_device_commit(Call* call) { return embedded_commit(call); }

Fault embedded_device_provide(Call* call, int32_t output, const int64_t* shape) {
  if (const Fault fault = embedded_provide(call, output, shape)) return fault;
  const IngotContext& context = *call->context;
  Device& device = device_of(*call);
  const int64_t slot = first_output(call->function) + output;
  device.slots[slot] = context.buffers[slot];
  if (call->outputs[output].device.type != INGOT_CPU && is_aligned(context.buffers[slot])) return 0;
  device.reserve(device.memory[slot], context.buffer_bytes[slot]);
  device.slots[slot] = as_slot(device.memory[slot].address);
  return outcome(*call);
}

Fault embedded_device_reserve_scratch(Call* call, int64_t bytes) {
  device_of(*call).scratch_bytes = bytes;
  return 0;
}

Fault embedded_device_launch(Call* call, int32_t step, int32_t kernel, int32_t threads,
                             int32_t shared_bytes, const uint64_t* words, int32_t buffer_count,
                             int32_t dim_count, int64_t tasks, int64_t flops, int64_t bytes,
                             Fault first_fault) {
  Device& device = device_of(*call);
  if (!embedded_goes_on(call->context->dims)) return kReported;
  if (call->steps) device.driver().wait();
  const StepTimer timer(*call, step, flops, bytes);
  device.launch(call->function->kernel_offset + kernel, threads, shared_bytes, tasks, words,
                buffer_count, dim_count, first_fault);
  if (call->steps) {
    device.submit();
    device.driver().wait();
  }
  return outcome(*call);
}

Fault embedded_device_fetch(Call* call, void* to, const void* from, int64_t bytes) {
  Device& device = device_of(*call);
  device.submit();
  device.driver().download(to, address_in(from), bytes);
  return device.finish();
}

}  // namespace ingot::embedded
