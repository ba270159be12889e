#include "import/mlir/iree/globals.hpp"

#include "base/complex.hpp"
#include "import/interface/state.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir::iree {
namespace {

constexpr double kMostStateBytes = 1LL << 36;

Item initial_value(Scope& scope, const Global& global) {
  const Type& type = global.type;
  if (type.kind != Type::Kind::Tensor) fail("the type {} is not supported", printable(type.text));
  if (!global.initial || global.initial->text == "util.uninitialized") {
    const Shape shape = transformed(type.shape, [](int64_t x) { return Sym(std::max(x, {})); });
    return convert(full(scope.graph(), shape, {part_type(type.element), 0}), type.element);
  }
  const Operation none{global.place};
  return Op(scope, none, {}).constant_of(*global.initial, type);
}

}  // namespace

Item declared_value(Scope& scope, std::string_view global) {
  const Context& context = scope.context();
  const auto found = context.module.globals.find(global);
  if (found == context.module.globals.end()) fail("the global {} is not defined", quote(global));
  try {
    return conform(initial_value(scope, found->second), found->second.type);
  } catch (const Located&) {
    throw;
  } catch (const UserError& error) {
    context.lines.fail_at(found->second.place,
                          fmt::format("the global {}: {}", quote(global), error.what()));
  }
}

Globals::Globals(Context& context, Graph& graph, bool keeps_state)
    : context_(context), graph_(graph) {
  for (const Function& function : context.module.functions) {
    if (function.is_initializer) call(function, {});
  }
  if (keeps_state) add_state_inputs();
}

Item& Globals::value_of(std::string_view name) {
  Scope scope(context_, graph_);
  if (!values_.contains(name)) values_[name] = declared_value(scope, name);
  return values_.at(name);
}

void Globals::add_state_inputs() {
  for (const Function& function : context_.module.functions) {
    if (!function.is_public && function.name != "main") continue;
    for (const std::string_view name : function.changed) state_.try_emplace(name);
  }
  double bytes = 0;
  for (auto& [name, parts] : state_) {
    const Global& global = context_.module.globals.at(name);
    const auto refuse = [&](std::string_view why) {
      context_.lines.fail_at(global.place, fmt::format("the global {} {}", quote(name), why));
    };
    if (!global.is_mutable) refuse("is not mutable, so only an initializer may store to it");
    if (contains(global.type.shape, -1)) refuse("changes, so its shape must be fixed");
    Item& value = value_of(name);
    bytes += Tensor(global.type.element, global.type.shape, nullptr, nullptr).byte_size();
    if (bytes > kMostStateBytes) refuse("takes the model's state past the limit of 64 GiB");
    value = each(value, [&](Value initial) {
      const Value input = graph_.add_input("", initial.type());
      return parts.emplace_back(initial, input, toggled(input, initial)).at_start;
    });
  }
}

Items Globals::call(const Function& function, Items arguments, const Scope::Listener& listener) {
  for (const std::string_view name : function.variables) arguments.push_back(value_of(name));
  Items results = Scope(context_, graph_, listener).call(function, arguments);
  const size_t own = results.size() - function.changed.size();
  for (size_t i = own; const std::string_view name : function.changed) values_[name] = results[i++];
  results.resize(own);
  return results;
}

void Globals::add_state_outputs() {
  int count = 0;
  for (const auto& [name, parts] : state_) {
    const Values now = leaves_of({values_.at(name)});
    for (size_t i = 0; const auto& [initial, input, at_start] : parts) {
      // Toggling twice would hide that the global is unchanged, and needs no copy.
      graph_.add_output("", now[i] == at_start ? input : toggled(now[i], initial));
      ++i;
      ++count;
    }
  }
  graph_.set_state_count(count);
}

}  // namespace ingot::mlir::iree
