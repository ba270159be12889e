// What a core's own instructions add to portable C.
#pragma once

#include <span>
#include <string>

#include "emit/c/lines.hpp"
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
  /// What all its lanes are known to be.
  std::optional<Scalar> known(loops::RegisterId id) const {
    const auto& action = definition(id).action;
    if (const auto* shuffle = std::get_if<loops::Shuffle>(&action))
      return shuffle->second ? std::nullopt : known(shuffle->source);
    const auto* literal = std::get_if<loops::Literal>(&action);
    return literal ? std::optional(literal->value) : std::nullopt;
  }
  std::optional<int64_t> known_integer(loops::RegisterId id) const {
    const std::optional<Scalar> x = known(id);
    return x && is_integer(x->dtype()) ? std::optional(x->to_int()) : std::nullopt;
  }
  /// The operands of its definition, if that is `op`.
  std::span<const loops::RegisterId> operands_of(ScalarOp op, loops::RegisterId id) const {
    const auto* compute = std::get_if<loops::Compute>(&definition(id).action);
    return compute && compute->op == op ? compute->operands : std::span<const loops::RegisterId>();
  }
};

/// min(max(source, low), high), where the bounds are those of an integer type of `bits`.
struct Saturation {
  static std::optional<Saturation> of(const Operands& x, loops::RegisterId id);

  loops::RegisterId source;
  int bits;
  bool is_signed;
};

/// A register whose type has a holder exists both whole and lane by lane, and whichever form is not
/// used is dropped. So a set need only cover what is worth it: the rest goes by lanes.
struct InstructionSet {
  /// A condition for the preprocessor, and what a file must start with.
  std::string_view is_present;
  std::string_view preamble;
  /// The C type that holds all lanes, or empty.
  std::string (*holder)(loops::Type);
  std::string (*extract)(loops::Type, const std::string& whole, int lane);
  std::string (*assemble)(const Operands&, loops::RegisterId);
  /// An expression for all of a statement's result, or empty. A load's mask is no concern of it.
  std::string (*value)(const Operands&, const loops::Statement&);
  /// The same for one lane of an operation's result. It may be null.
  std::string (*lane)(const Operands&, loops::RegisterId, int lane);
  /// A statement, or empty.
  std::string (*store)(const Operands&, const std::string& pointer, loops::RegisterId value);
  /// Writes statements that assign a product's lanes to the variables `sums`. Its steps are fixed.
  void (*multiply_panel)(const Operands&, const loops::PanelProduct&,
                         const std::vector<std::string>& sums, Lines& out);
  /// If the compiler doesn't see all that a whole load or store touches, a statement across which
  /// it moves no access to memory.
  std::string_view fence = {};
};

/// Cortex-M4 and M7: pairs of int16 in a word.
extern const InstructionSet kDsp;
/// Cortex-M55 and M85: vectors of 16 bytes.
extern const InstructionSet kHelium;

}  // namespace ingot::emit::c
