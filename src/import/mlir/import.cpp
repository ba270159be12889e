#include "import/mlir/import.hpp"

#include <set>

#include "base/complex.hpp"
#include "import/interface/inputs.hpp"
#include "import/mlir/cursor.hpp"
#include "import/mlir/iree/globals.hpp"
#include "import/mlir/iree/ports.hpp"
#include "import/mlir/iree/variables.hpp"
#include "import/mlir/operators.hpp"
#include "import/mlir/parser.hpp"

namespace ingot::mlir {
namespace {

constexpr std::string_view kBytecodeMagic = "ML\xefR";

std::string_view text_of(std::span<const std::byte> bytes) {
  return without_byte_order_mark({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

/// A tuple's tensors each become a port.
void declare(std::vector<Declaration>& ports, std::string_view prefix, const Type& type) {
  if (type.kind == Type::Kind::Unsupported)
    fail("the type {} is not supported", printable(type.text));
  for (const Type& member : type.members) declare(ports, prefix, member);
  if (type.kind != Type::Kind::Tensor) return;
  const auto size = [](int64_t x) { return x < 0 ? std::variant<int64_t, std::string>("") : x; };
  const std::string name = type.port_name.empty() ? fmt::format("{}{}", prefix, ports.size())
                                                  : std::string(type.port_name);
  ports.push_back({name, type.element, transformed(type.shape, size)});
}

Declarations declarations_of(const Function& function, const Lines& lines) {
  Declarations declared{.metadata = {.graph_name = std::string(function.name)}};
  with_context([&] { return lines.describe(function.place); },
               [&] {
                 for (const auto& [name, type] : function.body.arguments)
                   declare(declared.inputs, "input", type);
                 for (const Type& type : function.results.value_or(std::vector<Type>()))
                   declare(declared.outputs, "output", type);
               });
  for (const auto* ports : {&declared.inputs, &declared.outputs}) {
    std::set<std::string_view> names;
    for (const Declaration& port : *ports) {
      if (!names.insert(port.name).second)
        fail("{}: two ports are named {}", lines.describe(function.place), quote(port.name));
    }
  }
  return declared;
}

Item argument_of(const Type& type, std::vector<NamedValue>::const_iterator& next) {
  Item tuple;
  for (const Type& member : type.members) tuple.members.push_back(argument_of(member, next));
  if (type.kind != Type::Kind::Tensor) return tuple;
  const Value x = next++->value;
  return is_complex(type.element) ? from_interleaved(x) : x;
}

void add_outputs(Graph& graph, const Item& x, const std::vector<Declaration>& declared,
                 std::set<std::string>& complex_ports) {
  for (const Item& member : x.members) add_outputs(graph, member, declared, complex_ports);
  if (!x.real) return;
  const size_t position = graph.outputs().size();
  const std::string name =
      position < declared.size() ? declared[position].name : fmt::format("output{}", position);
  graph.add_output(name, interleaved(x));
  if (x.imag) complex_ports.insert(name);
}

ImportedFunction import_function(Context& context, const Function& function,
                                 const ImportOptions& options) {
  const auto graph = std::make_shared<Graph>();
  ImportedFunction imported{std::string(function.name), graph};
  const Declarations declared = declarations_of(function, context.lines);
  for (const Declaration& input : declared.inputs) {
    if (is_complex(*input.dtype)) imported.complex_ports.insert(input.name);
  }
  const std::vector<NamedValue> inputs = add_inputs(*graph, declared, options);
  auto next = inputs.begin();
  const auto& all = function.body.arguments;
  const Items arguments = transformed(part(all, 0, all.size() - function.variables.size()),
                                      [&](const auto& x) { return argument_of(x.second, next); });
  iree::Globals globals(context, *graph, !options.forgets_state);
  for (const Item& result : globals.call(function, arguments, options.on_tensor))
    add_outputs(*graph, result, declared.outputs, imported.complex_ports);
  globals.add_state_outputs();
  return imported;
}

bool has_checks(const std::vector<Module>& modules) {
  bool found = false;
  for (const Module& module : modules) {
    for (const Function& function : module.functions)
      for_each_operation(function.body, [&](const Operation& x) {
        found |= x.name.starts_with("check.") || x.callee().starts_with("check.");
      });
  }
  return found;
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) {
  const std::string_view text = text_of(bytes);
  const Lines lines(text.substr(0, 0));
  Cursor in(text, lines);
  // The generic form has its operation's name in quotes.
  const std::string_view first = text.substr(in.place() - text.data() + in.sees("\""));
  const std::array starts{"builtin.module", "func.func", "util.", "ml_program.", "tosa.", "#", "!"};
  return text.starts_with(kBytecodeMagic) || text.starts_with("//") || in.sees("module") ||
         std::ranges::any_of(starts, [&](const char* x) { return first.starts_with(x); });
}

File::File(std::span<const std::byte> bytes) : text_(text_of(bytes)), lines_(text_) {
  if (text_.starts_with(kBytecodeMagic)) {
    // The name of what wrote it follows a version of one byte.
    const bool is_portable = text_.find("StableHLO_v") == kBytecodeMagic.size() + 1;
    fail("this is MLIR's bytecode, and Ingot reads its text; get that with {}",
         is_portable ? "`stablehlo-translate --deserialize FILE -o model.mlir`, or in JAX with "
                       "`exported.mlir_module()`"
                     : "`iree-opt FILE -o model.mlir`, or the same with mlir-opt or stablehlo-opt");
  }
  modules_ = parse(text_, lines_, is_known);
  if (modules_.empty()) fail("the file defines no function");
  refuse_unknown(modules_, lines_);
  for (Module& module : modules_) {
    iree::unwrap_ports(module);
    iree::pass_variables_as_values(module, lines_);
  }
}

const Function* File::main() const {
  if (modules_.size() > 1) return nullptr;
  const std::vector<Function>& all = modules_[0].functions;
  if (const auto named = std::ranges::find(all, "main", &Function::name); named != all.end())
    return &*named;
  return std::ranges::count_if(all, &Function::is_public) == 1
             ? &*std::ranges::find_if(all, &Function::is_public)
             : nullptr;
}

Declarations File::declarations() const {
  return main() ? declarations_of(*main(), lines_) : Declarations();
}

ImportedFunction File::import_tests(const ParameterStore& parameters) const {
  const auto graph = std::make_shared<Graph>();
  for (const Module& module : modules_) {
    Context context(module, lines_, parameters);
    for (const Function& function : module.functions) {
      const bool is_test =
          context.functions.contains("main") ? function.name == "main" : function.is_public;
      if (is_test && function.body.arguments.size() == function.variables.size())
        iree::Globals(context, *graph, false).call(function, {});
    }
  }
  return {"main", graph};
}

ImportedFunctions File::import(const ImportOptions& options) const {
  if (!main() && (!options.input_shapes.empty() || !options.constants.empty()))
    fail("shapes and constants are for the function 'main', and the file has none; rename one");
  const ParameterStore parameters(options.parameters);
  ImportedFunctions functions;
  if (!main() && has_checks(modules_)) functions.push_back(import_tests(parameters));
  std::set<std::string> names;
  if (main() || !functions.empty()) names.insert("main");
  for (const Module& module : modules_) {
    Context context(module, lines_, parameters);
    for (const Function& function : module.functions) {
      const bool is_main = &function == main();
      if (!function.is_public && !is_main) continue;
      ImportedFunction imported =
          import_function(context, function, is_main ? options : ImportOptions());
      if (is_main) functions.insert(functions.begin(), imported)->name = "main";
      if (is_main && function.name == "main") continue;
      while (!names.insert(imported.name).second) imported.name += '_';
      functions.push_back(std::move(imported));
    }
  }
  if (functions.empty()) fail("the file has no public function");
  return functions;
}

}  // namespace ingot::mlir
