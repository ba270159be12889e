#include "micro/archive/library.hpp"

#include <nlohmann/json.hpp>

#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/vectors.hpp"
#include "custom/firmware_operators.hpp"
#include "driver/compile.hpp"
#include "driver/description.hpp"
#include "runtime/c_header.hpp"

namespace ingot::micro {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// TVM's last.
constexpr int kLayoutVersion = 7;

/// The model's code for one kind of core. The preprocessor picks the first that the compiler has.
struct Code {
  std::string name;
  const emit::c::InstructionSet* instructions;
  emit::c::Firmware firmware;
  /// As a library's description has them.
  OrderedJson functions;
};

Interface::Function function_of(const loops::Program& program) {
  const auto port = [](const loops::Program::Port& x) {
    return TensorInfo{x.name, x.type.dtype,
                      transformed(x.type.shape, std::mem_fn(&Sym::constant_term))};
  };
  std::vector<std::string> messages = program.messages;
  // On the host, the operator's own words would follow.
  for_each_statement(program.run.body, [&](const loops::Statement& statement) {
    if (const auto* invoke = std::get_if<loops::Invoke>(&statement.action))
      messages[invoke->fault - 1] += "the operator failed";
  });
  return {{program.name, transformed(program.inputs, port), transformed(program.outputs, port)},
          messages};
}

Code code_of(const Variant& variant, const Interface& interface) {
  const Architecture architecture = variant.machine.architecture;
  Code code = architecture == Architecture::Armv81m   ? Code{"helium", &emit::c::kHelium}
              : architecture == Architecture::Armv7em ? Code{"dsp", &emit::c::kDsp}
                                                      : Code{"plain", nullptr};
  code.firmware = emit::c::firmware(variant.programs, interface.symbols(), interface.prefix(),
                                    code.instructions);
  code.functions = OrderedJson::parse(describe(variant, {}, interface.prefix())).at("functions");
  return code;
}

/// `port` is the start of their names.
std::string scale_macros(const std::string& port, const PortScales& quantized) {
  // The shortest digits that give the same float, and the point makes them a float of C's.
  const auto scales =
      transformed(quantized.scales, [](float x) { return fmt::format("{:#}f", x); });
  if (scales.empty()) return "";
  if (scales.size() == 1)
    return fmt::format("#define {0}_SCALE ({1})\n#define {0}_ZERO_POINT ({2})\n", port, scales[0],
                       quantized.zero_points[0]);
  return fmt::format(
      "#define {0}_AXIS {1}\n#define {0}_SCALES {{{2}}}\n#define {0}_ZERO_POINTS {{{3}}}\n", port,
      quantized.axis, fmt::join(scales, ", "), fmt::join(quantized.zero_points, ", "));
}

std::string declaration(const Interface& interface, const loops::Program& program,
                        const OrderedJson& described) {
  const Interface::Function& function = interface.functions[program.position];
  std::string comment = fmt::format("/* The function \"{}\".\n", c_comment(function.name));
  std::string sizes;
  for (const auto& [role, ports] :
       {std::pair("input", function.inputs), std::pair("output", function.outputs)}) {
    for (int i = 0; i < ports.size(); ++i) {
      const std::string scales = scales_as_text(described.at(role + std::string("s")).at(i));
      comment += fmt::format(" *   {}{} \"{}\": {}[{}]{}\n", role, i, c_comment(ports[i].name),
                             long_name(ports[i].dtype), fmt::join(ports[i].shape, ","),
                             scales.empty() ? "" : ", " + scales);
      if (program.position > 0) continue;
      const std::string port = interface.macro(fmt::format("{}{}", role, i));
      sizes +=
          fmt::format("#define {}_COUNT {}\n", port, bytes_of(ports[i]) / size_of(ports[i].dtype)) +
          scale_macros(port,
                       (role == std::string("input") ? program.inputs : program.outputs)[i].scales);
    }
  }
  return fmt::format("{} */\n{};\n{}\n", comment,
                     emit::c::prototype(interface.symbol(program.position), program), sizes);
}

std::string header(const Interface& interface, const std::vector<Code>& codes,
                   const loops::Programs& programs) {
  std::string choice;
  for (const Code& code : codes) {
    choice += fmt::format("#{}if {}\n#define {}\n#define {} {}\n", choice.empty() ? "" : "el",
                          code.instructions ? fmt::format("!defined(INGOT_PLAIN_C) && {}",
                                                          code.instructions->is_present)
                                            : "1",
                          interface.macro("USES_" + code.name), interface.macro("ARENA_BYTES"),
                          code.firmware.memory.total_bytes);
  }
  const std::string seeding = fmt::format(
      "/* Starts a sequence of draws. The seed is 0 after a boot, so give it noise from the board. "
      "*/\nvoid {}_set_seed(uint64_t seed);\n\n",
      interface.prefix());
  return fmt::format(
      R"(/* Written by Ingot for one compiled model.
 *
 * Tensors are row-major, and an output overlaps no other. A function returns 0, or a number among
 * its "faults" in metadata.json, from 1 on. All share one static arena, so calls must take turns.
 * Where a tensor has a scale, an element q stands for the real number (q - zero point) * scale.
 */
#ifndef {0}
#define {0}

#include <stdint.h>

{1}#endif

#ifdef __cplusplus
extern "C" {{
#endif

{2}/* Makes a model with state, such as an LSTM's, as it was before its first call. */
void {3}_reset(void);

{4}#ifdef __cplusplus
}}
#endif

#endif
)",
      interface.macro("H"), choice,
      fmt::join(transformed(programs,
                            [&](const loops::Program& x) {
                              return declaration(interface, x, codes[0].functions.at(x.position));
                            }),
                ""),
      interface.prefix(), interface.draws ? seeding : "");
}

/// The packed weights, as TVM saves a dictionary of arrays. The sources hold them too.
std::string parameters(const loops::Programs& programs) {
  constexpr uint64_t kListMagic = 0xf7e58d4f05049cb7;
  constexpr uint64_t kArrayMagic = 0xdd5e40f096b4a13f;
  const auto raw = [](auto... numbers) {
    return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
  };
  std::string names;
  std::string arrays;
  uint64_t count = 0;
  for (const loops::Program& program : programs) {
    for (int i = 0; const auto& [offset, tensor] : program.weights) {
      const std::string name = fmt::format("weight_{}_{}", program.position, i++);
      names += raw(uint64_t{name.size()}) + name;
      arrays += raw(kArrayMagic, uint64_t{0}, int32_t{1}, int32_t{0},
                    static_cast<int32_t>(tensor.shape().size()), to_abi(tensor.dtype()));
      for (const int64_t size : tensor.shape()) arrays += raw(size);
      arrays += raw(uint64_t{tensor.byte_size()})
                    .append(static_cast<const char*>(tensor.data()), tensor.byte_size());
      ++count;
    }
  }
  return raw(kListMagic, uint64_t{0}, count) + names + raw(count) + arrays;
}

OrderedJson steps_of(const OrderedJson& function) {
  return transformed(function.at("steps"), [](const OrderedJson& step) {
    OrderedJson brief;
    for (const char* key : {"kernel", "schedule", "result", "nodes"}) brief[key] = step.at(key);
    return brief;
  });
}

std::string metadata(const Interface& interface, const std::vector<Code>& codes,
                     const std::string& target) {
  const auto sizes = [](const std::vector<TensorInfo>& ports) {
    OrderedJson by_name = OrderedJson::object();
    for (const TensorInfo& x : ports)
      by_name[x.name] = {{"dtype", long_name(x.dtype)}, {"size", bytes_of(x)}};
    return by_name;
  };
  const Interface::Function& main = interface.functions[0];
  const OrderedJson memory{{"device", 1},
                           {"workspace_size_bytes", codes[0].firmware.memory.total_bytes},
                           {"constants_size_bytes", codes[0].firmware.weight_bytes},
                           {"io_size_bytes", port_bytes(main)},
                           {"inputs", sizes(main.inputs)},
                           {"outputs", sizes(main.outputs)}};
  const OrderedJson module{
      {"model_name", interface.name},
      {"style", "full-model"},
      {"executors", {"aot"}},
      {"target", {target}},
      {"memory",
       {{"functions",
         {{"main", OrderedJson::array({memory})}, {"operator_functions", OrderedJson::array()}}}}}};

  const auto function = [&](int i) {
    const Interface::Function& x = interface.functions[i];
    return OrderedJson{{"name", x.name},
                       {"symbol", interface.symbol(i)},
                       {"inputs", codes[0].functions[i].at("inputs")},
                       {"outputs", codes[0].functions[i].at("outputs")},
                       {"faults", x.messages}};
  };
  const auto variant = [](const Code& x) {
    return OrderedJson{{"name", x.name},
                       {"arena_bytes", x.firmware.memory.total_bytes},
                       {"weight_bytes", x.firmware.weight_bytes},
                       {"steps", transformed(x.functions, steps_of)}};
  };
  const OrderedJson own{
      {"format_version", kLibraryFormatVersion},
      {"compiler", "ingot " INGOT_VERSION},
      {"name", interface.name},
      {"board", interface.board},
      {"draws", interface.draws},
      {"functions", transformed(sequence(0, interface.functions.size()), function)},
      {"variants", transformed(codes, variant)}};
  return OrderedJson{
             {"version", kLayoutVersion}, {"modules", {{interface.name, module}}}, {"ingot", own}}
             .dump(2, ' ', false, OrderedJson::error_handler_t::replace) +
         "\n";
}

}  // namespace

Library make_library(const Executable& executable, const std::string& name,
                     const std::string& board) {
  const std::vector<Variant>& variants = executable.state().variants;
  const loops::Programs& programs = variants[0].programs;
  const Interface interface{name, transformed(programs, function_of), board,
                            std::ranges::any_of(programs, &loops::Program::draws)};
  const std::vector<Code> codes =
      transformed(variants, [&](const Variant& x) { return code_of(x, interface); });
  Files files{{"metadata.json", metadata(interface, codes, variants[0].machine.cpu)},
              {fmt::format("{}{}.h", kIncludeFolder, interface.prefix()),
               header(interface, codes, programs)},
              {fmt::format("parameters/{}.params", name), parameters(programs)}};
  for (const Code& code : codes) {
    files[fmt::format("{}{}_{}.c", kSourceFolder, interface.prefix(), code.name)] = fmt::format(
        "/* Written by Ingot. Build all the model's files: its header picks one. */\n#include "
        "\"{}.h\"\n\n#ifdef {}\n{}#endif\n",
        interface.prefix(), interface.macro("USES_" + code.name), code.firmware.text);
  }
  for (const auto& [file, text] :
       operators_for_firmware(programs, interface.prefix(), variants[0].machine.cpu == "avr"))
    files[fmt::format("{}{}", kSourceFolder, file)] = text;
  return {interface, files, codes[0].firmware, programs[0].steps};
}

}  // namespace ingot::micro
