#include "micro/device/trace.hpp"

#include <nlohmann/json.hpp>

#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kTracingServer =
#include "trace.c.inc"
    ;

/// What metadata.json says of each variant.
struct TracedVariant {
  std::string name;
  /// For each function.
  std::vector<Json> steps;
};

/// A copy in which each field has its type.
Json checked_step(const Json& step) {
  const auto texts = [](const Json& object, std::initializer_list<const char*> keys) {
    Json copy;
    for (const char* key : keys) copy[key] = object.at(key).get<std::string>();
    return copy;
  };
  Json copy = texts(step, {"kernel", "schedule", "result"});
  copy["nodes"] =
      transformed(step.at("nodes"), [&](const Json& x) { return texts(x, {"name", "op"}); });
  return copy;
}

std::vector<TracedVariant> variants_of(const Project& project) {
  std::vector<TracedVariant> variants;
  try {
    for (const Json metadata = project.metadata();
         const Json& x : metadata.at("ingot").at("variants")) {
      if (!x.contains("steps"))
        fail(
            "an earlier Ingot compiled the project's model, so it can't stop between steps; "
            "compile the model and create the project again");
      variants.push_back({x.at("name"), transformed(x.at("steps"), [](const Json& steps) {
                            return Json(transformed(steps, checked_step));
                          })});
      check_c_name(variants.back().name);
      if (variants.back().steps.size() != project.interface().functions.size())
        fail("metadata.json is damaged: it lacks a function's steps");
    }
  } catch (const Json::exception& error) {
    fail("metadata.json is damaged: {}", printable(error.what()));
  }
  return variants;
}

/// Every source of the model includes its header, so this needs no flag of any platform's build.
void add_tracing(const Project& copy) {
  const Interface& interface = copy.interface();
  const std::filesystem::path header = copy.model_folder() / (interface.prefix() + ".h");
  std::string text = fmt::format("{}\n#define INGOT_TRACE\n", MappedFile(header).text());
  for (int i = 0; const TracedVariant& variant : variants_of(copy))
    text += fmt::format("#ifdef {}\n#define MODEL_VARIANT {}\n#endif\n",
                        interface.macro("USES_" + variant.name), i++);
  write_file(header, text);
  write_file(copy.source_folder() / "server.h",
             MappedFile(copy.source_folder() / "server.c").text());
  write_file(copy.source_folder() / "server.c", kTracingServer);
}

}  // namespace

TracedDevice::TracedDevice(const Project& project, std::optional<uint64_t> seed)
    : project_(project),
      device_(project, seed),
      variant_(word_at(device_.ask('V', "", sizeof(uint32_t)), 0)) {
  if (variant_ >= variants_of(project).size()) fail_senseless();
}

Json TracedDevice::steps(int function) const {
  return variants_of(project_)[variant_].steps[function];
}

std::vector<Tensor> TracedDevice::call(int function, const std::vector<Tensor>& inputs,
                                       const std::function<void(const Stop&)>& on_stop) {
  const size_t step_count = steps(function).size();
  device_.write_inputs(function, inputs);
  while (true) {
    const std::string reply = device_.ask('N', {static_cast<char>(function)}, 4 * sizeof(uint32_t));
    const auto number = [&](size_t i) {
      return static_cast<int32_t>(word_at(reply, i * sizeof(uint32_t)));
    };
    if (number(0) < 0) return device_.read_outputs(function, number(1));
    if (number(0) >= step_count) fail_senseless();
    on_stop({number(0), number(1), number(2), static_cast<uint32_t>(number(3))});
  }
}

void with_traced_device(const Project& project, std::optional<uint64_t> seed, const Notice& notice,
                        const std::function<void(TracedDevice&)>& use) {
  const bool is_real = !project.is_emulated();
  if (std::error_code missing; is_real && !exists(project.image(), missing))
    fail("the board is to get the project's firmware back, so run `ingot micro build` first");
  const TemporaryFolder work;
  const Project copy = project.copy_to(work / "project");
  add_tracing(copy);
  with_context(
      [] { return "the firmware that stops after each step"; },
      [&] {
        copy.build(false);
        if (is_real)
          notice("flashing a firmware that stops after each step, and then the project's own");
        copy.flash();
      });
  std::exception_ptr failure;
  try {
    TracedDevice device(copy, seed);
    use(device);
  } catch (...) {
    failure = std::current_exception();
  }
  if (is_real) project.flash();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ingot::micro
