// A model on its board, a step at a time. That takes a firmware of its own, so that the project's
// pays nothing for it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "micro/device/device.hpp"

namespace ingot::micro {

class TracedDevice {
 public:
  /// A step has ended. There is a stop for each tensor that it has written, and at least one.
  struct Stop {
    int step;
    int tensor;
    int64_t row;
    /// Of the board's counter, since the stop before.
    uint32_t ticks;
  };

  /// The project must outlive this.
  TracedDevice(const Project& project, std::optional<uint64_t> seed);

  /// The position of the code that the board's compiler picked, among the archive's variants.
  size_t variant() const { return variant_; }
  /// As that variant's entry in metadata.json lists them.
  nlohmann::ordered_json steps(int function) const;

  std::vector<Tensor> call(int function, const std::vector<Tensor>& inputs,
                           const std::function<void(const Stop&)>& on_stop);
  /// During a stop, the bytes that lie `offset` after the place of its tensor.
  std::string read(int64_t offset, int64_t count) { return device_.read('P', offset, count); }

 private:
  const Project& project_;
  Device device_;
  size_t variant_;
};

/// Builds that firmware from a copy of the project, and flashes it. Afterwards a real board gets
/// the project's own back.
void with_traced_device(const Project& project, std::optional<uint64_t> seed, const Notice& notice,
                        const std::function<void(TracedDevice&)>& use);

}  // namespace ingot::micro
