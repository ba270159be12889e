// The page is page.html, whose script draws everything from one JSON value.
#include "cli/page.hpp"

#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "cli/measure.hpp"
#include "cli/model_file.hpp"
#include "cli/peak.hpp"
#include "driver/targets.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "page.html.inc"
    ;
constexpr std::string_view kPlaceOfFacts = "FACTS_AS_JSON";

bool can_run(const ModelFlags& model) {
  if (is_artifact(model)) return read_artifact_file(MappedFile(model.file).bytes()).native;
  return runs_here(find_target(compile_options(model).target).machine);
}

Json untimed_facts(const ModelFlags& model) {
  std::string description;
  if (is_artifact(model)) {
    refuse_compile_flags(model);
    description = read_description(model.file);
  } else {
    compile_model(model, [&](const Executable& compiled) { description = compiled.description(); });
  }
  return {{"description", Json::parse(description)}};
}

Json timed_facts(const ModelFlags& model, const CallFlags& call) {
  const Inputs inputs(call, input_shapes(model));
  Callable callable(model, call, true);
  return with_context(
      [&] { return printable(model.file); },
      [&] {
        Json run = measure(callable, call.function, inputs, true);
        if (run.at("device") != "cpu")
          fail("the page's roofline is the CPU's; on a GPU, use `ingot bench --profile`");
        run["memory_gb_per_s"] = measure_memory_bandwidth(run.at("threads"));
        return Json{{"description", Json::parse(callable.call(inputs).module->description())},
                    {"run", run}};
      });
}

/// Inside a script element, only a '<' could end the text early.
std::string as_script_text(const Json& value) {
  std::string text;
  for (const char c : value.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    c == '<' ? text += "\\u003c" : text += c;
  }
  return text;
}

}  // namespace

void write_page(const InspectCommand& command) {
  const ModelFlags& model = command.model;
  check_output_path(command.html_file, model);
  Json facts = can_run(model) ? timed_facts(model, command.call) : untimed_facts(model);
  facts["title"] = std::filesystem::path(model.file).filename().string();
  std::string page(kPage);
  page.replace(page.find(kPlaceOfFacts), kPlaceOfFacts.size(), as_script_text(facts));
  write_file(command.html_file, page);
}

}  // namespace ingot::cli
