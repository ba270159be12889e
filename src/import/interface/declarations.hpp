// What a model says of itself, which can be read without importing it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ingot/dtype.hpp"

namespace ingot {

struct Declaration {
  std::string name;
  /// None for an input that is no tensor, or an output that leaves it out.
  std::optional<DType> dtype;
  /// A name is a size chosen at run time. It is empty if the model gives none.
  std::optional<std::vector<std::variant<int64_t, std::string>>> shape;
};

struct Metadata {
  std::string producer_name;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;
};

struct Declarations {
  /// Those that a call must give.
  std::vector<Declaration> inputs;
  /// Those that have a default.
  std::vector<Declaration> optional_inputs;
  std::vector<Declaration> outputs;
  Metadata metadata;
};

}  // namespace ingot
