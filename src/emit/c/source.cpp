#include "emit/c/source.hpp"

#include "base/vectors.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/hosted.hpp"

namespace ingot::emit::c {
namespace {

/// The files of runtime/portable/ and then platform.c, each after those that it needs.
constexpr std::string_view kRuntime =
#include "runtime.inc"
    ;

/// Leaves out the lines by which the runtime's files find each other.
std::string pasted_runtime() {
  std::string text;
  for (std::string_view rest = kRuntime; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    if (!line.starts_with("#include \"") && !line.starts_with("#pragma once")) text += line;
    rest.remove_prefix(line.size());
  }
  return text;
}

/// Compilers read strings far faster than lists of numbers, but C99 promises only 4,095 characters.
void define_bytes(std::string& text, std::string_view name, std::string_view attributes,
                  std::string_view bytes) {
  // With its escapes, a longer row may pass 4 kB, and GCC then takes quadratic time over many.
  constexpr size_t kRow = 1000;
  const size_t rows = bytes.size() / kRow + 1;
  text += fmt::format(
      "{}static const union {{\n  char rows[{}][{}];\n  double aligned;\n  int64_t too;\n}} {} = "
      "{{{{\n",
      attributes, rows, rows > 1 ? kRow : bytes.size() + 1, name);
  for (size_t row = 0; row < rows; ++row)
    text.append(quoted(bytes.substr(row * kRow, kRow))) += ",\n";
  text += "}};\n\n";
}

std::string all_weights(const loops::Programs& programs) {
  std::string bytes(weight_offset(programs, programs.size()), '\0');
  for (const loops::Program& program : programs) {
    for (const auto& [offset, tensor] : program.weights)
      std::ranges::copy(
          tensor.bytes(),
          reinterpret_cast<std::byte*>(&bytes[weight_offset(programs, program.position) + offset]));
  }
  return bytes;
}

/// A pointer to a constant array.
std::string array_of(std::string_view type, const std::vector<std::string>& items,
                     std::string_view separator = ", ") {
  return items.empty() ? "NULL" : fmt::format("({}[]){{{}}}", type, fmt::join(items, separator));
}

std::string texts(const std::vector<std::string>& items) {
  return array_of("const char* const", transformed(items, quoted));
}

std::string tensor_infos(const std::vector<loops::Program::Port>& ports) {
  const auto info_of = [](const loops::Program::Port& port) {
    const auto& [type, shape] = port.type;
    const IngotDType dtype = to_abi(type);
    return fmt::format(
        "{{{}, {{{}, {}, {}}}, {}, {}, {}}}", quoted(port.name), dtype.code, dtype.bits,
        dtype.lanes, shape.size(),
        array_of("const int64_t", transformed(shape,
                                              [](const Sym& x) {
                                                return std::to_string(x.constant().value_or(-1));
                                              })),
        texts(transformed(shape, std::mem_fn(&Sym::str))));
  };
  return array_of("const IngotTensorInfo", transformed(ports, info_of), ",\n      ");
}

std::string function_table(const loops::Programs& programs, const loops::Program& program) {
  std::vector<std::string> input_dims;
  for (const loops::Program::Port& input : program.inputs) {
    for (const Sym& size : input.type.shape)
      input_dims.push_back(
          std::to_string(size.is_constant() ? -1 : program.dims.position(size.atom()->name)));
  }
  const auto may_share = transformed(program.outputs, [](const loops::Program::Port& x) {
    return std::to_string(x.may_share.value_or(-1));
  });
  const std::vector<std::string> fields{
      fmt::format(".info = {{{}, {}, {},\n      {},\n      {}}}", quoted(program.name),
                  program.inputs.size(), program.outputs.size(), tensor_infos(program.inputs),
                  tensor_infos(program.outputs)),
      fmt::format(".dim_count = {}", program.dims.names().size()),
      fmt::format(".input_dim_count = {}", program.input_dim_count),
      fmt::format(".step_count = {}", program.steps.size()),
      fmt::format(".arena_count = {}", program.arena_count),
      ".dim_names = " + texts(transformed(program.dims.names(), printable)),
      ".input_dims = " + array_of("const int32_t", input_dims),
      ".may_share = " + array_of("const int32_t", may_share),
      ".messages = " + texts(program.messages),
      fmt::format(".weight_offset = {}", weight_offset(programs, program.position)),
      fmt::format(".run = run_{}", program.shares_with.value_or(program.position)),
      fmt::format(".draws = {}", program.draws),
  };
  return fmt::format("static const Function function_{} = {{\n  {},\n}};\n\n", program.position,
                     fmt::join(fields, ",\n  "));
}

}  // namespace

std::string source(const loops::Programs& programs, const std::string& symbol,
                   std::string_view description, std::string_view headers) {
  std::string text = fmt::format(
      "/* Written by Ingot. It is C99, and defines {}. */\n\n#define MODEL_DRAWS {:d}\n\n{}\n{}\n",
      symbol, std::ranges::any_of(programs, &loops::Program::draws), headers, pasted_runtime());
  const auto is_reproducible = [](const loops::Program& x) {
    return std::ranges::any_of(x.kernels, &loops::Function::is_reproducible);
  };
  if (std::ranges::any_of(programs, is_reproducible)) text += kReproducibleDefinitions;
  for (const auto& code : linked_code(programs))
    text += fmt::format("const IngotOpLibrary* {}(void);\n\n", code->symbol);
  define_bytes(text, "description", "DESCRIPTION_SECTION ", description);
  define_bytes(text, "weights", "", all_weights(programs));
  for (const loops::Program& program : programs) {
    for (int i = 0; const loops::Function& kernel : program.kernels)
      text += definition(kernel_name(program, i++), kernel, program) + "\n";
    if (!program.shares_with)
      text += definition(fmt::format("run_{}", program.position), program.run, program) + "\n";
    text += function_table(programs, program);
  }
  const auto infos = transformed(programs, [](const loops::Program& x) {
    return fmt::format("&function_{}.info", x.position);
  });
  text += fmt::format(R"(static const IngotFunctionInfo* const functions[] = {{{1}}};

static const char* all_weights(void) {{ return (const char*)&weights; }}

const IngotArtifact* embedded_entry(void) {{
  static const IngotArtifact artifact =
      ARTIFACT((const char*)&description, {2}, functions, INGOT_CPU, set_stream, NULL);
  return &artifact;
}}

const IngotArtifact* {0}(void);
const IngotArtifact* {0}(void) {{ return embedded_entry(); }}
)",
                      symbol, fmt::join(infos, ", "), programs.size());
  return text;
}

}  // namespace ingot::emit::c
