#include "driver/description.hpp"

#include <nlohmann/json.hpp>

#include "base/vectors.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/embedded/cpu.hpp"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;
using loops::Program;

Json describe_port(const Program::Port& port) {
  const auto size = [](const Sym& x) {
    return x.is_constant() ? Json(x.constant_term()) : Json(x.str());
  };
  return {{"name", port.name},
          {"dtype", long_name(port.type.dtype)},
          {"shape", transformed(port.type.shape, size)}};
}

Json describe_step(const Program::Step& step) {
  const auto node = [](const auto& x) { return Json{{"name", x.first}, {"op", x.second}}; };
  return {{"kernel", fmt::format("k{}", step.kernel)},
          {"schedule", step.schedule},
          {"result", step.result.str()},
          {"nodes", transformed(step.nodes, node)}};
}

}  // namespace

std::string describe(const Program& program, const emit::Machine& machine,
                     const std::string& symbol) {
  std::vector<std::string> features;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (machine.required_features >> i & 1) features.emplace_back(embedded::kCpuFeatures[i].name);
  }
  const Json function{
      {"name", "main"},
      {"inputs", transformed(program.inputs, describe_port)},
      {"outputs", transformed(program.outputs, describe_port)},
      {"arena_bytes",
       program.arena_bytes.is_constant() ? Json(program.arena_bytes.constant_term()) : Json()},
      {"kernel_count", program.kernels.size()},
      {"steps", transformed(program.steps, describe_step)},
  };
  const Json description{
      {"format_version", kArtifactFormatVersion},
      {"abi_version", INGOT_ABI_VERSION},
      {"compiler", "ingot " INGOT_VERSION},
      {"symbol", symbol},
      {"target", machine.cpu},
      {"cpu_features", features},
      {"weight_bytes", program.weight_bytes},
      {"functions", Json::array({function})},
  };
  return description.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ingot
