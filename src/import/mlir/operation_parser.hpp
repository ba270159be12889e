// Reading operations and their regions.
#pragma once

#include "import/mlir/term_parser.hpp"

namespace ingot::mlir {

using IsKnown = std::function<bool(std::string_view name)>;

class OperationParser : public TermParser {
 public:
  OperationParser(std::string_view text, const Lines& lines, const IsKnown& is_known)
      : TermParser(text, lines), is_known_(is_known) {}

  Operation operation();
  std::string value_name();
  /// Values with commas between them, up to `closer`.
  void read_operands(Operation& op, std::string_view closer);
  /// Values and numbers in square brackets. The values become operands, and in the attribute `key`
  /// each leaves a kDynamic.
  void read_mixed(Operation& op, std::string_view key);
  /// As in "%name: type".
  void read_argument(Region& region);
  /// In braces. Its label's arguments follow those that `region` has.
  void read_block(Region& region);
  void read_dictionary(Operation& op);
  /// Reads one if it comes next.
  void accept_dictionary(Operation& op);
  void read_attribute(Operation& op, std::string_view key);
  /// Without an arrow, the last types are the results'. An operation with none has its operands'.
  void read_types(Operation& op);
  /// An operand, a key with its value, a bare word, or several in brackets.
  void read_item(Operation& op, bool is_in_brackets);
  /// Items, a colon and types.
  void read_usual(Operation& op);
  /// What follows the regions in the generic form.
  void read_generic_end(Operation& op);

 private:
  void read_results(Operation& op);
  void read_generic(Operation& op);
  void read_properties(Operation& op);

  const IsKnown& is_known_;
  int64_t operation_count_ = 0;
};

}  // namespace ingot::mlir
