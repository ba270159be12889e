#include "micro/project/sources.hpp"

#include "base/c_text.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/memory_plan.hpp"

namespace ingot::micro {
namespace {

constexpr const char* kPortHeader =
#include "port.h.inc"
    ;
constexpr const char* kServer =
#include "server.c.inc"
    ;
constexpr const char* kPrintHeader =
#include "print.h.inc"
    ;

/// The arrays of a program that calls the first function.
struct PortArrays {
  struct Output {
    std::string name;
    std::string count;
    bool is_real;
  };

  explicit PortArrays(const Interface& interface) {
    const FunctionInfo& main = interface.functions[0];
    std::vector<std::string> names;
    for (const TensorInfo& port : joined(main.inputs, main.outputs)) {
      const bool is_input = names.size() < main.inputs.size();
      const std::string name = is_input
                                   ? fmt::format("input{}", names.size())
                                   : fmt::format("output{}", names.size() - main.inputs.size());
      const std::string count = interface.macro(name + "_COUNT");
      const DType type = loops::holder_of(port.dtype);
      names.push_back(name);
      definitions += fmt::format("static {} {}[{}]; /* \"{}\" */\n", emit::c::type_name(type), name,
                                 count, c_comment(port.name));
      if (!is_input) outputs.push_back({name, count, is_float(type)});
    }
    call = fmt::format("{}({})", interface.symbol(0), fmt::join(names, ", "));
  }

  std::string definitions;
  std::string call;
  std::vector<Output> outputs;
};

std::string first_seed(const Interface& interface) {
  if (!interface.draws) return "";
  return fmt::format(
      "  /* Give it noise from the board, for other draws after each boot. */\n  {}_set_seed(0);\n",
      interface.prefix());
}

}  // namespace

std::vector<int64_t> port_offsets(const FunctionInfo& function) {
  std::vector<int64_t> offsets{0};
  for (const TensorInfo& port : joined(function.inputs, function.outputs))
    offsets.push_back(offsets.back() +
                      loops::aligned_size(bytes_of(port), sizeof(int64_t)).constant_term());
  return offsets;
}

Files host_driven_sources(const Interface& interface, uint32_t id) {
  int64_t bytes = 1;
  std::string calls;
  for (size_t i = 0; i < interface.functions.size(); ++i) {
    std::vector<int64_t> offsets = port_offsets(interface.functions[i]);
    bytes = std::max(bytes, offsets.back());
    offsets.pop_back();
    const auto pointers =
        transformed(offsets, [](int64_t x) { return fmt::format("(void*)(ports + {})", x); });
    calls += fmt::format("  if (function == {}) return {}({});\n", i, interface.symbol(i),
                         fmt::join(pointers, ", "));
  }
  const std::string seeding =
      interface.draws ? fmt::format("#define MODEL_SET_SEED {}_set_seed\n", interface.prefix())
                      : "";
  const std::string binding =
      fmt::format(R"(/* Written by Ingot: the model, as server.c sees it. */
#include "model/{0}.h"

#define MODEL_ID {1:#x}ul
#define MODEL_PORT_BYTES {2}ul
#define MODEL_ARENA_BYTES {3}
{5}
static inline void model_reset(void) {{ {0}_reset(); }}

static inline int model_call(uint8_t function, uint8_t* ports) {{
{4}  return -1;
}}
)",
                  interface.prefix(), id, bytes, interface.macro("ARENA_BYTES"), calls, seeding);
  return {{"port.h", kPortHeader}, {"server.c", kServer}, {"binding.h", binding}};
}

Files standalone_sources(const Interface& interface) {
  const PortArrays arrays(interface);
  std::string prints;
  for (const auto& [name, count, is_real] : arrays.outputs)
    prints += fmt::format(
        "  print_text(\"{0}:\");\n  for (int32_t i = 0; i < {1}; ++i) print_{2}({0}[i]);\n  "
        "print_text(\"\\r\\n\");\n",
        name, count, is_real ? "real" : "integer");
  const std::string application = fmt::format(
      R"(/* Runs the model once, and prints its outputs. Make it your own. */
#include "model/{}.h"
#include "print.h"

{}
void ingot_main(void) {{
{}  /* Fill the inputs here. They start as zeros. */
  if ({} != 0) print_text("the model met a fault\r\n");
{}  print_text("{}\r\n");
}}
)",
      interface.prefix(), arrays.definitions, first_seed(interface), arrays.call, prints,
      kLastLine);
  return {{"port.h", kPortHeader}, {"print.h", kPrintHeader}, {"application.c", application}};
}

std::string example_sketch(const Interface& interface) {
  const PortArrays arrays(interface);
  std::string prints;
  for (const auto& [name, count, is_real] : arrays.outputs)
    prints += fmt::format(R"(  Serial.print("{0}:");
  for (long i = 0; i < {1}; ++i) {{
    Serial.print(' ');
    Serial.print({2});
  }}
  Serial.println();
)",
                          name, count, is_real ? name + "[i], 5" : "(long)" + name + "[i]");
  return fmt::format(R"(/* Runs the model once, and prints its outputs. */
#include <{}.h>

{}
void setup() {{
  Serial.begin(115200);
  while (!Serial) {{
  }}
{}  /* Fill the inputs here. They start as zeros. */
  if ({} != 0) Serial.println("the model met a fault");
{}  Serial.println("{}");
}}

void loop() {{}}
)",
                     interface.prefix(), arrays.definitions, first_seed(interface), arrays.call,
                     prints, kLastLine);
}

}  // namespace ingot::micro
