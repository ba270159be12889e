#include "import/mlir/iree/callees_first.hpp"

#include "import/mlir/cursor.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir::iree {

void visit_callees_first(Module& module,
                         const std::function<void(Function&, const Callee&)>& visit) {
  std::map<std::string_view, Function*> by_name;
  for (Function& function : module.functions) by_name.emplace(function.name, &function);
  const auto target = [&](const Operation& x) {
    const bool is_call =
        contains(std::array{"func.call", "util.call", "stablehlo.composite"}, x.name);
    return is_call && by_name.contains(x.callee()) ? by_name.at(x.callee()) : nullptr;
  };
  std::set<const Function*> started;
  std::set<const Function*> done;
  const Callee callee = [&](const Operation& x) {
    return done.contains(target(x)) ? target(x) : nullptr;
  };
  const std::function<void(Function*, int)> enter = [&](Function* function, int depth) {
    if (!function || !started.insert(function).second) return;
    if (depth > 2 * kDeepestNesting)
      fail("calls are nested more than {} deep", 2 * kDeepestNesting);
    std::vector<Function*> called;
    for_each_operation(function->body, [&](const Operation& x) { called.push_back(target(x)); });
    for (Function* x : called) enter(x, depth + 1);
    visit(*function, callee);
    done.insert(function);
  };
  for (Function& function : module.functions) enter(&function, 0);
}

}  // namespace ingot::mlir::iree
