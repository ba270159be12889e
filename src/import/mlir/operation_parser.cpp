// Each operation has a form of its own, but nearly all are operands, keys with values and bare
// words in some order, and then types. One reader takes them all, and the generic form too.
#include "import/mlir/operation_parser.hpp"

#include <charconv>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {
namespace {

/// The first of several results goes by their shared name.
std::string numbered(std::string_view name, std::string_view number) {
  return number == "0" ? fmt::format("%{}", name) : fmt::format("%{}#{}", name, number);
}

}  // namespace

std::string OperationParser::value_name() {
  expect("%");
  const std::string_view name = local_name();
  return numbered(name, accept("#") ? word("a result's number") : "0");
}

void OperationParser::read_operands(Operation& op, std::string_view closer) {
  list_until(closer, [&] { op.operands.push_back(value_name()); });
}

void OperationParser::read_mixed(Operation& op, std::string_view key) {
  Attribute list{Attribute::Kind::List, "", key};
  expect("[");
  list_until("]", [&] {
    const bool is_value = peek() == '%';
    if (is_value) op.operands.push_back(value_name());
    list.items.push_back({Attribute::Kind::Word, is_value ? kDynamic : word("a number")});
  });
  op.attributes.push_back(std::move(list));
}

void OperationParser::accept_dictionary(Operation& op) {
  if (peek() == '{') read_dictionary(op);
}

void OperationParser::read_attribute(Operation& op, std::string_view key) {
  op.attributes.push_back(attribute(false));
  op.attributes.back().name = key;
}

void OperationParser::read_argument(Region& region) {
  std::string name = value_name();
  expect(":");
  region.arguments.emplace_back(std::move(name), port_type());
  skip_location();
}

void OperationParser::read_block(Region& region) {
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

void OperationParser::read_results(Operation& op) {
  constexpr int kMostResults = 1 << 16;
  list_until("=", [&] {
    expect("%");
    const std::string_view name = local_name();
    const std::string_view digits = accept(":") ? word("a count") : "1";
    int count = 0;
    std::from_chars(digits.begin(), digits.end(), count);
    if (count < 1 || op.results.size() + count > kMostResults)
      fail_at(digits.data(), fmt::format("an operation has from 1 to {} results", kMostResults));
    for (int i = 0; i < count; ++i) op.results.push_back(numbered(name, std::to_string(i)));
  });
}

Operation OperationParser::operation() {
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
        fail_at(op.name.data(), fmt::format("expected an operation, but found {}", quote(op.name)));
      skip_statement();
      return op;
    }
    const Form::Read read = form_of(op.name);
    read ? read(*this, op) : read_usual(op);
  }
  if (!op.results.empty() && op.result_types.size() != op.results.size())
    fail_at(op.place, fmt::format("it names {} results, and has types for {}", op.results.size(),
                                  op.result_types.size()));
  op.end = end();
  skip_location();
  return op;
}

void OperationParser::read_generic(Operation& op) {
  op.name = string();
  expect("(");
  read_operands(op, ")");
  if (peek() == '<') read_properties(op);
  if (accept("(")) list_until(")", [&] { read_block(op.regions.emplace_back()); });
  read_generic_end(op);
}

void OperationParser::read_generic_end(Operation& op) {
  if (peek() == '{') read_dictionary(op);
  expect(":");
  read_types(op);
}

void OperationParser::read_properties(Operation& op) {
  expect("<");
  peek() == '{' ? read_dictionary(op) : nested([&] { list_until(">", [&] { attribute(false); }); });
  accept(">");
}

void OperationParser::read_dictionary(Operation& op) {
  std::ranges::move(dictionary(), std::back_inserter(op.attributes));
}

void OperationParser::read_types(Operation& op) {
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

void OperationParser::read_item(Operation& op, bool is_in_brackets) {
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

void OperationParser::read_usual(Operation& op) {
  if (is_terminator(op.name) && peek() != '%') return;
  while (!accept(":")) {
    // Else the next operation would be taken for more of this one.
    const size_t operands = op.operands.size();
    if (!accept(",")) read_item(op, false);
    if (op.operands.size() > operands && (sees("=") || sees("%"))) fail_expecting("',' or ':'");
  }
  read_types(op);
  if (peek() == '{') read_dictionary(op);
}

}  // namespace ingot::mlir
