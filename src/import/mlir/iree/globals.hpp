// The values of a module's globals in one graph.
#pragma once

#include "import/mlir/scope.hpp"

namespace ingot::mlir::iree {

/// The constant that its declaration gives, or zeros.
Item declared_value(Scope& scope, std::string_view global);

/// For a call from outside the module.
class Globals {
 public:
  /// Runs the initializers. If it `keeps_state`, the globals that such calls change become the
  /// graph's last inputs. Otherwise the call is the first.
  Globals(Context& context, Graph& graph, bool keeps_state);

  /// Passes the variables that the function takes, and keeps those that it gives.
  Items call(const Function& function, Items arguments, const Scope::Listener& listener = {});
  /// These come after all other outputs.
  void add_state_outputs();

 private:
  struct StatePart {
    Value initial;
    Value input;
    Value at_start;
  };

  Item& value_of(std::string_view name);
  void add_state_inputs();

  Context& context_;
  Graph& graph_;
  std::map<std::string_view, Item> values_;
  std::map<std::string_view, std::vector<StatePart>> state_;
};

}  // namespace ingot::mlir::iree
