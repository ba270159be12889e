// What a core's own instructions add to portable C.
#pragma once

#include <span>
#include <string>

#include "loops/ir.hpp"

namespace ingot::emit::c {

/// The registers so far of a function that is being written.
class Operands {
 public:
  virtual ~Operands() = default;

  virtual loops::Type type_of(loops::RegisterId id) const = 0;
  virtual const std::string& lane(loops::RegisterId id, int lane = 0) const = 0;
  /// The variable that holds all its lanes, if its type has a holder.
  virtual std::string whole(loops::RegisterId id) const = 0;
  virtual const loops::Statement& definition(loops::RegisterId id) const = 0;
  virtual std::string pointer(const loops::Address& at) const = 0;

  /// The name of the scalar that all its lanes are, or empty.
  std::string uniform(loops::RegisterId id) const {
    for (int i = 1; i < type_of(id).lanes; ++i) {
      if (lane(id, i) != lane(id)) return "";
    }
    return lane(id);
  }
  /// The operands of its definition, if that is `op`.
  std::span<const loops::RegisterId> operands_of(ScalarOp op, loops::RegisterId id) const {
    const auto* compute = std::get_if<loops::Compute>(&definition(id).action);
    return compute && compute->op == op ? compute->operands : std::span<const loops::RegisterId>();
  }
};

/// A register whose type has a holder exists both whole and lane by lane, and whichever form is not
/// used is dropped. So a set need only cover what is worth it: the rest goes by lanes.
struct InstructionSet {
  /// A condition for the preprocessor, and what a file must start with.
  std::string_view is_present;
  std::string_view preamble;
  /// The C type that holds all lanes, or empty.
  std::string (*holder)(loops::Type);
  /// The alignment in bytes that loading or storing a holder needs. Elsewhere, lanes move alone.
  int (*alignment)(loops::Type);
  std::string (*extract)(loops::Type, const std::string& whole, int lane);
  std::string (*assemble)(const Operands&, loops::RegisterId);
  /// An expression for all of a statement's result, or empty. A load's mask is no concern of it.
  std::string (*value)(const Operands&, const loops::Statement&);
  /// A statement, or empty.
  std::string (*store)(const Operands&, const std::string& pointer, loops::RegisterId value);
  /// If the compiler doesn't see all that a whole load or store touches, a statement across which
  /// it moves no access to memory.
  std::string_view fence = {};
};

/// Cortex-M4 and M7: pairs of int16 in a word.
extern const InstructionSet kDsp;
/// Cortex-M55 and M85: vectors of 16 bytes.
extern const InstructionSet kHelium;

}  // namespace ingot::emit::c
