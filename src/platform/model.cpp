// Binding weights to a module that was compiled from shapes alone.
#include <sys/mman.h>

#include "base/mapped_pages.hpp"
#include "ingot/device.hpp"
#include "nn/tracing.hpp"
#include "rewrite/weights/weight_inputs.hpp"

namespace ingot::nn {
namespace {

/// They follow each other in large pages, since a call may read through all of them.
std::vector<Tensor> allocate_together(const std::vector<TensorInfo>& infos) {
  constexpr size_t kLine = 64;
  constexpr size_t kLargePage = 2 << 20;
  const auto room_for = [](const TensorInfo& x) {
    return (Tensor(x.dtype, x.shape, nullptr, nullptr).byte_size() + kLine - 1) / kLine * kLine;
  };
  size_t bytes = kLargePage;
  for (const TensorInfo& info : infos) bytes += room_for(info);

  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) fail("there is not enough memory for {} bytes of weights", bytes);
  const std::shared_ptr<void> owner(block, [bytes](void* memory) { munmap(memory, bytes); });
  madvise(block, bytes, MADV_HUGEPAGE);
  auto* next = static_cast<std::byte*>(block) + -reinterpret_cast<uintptr_t>(block) % kLargePage;
  return transformed(infos, [&](const TensorInfo& x) {
    return Tensor(x.dtype, x.shape, std::exchange(next, next + room_for(x)), owner);
  });
}

}  // namespace

Model::Model(std::shared_ptr<Module> module, const WeightStore& weights)
    : module_(std::move(module)) {
  const auto weight_for = [&](const std::string& name, const TensorInfo& x) {
    return weights.tensor_for(name, Shape(x.dtype, {x.shape.begin(), x.shape.end()}));
  };
  for (const TensorInfo& input : module_->function().inputs) {
    if (input.name.starts_with(kWeightPrefix))
      weights_.push_back(weight_for(input.name.substr(kWeightPrefix.size()), input));
  }
  if (!module_->function().inputs.empty() &&
      module_->function().inputs.back().name.starts_with(kPackedPrefix)) {
    const FunctionInfo& bind = module_->function("bind");
    const std::vector<Tensor> packed = allocate_together(bind.outputs);
    const auto sources =
        transformed(bind.inputs, [&](const TensorInfo& x) { return weight_for(x.name, x); });
    module_->call_into(sources, packed, "bind");
    for (const Tensor& source : sources) release_pages(source.bytes());
    weights_ = joined(weights_, packed);
  }
  if (module_->device() != DeviceKind::Cuda) return;
  for (Tensor& weight : weights_) weight = to_device(weight, DeviceKind::Cuda);
}

std::span<const TensorInfo> Model::inputs() const {
  const std::span<const TensorInfo> all = module_->function().inputs;
  return all.first(all.size() - weights_.size());
}

size_t Model::weight_bytes() const {
  size_t bytes = 0;
  for (const Tensor& weight : weights_) bytes += weight.byte_size();
  return bytes;
}

std::vector<Tensor> Model::operator()(std::vector<Tensor> arguments) const {
  const std::span<const TensorInfo> infos = inputs();
  if (arguments.size() != infos.size())
    fail("the model takes {} arguments, and is given {}", infos.size(), arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto own = arguments[i].bytes();
    for (size_t k = 0; infos[i].is_written && k < arguments.size(); ++k) {
      const auto other = arguments[k].bytes();
      if (k != i && std::max(own.data(), other.data()) <
                        std::min(own.data() + own.size(), other.data() + other.size()))
        fail("the argument {} is written to, and overlaps {}", quote(infos[i].name),
             quote(infos[k].name));
    }
  }
  return module_->call(joined(std::move(arguments), weights_));
}

}  // namespace ingot::nn
