// A function of the loop IR as C, statement by statement. Each lane of a vector is a variable.
#include "emit/c/function.hpp"

#include <cctype>
#include <unordered_map>
#include <unordered_set>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"

namespace ingot::emit::c {
namespace {

using namespace loops;

/// Lines of C. A definition that nothing uses is left out, since compilers warn of it.
class Lines {
 public:
  void add(std::string text, std::string defined = "") {
    lines_.push_back({depth_, std::move(text), std::move(defined)});
  }
  void open(const std::string& head) {
    add(head.empty() ? "{" : head + " {");
    ++depth_;
  }
  void close() {
    --depth_;
    add("}");
  }

  std::string text() const {
    std::unordered_set<std::string_view> used;
    std::vector<const Line*> kept;
    for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
      if (!line->defined.empty() && !used.contains(line->defined)) continue;
      kept.push_back(&*line);
      const auto in_name = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
      for (auto word = line->text.begin(); word != line->text.end();) {
        const auto end = std::find_if_not(word, line->text.end(), in_name);
        used.emplace(word, end);
        word = std::find_if(end, line->text.end(), in_name);
      }
    }
    std::string text;
    for (auto line = kept.rbegin(); line != kept.rend(); ++line)
      text.append(2 * (*line)->depth, ' ').append((*line)->text) += '\n';
    return text;
  }

 private:
  struct Line {
    int depth;
    std::string text;
    std::string defined;
  };

  std::vector<Line> lines_;
  int depth_ = 0;
};

class FunctionWriter {
 public:
  FunctionWriter(const Function& source, const Program& program)
      : source_(source), program_(program), names_(source.registers.size()) {}

  std::string write(const std::string& name) {
    const bool is_run = &source_ == &program_.run;
    out_.open(fmt::format("static Fault {}(void* const* buffers, {})", name,
                          is_run ? "int64_t* dims, IngotContext* context"
                                 : "const int64_t* dims, int64_t task, char* scratch"));
    out_.add(is_run ? "(void)buffers, (void)dims, (void)context;"
                    : "(void)buffers, (void)dims, (void)task, (void)scratch;");
    if (source_.task.atom()) variables_[source_.task.atom()] = "task";
    for (BufferId id = 0; id < source_.buffers.size(); ++id)
      declare(fmt::format("b{}", id), source_.buffers[id]);
    write(source_.body);
    out_.add("return 0;");
    out_.close();
    return out_.text();
  }

 private:
  void declare(const std::string& name, const Buffer& buffer) {
    using enum Buffer::Space;
    const std::string type = type_name(buffer.dtype);
    if (buffer.space == Local)
      return out_.add(fmt::format("{0} {1}[{2}] = {{0}}; (void){1};", type, name, buffer.place),
                      name);
    if (buffer.space != Argument && buffer.space != Scratch) return;
    out_.add(
        fmt::format(
            "{0}* {1}{2} = ({0}*){3};", type, source_.may_overlap ? "" : "restrict ", name,
            fmt::format(fmt::runtime(buffer.space == Argument ? "buffers[{}]" : "(scratch + {})"),
                        index(buffer.place))),
        name);
  }

  std::string index(const Sym& x) const {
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

  std::string index(const Atom& atom) const {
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

  const std::string& name_of(RegisterId id, int lane = 0) const {
    return names_[id][names_[id].size() == 1 ? 0 : lane];
  }
  DType type_of(RegisterId id) const { return source_.registers[id].dtype; }

  bool is_scattered(const Address& at) const {
    return at.displacement && names_[*at.displacement].size() > 1;
  }

  std::string element(const Address& at, int lane = 0) const {
    const Buffer& buffer = source_.buffers[at.buffer];
    const std::string base =
        buffer.space == Buffer::Space::Dims ? "dims"
        : buffer.space == Buffer::Space::Slot
            ? fmt::format("(({}*)buffers[{}])", type_name(buffer.dtype), index(buffer.place))
            : fmt::format("b{}", at.buffer);

    return fmt::format("{}[{}{}]", base, index(at.offset + (is_scattered(at) ? 0 : lane)),
                       at.displacement ? " + " + name_of(*at.displacement, lane) : "");
  }

  /// An offset counts the buffer's elements, but what is there may be wider, as in an arena of
  /// bytes.
  std::string element_as(DType type, const Address& at, int lane) const {
    if (type_name(type) == type_name(source_.buffers[at.buffer].dtype)) return element(at, lane);
    const int within = is_scattered(at) ? 0 : lane;
    return fmt::format("(({}*)&{})[{}]", type_name(type), element(at, lane - within), within);
  }

  void write(const Block& block) {
    for (const Statement& statement : block) {
      std::visit(Overloaded{[&](const Pack& s) {
                              names_[statement.result] =
                                  transformed(s.scalars, [&](RegisterId x) { return name_of(x); });
                            },
                            [&](const Shuffle& s) {
                              names_[statement.result] =
                                  picked(s.second ? joined(names_[s.source], names_[*s.second])
                                                  : names_[s.source],
                                         s.lanes);
                            },
                            [&](const auto& s) {
                              if constexpr (requires { lane_of(s, DType{}, 0); }) {
                                define(statement.result, [&](DType type, int lane) {
                                  return lane_of(s, type, lane);
                                });
                              } else {
                                write(s);
                              }
                            }},
                 statement.action);
    }
  }

  void define(RegisterId id, const std::function<std::string(DType, int lane)>& value) {
    const auto [dtype, lanes] = source_.registers[id];
    for (int lane = 0; lane < lanes; ++lane) {
      const std::string& name = names_[id].emplace_back(
          lanes == 1 ? fmt::format("r{}", id) : fmt::format("r{}_{}", id, lane));
      out_.add(fmt::format("{} {} = {};", type_name(dtype), name, value(dtype, lane)), name);
    }
  }

  static std::string lane_of(const Literal& s, DType, int) { return literal(s.value); }
  std::string lane_of(const Evaluate& s, DType, int) const { return index(s.value); }
  std::string lane_of(const Test& s, DType, int) const { return index(s.non_negative) + " >= 0"; }
  std::string lane_of(const AddressOf& s, DType, int) const {
    return fmt::format("(int64_t)(uintptr_t)&{}", element(s.at));
  }
  std::string lane_of(const Compute& s, DType type, int lane) const {
    return operation(s.op, type_of(s.operands[0]), type,
                     transformed(s.operands, [&](RegisterId x) { return name_of(x, lane); }));
  }
  std::string lane_of(const Dot& s, DType, int lane) const {
    const int count = names_[s.group].size();
    const auto products = transformed(sequence(0, count), [&](int i) {
      return fmt::format("(uint32_t)((int32_t){} * {})", name_of(s.group, i),
                         name_of(s.groups, lane * count + i));
    });
    return fmt::format("(int32_t)((uint32_t){} + {})", name_of(s.sums, lane),
                       fmt::join(products, " + "));
  }
  std::string lane_of(const Load& s, DType type, int lane) const {
    const std::string value = element_as(type, s.from, lane) + (type == DType::Bool ? " != 0" : "");
    return s.from.mask ? fmt::format("{} ? {} : 0", name_of(*s.from.mask, lane), value) : value;
  }

  void write(const Store& s) {
    for (int lane = 0; lane < names_[s.value].size(); ++lane) {
      out_.add(fmt::format("{}{} = {};",
                           s.to.mask ? fmt::format("if ({}) ", name_of(*s.to.mask, lane)) : "",
                           element_as(type_of(s.value), s.to, lane), name_of(s.value, lane)));
    }
  }
  static void write(const Prefetch&) {}
  static void write(const Parameter&) { bug("a formula is instantiated before it is emitted"); }

  const std::string& new_variable(const Sym& variable) {
    return variables_[variable.atom()] = fmt::format("i{}", variable_count_++);
  }

  void bind(const Sym& variable, const std::string& value) {
    const std::string& name = new_variable(variable);
    out_.add(fmt::format("const int64_t {} = {};", name, value), name);
  }
  void write(const Let& s) { bind(s.variable, index(s.value)); }
  void write(const Adopt& s) { bind(s.variable, name_of(s.value)); }

  void write_in(const std::string& head, const Block& body) {
    out_.open(head);
    write(body);
    out_.close();
  }
  void write(const For& s) {
    const std::string extent = index(s.variable.atom()->a);
    write_in(fmt::format("for (int64_t {0} = 0, {0}_end = {1}; {0} < {0}_end; ++{0})",
                         new_variable(s.variable), extent),
             s.body);
  }
  void write(const If& s) {
    write_in(fmt::format("if ({})", name_of(s.condition)), s.then_body);
    if (!s.else_body.empty()) write_in("else", s.else_body);
  }
  void write(const While& s) {
    out_.open("for (;;)");
    write(s.test);
    out_.add(fmt::format("if (!{}) break;", name_of(s.condition)));
    write(s.body);
    out_.close();
  }
  void write(const Check& s) {
    out_.add(fmt::format("if (!({})) return {};", fmt::join(names_[s.condition], " & "), s.fault));
  }

  /// Calls a function of runtime.c, and passes its fault on.
  void call(const std::string& function, const std::vector<std::string>& arguments,
            int fault_offset = 0) {
    out_.open("");
    out_.add(
        fmt::format("const Fault fault = {}(context, {});", function, fmt::join(arguments, ", ")));
    out_.add(fmt::format("if (fault) return fault + {};", fault_offset));
    out_.close();
  }
  std::string pointers(const std::vector<Address>& addresses) const {
    if (addresses.empty()) return "NULL";
    return fmt::format(
        "(void*[]){{{}}}",
        fmt::join(transformed(addresses, [&](const Address& at) { return "&" + element(at); }),
                  ", "));
  }
  std::string numbers(const std::vector<Sym>& values) const {
    if (values.empty()) return "NULL";
    return fmt::format(
        "(int64_t[]){{{}}}",
        fmt::join(transformed(values, [&](const Sym& x) { return index(x); }), ", "));
  }

  void write(const Launch& s) {
    call("launch",
         {std::to_string(s.step), kernel_name(program_, s.kernel), pointers(s.arguments),
          index(s.tasks), index(s.flops), index(s.bytes)},
         s.first_fault - 1);
  }
  void write(const Invoke& s) {
    call("invoke",
         {std::to_string(s.step), s.symbol + "()", quoted(s.name), std::to_string(s.tensors.size()),
          pointers(s.tensors), numbers(s.layout), std::to_string(s.fault)});
  }
  void write(const Reserve& s) { call("reserve", {index(s.arena), index(s.bytes), index(s.kept)}); }
  void write(const ReserveScratch& s) { call("reserve_scratch", {index(s.bytes)}); }
  void write(const Recall& s) {
    call("recall", {std::to_string(s.arena), std::to_string(s.bytes)});
  }
  void write(const Provide& s) { call("provide", {std::to_string(s.output), numbers(s.shape)}); }

  const Function& source_;
  const Program& program_;
  Lines out_;
  /// Of each register's lanes.
  std::vector<std::vector<std::string>> names_;
  std::unordered_map<const Atom*, std::string> variables_;
  int variable_count_ = 0;
};

}  // namespace

std::string kernel_name(const Program& program, int kernel) {
  return fmt::format("kernel_{}_{}", program.position, kernel);
}

std::string definition(const std::string& name, const Function& function, const Program& program) {
  return FunctionWriter(function, program).write(name);
}

}  // namespace ingot::emit::c
