#include "emit/c/firmware.hpp"

#include <map>
#include <set>

#include <cmath>
#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/function.hpp"
#include "loops/lower_scalar.hpp"

namespace ingot::emit::c {
namespace {

using namespace loops;

constexpr std::string_view kFirmwarePreamble = R"(#include <stdint.h>

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline, unused))
/* Kernels share the arena under different types, so none may be merged with another. */
#define KERNEL static __attribute__((noinline))
#define ALIGNED __attribute__((aligned(8)))
#else
#define INLINE static inline
#define KERNEL static
#define ALIGNED
#endif

/* An AVR copies constants to its RAM, unless they are in this address space. */
#if defined(__AVR__) && defined(__FLASH) && !defined(__STRICT_ANSI__)
#define WEIGHT const __flash
#else
#define WEIGHT const
#endif

INLINE int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }
/* Rounds down, and takes a divisor below 1 as 1. */
INLINE int32_t quotient(int32_t a, int32_t b) {
  return a < 0 ? -1 - (-1 - a) / most(b, 1) : a / most(b, 1);
}
)";

constexpr std::string_view kFirmwareDraws = R"(static uint64_t next_seed, call_count;

void {}_set_seed(uint64_t seed) {{
  next_seed = seed;
  call_count = 0;
}}

static void bind_random_key(int32_t* digits) {{
  for (int k = 0; k < 4; ++k) {{
    digits[k] = (int32_t)(next_seed >> 16 * k & 0xffff);
    digits[4 + k] = (int32_t)(call_count >> 16 * k & 0xffff);
  }}
  next_seed += {:#x}ull;
  ++call_count;
}}

)";

constexpr std::string_view kFirmwareTrace =
    R"(/* For `ingot bench --profile` and `ingot verify`: a step has ended, and written a tensor there. */
#ifdef INGOT_TRACE
void ingot_trace(int32_t step, int32_t tensor, int32_t row, const void* place);
#define TRACE ingot_trace
#else
#define TRACE(...) (void)0
#endif

)";

constexpr const char* kFirmwareFloats =
#include "firmware_floats.h.inc"
    ;

constexpr std::string_view kFirmwareState =
    R"(/* The function, from 1, that was the last to use the state, or 0 if that call failed. */
static int committed;

)";

bool has_state(const Program& program) {
  return std::ranges::any_of(program.run.body, [](const Statement& x) {
    return std::holds_alternative<Recall>(x.action);
  });
}

/// The C type of the elements, or of their bits.
std::string element_type(DType type) { return type_name(holder_of(part_type(type))); }

bool has_scratch(const Function& kernel) {
  return contains(transformed(kernel.buffers, std::mem_fn(&Buffer::space)), Buffer::Space::Scratch);
}

/// For each of a kernel's arguments, whether it is a weight.
using InFlash = std::vector<bool>;

class KernelWriter : FunctionWriter {
 public:
  KernelWriter(const Function& source, const Program& program, const InstructionSet* instructions,
               InFlash in_flash)
      : FunctionWriter(source, program, DType::I32, instructions), in_flash_(std::move(in_flash)) {}

  std::string define_as(const std::string& name) {
    std::string parameters;
    for (int i = 0; i < in_flash_.size(); ++i)
      parameters += fmt::format("{}void* {}p{}, ", in_flash_[i] ? "WEIGHT " : "",
                                source_.may_overlap ? "" : "restrict ", i);
    out_.open(fmt::format("KERNEL int {}({}{}const int32_t* dims{})", name, parameters,
                          has_scratch(source_) ? "void* restrict scratch, " : "",
                          source_.task.atom() ? ", int32_t task" : ""));
    std::string unused = has_scratch(source_) ? "(void)scratch, (void)dims" : "(void)dims";
    for (int i = 0; i < in_flash_.size(); ++i) unused += fmt::format(", (void)p{}", i);
    out_.add(unused + (source_.task.atom() ? ", (void)task;" : ";"));
    for (BufferId id = 0; id < source_.buffers.size(); ++id) {
      const auto& [space, dtype, place] = source_.buffers[id];
      if (space == Buffer::Space::Local) continue;
      const std::string start = space == Buffer::Space::Argument
                                    ? fmt::format("p{}", place)
                                    : fmt::format("((char*)scratch + {})", index(place));
      out_.add(fmt::format("{0}{1}* {2} = ({0}{1}*){3};", qualifier_of(id), type_name(dtype),
                           base_of(id), start),
               base_of(id));
    }
    return finish();
  }

 private:
  std::string base_of(BufferId id) const override { return fmt::format("b{}", id); }
  void write_call(const Statement& /*statement*/) override { bug("a kernel launches nothing"); }
  using FunctionWriter::spell;
  std::string spell(ScalarOp op, DType from, DType to,
                    const std::vector<std::string>& operands) const override {
    if (op != ScalarOp::Fma || !is_float(from)) return operation(op, from, to, operands);
    return fmt::format("{}FMA_F{}({})", source_.sums_products ? "QUICK_" : "", 8 * size_of(from),
                       fmt::join(operands, ", "));
  }
  std::string_view qualifier_of(BufferId id) const override {
    const Buffer& buffer = source_.buffers[id];
    return buffer.space == Buffer::Space::Argument && in_flash_[buffer.place.constant_term()]
               ? "WEIGHT "
               : "";
  }

  InFlash in_flash_;
};

/// Writes a program's `run`, and on the way the kernels and the weights that it uses.
class RunWriter : FunctionWriter {
 public:
  RunWriter(const Program& program, std::string prefix, const InstructionSet* instructions)
      : FunctionWriter(program.run, program, DType::I32),
        memory(program),
        weight_bytes_of_steps(program.steps.size()),
        prefix_(std::move(prefix)),
        instructions_(instructions) {}

  std::string define_as(const std::string& symbol) {
    out_.open(prototype(symbol, program_));
    out_.add(fmt::format("int32_t dims[{}] = {{0}}; (void)dims;",
                         std::max<size_t>(program_.dims.names().size(), 1)));
    if (program_.draws)
      out_.add(fmt::format("bind_random_key(dims + {});", program_.input_dim_count));
    out_.add("int fault = 0; (void)fault;");
    for (int slot = 1; slot < first_arena(); ++slot)
      out_.add(fmt::format("(void){};", port_at(slot)));
    const std::string run = finish();
    return before_ + run;
  }

  const StaticMemory memory;
  std::vector<int64_t> weight_bytes_of_steps;

 private:
  int first_arena() const { return 1 + program_.inputs.size() + program_.outputs.size(); }
  std::string port_at(int slot) const {
    return slot <= program_.inputs.size()
               ? fmt::format("input{}", slot - 1)
               : fmt::format("output{}", slot - 1 - program_.inputs.size());
  }
  bool holds_weights(BufferId id) const {
    return source_.buffers[id].space == Buffer::Space::Slot && source_.buffers[id].place == 0;
  }

  std::string base_of(BufferId id) const override {
    const Sym& slot = source_.buffers[id].place;
    invariant(!holds_weights(id), "a run only passes weights on");
    const auto [even, odd] = in_turns(slot);
    if (even < first_arena()) return fmt::format("((uint8_t*){})", port_at(even));
    const auto offset = [&](int64_t of) { return memory.arena_offsets[of - first_arena()]; };
    if (even == odd) return fmt::format("(arena.bytes + {})", offset(even));
    return fmt::format("(arena.bytes + ({} == {} ? {} : {}))", index(slot), even, offset(even),
                       offset(odd));
  }

  void write_call(const Statement& statement) override {
    if (const auto* invoke = std::get_if<Invoke>(&statement.action)) call_operator(*invoke);
    if (const auto* recall = std::get_if<Recall>(&statement.action)) {
      out_.add(fmt::format("dims[{}] = committed == {};", recall->resumes, program_.position + 1));
      out_.add("committed = 0;");
    }
    if (std::holds_alternative<Commit>(statement.action))
      out_.add(fmt::format("committed = {};", program_.position + 1));
    const auto* launch = std::get_if<Launch>(&statement.action);
    if (!launch) return;
    const InFlash in_flash =
        transformed(launch->arguments, [&](const Address& x) { return holds_weights(x.buffer); });
    std::string arguments;
    for (const Address& x : launch->arguments)
      arguments +=
          (holds_weights(x.buffer) ? weight_at(x.offset, launch->step) : pointer(x)) + ", ";
    if (has_scratch(program_.kernels[launch->kernel]))
      arguments += fmt::format("arena.bytes + {}, ", memory.state_bytes);
    const bool has_tasks = program_.kernels[launch->kernel].task.atom();
    if (launch->tasks != 1)
      out_.open(fmt::format("for (int32_t task = 0; task < {}; ++task)", index(launch->tasks)));
    const std::string call = fmt::format("{}({}dims{})", kernel(launch->kernel, in_flash),
                                         arguments, has_tasks ? ", task" : "");
    out_.add(fmt::format("if ((fault = {})) return fault + {};", call, launch->first_fault - 1));
    if (launch->tasks != 1) out_.close();
    trace(launch->step);
  }

  void trace(int step) {
    const std::vector<Program::Written>& written = program_.steps[step].written;
    if (written.empty()) out_.add(fmt::format("TRACE({}, 0, 0, 0);", step));
    for (int i = 0; const Program::Written& x : written)
      out_.add(fmt::format("TRACE({}, {}, {}, {});", step, i++, index(x.row), pointer(x.place)));
  }

  void call_operator(const Invoke& invoke) {
    out_.open("");
    out_.add("const IngotTensor tensors[] = {");
    auto next = invoke.layout.begin();
    for (const Address& x : invoke.tensors) {
      const Shape shape(next + 3, next + 3 + next[2].constant_term());
      const auto sizes = transformed(joined(shape, Shape{product(shape)}),
                                     [&](const Sym& size) { return index(size); });
      out_.add(fmt::format(
          "    {{(void*){}, {{INGOT_CPU, 0}}, {}, {{{}, {}, 1}}, (int64_t[]){{{}}}, NULL, 0}},",
          holds_weights(x.buffer) ? weight_at(x.offset, invoke.step, true) : pointer(x),
          shape.size(), next[0], next[1], fmt::join(sizes, ", ")));
      next += 3 + std::ssize(shape);
    }
    out_.add("};");
    out_.add(fmt::format("if ({}(tensors)) return {};", operator_symbol(prefix_, invoke.name),
                         invoke.fault));
    out_.close();
    trace(invoke.step);
  }

  const std::string& kernel(int number, const InFlash& in_flash) {
    const auto [entry, is_new] = kernels_.try_emplace(
        {number, in_flash}, fmt::format("kernel_{}_{}", program_.position, kernels_.size()));
    if (is_new)
      before_ += KernelWriter(program_.kernels[number], program_, instructions_, in_flash)
                     .define_as(entry->second) +
                 "\n";
    return entry->second;
  }

  /// Each is an array of its own, since an AVR's may have at most 32 KiB. An operator's
  /// pointers can't reach an AVR's flash.
  std::string weight_at(const Sym& offset, int step, bool is_for_operator = false) {
    const auto weight = std::ranges::upper_bound(program_.weights, offset.constant().value(), {},
                                                 &Program::Weight::offset) -
                        1;
    const Tensor& tensor = weight->tensor;
    std::string name = fmt::format("{}_{}_{}", is_for_operator ? "operand" : "weight",
                                   program_.position, weight - program_.weights.begin());
    if (!weights_.insert(name).second) return name;
    weight_bytes_of_steps[step] += tensor.byte_size();
    constexpr int kInLine = 24;
    const DType type = loops::holder_of(tensor.dtype());
    before_ += fmt::format("static {} {} ALIGNED {}[] = {{", is_for_operator ? "const" : "WEIGHT",
                           type_name(type), name);
    for (int64_t i = 0; i < std::max<int64_t>(tensor.size(), 1); ++i) {
      const Scalar x =
          Scalar::from_bits(type, i < tensor.size() ? get_element(tensor, i).bits() : 0);
      const bool is_special = is_float(type) && !std::isfinite(x.to_double());
      (before_ += i % kInLine ? "" : "\n") += (!is_special                 ? literal(x)
                                               : std::isnan(x.to_double()) ? "NAN"
                                               : x.to_double() > 0         ? "INFINITY"
                                                                           : "-INFINITY") +
                                              ",";
    }
    before_ += "\n};\n\n";
    return name;
  }

  std::string prefix_;
  const InstructionSet* instructions_;
  std::string before_;
  std::map<std::pair<int, InFlash>, std::string> kernels_;
  std::set<std::string> weights_;
};

std::vector<std::string> port_names(const Program& program) {
  return joined(transformed(sequence(0, program.inputs.size()),
                            [](int i) { return fmt::format("input{}", i); }),
                transformed(sequence(0, program.outputs.size()),
                            [](int i) { return fmt::format("output{}", i); }));
}

bool computes_in_floats(const Programs& programs) {
  return std::ranges::any_of(programs, [](const Program& program) {
    const auto is_operand = [](const Program::Weight& x) { return is_float(x.tensor.dtype()); };
    const auto computes = [](const Function& x) {
      return std::ranges::any_of(x.registers,
                                 [](const Type& type) { return is_float(type.dtype); });
    };
    return std::ranges::any_of(program.kernels, computes) ||
           (!program.linked.empty() && std::ranges::any_of(program.weights, is_operand));
  });
}

/// An operator's constants don't count: they are arrays of C's double, whatever its size.
bool needs_wide_double(const Programs& programs) {
  return std::ranges::any_of(programs, [](const Program& program) {
    const auto computes = [](const Function& x) {
      return std::ranges::count(x.registers, DType::F64, &Type::dtype) > 0;
    };
    return std::ranges::any_of(program.kernels, computes) ||
           std::ranges::any_of(joined(program.inputs, program.outputs),
                               [](const Program::Port& x) { return x.type.dtype == DType::F64; });
  });
}

/// What a call of a user's operator needs before it.
std::string custom_declarations(const Programs& programs, const std::string& prefix) {
  std::set<std::string> declared;
  for (const Invoke* invoke : invocations(programs))
    declared.insert(fmt::format("int {}(const IngotTensor* tensors);\n",
                                operator_symbol(prefix, invoke->name)));
  if (declared.empty()) return "";
  return fmt::format("#include \"{}_abi.h\"\n{}\n", prefix, fmt::join(declared, ""));
}

}  // namespace

std::vector<const Invoke*> invocations(const Programs& programs) {
  std::vector<const Invoke*> all;
  for (const Program& program : programs) {
    for_each_statement(program.run.body, [&](const Statement& statement) {
      if (const auto* invoke = std::get_if<Invoke>(&statement.action)) all.push_back(invoke);
    });
  }
  return all;
}

std::string operator_symbol(const std::string& prefix, const std::string& name) {
  return fmt::format("{}_op_{}", prefix, c_name(name));
}

std::string prototype(const std::string& symbol, const Program& program) {
  std::vector<std::string> parameters = port_names(program);
  for (size_t i = 0; const Program::Port& port : joined(program.inputs, program.outputs)) {
    if (!std::ranges::all_of(port.type.shape, &Sym::is_constant)) {
      fail("{} is {}, but firmware needs fixed sizes; give those of the inputs with --input-shapes",
           quote(port.name), port.type);
    }
    parameters[i] = fmt::format("{}{}* {}", i < program.inputs.size() ? "const " : "",
                                element_type(port.type.dtype), parameters[i]);
    ++i;
  }
  return fmt::format("int {}({})", symbol,
                     parameters.empty() ? "void" : fmt::to_string(fmt::join(parameters, ", ")));
}

Firmware firmware(const Programs& programs, const std::vector<std::string>& symbols,
                  const std::string& prefix, const InstructionSet* instructions) {
  for (const Program& program : programs) prototype("", program);
  Firmware result{.memory = StaticMemory(programs[0])};
  std::string functions;
  for (const Program& program : programs) {
    const std::string& symbol = symbols[program.position];
    if (program.shares_with) {
      functions += fmt::format("{} {{\n  return {}({});\n}}\n\n", prototype(symbol, program),
                               symbols[*program.shares_with], fmt::join(port_names(program), ", "));
      continue;
    }
    RunWriter run(program, prefix, instructions);
    functions += run.define_as(symbol) + "\n";
    if (run.memory.total_bytes > result.memory.total_bytes) result.memory = run.memory;
    for (const int64_t bytes : run.weight_bytes_of_steps) result.weight_bytes += bytes;
    if (program.position == 0) result.weight_bytes_of_steps = run.weight_bytes_of_steps;
  }

  std::string& text = result.text;
  if (computes_in_floats(programs)) text += kFirmwareFloats;
  text += fmt::format("{}\n{}\n", kFirmwarePreamble, instructions ? instructions->preamble : "");
  if (needs_wide_double(programs))
    text += "typedef char this_model_needs_a_double_of_64_bits[sizeof(double) == 8 ? 1 : -1];\n\n";
  (text += custom_declarations(programs, prefix)) += kFirmwareTrace;
  const bool draws = std::ranges::any_of(programs, &Program::draws);
  if (draws) text += fmt::format(kFirmwareDraws, prefix, INGOT_SEED_STEP);
  const bool recalls = std::ranges::any_of(programs, has_state);
  if (recalls) text += kFirmwareState;
  text += fmt::format(R"(static union {{
  uint8_t bytes[{}];
  int64_t aligned;
}} arena;

void {}_reset(void) {{
  for (int32_t i = 0; i < {}; ++i) arena.bytes[i] = 0;
{}{}}}

{})",
                      std::max<int64_t>(result.memory.total_bytes, 1), prefix,
                      result.memory.state_bytes, recalls ? "  committed = 0;\n" : "",
                      draws ? "  call_count = 0;\n" : "", functions);
  return result;
}

}  // namespace ingot::emit::c
