// The few operations on short vectors that shapes and operand lists need all the time.
#pragma once

#include <algorithm>
#include <iterator>
#include <numeric>
#include <type_traits>
#include <vector>

namespace ingot {

template <typename Range, typename Function>
auto transformed(const Range& items, const Function& function) {
  std::vector<std::decay_t<decltype(function(*std::begin(items)))>> result;
  result.reserve(std::size(items));
  for (const auto& item : items) result.push_back(function(item));
  return result;
}

template <typename T, typename... Rest>
std::vector<T> joined(std::vector<T> first, const Rest&... rest) {
  (first.insert(first.end(), std::begin(rest), std::end(rest)), ...);
  return first;
}

/// The items from `begin` up to `end`, or to the last.
template <typename T>
std::vector<T> part(const std::vector<T>& items, size_t begin, size_t end = ~size_t{0}) {
  return {items.begin() + begin, items.begin() + std::min(end, items.size())};
}

/// The items at these positions.
template <typename T>
std::vector<T> picked(const std::vector<T>& items, const std::vector<int>& positions) {
  return transformed(positions, [&](int position) { return items[position]; });
}

/// `begin`, `begin` + 1 ... `end` - 1.
inline std::vector<int> sequence(int begin, int end) {
  std::vector<int> result(std::max(end - begin, 0));
  std::iota(result.begin(), result.end(), begin);
  return result;
}

template <typename Range, typename T>
bool contains(const Range& items, const T& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace ingot
