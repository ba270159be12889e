#include "micro/boards/json_field.hpp"

#include <charconv>
#include <set>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {

nlohmann::json parse_written_json(std::string_view text) {
  using Event = nlohmann::json::parse_event_t;
  // Copying and printing a value recurse.
  constexpr int kDeepest = 16;
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Event event, const nlohmann::json& value) {
    if (depth > kDeepest) fail("its values are nested more than {} deep", kDeepest);
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(value.get<std::string>()).second)
      fail("the field {} is given twice", quote(value.get<std::string>()));
    return true;
  };
  if (text.find('\0') != std::string_view::npos) fail("this is not JSON in UTF-8; save it as that");
  try {
    return nlohmann::json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    fail("this is not JSON: {}", printable(what.substr(what.find("] ") + 2)));
  }
}

void JsonField::refuse(std::string_view wanted) const {
  constexpr size_t kShownBytes = 60;
  const std::string shown = value_->dump();
  fail("{} is {}{}, and must be {}", path_.empty() ? "the file" : printable(path_),
       printable(shown.substr(0, kShownBytes)), shown.size() > kShownBytes ? "..." : "", wanted);
}

std::string JsonField::path_of(const std::string& key) const {
  return path_.empty() ? key : path_ + "." + key;
}

void JsonField::allow_only(const std::vector<std::string_view>& keys) const {
  for (const std::string& key : this->keys()) {
    if (!contains(keys, key) && find(key))
      fail("unknown field {}; the fields there are {}", quote(path_of(key)), fmt::join(keys, ", "));
  }
}

std::vector<std::string> JsonField::keys() const {
  if (!value_->is_object()) refuse("an object, in braces");
  std::vector<std::string> names;
  for (const auto& item : value_->items()) names.push_back(item.key());
  return names;
}

std::optional<JsonField> JsonField::find(const std::string& key) const {
  if (!value_->is_object()) refuse("an object, in braces");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return JsonField(*found, path_of(key));
}

JsonField JsonField::at(const std::string& key) const {
  const std::optional<JsonField> field = find(key);
  if (!field) fail("the field {} is missing", quote(path_of(key)));
  return *field;
}

std::vector<JsonField> JsonField::items() const {
  if (!value_->is_array()) refuse("a list, in brackets");
  std::vector<JsonField> fields;
  for (const nlohmann::json& item : *value_)
    fields.emplace_back(item, fmt::format("{}[{}]", path_, fields.size()));
  return fields;
}

bool JsonField::flag() const {
  if (!value_->is_boolean()) refuse("true or false");
  return *value_;
}

std::string JsonField::text() const {
  std::string own = is_text() ? value_->get<std::string>() : "";
  if (own.empty() || std::ranges::any_of(own, [](unsigned char c) { return c < ' '; }))
    refuse("a string of one line that isn't empty");
  return own;
}

std::string JsonField::name(std::string_view marks) const {
  constexpr size_t kLongest = 200;
  std::string own = text();
  const auto is_plain = [](unsigned char c) { return c < 0x80 && std::isalnum(c); };
  if (own.size() > kLongest || !is_plain(own[0]) ||
      !std::ranges::all_of(own, [&](char c) { return is_plain(c) || contains(marks, c); }))
    refuse(fmt::format("a name of letters, digits and {}, with a letter or a digit first",
                       fmt::join(marks, " ")));
  return own;
}

int JsonField::choice(const std::vector<std::string>& choices) const {
  const auto found = std::ranges::find(choices, is_text() ? value_->get<std::string>() : "");
  if (found == choices.end()) refuse(fmt::format("one of {}", fmt::join(choices, ", ")));
  return static_cast<int>(found - choices.begin());
}

uint32_t JsonField::whole_number(uint32_t least, uint32_t most) const {
  const std::string digits = is_text() ? value_->get<std::string>() : value_->dump();
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const char* end = digits.data() + digits.size();
  uint32_t number = 0;
  const auto [stop, error] =
      std::from_chars(digits.data() + (is_hex ? 2 : 0), end, number, is_hex ? 16 : 10);
  // An address that has lost its 0x must not pass for a decimal number.
  if (is_hex != is_text() || error != std::errc() || stop != end || number < least || number > most)
    refuse(fmt::format(R"(a whole number from {} to {}, written as 64 or "0x40")", least, most));
  return number;
}

double JsonField::number(double least, double most) const {
  if (!value_->is_number() || value_->get<double>() < least || value_->get<double>() > most)
    refuse(fmt::format("a number from {} to {}", least, most));
  return *value_;
}

}  // namespace ingot::micro
