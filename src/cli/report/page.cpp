// The page is page.html, whose script draws everything from one JSON value.
#include "cli/report/page.hpp"

#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "cli/model_file.hpp"
#include "cli/report/measure.hpp"
#include "cli/report/peak.hpp"
#include "driver/targets.hpp"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "page.html.inc"
    ;
constexpr std::string_view kPlaceOfFacts = "FACTS_AS_JSON";

/// An artifact is code, which may be a stranger's, so it runs only at the user's word.
bool should_time(const InspectCommand& command) {
  const ModelFlags& model = command.model;
  if (command.runs) return true;
  if (!is_artifact(model)) {
    return !command.flag_of_run.empty() || model.target.empty() ||
           runs_here(find_target(model.target).machine);
  }
  if (!command.flag_of_run.empty() || !model.input_shapes.empty())
    fail("{} is for a timed run; if you trust the code in {}, add --run",
         command.flag_of_run.empty() ? "--input-shapes" : command.flag_of_run, quote(model.file));
  return false;
}

Json untimed_facts(const ModelFlags& model, const std::string& function) {
  std::string text;
  if (is_artifact(model)) {
    refuse_compile_flags(model);
    text = read_description(model.file);
  } else {
    compile_model(model, [&](const Executable& compiled) { text = compiled.description(); });
  }
  try {
    Json description = Json::parse(text);
    // The page shows the first function, which is main if there is one.
    Json& all = description.at("functions");
    const auto named = std::find_if(all.begin(), all.end(),
                                    [&](const Json& x) { return x.at("name") == function; });
    if (named != all.end()) {
      std::swap(*named, all.at(0));
    } else if (function != "main") {
      fail("{} has no function {}", quote(model.file), quote(function));
    }
    return {{"description", description}};
  } catch (const Json::exception&) {
    fail("the description in {} is damaged; compile the model again", quote(model.file));
  }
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
  Json facts = should_time(command) ? timed_facts(model, command.call)
                                    : untimed_facts(model, command.call.function);
  facts["title"] = std::filesystem::path(model.file).filename().string();
  std::string page(kPage);
  page.replace(page.find(kPlaceOfFacts), kPlaceOfFacts.size(), as_script_text(facts));
  write_file(command.html_file, page);
}

}  // namespace ingot::cli
