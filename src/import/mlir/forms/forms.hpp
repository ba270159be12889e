// The operations whose own forms are not the usual one. Each is read into what its generic form
// would give.
#pragma once

#include "import/mlir/operation_parser.hpp"

namespace ingot::mlir {

struct Form {
  /// Reads what follows the operation's name.
  using Read = void (*)(OperationParser&, Operation&);

  /// An operation's, or a dialect's for those of its operations that have no row.
  std::string_view name;
  /// Null for the usual form.
  Read read;
};
using Forms = std::vector<Form>;

Forms arith_forms();
Forms linalg_forms();
Forms scf_forms();
Forms stablehlo_forms();
Forms tensor_forms();
namespace iree {
Forms forms();
}
namespace tosa {
Forms forms();
}

/// Null for the usual form.
Form::Read form_of(std::string_view name);

}  // namespace ingot::mlir
