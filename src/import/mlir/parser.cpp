// Each operation has a form of its own, but nearly all are operands, keys with values and bare
// words in some order, and then types. One reader takes them all, and the generic form too.
#include "import/mlir/parser.hpp"

#include <charconv>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "import/mlir/term_parser.hpp"

namespace ingot::mlir {
namespace {

using IsKnown = std::function<bool(std::string_view)>;

class Parser : TermParser {
 public:
  Parser(std::string_view text, const Lines& lines, const IsKnown& is_known)
      : TermParser(text, lines), is_known_(is_known) {}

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
    } else if (accept("func.func")) {
      read_function(start);
    } else if (sees("\"func.func\"")) {
      add_generic_function(operation());
    } else if (sees("sdy.mesh") || sees("\"sdy.mesh\"")) {
      skip_statement();
    } else {
      fail_expecting("a module or a func.func");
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

  /// The first of several results goes by their shared name.
  static std::string numbered(std::string_view name, std::string_view number) {
    return number == "0" ? fmt::format("%{}", name) : fmt::format("%{}#{}", name, number);
  }

  std::string value_name() {
    expect("%");
    const std::string_view name = word("a value's name");
    return numbered(name, accept("#") ? word("a result's number") : "0");
  }

  void read_argument(Region& region) {
    std::string name = value_name();
    expect(":");
    region.arguments.emplace_back(std::move(name), port_type());
    skip_location();
  }

  void read_block(Region& region) {
    expect("{");
    if (accept("^")) {
      word("a block's name");
      if (accept("(")) list_until(")", [&] { read_argument(region); });
      expect(":");
    }
    nested([&] {
      while (!accept("}")) {
        if (peek() == '^') fail_at(place(), "a region may have only one block");
        region.operations.push_back(operation());
      }
    });
  }

  void read_results(Operation& op) {
    constexpr int kMostResults = 1 << 16;
    list_until("=", [&] {
      expect("%");
      const std::string_view name = word("a value's name");
      const std::string_view digits = accept(":") ? word("a count") : "1";
      int count = 0;
      std::from_chars(digits.begin(), digits.end(), count);
      if (count < 1 || op.results.size() + count > kMostResults)
        fail_at(digits.data(), fmt::format("an operation has from 1 to {} results", kMostResults));
      for (int i = 0; i < count; ++i) op.results.push_back(numbered(name, std::to_string(i)));
    });
  }

  Operation operation() {
    Operation op{place()};
    if (++operation_count_ > kMaxNodes)
      fail_at(op.place, fmt::format("the module has more than {} operations", kMaxNodes));
    if (peek() == '%') read_results(op);
    if (peek() == '"') {
      read_generic(op);
    } else {
      op.name = word("an operation");
      if (op.name == "return" || op.name == "call")
        op.name = op.name == "call" ? "func.call" : "func.return";
      if (!is_known_(op.name)) {
        if (op.name.find('.') == std::string_view::npos)
          fail_at(op.name.data(),
                  fmt::format("expected an operation, but found {}", quote(op.name)));
        skip_statement();
        return op;
      }
      op.name == "stablehlo.reduce"  ? read_reduce(op)
      : op.name == "stablehlo.while" ? read_while(op)
                                     : read_usual(op);
    }
    if (!op.results.empty() && op.result_types.size() != op.results.size())
      fail_at(op.place, fmt::format("it names {} results, and has types for {}", op.results.size(),
                                    op.result_types.size()));
    op.end = end();
    skip_location();
    return op;
  }

  void read_generic(Operation& op) {
    op.name = string();
    expect("(");
    list_until(")", [&] { op.operands.push_back(value_name()); });
    if (peek() == '<') read_properties(op);
    if (accept("(")) list_until(")", [&] { read_block(op.regions.emplace_back()); });
    read_generic_end(op);
  }

  void read_generic_end(Operation& op) {
    if (peek() == '{') read_dictionary(op);
    expect(":");
    read_types(op);
  }

  void read_properties(Operation& op) {
    expect("<");
    peek() == '{' ? read_dictionary(op)
                  : nested([&] { list_until(">", [&] { attribute(false); }); });
    accept(">");
  }

  void read_dictionary(Operation& op) {
    std::ranges::move(dictionary(), std::back_inserter(op.attributes));
  }

  /// Without an arrow, the last types are the results'. An operation with none has its operands'.
  void read_types(Operation& op) {
    std::vector<Type> types;
    if (peek() == '(') {
      types = result_types();
    } else {
      do types.push_back(type());
      while (accept(","));
    }
    if (accept("->")) {
      op.result_types = result_types();
      op.operand_types = std::move(types);
    } else if (!op.results.empty()) {
      op.result_types = part(types, types.size() - std::min(types.size(), op.results.size()));
    } else {
      op.operand_types = std::move(types);
    }
  }

  void read_item(Operation& op, bool is_in_brackets) {
    const char next = peek();
    if (next == '%') return op.operands.push_back(value_name());
    if (next == '{') return read_dictionary(op);
    if (next == '<') return read_properties(op);
    if (accept("(")) return nested([&] { list_until(")", [&] { read_item(op, true); }); });
    if (is_at_end()) fail_expecting("':' and the operation's types");
    Attribute item = attribute(is_in_brackets);
    if (item.kind == Attribute::Kind::Word && accept("=")) {
      const std::string_view key = item.text;
      item = attribute(is_in_brackets);
      item.name = key;
    }
    op.attributes.push_back(std::move(item));
  }

  void read_usual(Operation& op) {
    if (op.name.ends_with(".return") && peek() != '%') return;
    while (!accept(":")) {
      // Else the next operation would be taken for more of this one.
      const size_t operands = op.operands.size();
      if (!accept(",")) read_item(op, false);
      if (op.operands.size() > operands && (sees("=") || sees("%"))) fail_expecting("',' or ':'");
    }
    read_types(op);
    if (peek() == '{') read_dictionary(op);
  }

  void read_reduce(Operation& op) {
    std::vector<std::string> initial;
    do {
      expect("(");
      op.operands.push_back(value_name());
      for (const char* token : {"init", ":"}) expect(token);
      initial.push_back(value_name());
      expect(")");
    } while (accept(","));
    op.operands = joined(op.operands, initial);
    const std::string_view applied = accept("applies") ? word("an operation") : "";
    expect("across");
    read_usual(op);

    Region& region = op.regions.emplace_back();
    if (!applied.empty()) {
      if (op.operand_types.size() != 2)
        fail_at(op.place, "with 'applies', it has one operand and one initial value");
      const Type& scalar = op.operand_types[1];
      region.arguments = {{"%.a", scalar}, {"%.b", scalar}};
      region.operations = {{op.place, applied, {"%.c"}, {"%.a", "%.b"}, {}, {}, {}, {scalar}},
                           {op.place, "stablehlo.return", {}, {"%.c"}}};
      return;
    }
    // The arguments come in pairs, and the block takes the first of each before any second.
    expect("reducer");
    Region seconds;
    while (accept("(")) {
      read_argument(region);
      expect(",");
      read_argument(seconds);
      expect(")");
    }
    region.arguments = joined(region.arguments, seconds.arguments);
    read_block(region);
  }

  void read_while(Operation& op) {
    Region region;
    expect("(");
    list_until(")", [&] {
      region.arguments.emplace_back(value_name(), Type());
      expect("=");
      op.operands.push_back(value_name());
    });
    if (accept(":")) {
      do op.result_types.push_back(type());
      while (accept(","));
    }
    if (op.result_types.size() != op.operands.size())
      fail_at(op.place, "it must have a type for each value that it carries");
    for (size_t i = 0; i < op.operands.size(); ++i) region.arguments[i].second = op.result_types[i];
    if (accept("attributes")) dictionary();
    for (const char* keyword : {"cond", "do"}) {
      expect(keyword);
      read_block(op.regions.emplace_back(region));
    }
  }

  const IsKnown& is_known_;
  Module module_;
  int64_t operation_count_ = 0;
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
