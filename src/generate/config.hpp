// A model's settings, under the names that Hugging Face's config.json gives them.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "base/check.hpp"
#include "base/text.hpp"
#include "formats/gguf.hpp"

namespace ingot::generate {

/// A null counts as missing, and a value of the wrong kind is a UserError that names its key.
class Config {
 public:
  explicit Config(nlohmann::json json) : json_(std::move(json)) {}
  static Config of_folder(const std::filesystem::path& folder);
  static Config of_gguf(const Gguf& file);

  bool has(const std::string& key) const { return json_.contains(key) && !json_[key].is_null(); }

  template <typename T>
  T get(const std::string& key, std::optional<T> otherwise = std::nullopt) const {
    if (!has(key) && !otherwise) fail("its configuration lacks {}", quote(key));
    try {
      return has(key) ? json_[key].get<T>() : *otherwise;
    } catch (const nlohmann::json::exception&) {
      fail("in its configuration, {} can't be of the type {}", quote(key), json_[key].type_name());
    }
  }
  /// A whole number above 0.
  int64_t count(const std::string& key, std::optional<int64_t> otherwise = std::nullopt) const;
  /// A finite number above 0.
  double positive(const std::string& key, std::optional<double> otherwise = std::nullopt) const;

  /// The object under a key, which is empty if there is none.
  Config operator[](const std::string& key) const;
  /// With those of `defaults` whose keys it lacks.
  Config over(const Config& defaults) const;

 private:
  nlohmann::json json_;
};

}  // namespace ingot::generate
