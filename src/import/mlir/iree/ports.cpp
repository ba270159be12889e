#include "import/mlir/iree/ports.hpp"

#include "import/mlir/iree/callees_first.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir::iree {
namespace {

bool is_open(const Type& type) { return type.kind == Type::Kind::Implied; }

/// What the function's operations tell of the buffers that they take and give.
std::map<std::string_view, Type> contents_of_buffers(const Function& function,
                                                     const Callee& callee_of) {
  std::map<std::string_view, Type> contents;
  const auto note = [&](const std::vector<std::string>& names, size_t i, const Type& type) {
    if (i < names.size() && type.kind != Type::Kind::Tuple && !is_open(type))
      contents.emplace(names[i], type);
  };
  for_each_operation(function.body, [&](const Operation& x) {
    const bool is_import = x.name == "hal.tensor.import";
    if (is_import || x.name == "hal.tensor.export") {
      const Attribute* encoding = x.find(is_import ? "target_encoding" : "source_encoding");
      if (encoding && encoding->type) note(is_import ? x.operands : x.results, 0, *encoding->type);
    } else if (const Function* callee = callee_of(x)) {
      for (size_t i = 0; const auto& [name, type] : callee->body.arguments)
        note(x.operands, i++, type);
      for (size_t i = 0; callee->results && i < callee->results->size(); ++i)
        note(x.results, i, (*callee->results)[i]);
    }
  });
  return contents;
}

void unwrap(Function& function, const Callee& callee_of) {
  const bool has_open_results = function.results && std::ranges::any_of(*function.results, is_open);
  if (function.body.operations.empty() ||
      (!has_open_results &&
       std::ranges::none_of(function.body.arguments, is_open, [](auto& x) { return x.second; })))
    return;
  std::map<std::string_view, Type> contents = contents_of_buffers(function, callee_of);
  for (auto& [name, type] : function.body.arguments) {
    // A buffer that nothing reads is storage for a result, and no port.
    if (is_open(type)) type = contents.contains(name) ? contents.at(name) : Type{Type::Kind::Tuple};
    contents.emplace(name, type);
  }
  const std::vector<std::string>& returned = function.body.operations.back().operands;
  for (size_t i = 0; has_open_results && i < function.results->size(); ++i) {
    Type& type = (*function.results)[i];
    if (!is_open(type)) continue;
    if (i >= returned.size() || !contents.contains(returned[i])) return function.results.reset();
    type = contents.at(returned[i]);
  }
}

}  // namespace

void unwrap_ports(Module& module) {
  visit_callees_first(module, unwrap);
  std::set<std::string> asynchronous;
  for (const Function& x : module.functions) {
    if (x.is_public) asynchronous.insert(fmt::format("{}$async", x.name));
  }
  for (Function& x : module.functions) x.is_public &= !asynchronous.contains(std::string(x.name));
}

}  // namespace ingot::mlir::iree
