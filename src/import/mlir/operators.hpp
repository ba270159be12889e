// The table of operations, and what the files of several families use.
#pragma once

#include "base/check.hpp"
#include "base/text.hpp"
#include "graph/not_static.hpp"
#include "graph/static_values.hpp"
#include "import/mlir/op.hpp"

namespace ingot::mlir {

struct Operator {
  /// A custom call's is its target, after an "@".
  std::string_view name;
  std::variant<Item (*)(Op&), Items (*)(Op&)> build;
};
using Family = std::vector<Operator>;

Family arithmetic_operators();
Family arith_operators();
Family batch_norm_operators();
Family bits_operators();
Family check_operators();
Family collective_operators();
Family control_operators();
Family extended_linalg_operators();
Family factorization_operators();
Family gather_operators();
Family linalg_operators();
Family linear_algebra_operators();
Family math_operators();
Family named_linalg_operators();
Family product_operators();
Family quantization_operators();
Family random_operators();
Family reduce_operators();
Family scalar_math_operators();
Family scf_operators();
Family shape_operators();
Family sort_operators();
Family tensor_operators();
namespace iree {
Family operators();
}
namespace tosa {
Family operators();
}

bool is_known(std::string_view name);
/// Names all operations and custom calls that Ingot lacks, in one error.
void refuse_unknown(const std::vector<Module>& modules, const Lines& lines);
Items build(Op& op);

/// Calls `visit` on those in nested regions too.
void for_each_operation(const Region& region, const std::function<void(const Operation&)>& visit);

DType unsigned_type(DType type);
/// A signed integer that orders floats from -NaN to NaN, with -0 before 0.
Expr total_order(Expr x);
Item divide(const Item& a, const Item& b);

/// The elements along an axis, at the positions that a sort gave.
Value in_order(Value x, Value order, int axis);
/// `x` with `interior` elements between neighbours and margins around it, all of `fill`.
Item padded(const Item& x, const Item& fill, const Shape& low, const Shape& high,
            const Shape& interior);
/// Combines `updates` into the flattened `data` at `positions`. One past the end is dropped.
Values scatter_flat(const Values& data, Value positions, const Values& updates,
                    const ScalarRegion& combine);

}  // namespace ingot::mlir
