#include "import/mlir/syntax.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ingot::mlir {
namespace {

const Attribute* read_among(const std::vector<Attribute>& attributes, std::string_view key) {
  const auto found = std::ranges::find(attributes, key, &Attribute::name);
  if (found == attributes.end()) return nullptr;
  found->is_read = true;
  return &*found;
}

}  // namespace

const Attribute* Operation::find(std::string_view key) const {
  if (const Attribute* own = read_among(attributes, key)) return own;
  for (const Attribute& outer : attributes) {
    if (const Attribute* inner = read_among(outer.items, key)) return inner;
  }
  return nullptr;
}

std::string_view Operation::word(size_t position) const {
  for (const Attribute& x : attributes) {
    if (x.name.empty() && x.kind == Attribute::Kind::Word && position-- == 0) return x.text;
  }
  return "";
}

std::string_view Operation::callee() const {
  for (const char* key : {"callee", "call_target_name", "decomposition"}) {
    if (const Attribute* own = read_among(attributes, key)) return own->text;
  }
  return word(0);
}

bool is_terminator(std::string_view name) {
  return name.ends_with(".return") || name.ends_with(".yield") || name == "scf.condition";
}

Lines::Lines(std::string_view text) : starts_{text.data()} {
  for (size_t end = 0; (end = text.find('\n', end)) != std::string_view::npos;)
    starts_.push_back(text.data() + ++end);
}

std::pair<size_t, size_t> Lines::locate(const char* place) const {
  const size_t line = std::ranges::upper_bound(starts_, place) - starts_.begin();
  return {line, place - starts_[line - 1] + 1};
}

std::string Lines::describe(const char* place) const {
  const auto [line, column] = locate(place);
  return fmt::format("line {}, column {}", line, column);
}

void Lines::fail_at(const char* place, std::string_view message, Cause cause) const {
  throw Located(fmt::format("{}: {}", describe(place), message), cause);
}

}  // namespace ingot::mlir
