#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_file.hpp"
#include "cli/report/page.hpp"
#include "cli/report/steps.hpp"
#include "micro/archive/archive.hpp"
#include "runtime/c_header.hpp"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string format_bytes(const Json& value) {
  const auto bytes = value.get<int64_t>();
  if (bytes < 1000) return count_of(bytes, "byte");
  if (bytes < 1000'000) return fmt::format("{:.1f} kB", bytes / 1e3);
  return fmt::format("{:.1f} MB", bytes / 1e6);
}

std::string join(const Json& items, std::string_view separator) {
  std::vector<std::string> texts;
  for (const Json& item : items) texts.push_back(item.is_number() ? item.dump() : text_of(item));
  return fmt::to_string(fmt::join(texts, separator));
}

void print_ports(const Json& function) {
  Table tensors;
  for (const std::string role : {"input", "output"}) {
    for (const Json& tensor : function.at(role + "s")) {
      tensors.push_back(
          {role, text_of(tensor.at("name")),
           fmt::format("{}[{}]", text_of(tensor.at("dtype")), join(tensor.at("shape"), ","))});
      if (tensor.contains("scale")) tensors.back().push_back(scales_as_text(tensor));
    }
  }
  print_table(stdout, tensors, "<<<<");
}

void print_kernels(const Json& steps) {
  Table rows = {{}, {"kernel", "schedule", "result", "nodes"}};
  for (const Json& step : steps) {
    rows.push_back({text_of(step.at("kernel")), text_of(step.at("schedule")),
                    text_of(step.at("result")), list_nodes(step)});
  }
  print_table(stdout, rows, "<<<<");
}

void print_function(const Json& function) {
  const Json& arena = function.at("arena_bytes");
  print_to(stdout, "\nfunction {}: {}, {}, {}\n", text_of(function.at("name")),
           count_of(function.at("steps").size(), "step"),
           count_of(function.at("kernel_count"), "kernel"),
           arena.is_null() ? "an arena that depends on the shapes"
                           : "an arena of " + format_bytes(arena));
  print_ports(function);
  print_kernels(function.at("steps"));
}

/// The steps are those of the best variant, if the archive lists them.
void print_firmware(const Json& own) {
  print_to(stdout, "firmware, compiled by {}\n", text_of(own.at("compiler")));
  Table rows{{"format", own.at("format_version").dump()},
             {"name", text_of(own.at("name"))},
             {"target", text_of(own.at("target"))}};
  for (const Json& variant : own.at("variants"))
    rows.push_back(
        {text_of(variant.at("name")) + " code",
         fmt::format("{} of weights, an arena of {}", format_bytes(variant.at("weight_bytes")),
                     format_bytes(variant.at("arena_bytes")))});
  print_table(stdout, rows, "<<");
  for (size_t i = 0; const Json& function : own.at("functions")) {
    print_to(stdout, "\nfunction {}: {}\n", text_of(function.at("name")),
             text_of(function.at("symbol")));
    print_ports(function);
    if (const Json& best = own.at("variants").at(0); best.contains("steps"))
      print_kernels(best.at("steps").at(i++));
  }
}

void inspect_archive(const InspectCommand& command, const std::string& metadata) {
  if (!command.html_file.empty())
    fail("--html takes a model or a library, and not an archive for firmware");
  const micro::Interface interface = micro::Interface::read(metadata);
  try {
    Json own = Json::parse(metadata).at("ingot");
    own["target"] = interface.target;
    (command.json ? print_json : print_firmware)(own);
  } catch (const Json::exception& error) {
    fail("metadata.json is damaged: {}", printable(error.what()));
  }
}

void refuse_changes(const ModelFlags& model) {
  refuse_compile_flags(model);
  if (!model.input_shapes.empty())
    fail("{} is already compiled, so --input-shapes can't change it", quote(model.file));
}

void print_description(const Json& description) {
  print_to(stdout, "compiled by {}\n", text_of(description.at("compiler")));
  print_table(stdout,
              {{"format", description.at("format_version").dump()},
               {"ABI", description.at("abi_version").dump()},
               {"symbol", text_of(description.at("symbol"))},
               {"target",
                join(description.value("targets", Json::array({description.at("target")})), ", ")},
               {"CPU features", join(description.at("cpu_features"), " ")},
               {"needs", join(Json(joined(std::vector<std::string>{"the C library"},
                                          description.value("needs", std::vector<std::string>()))),
                              ", ")},
               {"weights", format_bytes(description.at("weight_bytes"))}},
              "<<");
  for (const Json& function : description.at("functions")) print_function(function);
}

}  // namespace

ExitStatus InspectCommand::execute() const {
  const auto file_name = [&] { return printable(model.file); };
  if (const MappedFile file(model.file);
      const auto metadata = with_context(
          file_name, [&] { return micro::metadata_of_firmware(model.file, file.text()); })) {
    refuse_changes(model);
    with_context(file_name, [&] { inspect_archive(*this, *metadata); });
    return ExitStatus::Success;
  }
  if (!html_file.empty()) {
    write_page(*this);
    return ExitStatus::Success;
  }
  const auto print = json ? print_json : print_description;
  if (!is_artifact(model)) {
    std::string description;
    compile_model(model, [&](const Executable& compiled) { description = compiled.description(); });
    print(Json::parse(description));
    return ExitStatus::Success;
  }
  refuse_changes(model);
  try {
    print(Json::parse(read_description(model.file)));
  } catch (const Json::exception&) {
    fail("the description in {} is damaged; compile the model again", quote(model.file));
  }
  return ExitStatus::Success;
}

}  // namespace ingot::cli
