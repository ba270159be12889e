#include "import/mlir/term_parser.hpp"

#include <charconv>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "import/mlir/quantized_type.hpp"

namespace ingot::mlir {

using Kind = Attribute::Kind;

std::optional<DType> TermParser::element_type() {
  const bool is_dialects = accept("!");
  std::string_view name = word("a type");
  if (name == "complex") {
    expect("<");
    const std::string_view part = word("a type");
    expect(">");
    return parse_dtype(fmt::format("complex<{}>", part));
  }
  if (peek() == '<') skip_brackets();
  if (name.starts_with("si")) name.remove_prefix(1);
  const std::optional<DType> type =
      name == "index" || name == "i48" ? DType::I64 : parse_dtype(name);
  return is_dialects ? std::nullopt : type;
}

void TermParser::read_tensor_type(Type& type) {
  expect("<");
  if (peek() == '*') fail_at(place(), "a tensor must have a rank");
  while (const std::optional<int64_t> size = accept_size()) {
    type.shape.push_back(*size);
    if (type.shape.size() > kMaxRank)
      fail_at(place(), fmt::format("the rank is past the limit of {}", kMaxRank));
  }
  Type element;
  nested([&] { element = this->type(); });
  if (accept(",")) attribute(true);
  expect(">");
  type.kind = element.is_scalar ? Type::Kind::Tensor : Type::Kind::Unsupported;
  type.element = element.element;
  type.quantized = element.quantized;
}

Type TermParser::type() {
  Type result;
  const char* start = place();
  if (accept("tensor") || accept("vector")) {
    read_tensor_type(result);
  } else if (accept("tuple")) {
    result.kind = Type::Kind::Tuple;
    expect("<");
    nested([&] { list_until(">", [&] { result.members.push_back(type()); }); });
  } else if (accept("!stablehlo.token") || accept("!hal.fence") || accept("!hal.device") ||
             accept("!hal.buffer")) {
    result.kind = Type::Kind::Tuple;
  } else if (accept("!quant.uniform")) {
    result.kind = Type::Kind::Tensor;
    result.is_scalar = true;
    read_quantized_type(*this, result);
  } else if (accept("!tosa.shape")) {
    expect("<");
    const std::string_view digits = word("a rank");
    uint8_t rank = 0;
    if (const auto [last, error] = std::from_chars(digits.begin(), digits.end(), rank);
        last != digits.end() || error != std::errc())
      fail_at(digits.data(), "a shape must have from 0 to 255 sizes");
    expect(">");
    result = {Type::Kind::Tensor, "", DType::I64, {rank}};
  } else if (accept("!hal.buffer_view")) {
    result.kind = Type::Kind::Implied;
  } else if (accept("%")) {
    // In util, a result may be tied to an operand, whose type it then has.
    local_name();
    result.kind = Type::Kind::Implied;
    if (accept("as")) nested([&] { result = type(); });
  } else if (const std::optional<DType> element = element_type()) {
    result.kind = Type::Kind::Tensor;
    result.element = *element;
    result.is_scalar = true;
  }
  result.text = {start, end()};
  result.text = result.text.substr(0, result.text.find_first_of("\r\n"));
  result.text = result.text.substr(0, result.text.find_last_not_of(' ') + 1);
  const auto alias = type_aliases_.find(result.text);
  if (alias == type_aliases_.end()) return result;
  spend(start, alias->second.second);
  return alias->second.first;
}

Type TermParser::port_type() {
  Type result = type();
  for (const Attribute& x : peek() == '{' ? dictionary() : std::vector<Attribute>()) {
    if (x.name == "ingot.name") result.port_name = x.text;
  }
  return result;
}

std::vector<Type> TermParser::result_types() {
  if (!accept("(")) return {type()};
  std::vector<Type> types;
  list_until(")", [&] { types.push_back(port_type()); });
  return types;
}

std::string_view TermParser::symbol() {
  expect("@");
  return peek() == '"' ? string() : word("a name");
}

void TermParser::skip_location() {
  if (accept("loc")) skip_brackets();
}

std::vector<Attribute> TermParser::dictionary() {
  std::vector<Attribute> entries;
  expect("{");
  list_until("}", [&] {
    const std::string_view key = peek() == '"' ? string() : word("an attribute's name");
    entries.push_back(accept("=") ? attribute(true) : Attribute{Kind::Word, "true"});
    entries.back().name = key;
  });
  return entries;
}

/// Lists in a row, as in "[0] x [1]" or "[b, f]x[i, o]->[b, f]", make a list of lists.
Attribute TermParser::list() {
  Attribute row{Kind::List};
  do {
    Attribute& one = row.items.emplace_back(Attribute{Kind::List});
    expect("[");
    list_until("]", [&] { one.items.push_back(attribute(true)); });
  } while (accept("x") || accept("->"));
  return row.items.size() == 1 ? std::move(row.items[0]) : std::move(row);
}

/// What StableHLO's attributes have in angle brackets: fields, a kind and its case, or lists.
Attribute TermParser::fields() {
  Attribute result{Kind::Dictionary};
  expect("<");
  if (peek() == '[') result = list();
  accept("raw");
  list_until(">", [&] {
    const std::string_view key = accept("?") ? "?" : word("a field");
    if (accept("=")) {
      result.items.push_back(attribute(true));
      result.items.back().name = key;
    } else {
      const std::string_view second = accept_word();
      result = {Kind::Word, second.empty() ? key : second};
    }
  });
  return result;
}

Attribute TermParser::dialect_attribute() {
  const char* start = place();
  expect("#");
  const std::string_view name = word("an attribute");
  if (name == "flow.parameter.named" || name == "stream.parameter.named")
    return {Kind::Parameter, skip_brackets()};
  if (peek() == '<')
    return name.starts_with("stablehlo") || name.starts_with("chlo") || name.starts_with("linalg.")
               ? fields()
               : Attribute{Kind::Opaque, skip_brackets()};
  const auto alias = attribute_aliases_.find(name);
  if (alias == attribute_aliases_.end()) return {Kind::Opaque, name};
  spend(start, alias->second.second);
  return alias->second.first;
}

Attribute TermParser::named_attribute(bool may_have_type) {
  Attribute result{Kind::Word, accept("?") ? "?" : word("an attribute")};
  if (result.text == "array") {
    result.kind = Kind::List;
    expect("<");
    word("a type");
    accept(":");
    list_until(">", [&] { result.items.push_back({Kind::Word, word("a number")}); });
    return result;
  }
  const bool is_dense = result.text == "dense";
  if (peek() == '<' || (result.text == "loc" && peek() == '(')) {
    result.kind = is_dense                          ? Kind::Dense
                  : result.text == "dense_resource" ? Kind::Resource
                                                    : Kind::Opaque;
    result.text = skip_brackets();
  }
  if (!may_have_type || !accept(":")) return result;
  if (const char next = peek(); next != '-' && (next < '0' || next > '9')) {
    result.type = type();
    return result;
  }
  // A slice's start, limit and stride.
  Attribute range{Kind::List, "", "", {result}};
  do range.items.push_back({Kind::Word, word("a number")});
  while (accept(":"));
  return range;
}

Attribute TermParser::attribute(bool may_have_type) {
  Attribute result;
  nested([&] {
    switch (peek()) {
      case '[': result = list(); break;
      case '{': result = {Kind::Dictionary, "", "", dictionary()}; break;
      case '<': result = fields(); break;
      case '"': result = {Kind::Word, string()}; break;
      case '@': result = {Kind::Word, symbol()}; break;
      case '#':
        result = dialect_attribute();
        if (may_have_type && accept(":")) result.type = type();
        break;
      case '!': type(); break;
      case '(':
        result_types();
        expect("->");
        result.type = Type{Type::Kind::Tuple, "", DType::F32, {}, result_types()};
        break;
      default: result = sees("tensor") ? Attribute{.type = type()} : named_attribute(may_have_type);
    }
  });
  return result;
}

bool TermParser::accept_alias() {
  const char* start = place();
  const bool is_type = accept("!");
  if (!is_type && !accept("#")) return false;
  const std::string_view name = word("an alias's name");
  expect("=");
  const size_t before = expanded_;
  const auto size = [&] { return expanded_ - before + (end() - start); };
  if (is_type) {
    const Type meant = type();
    type_aliases_[{start, name.data() + name.size()}] = {meant, size()};
  } else {
    const Attribute meant = attribute(true);
    attribute_aliases_[name] = {meant, meant.items.empty() ? 1 : size()};
  }
  return true;
}

void TermParser::spend(const char* place, size_t characters) {
  constexpr size_t kLongestAlias = 1 << 12;
  if (characters > kLongestAlias)
    fail_at(place, fmt::format("the alias stands for more than {} characters", kLongestAlias));
  expanded_ += characters;
}

}  // namespace ingot::mlir
