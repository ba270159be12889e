#include "driver/description.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "base/vectors.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/traits.hpp"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;
using loops::Program;

Json describe_port(const Program::Port& port) {
  const auto size = [](const Sym& x) {
    return x.is_constant() ? Json(x.constant_term()) : Json(x.str());
  };
  Json described{{"name", port.name},
                 {"dtype", long_name(port.type.dtype)},
                 {"shape", transformed(port.type.shape, size)}};
  if (port.is_written) described["written"] = true;
  if (port.is_number) described["number"] = true;
  if (port.may_share) described["may_share"] = *port.may_share;
  if (const auto& [scales, zero_points, axis] = port.scales; scales.size() == 1) {
    described.update({{"scale", scales[0]}, {"zero_point", zero_points[0]}});
  } else if (!scales.empty()) {
    described.update({{"scale", scales}, {"zero_point", zero_points}, {"axis", axis}});
  }
  return described;
}

/// A number, a dimension's name, or an operation followed by its operands.
Json describe_size(const Sym& x) {
  if (x.is_constant()) return x.constant_term();
  if (const Atom* atom = x.atom()) {
    if (atom->is_variable()) return atom->name;
    const char* operation = atom->kind == Atom::Kind::Div   ? "/"
                            : atom->kind == Atom::Kind::Min ? "min"
                                                            : "max";
    return Json::array({operation, describe_size(atom->a), describe_size(atom->b)});
  }
  Json sum = Json::array({"+", x.constant_term()});
  for (const Term& term : x.terms()) {
    sum.push_back(Json::array({"*", term.coefficient}));
    for (const AtomRef& factor : term.factors) sum.back().push_back(describe_size(Sym(factor)));
  }
  return sum;
}

Json describe_step(const Program::Step& step) {
  const auto node = [](const auto& x) { return Json{{"name", x.first}, {"op", x.second}}; };
  return {{"kernel", step.kernel < 0 ? "linked" : fmt::format("k{}", step.kernel)},
          {"schedule", step.schedule},
          {"result", step.result.str()},
          {"nodes", transformed(step.nodes, node)},
          {"after", step.after},
          {"stored_because", step.stored_because},
          {"hindrances", step.hindrances},
          {"live_bytes", describe_size(step.live_bytes)}};
}

Json describe_check(int number, Cause cause) {
  Json described{{"number", number}, {"cause", kCauseNames[static_cast<size_t>(cause.kind)]}};
  if (cause.kind == Cause::Kind::WrongGuess) described["guess"] = cause.guess;
  return described;
}

Json describe_function(const Program& program) {
  Json described{
      {"name", program.name},
      {"inputs", transformed(program.inputs, describe_port)},
      {"outputs", transformed(program.outputs, describe_port)},
      {"arena_bytes",
       program.arena_bytes.is_constant() ? Json(program.arena_bytes.constant_term()) : Json()},
      {"kernel_count", program.kernels.size()},
      {"state_bytes", program.state_bytes},
      {"draws", program.draws},
      {"steps", transformed(program.steps, describe_step)},
  };
  for (const auto& [number, cause] : program.causes)
    described["checks"].push_back(describe_check(number, cause));
  return described;
}

/// The shared libraries besides the C library's own.
std::set<std::string> needs_of(const Variant& variant) {
  std::set<std::string> names;
  if (variant.machine.has_gpu())
    names.insert(variant.machine.device == DeviceKind::Cuda ? "libcuda.so.1" : "libOpenCL.so.1");
  for (const auto& code : linked_code(variant.programs)) {
    if (code->symbol == "embedded_collectives") names.insert("libmpi.so.40");
    for (const auto& [name, path] : code->libraries) {
      if (name != "libc.so.6" && name != "libm.so.6" && !name.starts_with("ld-linux"))
        names.insert(name);
    }
  }
  return names;
}

}  // namespace

std::string describe(const Variant& variant, const std::vector<Variant>& all,
                     const std::string& symbol) {
  const loops::Programs& programs = variant.programs;
  const Json description{
      {"format_version", kArtifactFormatVersion},
      {"abi_version", INGOT_ABI_VERSION},
      {"compiler", "ingot " INGOT_VERSION},
      {"symbol", symbol},
      {"target", variant.machine.name()},
      {"cpu_features", variant.machine.features()},
      {"targets", transformed(all, [](const Variant& x) { return x.machine.name(); })},
      {"gpu_levels", variant.machine.gpu_levels},
      {"needs", needs_of(variant)},
      {"weight_bytes", weight_offset(programs, programs.size())},
      {"functions", transformed(programs, describe_function)},
  };
  return description.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ingot
