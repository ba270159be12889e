// Floats that are a function of one byte each, and so have only 256 values.
#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.hpp"

namespace ingot::fixed_point {

/// The value `entries[bytes]`. The entries are a constant, in the order of the bytes' bits.
struct Table {
  Value bytes;
  Value entries;
};

Value look_up(Value entries, Value bytes);

/// Finds the tables of a graph's values. It adds their entries to that graph.
class Tables {
 public:
  const std::optional<Table>& of(Value x);

 private:
  std::optional<Table> derive(const Node& node);

  std::unordered_map<Value, std::optional<Table>> tables_;
};

}  // namespace ingot::fixed_point
