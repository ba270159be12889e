// Reading types and attributes.
#pragma once

#include "import/mlir/cursor.hpp"

namespace ingot::mlir {

class TermParser : public Cursor {
 public:
  using Cursor::Cursor;

  Type type();
  /// With the attributes after it.
  Type port_type();
  /// In brackets, or one alone. Each may have attributes.
  std::vector<Type> result_types();
  /// Where a colon can't start its operation's types, a number or a constant may have its own.
  Attribute attribute(bool may_have_type);
  std::vector<Attribute> dictionary();
  std::string_view symbol();
  void skip_location();
  /// As in "#name = ..." or "!name = ...".
  bool accept_alias();

 private:
  void read_tensor_type(Type& type);
  std::optional<DType> element_type();
  Attribute list();
  Attribute fields();
  Attribute named_attribute(bool may_have_type);
  Attribute dialect_attribute();
  /// An alias may be made of others, which could double its size at each step.
  void spend(const char* place, size_t characters);

  std::map<std::string_view, std::pair<Attribute, size_t>> attribute_aliases_;
  std::map<std::string_view, std::pair<Type, size_t>> type_aliases_;
  size_t expanded_ = 0;
};

}  // namespace ingot::mlir
