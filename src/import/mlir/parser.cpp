// Reading modules, and what is directly in them.
#include "import/mlir/parser.hpp"

#include <charconv>

#include "base/text.hpp"
#include "import/mlir/iree/global_parser.hpp"
#include "import/mlir/operation_parser.hpp"

namespace ingot::mlir {
namespace {

class Parser : OperationParser {
 public:
  using OperationParser::OperationParser;

  Module read() {
    while (!is_at_end()) read_top_level();
    return std::move(module_);
  }

 private:
  void read_top_level() {
    const char* start = place();
    if (accept_alias()) return;
    if (accept("{-#")) return read_resources();
    if (accept("module") || accept("builtin.module")) {
      if (peek() == '@') symbol();
      if (accept("attributes")) read_process_counts({.place = start, .attributes = dictionary()});
      read_module_body();
    } else if (accept("\"builtin.module\"")) {
      for (const char* token : {"(", ")"}) expect(token);
      if (peek() == '<') skip_brackets();
      expect("(");
      read_module_body();
      expect(")");
      Operation rest{start};
      read_generic_end(rest);
      read_process_counts(rest);
    } else if (accept("func.func") || accept("util.func") || accept("ml_program.func")) {
      read_function(start);
    } else if (sees("\"func.func\"") || sees("\"util.func\"") || sees("\"ml_program.func\"")) {
      add_generic_function(operation());
    } else if (sees("sdy.mesh") || sees("\"sdy.mesh\"")) {
      skip_statement();
    } else if (!iree::accept_global(*this, module_)) {
      fail_expecting("a module, a func.func or a global");
    }
    skip_location();
  }

  void read_process_counts(const Operation& module) {
    constexpr int64_t kLargestCount = 1 << 20;
    for (const auto& [key, count] : {std::pair("mhlo.num_replicas", &module_.replicas),
                                     std::pair("mhlo.num_partitions", &module_.partitions)}) {
      const Attribute* given = module.find(key);
      if (!given) continue;
      std::from_chars(given->text.begin(), given->text.end(), *count);
      if (*count < 1 || *count > kLargestCount)
        fail_at(module.place, fmt::format("{} must be from 1 to {}", key, kLargestCount));
    }
  }

  void read_module_body() {
    expect("{");
    if (accept("^")) skip_statement();
    nested([&] {
      while (!accept("}")) read_top_level();
    });
  }

  void read_resources() {
    const std::function<void()> read_entry = [&] {
      const std::string_view key = peek() == '"' ? string() : word("a resource's name");
      expect(":");
      if (accept("{")) return nested([&] { list_until("}", read_entry); });
      module_.resources[key] = attribute(false).text;
    };
    list_until("#-}", read_entry);
  }

  void read_function(const char* start) {
    const bool is_public = accept("public") || !(accept("private") || accept("nested"));
    Function function{symbol(), is_public, start};
    expect("(");
    // A declaration has no body, and its arguments have no names.
    if (peek() != '%' && peek() != ')') return skip_declaration();
    list_until(")", [&] { read_argument(function.body); });
    function.results = accept("->") ? result_types() : std::vector<Type>();
    if (accept("attributes")) dictionary();
    if (peek() != '{') return;
    read_block(function.body);
    function.end = end();
    module_.functions.push_back(std::move(function));
  }

  void skip_declaration() {
    list_until(")", [&] { port_type(); });
    if (accept("->")) result_types();
    if (accept("attributes")) dictionary();
  }

  void add_generic_function(Operation op) {
    const Attribute* name = op.find("sym_name");
    const Attribute* visibility = op.find("sym_visibility");
    const Attribute* type = op.find("function_type");
    if (!name || op.regions.size() != 1)
      fail_at(op.place, "a function must have a sym_name and one region");
    if (op.regions[0].operations.empty()) return;
    module_.functions.push_back(
        {name->text, !visibility || visibility->text == "public", op.place,
         std::move(op.regions[0]),
         type && type->type ? std::optional(type->type->members) : std::nullopt, op.end});
  }

  Module module_;
};

}  // namespace

std::vector<Module> parse(std::string_view text, const Lines& lines, const IsKnown& is_known) {
  constexpr std::string_view kSplit = "\n// -----";
  std::vector<Module> modules;
  size_t start = 0;
  for (size_t end = 0; end < text.size();) {
    end = std::min(text.find(kSplit, end + 1), text.size());
    // A longer rule is only a comment.
    if (end < text.size() && text.substr(end + kSplit.size()).starts_with('-')) continue;
    Module module = Parser(text.substr(start, end - start), lines, is_known).read();
    if (!module.functions.empty()) modules.push_back(std::move(module));
    start = end;
  }
  return modules;
}

}  // namespace ingot::mlir
