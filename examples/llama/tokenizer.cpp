#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <simdjson.h>

#include <queue>

#include "ingot/error.hpp"

namespace llama {
namespace {

using json = simdjson::dom::element;

constexpr const char* kWordsOfGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(const std::string& what) {
  throw ingot::UserError("the tokenizer has " + what + ", which this example lacks");
}

/// The file writes a byte that can't be seen as a character from U+0100 on.
std::string bytes_of(std::string_view written) {
  static const std::string hidden = [] {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) {
      if (byte <= ' ' || (byte >= 127 && byte <= 160) || byte == 173)
        bytes += static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (size_t i = 0; i < written.size(); ++i) {
    size_t code = static_cast<unsigned char>(written[i]);
    if (code >= 0xc0 && i + 1 < written.size()) code = (code & 31) << 6 | (written[++i] & 63);
    bytes += code < 256 ? static_cast<char>(code) : hidden[(code - 256) % hidden.size()];
  }
  return bytes;
}

std::string key_of(std::string_view both, size_t first_length) {
  return std::to_string(first_length).append(" ").append(both);
}

/// A member that is missing or null gives `otherwise`.
template <typename T>
T member_or(json object, std::string_view name, T otherwise) {
  return object[name].error() || object[name].is_null() ? otherwise : T(object[name]);
}

void list_patterns(json step, std::vector<std::string>& patterns, bool& works_on_bytes) {
  const std::string_view type = step["type"];
  if (type == "Sequence") {
    for (const json inner : step["pretokenizers"]) list_patterns(inner, patterns, works_on_bytes);
  } else if (type == "Digits") {
    patterns.emplace_back(bool(step["individual_digits"]) ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split" && std::string_view(step["behavior"]) == "Isolated" &&
             step["pattern"]["Regex"].is_string()) {
    patterns.emplace_back(std::string_view(step["pattern"]["Regex"]));
  } else if (type == "ByteLevel" && !member_or(step, "add_prefix_space", false)) {
    works_on_bytes = true;
    if (member_or(step, "use_regex", true)) patterns.emplace_back(kWordsOfGpt2);
  } else {
    refuse("the step " + simdjson::minify(step));
  }
}

}  // namespace

class Tokenizer::Pattern {
 public:
  explicit Pattern(const std::string& source) {
    int error = 0;
    size_t place = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                              PCRE2_UTF | PCRE2_UCP, &error, &place, nullptr));
    if (!code_) refuse("the pattern " + source);
  }

  /// The matches, and what lies between them.
  std::vector<std::string_view> cut(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    std::vector<std::string_view> pieces;
    for (size_t at = 0; at < text.size();) {
      const int status =
          pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                      PCRE2_NOTEMPTY | (at > 0 ? PCRE2_NO_UTF_CHECK : 0), match.get(), nullptr);
      if (status < PCRE2_ERROR_NOMATCH) throw ingot::UserError("the text is not UTF-8");
      const size_t* found = pcre2_get_ovector_pointer(match.get());
      for (const size_t end :
           {status < 0 ? text.size() : found[0], status < 0 ? text.size() : found[1]}) {
        if (end > at) pieces.push_back(text.substr(at, end - at));
        at = end;
      }
    }
    return pieces;
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  simdjson::dom::parser parser;
  json file;
  if (parser.load(path.string()).get(file))
    throw ingot::UserError(path.string() + " is missing, or is not JSON");
  const json model = file["model"];
  if (member_or<std::string_view>(model, "type", "BPE") != "BPE" ||
      file["normalizer"].is_object() || !file["pre_tokenizer"].is_object())
    refuse("a normaliser, or another model than BPE");
  std::vector<std::string> patterns;
  bool works_on_bytes = false;
  list_patterns(file["pre_tokenizer"], patterns, works_on_bytes);
  if (!works_on_bytes) refuse("tokens of characters");
  for (const std::string& pattern : patterns)
    patterns_.push_back(std::make_unique<Pattern>(pattern));
  takes_whole_words_ = member_or(model, "ignore_merges", false);

  const simdjson::dom::object vocabulary = model["vocab"];
  const simdjson::dom::array added = file["added_tokens"];
  const simdjson::dom::array merges = model["merges"];
  texts_.resize(vocabulary.size() + added.size());
  tokens_.reserve(vocabulary.size());
  merge_ranks_.reserve(merges.size());
  for (const auto [text, token] : vocabulary) tokens_[texts_.at(token) = bytes_of(text)] = token;
  for (const json entry : added)
    added_[texts_.at(entry["id"]) = std::string_view(entry["content"])] = entry["id"];
  added_.erase("");
  for (size_t rank = 0; const json merge : merges) {
    const std::string_view text = merge.is_string() ? merge : merge.at(0).value();
    const std::string first = bytes_of(text.substr(0, text.find(' ')));
    const std::string second = bytes_of(merge.is_string() ? text.substr(text.find(' ') + 1)
                                                          : std::string_view(merge.at(1)));
    merge_ranks_.emplace(key_of(first + second, first.size()), rank++);
  }
}

Tokenizer::~Tokenizer() = default;

std::string_view Tokenizer::decode(int64_t token) const {
  return token < std::ssize(texts_) ? std::string_view(texts_[token]) : "";
}

void Tokenizer::encode_word(std::string_view word, std::vector<int64_t>& tokens) const {
  if (takes_whole_words_ && tokens_.contains(std::string(word)))
    return tokens.push_back(tokens_.at(std::string(word)));
  // Where the part that starts at each byte ends, or 0, and where the part before it starts.
  std::vector<size_t> end(word.size());
  std::vector<size_t> previous(word.size() + 1);
  using Merge = std::array<size_t, 3>;  // Its rank, start and end.
  std::priority_queue<Merge, std::vector<Merge>, std::greater<>> merges;
  const auto offer = [&](size_t start) {
    if (end[start] == word.size()) return;
    const auto rank =
        merge_ranks_.find(key_of(word.substr(start, end[end[start]] - start), end[start] - start));
    if (rank != merge_ranks_.end()) merges.push({rank->second, start, end[end[start]]});
  };
  for (size_t i = 0; i < word.size(); ++i) previous[end[i] = i + 1] = i;
  for (size_t i = 0; i < word.size(); ++i) offer(i);
  while (!merges.empty()) {
    const auto [rank, start, stop] = merges.top();
    merges.pop();
    if (end[start] == 0 || end[start] == word.size() || end[end[start]] != stop) continue;
    end[std::exchange(end[start], stop)] = 0;
    previous[stop] = start;
    offer(start);
    if (start > 0) offer(previous[start]);
  }
  for (size_t start = 0; start < word.size(); start = end[start]) {
    // A vocabulary may lack some control characters.
    const auto token = tokens_.find(std::string(word.substr(start, end[start] - start)));
    if (token != tokens_.end()) tokens.push_back(token->second);
  }
}

void Tokenizer::encode_plain(std::string_view text, size_t level,
                             std::vector<int64_t>& tokens) const {
  if (level == patterns_.size()) return encode_word(text, tokens);
  for (const std::string_view piece : patterns_[level]->cut(text))
    encode_plain(piece, level + 1, tokens);
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int64_t> tokens;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    std::string_view longest;
    for (const auto& [added, token] : added_) {
      if (added.size() > longest.size() && text.substr(at).starts_with(added)) longest = added;
    }
    if (longest.empty()) {
      ++at;
      continue;
    }
    encode_plain(text.substr(start, at - start), 0, tokens);
    tokens.push_back(added_.at(std::string(longest)));
    start = at += longest.size();
  }
  encode_plain(text.substr(start), 0, tokens);
  return tokens;
}

}  // namespace llama
