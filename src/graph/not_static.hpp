// Asking for what a model leaves open, but a compile must know. A caller that has the inputs can
// compile again for them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <set>
#include "graph/graph.hpp"
#include "ingot/error.hpp"

namespace ingot {

/// A rank, an axis or the like depends on the inputs.
class NotStatic : public UserError {
 public:
  explicit NotStatic(std::string message, std::vector<std::string> inputs = {})
      : UserError(std::move(message)), inputs(std::move(inputs)) {}

  /// The inputs whose elements must be known. With none, it is the inputs' shapes.
  std::vector<std::string> inputs;
};

/// In the message of a requirement that the compile only assumed, so as to keep sizes open.
inline constexpr std::string_view kFixSizesAdvice = "compile for these sizes with --input-shapes";

/// Ends the message of a requirement that checks a guess. Guesses are numbered as the importer
/// meets them, and a compile that is told that one was wrong takes the other way.
std::string advice_on_guess(int number);
/// The number in such a message.
std::optional<int> failed_guess(std::string_view message);

/// Throws a NotStatic that says how to make `what` known. Without inputs, it depends on sizes.
[[noreturn]] void fail_not_static(std::string_view what, const std::set<std::string>& inputs);

/// What some values and sizes are computed from.
struct Sources {
  /// Positions among the graph's inputs.
  std::set<int> inputs;
  /// The dimensions that no node of the graph binds.
  Shape sizes;
};
Sources sources_of(const Graph& graph, const Values& values, const Shape& sizes = {});

}  // namespace ingot
