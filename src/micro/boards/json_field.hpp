// Reading JSON that people write, with errors that name the field.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace ingot::micro {

/// It may have comments. A field that is given twice is a UserError.
nlohmann::json parse_written_json(std::string_view text);

/// A value, which must outlive this, and its path, such as "flash.start" or "setup[2]".
class JsonField {
 public:
  explicit JsonField(const nlohmann::json& value, std::string path = "")
      : value_(&value), path_(std::move(path)) {}

  /// Says "PATH is VALUE, and must be `wanted`".
  [[noreturn]] void refuse(std::string_view wanted) const;

  bool is_text() const { return value_->is_string(); }
  /// Refuses any other field, as it is probably misspelt.
  void allow_only(const std::vector<std::string_view>& keys) const;
  std::vector<std::string> keys() const;
  /// A field that is null counts as left out.
  std::optional<JsonField> find(const std::string& key) const;
  JsonField at(const std::string& key) const;
  std::vector<JsonField> items() const;

  bool flag() const;
  /// Not empty, and without control characters.
  std::string text() const;
  /// Letters, digits and `marks`, with a letter or a digit first.
  std::string name(std::string_view marks) const;
  /// The position of its text among these.
  int choice(const std::vector<std::string>& choices) const;
  /// JSON has no hexadecimal numbers, so a string such as "0x2000" serves too.
  uint32_t whole_number(uint32_t least = 0, uint32_t most = UINT32_MAX) const;
  double number(double least, double most) const;

 private:
  std::string path_of(const std::string& key) const;

  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace ingot::micro
