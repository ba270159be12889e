#include "schedule/evaluator.hpp"

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "ops/fallback.hpp"
#include "ops/optional_copy.hpp"

namespace ingot::schedule {

using loops::Register;
using loops::Registers;
using plan::at_position;

namespace {

bool is_plain_view(Value x) {
  return x.node().as<prim::View>() && !x.node().as<prim::View>()->fill;
}

}  // namespace

loops::Formula Tracer::operator()(const std::function<Registers(Evaluator&)>& body) const {
  return loops::Formula::trace([&](loops::Builder& b) {
    Evaluator evaluator(b, stage, stages, scope);
    return body(evaluator);
  });
}

std::vector<loops::Formula> Tracer::operands() const {
  return transformed(sequence(0, stage.anchor->operands.size()), [&](int operand) {
    return (*this)([&](Evaluator& e) { return Registers{e.anchor_operand(operand)}; });
  });
}

std::vector<loops::Formula> Tracer::operands_of_product() const {
  const Values& all = stage.anchor->operands;
  return transformed(sequence(0, all.size()), [&](int operand) {
    return (*this)([&](Evaluator& e) {
      const Register x = e.anchor_operand(operand);
      const std::array types{all[operand].dtype()};
      if (all[0].dtype() != DType::F32 || !is_narrow_float(types[0])) return Registers{x};
      // Only a core with an instruction for this cast is given float16 weights.
      if (types[0] == DType::F16) return Registers{cast(bitcast(x, DType::F16), DType::F32)};
      return Registers{loops::lower(ScalarOp::Cast, DType::F32, types, {x})};
    });
  });
}

Formulas Tracer::finished(Formulas formulas) const {
  if (stage.anchor && formulas.identity.empty())
    formulas.identity = {Scalar(stage.anchor->types[0].dtype, 0)};
  formulas.finish = (*this)([&](Evaluator& e) {
    e.finish(e.parameters(formulas.identity));
    return Registers{};
  });
  return formulas;
}

Evaluator::Evaluator(loops::Builder& b, const Stage& stage, const Stages& stages,
                     const KernelScope& scope)
    : b_(b),
      stage_(stage),
      stages_(stages),
      scope_(scope),
      always_(b.literal({DType::Bool, true})) {}

Registers Evaluator::parameters(const std::vector<Scalar>& like) {
  return transformed(like, [&](Scalar x) {
    return b_.parameter(parameter_count_++, loops::holder_of(x.dtype()));
  });
}

Register Evaluator::anchor_operand(int operand) {
  return element(stage_.anchor->operands[operand], stage_.kind->operand_index(stage_, operand),
                 always_);
}

Register Evaluator::operand_after_absorbed() {
  if (stage_.absorbed) absorbed_result_ = parameters({Scalar(DType::F32, 0)})[0];
  return anchor_operand(0);
}

Register Evaluator::absorbed_operand(int operand) {
  return element(stage_.absorbed->operands[operand], absorbed_operand_index(stage_, operand),
                 always_);
}

Registers Evaluator::combine(const Registers& accumulators, const Registers& elements) {
  if (const auto* reduce = stage_.fold()) {
    return call(reduce->combiner, joined(accumulators, elements), *stage_.anchor, always_);
  }
  const Register sum = accumulators[0];
  if (elements.size() == 1) return {sum + elements[0]};
  const auto factor = [&](int i) {
    const std::array types{stage_.anchor->operands[i].dtype()};
    return is_half(types[0])
               ? loops::lower(ScalarOp::Cast, sum.dtype(), types, {elements[i]}, scope_.is_for_gpu)
               : cast(elements[i], sum.dtype());
  };
  const Register first = factor(0);
  return {fma(first, factor(1), sum)};
}

Registers Evaluator::call(const ScalarFunction& function) {
  return call(
      function,
      parameters(transformed(function.parameters, [](DType type) { return Scalar(type, 0); })),
      *stage_.anchor, always_);
}

void Evaluator::scatter(const prim::Scatter& scatter) {
  const Node& node = *stage_.anchor;
  const Value result(&node, 0);
  const loops::Address address =
      locate(result, scatter.index, node, 2, variables_of(stage_.axes), always_);
  const Register old = b_.load(address, {loops::holder_of(result.dtype())});
  b_.store(address, call(scatter.combiner, {old, anchor_operand(1)}, node, always_)[0]);
}

Register Evaluator::target_of(const prim::Scatter& scatter) {
  const Node& node = *stage_.anchor;
  const loops::Address address =
      locate({&node, 0}, scatter.index, node, 2, variables_of(stage_.axes), always_);
  return b_.evaluate(address.offset) + Register(&b_, address.displacement.value());
}

void Evaluator::finish(const Registers& accumulators) {
  accumulators_ = accumulators;
  // An argument is overwritten last, since the other results may need its old element.
  std::vector<std::pair<loops::Address, Register>> overwritten;
  for (const plan::Write& write : stage_.writes) {
    piece_ = write.piece;
    Register inside = always_;
    for (int axis = 0; piece_ && axis < write.index.size(); ++axis)
      inside = inside & b_.test(write.value.dim(axis) - 1 - write.index[axis]);
    const auto own = stages_.storage_of.find(write.value);
    const bool defines_it = own != stages_.storage_of.end() && own->second == write.storage;
    const Register value = defines_it ? compute(write.value, write.index, inside)
                                      : element(write.value, write.index, inside);
    if (defines_it && !piece_) known_[write.value].push_back({write.index, always_.id(), value});
    const Storage& storage = stages_.storages[write.storage];
    const loops::Address place{scope_.buffer(write.storage), storage.offset(write.destination),
                               std::nullopt, inside.id()};
    if (storage.role == Storage::Role::Input) {
      overwritten.emplace_back(place, value);
    } else {
      b_.store(place, value);
    }
  }
  for (const auto& [place, value] : overwritten) b_.store(place, value);
}

Register Evaluator::element(Value value, const Index& index, Register guard) {
  for (const Known& known : known_[value]) {
    if (known.index == index && known.guard == guard.id()) return known.value;
  }
  const Register result =
      stages_.storage_of.contains(value)
          ? b_.load(address_of(value, index, guard), {loops::holder_of(value.dtype())})
          : compute(value, index, guard);
  known_[value].push_back({index, guard.id(), result});
  return result;
}

loops::Address Evaluator::address_of(Value value, const Index& index, Register guard) const {
  const StorageId id = stages_.storage_of.at(value);
  return {scope_.buffer(id), stages_.storages[id].offset(index), std::nullopt, guard.id()};
}

Register Evaluator::compute(Value value, const Index& index, Register guard) {
  const Node& node = value.node();
  if (&node == stage_.anchor) return accumulators_[value.result()];
  if (&node == stage_.absorbed) return absorbed_result_.value();
  if (node.as<prim::Concat>())
    return element(node.operands[piece_.value()], variables_of(stage_.axes), always_);
  if (const auto* constant = node.as<prim::Constant>())
    return loops::hold(b_, get_element(constant->tensor, 0));
  if (const auto* iota = node.as<prim::Iota>())
    return b_.evaluate(at_position(iota->value, value, index));
  if (node.as<prim::View>()) return compute_view(value, index, guard);
  if (node.as<composites::Fallback>()) return compute_fallback(node.operands, index, guard);
  if (node.as<composites::OptionalCopy>())
    return element(node.operands[composites::OptionalCopy::kCopy], index, guard);
  if (const auto* gather = node.as<prim::Gather>()) {
    return b_.load(locate(node.operands[0], gather->index, node, 1, index, guard),
                   {loops::holder_of(value.dtype())});
  }
  const auto* map = node.as<prim::Map>();
  invariant(map != nullptr, "fusion inlines only what a formula can compute");
  const auto operands =
      transformed(node.operands, [&](Value x) { return element(x, index, guard); });
  return call(map->function, operands, node, guard)[0];
}

Register Evaluator::compute_fallback(const Values& operands, const Index& index, Register guard) {
  const Value condition = operands[kFallbackCondition];
  const Index slice = part(index, 0, condition.rank());
  // Without a guard, one load serves all the parts of a tile, even those that are cropped.
  const bool is_inside = slice == part(variables_of(stage_.axes), 0, slice.size()) &&
                         condition.shape() == part(extents_of(stage_.axes), 0, slice.size());
  const Register falls_back = element(condition, slice, is_inside ? always_ : guard);
  const Register usual = element(operands[kUsual], index, guard);
  return where(falls_back, element(operands[kReplacement], index, guard & falls_back), usual);
}

Register Evaluator::compute_view(Value value, const Index& index, Register guard) {
  const auto& view = *value.node().as<prim::View>();
  const Value source = value.node().operands[0];
  const Index position =
      transformed(view.index, [&](const Sym& x) { return at_position(x, value, index); });
  if (!view.fill) return element(source, position, guard);
  Register inside = always_;
  for (int axis = 0; axis < source.rank(); ++axis) {
    for (const Sym& margin : {view.index[axis], source.dim(axis) - 1 - view.index[axis]}) {
      if (!provably_le(0, margin)) inside = inside & b_.test(at_position(margin, value, index));
    }
  }
  const Register inner = element(source, position, guard & inside);
  // A masked load gives zeros already.
  Value loaded = source;
  while (!stages_.storage_of.contains(loaded) && is_plain_view(loaded))
    loaded = loaded.node().operands[0];
  return stages_.storage_of.contains(loaded) && view.fill->bits() == 0
             ? inner
             : where(inside, inner, loops::hold(b_, *view.fill));
}

loops::Address Evaluator::locate(Value data, const std::vector<std::optional<Sym>>& selection,
                                 const Node& node, size_t operand, const Index& index,
                                 Register guard) {
  const Storage& storage = stages_.storages[stages_.storage_of.at(data)];
  Index start;
  Register displacement = b_.evaluate(0);
  Register is_safe = guard;
  for (const std::optional<Sym>& x : selection) {
    if (!x) {
      const Sym& size = data.dim(start.size());
      const Register position = element(node.operands[operand++], index, guard);
      const Register is_inside =
          less(bitcast(position, DType::U64), bitcast(b_.evaluate(size), DType::U64));
      check(is_inside, guard, node, fmt::format("an index is out of range for a size of {}", size));
      if (scope_.is_for_gpu) is_safe = is_safe & is_inside;
      Index step(data.rank());
      step[start.size()] = 1;
      displacement = displacement + position * b_.evaluate(storage.offset(step) -
                                                           storage.offset(Index(data.rank())));
    }
    start.push_back(at_position(x.value_or(0), node.operands[1], index));
  }
  loops::Address address = address_of(data, start, is_safe);
  address.displacement = displacement.id();
  return address;
}

void Evaluator::check(Register holds, Register guard, const Node& node,
                      const std::string& message) {
  b_.check(guard.known() == always_.known() ? holds : holds | ~guard,
           scope_.fault(node.explain(message)));
}

Registers Evaluator::call(const ScalarFunction& function, Registers slots, const Node& node,
                          Register guard) {
  for (const ScalarFunction::Step& step : function.steps) {
    const Registers operands = picked(slots, step.operands);
    const auto types =
        transformed(step.operands, [&](int slot) { return function.slot_type(slot); });
    if ((step.op == ScalarOp::Div || step.op == ScalarOp::Rem) && is_integer(step.dtype()) &&
        operands[1].known().value_or(Scalar()).bits() == 0) {
      check(not_equal(operands[1], 0), guard, node, "integer division by zero");
    }
    slots.push_back(operands.empty()
                        ? loops::hold(b_, step.literal)
                        : loops::lower(step.op, step.dtype(), types, operands, scope_.is_for_gpu));
  }
  return picked(slots, function.results);
}

}  // namespace ingot::schedule
