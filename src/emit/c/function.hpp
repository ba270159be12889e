// A function of the loop IR as C, statement by statement. Each lane of a vector is a variable.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <unordered_map>

#include "emit/c/expressions.hpp"
#include "emit/c/instructions.hpp"
#include "emit/c/lines.hpp"
#include "loops/program.hpp"

namespace ingot::emit::c {

/// A subclass says where memory is, and how kernels are launched.
class FunctionWriter : protected Operands {
 protected:
  FunctionWriter(const loops::Function& source, const loops::Program& program, DType index_type,
                 const InstructionSet* instructions = nullptr);

  /// Declares the locals, and writes the statements and the closing brace. Returns all of `out_`.
  std::string finish();
  /// The same without the return and the brace.
  void write_body();

  /// A pointer to the elements of an Argument, a Scratch, a Shared or a Slot.
  virtual std::string base_of(loops::BufferId buffer) const = 0;
  /// Writes one of the statements that only a program's `run` has, or only a GPU's kernels.
  virtual void write_call(const loops::Statement& statement) = 0;
  /// Goes before the type of a buffer's elements.
  virtual std::string_view qualifier_of(loops::BufferId /*buffer*/) const { return ""; }
  /// Where a language differs from C99.
  virtual std::string spell(Scalar value) const { return literal(value); }
  virtual std::string spell(ScalarOp op, DType from, DType to,
                            const std::vector<std::string>& operands) const {
    return (source_.is_reproducible ? reproducible_operation : operation)(op, from, to, operands);
  }
  virtual std::string raise(int fault) const { return "return " + std::to_string(fault) + ";"; }
  /// Where a language has a better way than lane by lane: an expression for each lane of the
  /// result, or none.
  virtual std::vector<std::string> define_at_once(const loops::Statement& /*statement*/) {
    return {};
  }
  /// The same for a store. It tells whether it has written one.
  virtual bool store_at_once(const loops::Store& /*store*/) { return false; }
  virtual std::string index(const Atom& atom) const;
  /// What an index variable is set to.
  virtual std::string value_for(const Sym& /*variable*/, const std::string& x) const { return x; }

  std::string index(const Sym& x) const;
  std::string pointer(const loops::Address& at) const override { return "&" + element(at); }

  const loops::Function& source_;
  const loops::Program& program_;
  Lines out_;

 private:
  loops::Type type_of(loops::RegisterId id) const override { return source_.registers[id]; }
  const std::string& lane(loops::RegisterId id, int lane = 0) const override {
    return names_[id][lane];
  }
  std::string whole(loops::RegisterId id) const override { return "v" + std::to_string(id); }
  const loops::Statement& definition(loops::RegisterId id) const override {
    return *definitions_[id];
  }

  const std::string& name_of(loops::RegisterId id, int lane = 0) const {
    return names_[id][names_[id].size() == 1 ? 0 : lane];
  }
  bool is_scattered(const loops::Address& at) const {
    return at.displacement && names_[*at.displacement].size() > 1;
  }
  std::string element(const loops::Address& at, int lane = 0) const;
  std::string element_as(DType type, const loops::Address& at, int lane) const;

  std::string holder_of(loops::Type type) const;
  bool is_held_whole(loops::BufferId id) const;
  bool moves_whole(const loops::Address& at, loops::Type type) const;
  std::string whole_value(const loops::Statement& statement) const;
  bool needs_fences(const loops::Statement& statement) const;

  void write(const loops::Block& block);
  void perform(const loops::Statement& statement);
  void define(const loops::Statement& statement);
  void define(loops::RegisterId id, const loops::PanelProduct& product);
  std::string lane_of(const loops::Statement& statement, int lane) const;
  void write(const loops::Store& store);
  void bind(const Sym& variable, const std::string& value);
  const std::string& new_variable(const Sym& variable);
  void write_in(const std::string& head, const loops::Block& body);

  std::string index_type_;
  const InstructionSet* instructions_;
  /// Of each register's lanes.
  std::vector<std::vector<std::string>> names_;
  std::vector<const loops::Statement*> definitions_;
  std::unordered_map<const Atom*, std::string> variables_;
  int variable_count_ = 0;
  std::set<loops::BufferId> loaded_;
  std::set<loops::BufferId> stored_;
};

}  // namespace ingot::emit::c
