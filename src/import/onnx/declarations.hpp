// What a model says of itself, which can be read without importing it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "import/onnx/proto.hpp"
#include "ingot/dtype.hpp"

namespace ingot::onnx {

struct Declaration {
  std::string name;
  /// Only an output may leave it out.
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
  /// Those that have an initialiser as their default.
  std::vector<Declaration> optional_inputs;
  std::vector<Declaration> outputs;
  Metadata metadata;
};

/// The model must have a graph.
Declarations read_declarations(const ModelProto& model);

/// The locations of the model's external data, wherever in it the tensors are.
std::set<std::string_view> external_locations(const ModelProto& model);

}  // namespace ingot::onnx
