#include "import/mlir/unread.hpp"

#include <array>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot::mlir {
namespace {

// clang-format off
constexpr auto kHints = std::to_array<std::string_view>({
    // These allow a result that is less exact, or promise something of the operands.
    "algorithm", "precision", "precision_config", "is_stable", "indices_are_sorted",
    "unique_indices", "known_expanding_dimensions", "known_nonexpanding_dimensions",
    "fastmath", "overflowFlags", "isExact", "nonNeg", "nofold",
    // These describe an operation, or repeat what its types and lists say.
    "doc", "library_call", "operandSegmentSizes",
    // A composite means what its decomposition does.
    "name", "version", "composite_attributes",
    // These tell how to call a function, and where to keep a tensor.
    "api_version", "has_side_effect", "called_computations", "operand_layouts", "result_layouts",
    "output_operand_aliases", "arg_attrs", "res_attrs", "no_inline", "sharding", "xla_shape",
    "source_layout", "result_layout", "indices_of_shape_operands", "tied_operands",
    // The groups of processes say all that these do.
    "channel_handle", "use_global_device_ids", "split_count",
});
// clang-format on

/// MLIR lets a pass drop an attribute with a dialect's prefix, and XLA's own notes start with "_".
bool is_discardable(std::string_view name) {
  return name.starts_with('_') || name.find('.') != std::string_view::npos;
}

void refuse_unless_read(const Attribute& x) {
  if (x.is_read || x.name.empty() || contains(kHints, x.name)) return;
  const bool is_opened = std::ranges::any_of(x.items, &Attribute::is_read);
  if (is_discardable(x.name) && !is_opened) return;
  if (x.kind == Attribute::Kind::Dictionary) {
    std::ranges::for_each(x.items, refuse_unless_read);
  } else if (x.kind != Attribute::Kind::Word || !x.text.empty()) {
    fail("the attribute {} is not supported", quote(x.name));
  }
}

}  // namespace

void refuse_unread_attributes(const Operation& operation) {
  std::ranges::for_each(operation.attributes, refuse_unless_read);
}

}  // namespace ingot::mlir
