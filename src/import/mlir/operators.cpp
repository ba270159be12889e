#include "import/mlir/operators.hpp"

#include <set>

namespace ingot::mlir {
namespace {

const std::map<std::string_view, Operator>& all_operators() {
  static const auto table = [] {
    std::map<std::string_view, Operator> by_name;
    for (const Operator& op :
         joined(arithmetic_operators(), bits_operators(), check_operators(), collective_operators(),
                control_operators(), gather_operators(), linear_algebra_operators(),
                math_operators(), product_operators(), random_operators(), reduce_operators(),
                shape_operators(), sort_operators()))
      by_name.emplace(op.name, op);
    return by_name;
  }();
  return table;
}

std::string key_of(const Operation& operation) {
  return operation.name == "stablehlo.custom_call" ? fmt::format("@{}", operation.callee())
                                                   : std::string(operation.name);
}

}  // namespace

bool is_known(std::string_view name) {
  return all_operators().contains(name) || name == "stablehlo.custom_call" ||
         name == "stablehlo.return" || name == "func.return";
}

void for_each_operation(const Region& region, const std::function<void(const Operation&)>& visit) {
  for (const Operation& operation : region.operations) {
    visit(operation);
    for (const Region& inner : operation.regions) for_each_operation(inner, visit);
  }
}

void refuse_unknown(const std::vector<Module>& modules, const Lines& lines) {
  std::set<std::string> seen;
  std::vector<std::string> missing;
  for (const Module& module : modules) {
    for (const Function& function : module.functions) {
      for_each_operation(function.body, [&](const Operation& x) {
        const std::string key = key_of(x);
        if (!is_known(key) && seen.insert(key).second)
          missing.push_back(fmt::format("{}{} ({})", key[0] == '@' ? "custom call " : "",
                                        printable(key), lines.describe(x.place)));
      });
    }
  }
  if (!missing.empty())
    fail("the module uses operations that are not supported: {}; docs/stablehlo.md says what is",
         fmt::join(missing, ", "));
}

Items build(Op& op) {
  const auto found = all_operators().find(key_of(op.syntax()));
  if (found == all_operators().end()) fail("it must be the last of its region");
  return std::visit([&](auto* function) { return Items{function(op)}; }, found->second.build);
}

}  // namespace ingot::mlir
