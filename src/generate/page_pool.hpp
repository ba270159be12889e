// Who uses each page of the KV cache, and which prefix of a text it holds. A page that no one uses
// keeps its prefix until it is needed for another.
#pragma once

#include <array>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "ingot/generate.hpp"
#include "ops/attention/paged_attention.hpp"

namespace ingot::generate {

/// The pages of one sequence.
struct PageTable {
  std::vector<int32_t> pages;
  /// So many of them are full, and known by their tokens.
  size_t published = 0;
  /// The number of the prefix that those hold.
  uint64_t prefix = 0;
};

class PagePool {
 public:
  explicit PagePool(int64_t count) : pages_(count), free_(count) {}

  static int64_t pages_for(int64_t tokens) { return (tokens + kPageTokens - 1) / kPageTokens; }

  int64_t size() const { return pages_.size(); }
  /// Those that no one uses.
  int64_t free() const { return free_; }

  /// Starts a table with the pages that hold the longest prefix of some tokens.
  PageTable find(std::span<const Token> tokens);
  /// Makes room for so many tokens, if that leaves `spare` pages.
  bool grow(PageTable& table, int64_t tokens, int64_t spare = 0);
  /// Lets others find the full pages among those that hold these tokens.
  void publish(PageTable& table, std::span<const Token> tokens);
  void release(PageTable& table);

 private:
  /// The prefix before a page, and the page's own tokens. No hash stands in for them, so one text
  /// can never get another's keys.
  using Key = std::pair<uint64_t, std::array<Token, kPageTokens>>;
  using Published = std::map<Key, int32_t>;

  struct Page {
    int users = 0;
    /// The number of the prefix that ends with it, or 0.
    uint64_t prefix = 0;
    Published::iterator entry;
    std::list<int32_t>::iterator place;
  };

  static Key next_key(const PageTable& table, std::span<const Token> tokens);
  int32_t take();

  std::vector<Page> pages_;
  int64_t free_;
  /// The pages from here on have never been used, and so may have no memory yet.
  int32_t untouched_ = 0;
  std::vector<int32_t> empty_;
  /// Those that hold a prefix and have no user, from the one that was used longest ago.
  std::list<int32_t> idle_;
  Published published_;
  uint64_t prefixes_ = 0;
};

}  // namespace ingot::generate
