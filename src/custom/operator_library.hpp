// Operators from a library that was built with op.hpp.
#pragma once

#include <string_view>

#include "ingot/op_abi.h"
#include "lower/lowered_operator.hpp"

namespace ingot {

/// The sections in which such a library carries its object code, and the name of that's entry
/// point.
inline constexpr std::string_view kObjectSection = ".ingot.object";
inline constexpr std::string_view kEntrySection = ".ingot.entry";
/// The one with its record of `OperatorSources`.
inline constexpr std::string_view kSourcesSection = ".ingot.sources";
/// And the one with its code for another platform.
inline std::string section_for(std::string_view platform) {
  return fmt::format("{}.{}", kObjectSection, platform);
}

class LibraryOperator : public lower::LoweredOperator {
 public:
  struct Library {
    std::shared_ptr<void> handle;
    const IngotOpLibrary* table;
    /// Null if it carries no object code.
    std::shared_ptr<const loops::LinkedCode> code;
    std::string digest;
  };

  LibraryOperator(std::shared_ptr<const Library> library, const IngotOpInfo& info);

  void run(std::span<const Tensor> tensors) const override {
    run_on({INGOT_CPU, 0}, nullptr, tensors);
  }
  /// The inputs' and outputs' data is on `device`.
  void run_on(IngotDevice device, void* stream, std::span<const Tensor> tensors) const;
  void lower(lower::RunBuilder& run, const Core& target, const Node& node,
             const lower::Addresses& tensors, const loops::Program::Step& step) const override;

  /// Those that it has kernels for: "cpu" and "cuda".
  std::vector<std::string> devices() const;
  /// As in "Scale(x: f32, factor=2) -> (y)".
  std::string signature() const;

 private:
  std::vector<TensorType> infer(std::span<const TensorType> input_types,
                                std::span<const Tensor> attribute_values,
                                const Require& require) const override;

  std::shared_ptr<const Library> library_;
  uint32_t devices_;
};

}  // namespace ingot
