// Byte-pair encoding, as a tokenizer.json describes it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace llama {

/// It takes the kinds that work on bytes, as those of GPT-2, SmolLM2 and Llama 3, and refuses
/// others.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& path);
  ~Tokenizer();

  /// Adds no tokens of its own.
  std::vector<int64_t> encode(std::string_view text) const;
  /// Its bytes, which may be a part of a character.
  std::string_view decode(int64_t token) const;

 private:
  class Pattern;

  void encode_word(std::string_view word, std::vector<int64_t>& tokens) const;
  void encode_plain(std::string_view text, size_t level, std::vector<int64_t>& tokens) const;

  std::vector<std::string> texts_;
  std::unordered_map<std::string, int64_t> tokens_;
  std::unordered_map<std::string, int64_t> added_;
  /// By the two parts, with the length of the first before them.
  std::unordered_map<std::string, size_t> merge_ranks_;
  bool takes_whole_words_ = false;
  /// Each cuts the pieces that the one before left.
  std::vector<std::unique_ptr<Pattern>> patterns_;
};

}  // namespace llama
