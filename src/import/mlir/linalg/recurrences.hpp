// Tells from a body's text how its outputs depend on their earlier values.
#pragma once

#include <set>

#include "import/mlir/syntax.hpp"

namespace ingot::mlir {

/// out = combiner(out, term)
struct Fold {
  std::string_view combiner;
  std::string term;
};

/// out = key > best ? payload : out, where `best` is an output that keeps the greatest key so far.
/// So it is with an argmax.
struct Record {
  std::string key;
  std::string payload;
  int best;
  bool seeks_least;
  /// A NaN among the keys becomes the best, and nothing beats it. Otherwise it is passed over.
  bool stops_at_nan = false;
};

/// No term, key or payload depends on an output.
class Recurrences {
 public:
  /// The last arguments of the region are the outputs, and it yields as many values.
  Recurrences(const Region& body, int output_count);

  /// Whether no assertion depends on an output.
  bool is_harmless() const { return is_harmless_; }
  std::optional<Fold> fold(int output) const;
  std::optional<Record> record(int output) const;

 private:
  const Operation* source_of(const std::string& value) const;
  /// The Record that the output would be if its `best` were kept.
  std::optional<Record> selection(int output) const;

  std::vector<std::string> outputs_;
  std::vector<std::string> yielded_;
  std::map<std::string, const Operation*> sources_;
  /// The values that depend on an output.
  std::set<std::string> carried_;
  bool is_harmless_ = true;
};

/// Whether the region computes only with scalars, and has no loop.
bool suits_all_points(const Region& body);

}  // namespace ingot::mlir
