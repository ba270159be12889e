#include "loops/builder.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "loops/reproducible_math.hpp"

namespace ingot::loops {
namespace {

/// The operand that an operation on a known condition comes down to.
std::optional<Register> shortcut(ScalarOp op, std::span<const Register> x) {
  if (x[0].dtype() != DType::Bool) return std::nullopt;
  if (op == ScalarOp::Select && x[0].known()) return x[x[0].known()->bits() ? 1 : 2];
  if (op != ScalarOp::And && op != ScalarOp::Or) return std::nullopt;
  for (const int side : {0, 1}) {
    if (const auto known = x[side].known()) {
      return (known->bits() != 0) == (op == ScalarOp::And) ? x[1 - side] : x[side];
    }
  }
  return std::nullopt;
}

std::vector<RegisterId> ids_of(const Registers& registers) {
  return transformed(registers, std::mem_fn(&Register::id));
}

}  // namespace

Type Register::type() const { return builder_->function_.registers[id_]; }

std::optional<Scalar> Register::known() const {
  const auto found = builder_->known_.find(id_);
  return found == builder_->known_.end() ? std::nullopt : std::optional(found->second);
}

bool Register::is_below(int64_t limit) const {
  const auto mask = builder_->masks_.find(id_);
  const std::optional<Scalar> most = mask == builder_->masks_.end() ? known() : mask->second;
  return most && most->to_int() >= 0 && most->to_int() < limit;
}

Register Register::literal(Scalar value) const { return builder_->literal(value); }

Register Register::apply(ScalarOp op, DType type, std::span<const Register> operands) {
  return operands[0].builder_->compute(op, type, operands);
}

Register Builder::define(Type type, decltype(Statement::action) action) {
  const RegisterId id = function_.registers.size();
  function_.registers.push_back(type);
  block_->push_back({std::move(action), id});
  return {this, id};
}

Register Builder::literal(Scalar value) {
  const Register result = define({value.dtype()}, Literal{value});
  known_[result.id()] = value;
  return result;
}

Register Builder::evaluate(const Sym& value) {
  if (value.is_constant()) return literal({DType::I64, value.constant_term()});
  return define({DType::I64}, Evaluate{value});
}

Register Builder::test(const Sym& non_negative) {
  const auto implies = [&](const Sym& fact) { return range(non_negative - fact).low >= 0; };
  if (std::ranges::any_of(assumed_, implies) || provably_le(0, non_negative)) {
    return literal({DType::Bool, true});
  }
  if (provably_lt(non_negative, 0)) return literal({DType::Bool, false});
  return define({DType::Bool}, Test{non_negative});
}

Register Builder::compute(ScalarOp op, DType type, std::span<const Register> operands) {
  if (const auto simple = shortcut(op, operands)) return *simple;
  if (function_.is_reproducible) {
    if (const auto own = reproducible_math(op, operands)) return *own;
  }
  const int lanes = std::ranges::max(transformed(operands, std::mem_fn(&Register::lanes)));
  const Registers wide = transformed(operands, [&](Register x) { return broadcast(x, lanes); });
  const Register result = define({type, lanes}, Compute{op, ids_of(wide)});
  if (op == ScalarOp::And && wide[1].known()) masks_[result.id()] = *wide[1].known();
  return result;
}

Register Builder::pack(const Registers& scalars) {
  if (scalars.size() == 1) return scalars[0];
  return define({scalars[0].dtype(), static_cast<int>(scalars.size())}, Pack{ids_of(scalars)});
}

Register Builder::shuffle(Register source, std::vector<int> lanes) {
  if (lanes == sequence(0, source.lanes())) return source;
  const Type type{source.dtype(), static_cast<int>(lanes.size())};
  const Register result = define(type, Shuffle{source.id(), std::move(lanes)});
  if (const auto value = source.known()) known_[result.id()] = *value;
  return result;
}

Register Builder::shuffle(Register first, Register second, std::vector<int> lanes) {
  const Type type{first.dtype(), static_cast<int>(lanes.size())};
  return define(type, Shuffle{first.id(), std::move(lanes), second.id()});
}

Register Builder::dot(Register group, Register groups, Register sums) {
  (is_float(sums.dtype()) ? function_.has_float_dot : function_.has_dot) = true;
  return define(sums.type(), Dot{group.id(), groups.id(), sums.id(), groups.is_below(128)});
}

void Builder::multiply_matrices(MatrixProduct product) {
  function_.has_matrix_product = true;
  append(std::move(product));
}

Register Builder::multiply_panel(PanelProduct product) {
  const int lanes = product.rows.size() * product.columns;
  return define({DType::I32, lanes}, std::move(product));
}

Register Builder::broadcast(Register x, int lanes) {
  invariant(x.lanes() == 1 || x.lanes() == lanes, "vectors that meet have one length");
  return x.lanes() == lanes ? x : shuffle(x, std::vector(lanes, 0));
}

Register Builder::any_lane(Register flags) {
  while (flags.lanes() > 1) {
    const int half = (flags.lanes() + 1) / 2;
    const Register low = shuffle(flags, sequence(0, half));
    flags = low | shuffle(flags, sequence(flags.lanes() - half, flags.lanes()));
  }
  return flags;
}

Register Builder::parameter(int position, DType dtype) {
  return define({dtype}, Parameter{position});
}

BufferId Builder::add_buffer(Buffer buffer) {
  function_.buffers.push_back(std::move(buffer));
  return function_.buffers.size() - 1;
}

bool Builder::resolve_mask(Address& address) const {
  const auto known = address.mask ? known_.find(*address.mask) : known_.end();
  if (known == known_.end()) return true;
  address.mask.reset();
  return known->second.bits() != 0;
}

Register Builder::load(Address from, Type type) {
  if (!resolve_mask(from)) return broadcast(literal({type.dtype, 0}), type.lanes);
  return define(type, Load{std::move(from)});
}

void Builder::store(Address to, Register value) {
  if (resolve_mask(to)) append(Store{std::move(to), value.id()});
}

void Builder::prefetch(Address at, bool is_imminent) {
  append(Prefetch{std::move(at), is_imminent});
}

Register Builder::address_of(Address at) { return define({DType::I64}, AddressOf{std::move(at)}); }

void Builder::check(Register condition, int fault) {
  if (condition.known() != Scalar(DType::Bool, true)) append(Check{condition.id(), fault});
}

void Builder::barrier() {
  if (block_->empty() || !std::holds_alternative<Barrier>(block_->back().action)) append(Barrier{});
}

Block Builder::nested(const Body& body) {
  Block block;
  Block* const outer = std::exchange(block_, &block);
  if (body) body();
  block_ = outer;
  return block;
}

Sym Builder::fresh_index(std::string_view name, const Sym& extent) {
  return Sym::index(fmt::format("{}_{}", name, index_count_++), extent);
}

Sym Builder::let(std::string_view name, const Sym& value, const Sym& extent) {
  if (value.is_constant() ||
      (value.atom() && value.atom()->is_variable() && value.atom()->a == extent)) {
    return value;
  }
  Sym variable = fresh_index(name, extent);
  bind(variable, value);
  return variable;
}

void Builder::bind(const Sym& variable, const Sym& value) {
  if (variable.atom()) append(Let{variable, value});
}

Sym Builder::adopt(std::string_view name, Register value, const Sym& extent) {
  Sym variable = fresh_index(name, extent);
  if (variable.atom()) append(Adopt{variable, value.id()});
  return variable;
}

void Builder::loop(std::string_view name, const Sym& extent,
                   const std::function<void(const Sym&)>& body) {
  const Sym variable = fresh_index(name, extent);
  if (!variable.atom()) return branch(test(extent - 1), [&] { body(0); });
  Block block = nested([&] { body(variable); });
  append(For{variable, std::move(block)});
}

void Builder::branch(Register condition, const Body& then_body, const Body& else_body) {
  if (const auto known = condition.known()) {
    const Body& taken = known->bits() ? then_body : else_body;
    if (taken) taken();
    return;
  }
  If statement{condition.id(), nested(then_body), nested(else_body)};
  append(std::move(statement));
}

void Builder::branch(const std::vector<Sym>& conditions, const Body& then_body,
                     const Body& else_body) {
  Register all = literal({DType::Bool, true});
  for (const Sym& condition : conditions) all = all & test(condition);
  const auto knowing_them = [&] {
    const std::vector<Sym> outer = std::exchange(assumed_, joined(assumed_, conditions));
    then_body();
    assumed_ = outer;
  };
  branch(all, knowing_them, else_body);
}

void Builder::repeat_while(const std::function<Register()>& condition, const Body& body) {
  While statement;
  statement.test = nested([&] { statement.condition = condition().id(); });
  statement.body = nested(body);
  append(std::move(statement));
}

Variable::Variable(Register initial)
    : builder_(&initial.builder()),
      type_(initial.type()),
      place_{builder_->add_buffer({Buffer::Space::Local, type_.dtype, type_.lanes}), 0} {
  set(initial);
}

}  // namespace ingot::loops
