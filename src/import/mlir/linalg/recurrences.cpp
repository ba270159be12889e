#include "import/mlir/linalg/recurrences.hpp"

#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

/// Whether a strict comparison asks if its first operand is less, or else greater.
std::optional<bool> asks_if_less(const Operation& comparison) {
  const Attribute* given = comparison.find("predicate");
  if (!given || comparison.operands.size() != 2) return std::nullopt;
  const auto is = [&](std::string_view name, std::string_view own, std::string_view generic) {
    return comparison.name == name && (given->text == own || given->text == generic);
  };
  if (is("arith.cmpf", "olt", "4") || is("arith.cmpi", "slt", "2")) return true;
  if (is("arith.cmpf", "ogt", "2") || is("arith.cmpi", "sgt", "4")) return false;
  return std::nullopt;
}

}  // namespace

Recurrences::Recurrences(const Region& body, int output_count)
    : outputs_(transformed(part(body.arguments, body.arguments.size() - output_count),
                           [](const auto& x) { return x.first; })),
      yielded_(body.operations.back().operands),
      carried_(outputs_.begin(), outputs_.end()) {
  for (const Operation& operation : body.operations) {
    bool is_carried = false;
    bool asserts = false;
    const auto look = [&](const Operation& x) {
      asserts |= x.name == "cf.assert";
      for (const std::string& operand : x.operands) is_carried |= carried_.contains(operand);
    };
    look(operation);
    for (const Region& inner : operation.regions) for_each_operation(inner, look);
    is_harmless_ &= !(asserts && is_carried);
    for (const std::string& result : operation.results) {
      sources_[result] = &operation;
      if (is_carried) carried_.insert(result);
    }
  }
}

const Operation* Recurrences::source_of(const std::string& value) const {
  return sources_.contains(value) ? sources_.at(value) : nullptr;
}

std::optional<Fold> Recurrences::fold(int output) const {
  const Operation* last = source_of(yielded_[output]);
  if (!last || last->operands.size() != 2 || !contains(last->operands, outputs_[output]))
    return std::nullopt;
  const std::string& term = last->operands[last->operands[0] == outputs_[output] ? 1 : 0];
  return carried_.contains(term) ? std::nullopt : std::optional(Fold{last->name, term});
}

std::optional<Record> Recurrences::selection(int output) const {
  const Operation* last = source_of(yielded_[output]);
  if (!last || last->name != "arith.select" || last->operands[2] != outputs_[output] ||
      carried_.contains(last->operands[1]))
    return std::nullopt;
  const Operation* comparison = source_of(last->operands[0]);
  const std::optional<bool> is_less = comparison ? asks_if_less(*comparison) : std::nullopt;
  if (!is_less) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::string& key = comparison->operands[side];
    const auto best = std::ranges::find(outputs_, comparison->operands[1 - side]);
    if (best != outputs_.end() && !carried_.contains(key))
      return Record{key, last->operands[1], static_cast<int>(best - outputs_.begin()),
                    *is_less == (side == 0)};
  }
  return std::nullopt;
}

std::optional<Record> Recurrences::record(int output) const {
  std::optional<Record> found = selection(output);
  if (!found) return std::nullopt;
  if (const std::optional<Fold> kept = fold(found->best)) {
    found->stops_at_nan =
        kept->combiner == (found->seeks_least ? "arith.minimumf" : "arith.maximumf");
    const bool agrees = found->stops_at_nan ||
                        kept->combiner == (found->seeks_least ? "arith.minsi" : "arith.maxsi");
    return agrees && kept->term == found->key ? found : std::nullopt;
  }
  const std::optional<Record> kept = selection(found->best);
  const bool agrees = kept && kept->key == found->key && kept->payload == found->key &&
                      kept->best == found->best && kept->seeks_least == found->seeks_least;
  return agrees ? found : std::nullopt;
}

bool suits_all_points(const Region& body) {
  constexpr auto kQueries = std::to_array<std::string_view>(
      {"linalg.index", "tensor.dim", "tensor.extract", "cf.assert"});
  bool suits = true;
  for_each_operation(body, [&](const Operation& x) {
    const std::string_view dialect = x.name.substr(0, x.name.find('.'));
    const auto is_tensor = [](const Type& type) {
      return type.kind == Type::Kind::Tensor && !type.is_scalar;
    };
    const bool computes = dialect == "arith" || dialect == "math" || dialect == "complex" ||
                          dialect == "affine" || x.name == "scf.if";
    suits &= is_terminator(x.name) || contains(kQueries, x.name) || x.name == "arith.constant" ||
             (computes && std::ranges::none_of(joined(x.operand_types, x.result_types), is_tensor));
  });
  return suits;
}

}  // namespace ingot::mlir
