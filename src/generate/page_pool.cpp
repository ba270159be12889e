#include "generate/page_pool.hpp"

#include <algorithm>

namespace ingot::generate {

PagePool::Key PagePool::next_key(const PageTable& table, std::span<const Token> tokens) {
  Key key{table.prefix, {}};
  std::ranges::copy(tokens.subspan(table.published * kPageTokens, kPageTokens), key.second.begin());
  return key;
}

PageTable PagePool::find(std::span<const Token> tokens) {
  PageTable table;
  for (; table.published < tokens.size() / kPageTokens; ++table.published) {
    const auto found = published_.find(next_key(table, tokens));
    if (found == published_.end()) break;
    Page& page = pages_[found->second];
    if (page.users++ == 0) {
      idle_.erase(page.place);
      --free_;
    }
    table.pages.push_back(found->second);
    table.prefix = page.prefix;
  }
  return table;
}

int32_t PagePool::take() {
  if (!empty_.empty()) {
    const int32_t number = empty_.back();
    empty_.pop_back();
    return number;
  }
  if (untouched_ < size()) return untouched_++;
  const int32_t number = idle_.front();
  idle_.pop_front();
  published_.erase(pages_[number].entry);
  pages_[number].prefix = 0;
  return number;
}

bool PagePool::grow(PageTable& table, int64_t tokens, int64_t spare) {
  const int64_t more = pages_for(tokens) - std::ssize(table.pages);
  if (more > 0 && more + spare > free_) return false;
  for (int64_t i = 0; i < more; ++i, --free_) pages_[table.pages.emplace_back(take())].users = 1;
  return true;
}

void PagePool::publish(PageTable& table, std::span<const Token> tokens) {
  for (; table.published < tokens.size() / kPageTokens; ++table.published) {
    const auto [entry, is_new] =
        published_.emplace(next_key(table, tokens), table.pages[table.published]);
    Page& page = pages_[entry->second];
    if (is_new) {
      page.prefix = ++prefixes_;
      page.entry = entry;
    }
    table.prefix = page.prefix;
  }
}

void PagePool::release(PageTable& table) {
  // The last come first, so that a text is forgotten from its end.
  for (auto number = table.pages.rbegin(); number != table.pages.rend(); ++number) {
    Page& page = pages_[*number];
    if (--page.users > 0) continue;
    ++free_;
    if (page.prefix == 0) {
      empty_.push_back(*number);
    } else {
      page.place = idle_.insert(idle_.end(), *number);
    }
  }
  table = {};
}

}  // namespace ingot::generate
