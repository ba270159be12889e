#include "emit/c/function.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/panel_product.hpp"

namespace ingot::emit::c {

using namespace loops;

FunctionWriter::FunctionWriter(const Function& source, const Program& program, DType index_type,
                               const InstructionSet* instructions)
    : source_(source),
      program_(program),
      index_type_(type_name(index_type)),
      instructions_(instructions),
      names_(source.registers.size()),
      definitions_(source.registers.size()) {
  if (source.task.atom()) variables_[source.task.atom()] = "task";
  if (source.thread.atom()) variables_[source.thread.atom()] = "thread";
  for_each_statement(source.body, [&](const Statement& x) {
    if (const auto* load = std::get_if<Load>(&x.action)) loaded_.insert(load->from.buffer);
    if (const auto* store = std::get_if<Store>(&x.action)) stored_.insert(store->to.buffer);
  });
}

std::string FunctionWriter::finish() {
  write_body();
  out_.add("return 0;");
  out_.close();
  return out_.text();
}

void FunctionWriter::write_body() {
  for (BufferId id = 0; id < source_.buffers.size(); ++id) {
    const auto& [space, dtype, count] = source_.buffers[id];
    if (space != Buffer::Space::Local) continue;
    const std::string name = fmt::format("b{}", id);
    const std::string declared =
        is_held_whole(id) ? holder_of({dtype, static_cast<int>(count.constant_term())}) + " " + name
                          : fmt::format("{} {}[{}]", type_name(dtype), name, count);
    out_.add(fmt::format("{} = {{0}}; (void){};", declared, name), name);
  }
  write(source_.body);
}

std::string FunctionWriter::index(const Sym& x) const {
  std::string text;
  for (const Term& term : x.terms()) {
    text += text.empty() ? "" : " + ";
    if (term.coefficient != 1) text += literal({DType::I64, term.coefficient}) + " * ";
    text += fmt::to_string(fmt::join(
        transformed(term.factors, [&](const AtomRef& atom) { return index(*atom); }), " * "));
  }
  const std::string constant = literal({DType::I64, x.constant_term()});
  return text.empty() ? constant : x.constant_term() == 0 ? text : text + " + " + constant;
}

std::string FunctionWriter::index(const Atom& atom) const {
  if (atom.kind == Atom::Kind::Dim)
    return fmt::format("dims[{}]", program_.dims.position(atom.name));
  if (atom.is_variable()) return variables_.at(&atom);
  if (atom.kind == Atom::Kind::Div && atom.b.is_constant() && provably_le(0, atom.a))
    return fmt::format("(({}) / {})", index(atom.a), atom.b);
  const char* helper = atom.kind == Atom::Kind::Div   ? "quotient"
                       : atom.kind == Atom::Kind::Min ? "least"
                                                      : "most";
  return fmt::format("{}({}, {})", helper, index(atom.a), index(atom.b));
}

std::string FunctionWriter::element(const Address& at, int lane) const {
  const Buffer::Space space = source_.buffers[at.buffer].space;
  const std::string base = space == Buffer::Space::Dims    ? "dims"
                           : space == Buffer::Space::Local ? fmt::format("b{}", at.buffer)
                                                           : base_of(at.buffer);
  return fmt::format("{}[{}{}]", base, index(at.offset + (is_scattered(at) ? 0 : lane)),
                     at.displacement ? " + " + name_of(*at.displacement, lane) : "");
}

/// An offset counts the buffer's elements, but what is there may be wider, as in an arena of bytes.
std::string FunctionWriter::element_as(DType type, const Address& at, int lane) const {
  const Buffer& buffer = source_.buffers[at.buffer];
  if (type_name(type) == type_name(buffer.dtype) || buffer.space == Buffer::Space::Dims)
    return element(at, lane);
  const int within = is_scattered(at) ? 0 : lane;
  return fmt::format("(({}{}*)&{})[{}]", qualifier_of(at.buffer), type_name(type),
                     element(at, lane - within), within);
}

/// Vectors of floats take subnormal numbers for zero. So they serve only sums of products, whose
/// bits differ from the host's anyway.
std::string FunctionWriter::holder_of(Type type) const {
  if (is_float(type.dtype) && !source_.sums_products) return "";
  return instructions_ && type.lanes > 1 ? instructions_->holder(type) : "";
}

/// An accumulator of four words is a vector variable, whose lanes C can index as an array's.
bool FunctionWriter::is_held_whole(BufferId id) const {
  const auto& [space, dtype, count] = source_.buffers[id];
  return space == Buffer::Space::Local && size_of(dtype) == 4 && count == 4 &&
         !holder_of({dtype, 4}).empty();
}

bool FunctionWriter::moves_whole(const Address& at, Type type) const {
  const Buffer& buffer = source_.buffers[at.buffer];
  const bool has_one_mask = !at.mask || !uniform(*at.mask).empty();
  return !holder_of(type).empty() && !is_scattered(at) && has_one_mask &&
         (buffer.space != Buffer::Space::Local ||
          (is_held_whole(at.buffer) && buffer.dtype == type.dtype && type.lanes == 4));
}

std::string FunctionWriter::whole_value(const Statement& statement) const {
  const Type type = type_of(statement.result);
  const auto* load = std::get_if<Load>(&statement.action);
  if (!instructions_ || (type.lanes > 1 && holder_of(type).empty()) ||
      (load && !moves_whole(load->from, type)))
    return "";
  std::string value = load && is_held_whole(load->from.buffer)
                          ? fmt::format("b{}", load->from.buffer)
                          : instructions_->value(*this, statement);
  if (value.empty() || !load || !load->from.mask) return value;
  return fmt::format("{} ? {} : ({}){{0}}", name_of(*load->from.mask), value, holder_of(type));
}

bool FunctionWriter::needs_fences(const Statement& statement) const {
  if (!instructions_ || instructions_->fence.empty()) return false;
  const auto* load = std::get_if<Load>(&statement.action);
  const auto* store = std::get_if<Store>(&statement.action);
  if (!load && !store) return false;
  const Address& at = load ? load->from : store->to;
  const Buffer::Space space = source_.buffers[at.buffer].space;
  if (space == Buffer::Space::Local ||
      !moves_whole(at, type_of(load ? statement.result : store->value)))
    return false;
  return space == Buffer::Space::Scratch ||
         (loaded_.contains(at.buffer) && stored_.contains(at.buffer));
}

void FunctionWriter::write(const Block& block) {
  for (const Statement& statement : block) {
    const bool is_fenced = needs_fences(statement);
    if (is_fenced) out_.add(std::string(instructions_->fence));
    statement.result >= 0 ? define(statement) : perform(statement);
    if (is_fenced) out_.add(std::string(instructions_->fence));
  }
}

void FunctionWriter::perform(const Statement& statement) {
  std::visit(
      Overloaded{[&](const Store& s) { write(s); }, [](const Prefetch&) {},
                 [&](const Let& s) { bind(s.variable, index(s.value)); },
                 [&](const Adopt& s) { bind(s.variable, name_of(s.value)); },
                 [&](const For& s) {
                   const std::string extent = index(s.variable.atom()->a);
                   write_in(fmt::format("for ({2} {0} = 0, {0}_end = {1}; {0} < {0}_end; ++{0})",
                                        new_variable(s.variable), extent, index_type_),
                            s.body);
                 },
                 [&](const If& s) {
                   write_in(fmt::format("if ({})", name_of(s.condition)), s.then_body);
                   if (!s.else_body.empty()) write_in("else", s.else_body);
                 },
                 [&](const While& s) {
                   out_.open("for (;;)");
                   write(s.test);
                   out_.add(fmt::format("if (!{}) break;", name_of(s.condition)));
                   write(s.body);
                   out_.close();
                 },
                 [&](const Check& s) {
                   out_.add(fmt::format("if (!({})) {}", fmt::join(names_[s.condition], " & "),
                                        raise(s.fault)));
                 },
                 [&](const auto&) { write_call(statement); }},
      statement.action);
}

void FunctionWriter::define(const Statement& statement) {
  const RegisterId id = statement.result;
  const Type type = type_of(id);
  definitions_[id] = &statement;
  if (const auto* product = std::get_if<PanelProduct>(&statement.action)) define(id, *product);
  const std::string value = whole_value(statement);
  const auto define_whole = [&](const std::string& x) {
    out_.add(fmt::format("{} {} = {};", holder_of(type), whole(id), x), whole(id));
  };
  if (type.lanes > 1 && !value.empty()) define_whole(value);

  if (const auto* pack = std::get_if<Pack>(&statement.action)) {
    names_[id] = transformed(pack->scalars, [&](RegisterId x) { return name_of(x); });
  } else if (const auto* s = std::get_if<Shuffle>(&statement.action)) {
    names_[id] = picked(
        s->second ? joined(names_[s->source], names_[*s->second]) : names_[s->source], s->lanes);
  }
  const std::vector<std::string> at_once = define_at_once(statement);
  for (int lane = names_[id].size(); lane < type.lanes; ++lane) {
    const bool goes_alone = value.empty() || std::holds_alternative<Load>(statement.action);
    const std::string x = !at_once.empty()  ? at_once[lane]
                          : goes_alone      ? lane_of(statement, lane)
                          : type.lanes == 1 ? value
                                            : instructions_->extract(type, whole(id), lane);
    const std::string& name = names_[id].emplace_back(
        type.lanes == 1 ? fmt::format("r{}", id) : fmt::format("r{}_{}", id, lane));
    out_.add(fmt::format("{} {} = {};", type_name(type.dtype), name, x), name);
  }
  if (value.empty() && !holder_of(type).empty()) define_whole(instructions_->assemble(*this, id));
}

void FunctionWriter::define(RegisterId id, const PanelProduct& product) {
  names_[id] = transformed(sequence(0, type_of(id).lanes),
                           [&](int lane) { return fmt::format("r{}_{}", id, lane); });
  out_.add(fmt::format("int32_t {};", fmt::join(names_[id], ", ")));
  if (instructions_ && product.steps.is_constant())
    return instructions_->multiply_panel(*this, product, names_[id], out_);
  multiply_panel_portably(*this, product, index(product.steps), names_[id], out_);
}

std::string FunctionWriter::lane_of(const Statement& statement, int lane) const {
  const DType type = type_of(statement.result).dtype;
  return std::visit(
      Overloaded{
          [&](const Literal& s) { return spell(s.value); },
          [](const GoesOn&) { return std::string("1"); },
          [&](const Evaluate& s) { return index(s.value); },
          [&](const Test& s) { return index(s.non_negative) + " >= 0"; },
          [&](const AddressOf& s) { return "(int64_t)(uintptr_t)" + pointer(s.at); },
          [&](const Compute& s) {
            if (instructions_ && instructions_->lane) {
              if (std::string own = instructions_->lane(*this, statement.result, lane);
                  !own.empty())
                return own;
            }
            return spell(s.op, type_of(s.operands[0]).dtype, type,
                         transformed(s.operands, [&](RegisterId x) { return name_of(x, lane); }));
          },
          [&](const Dot& s) {
            const int count = names_[s.group].size();
            const auto products = transformed(sequence(0, count), [&](int i) {
              return fmt::format("(int32_t){} * {}", name_of(s.group, i),
                                 name_of(s.groups, lane * count + i));
            });
            // Signed, since the sum is exact, and GCC 12 vectorises an unsigned one wrongly.
            return fmt::format("{} + {}", name_of(s.sums, lane), fmt::join(products, " + "));
          },
          [&](const Load& s) {
            const std::string value =
                element_as(type, s.from, lane) + (type == DType::Bool ? " != 0" : "");
            return s.from.mask ? fmt::format("{} ? {} : 0", name_of(*s.from.mask, lane), value)
                               : value;
          },
          [](const auto&) -> std::string {
            bug("a formula is instantiated before it is emitted");
          }},
      statement.action);
}

void FunctionWriter::write(const Store& store) {
  if (store_at_once(store)) return;
  const Type type = type_of(store.value);
  const auto add = [&](int lane, const std::string& text) {
    out_.add((store.to.mask ? fmt::format("if ({}) ", name_of(*store.to.mask, lane)) : "") + text +
             ";");
  };
  if (moves_whole(store.to, type)) {
    const std::string text = is_held_whole(store.to.buffer)
                                 ? fmt::format("b{} = {}", store.to.buffer, whole(store.value))
                                 : instructions_->store(*this, pointer(store.to), store.value);
    if (!text.empty()) return add(0, text);
  }
  for (int lane = 0; lane < type.lanes; ++lane)
    add(lane, element_as(type.dtype, store.to, lane) + " = " + name_of(store.value, lane));
}

const std::string& FunctionWriter::new_variable(const Sym& variable) {
  return variables_[variable.atom()] = fmt::format("i{}", variable_count_++);
}

void FunctionWriter::bind(const Sym& variable, const std::string& value) {
  const std::string& name = new_variable(variable);
  out_.add(fmt::format("const {} {} = {};", index_type_, name, value_for(variable, value)), name);
}

void FunctionWriter::write_in(const std::string& head, const Block& body) {
  out_.open(head);
  write(body);
  out_.close();
}

}  // namespace ingot::emit::c
