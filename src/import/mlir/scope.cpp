#include "import/mlir/scope.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "import/mlir/cursor.hpp"
#include "import/mlir/operators.hpp"
#include "import/mlir/unread.hpp"

namespace ingot::mlir {
namespace {

template <typename Action>
void at_place(const Lines& lines, const Operation& operation, const Action& action) {
  try {
    action();
  } catch (const Located&) {
    throw;
  } catch (const NotStatic&) {
    throw;
  } catch (const UserError& error) {
    lines.fail_at(operation.place, fmt::format("{}: {}", printable(operation.name), error.what()),
                  error.cause);
  }
}

}  // namespace

Origin origin_of(const Operation& operation, const Lines& lines) {
  const bool is_call = operation.name.ends_with("call");
  return {(operation.results.empty() ? "" : operation.results[0] + " at ") +
              lines.describe(operation.place),
          std::string(is_call ? operation.callee() : operation.name)};
}

Context::Context(const Module& module, const Lines& lines, const ParameterStore& parameters)
    : module(module), lines(lines), parameters(parameters) {
  for (const Function& x : module.functions) {
    if (!x.is_initializer && !functions.emplace(x.name, &x).second)
      fail("{}: the function {} is defined twice", lines.describe(x.place), quote(x.name));
  }
}

const Function& Context::function(std::string_view name) const {
  if (!functions.contains(name)) fail("the function {} is not defined", quote(name));
  return *functions.at(name);
}

Items Scope::run(const Region& region, const Items& arguments) {
  if (arguments.size() != region.arguments.size())
    fail("a function or a region takes {} arguments, and is given {}", region.arguments.size(),
         arguments.size());
  if (region.operations.empty() || !is_terminator(region.operations.back().name))
    fail("a function or a region must end with a return");
  if (++context_.depth > 2 * kDeepestNesting)
    fail("calls and regions are nested more than {} deep", 2 * kDeepestNesting);
  for (size_t i = 0; i < arguments.size(); ++i)
    define(region.arguments[i].first, fit(arguments[i], region.arguments[i].second));
  const OriginRef enclosing = graph_.origin();
  Items results;
  for (const Operation& operation : region.operations) {
    if (++context_.operations_imported > kMaxNodes)
      fail("the module has more than {} operations, with its calls written out", kMaxNodes);
    graph_.set_origin(std::make_shared<const Origin>(origin_of(operation, context_.lines)));
    at_place(context_.lines, operation, [&] {
      &operation == &region.operations.back() ? void(results = operands_of(operation))
                                              : add(operation);
    });
  }
  graph_.set_origin(enclosing);
  --context_.depth;
  return results;
}

Items Scope::call(const Function& function, const Items& arguments) {
  if (function.body.operations.empty() ||
      !function.body.operations.back().name.ends_with(".return"))
    context_.lines.fail_at(function.place, fmt::format("the function {} must end with a return",
                                                       quote(function.name)));
  Items results = run(function.body, arguments);
  if (!function.results) return results;
  at_place(context_.lines, function.body.operations.back(), [&] {
    if (results.size() != function.results->size())
      fail("it returns {} values, and its function declares {}", results.size(),
           function.results->size());
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = conform(results[i], (*function.results)[i]);
  });
  return results;
}

Item Scope::find(const std::string& name) {
  if (const auto own = items_.find(name); own != items_.end()) return own->second;
  if (!outer_) fail("{} is not defined", quote(name));
  return each(outer_->find(name), [&](Value x) { return body_ ? body_->capture(x) : x; });
}

Item Scope::fit(const Item& x, const Type& type) const {
  const bool varies = type.is_scalar && x.real && x.rank() == points_.extents.size();
  return varies && x.dtype() == type.element ? x : conform(x, type);
}

void Scope::define(const std::string& name, const Item& item) {
  if (!items_.emplace(name, item).second) fail("{} is defined twice", quote(name));
  if (listener_ && item.real && !item.imag) listener_(name, item.real);
}

Items Scope::operands_of(const Operation& operation) {
  Items operands =
      transformed(operation.operands, [&](const std::string& name) { return find(name); });
  for (size_t i = 0; i < operands.size() && operation.operand_types.size() == operands.size(); ++i)
    operands[i] = fit(operands[i], operation.operand_types[i]);
  return operands;
}

void Scope::add(const Operation& operation) {
  Op op(*this, operation, operands_of(operation));
  const Items results = build(op);
  refuse_unread_attributes(operation);
  if (results.size() != operation.result_types.size() &&
      !(operation.results.empty() && operation.result_types.empty()))
    fail("it gives {} results, and declares {}", results.size(), operation.result_types.size());
  for (size_t i = 0; i < operation.results.size(); ++i)
    define(operation.results[i], fit(results[i], operation.result_types[i]));
}

}  // namespace ingot::mlir
