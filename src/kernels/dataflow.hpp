// Which variables a kernel's statements read, write and carry from one iteration to the next.
#pragma once

#include <functional>
#include <span>

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// Visits the statements and all within them.
void for_each_statement(std::span<const Statement> block,
                        const std::function<void(const Statement&)>& visit);
bool any_statement(std::span<const Statement> block,
                   const std::function<bool(const Statement&)>& holds);
/// Whether that holds of `x` or of a part of it.
bool any_expression(const Expression& x, const std::function<bool(const Expression&)>& holds);
bool is_read_in(std::span<const Statement> block, int buffer);

VariableSet assigned_in(std::span<const Statement> block);

/// Those that one iteration leaves to the next, or to what follows the loop.
VariableSet carried_by(const Statement& loop);

/// If all that a loop does with a variable is one `x = f(x, y)` or `x = f(y, x)`, outside any inner
/// loop, that statement.
const Statement* reduction_of(int variable, const Statement& loop);

/// Fills in each statement's sets. A parallel loop that carries a variable is a UserError.
void find_live_variables(Definition& kernel);

}  // namespace ingot::kernels
