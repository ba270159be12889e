#include "cli/model_file.hpp"

#include <cmath>
#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/compat/iree.hpp"
#include "cli/console.hpp"
#include "cli/operators.hpp"
#include "cli/progress.hpp"
#include "driver/formats.hpp"
#include "driver/output_path.hpp"
#include "driver/targets.hpp"
#include "formats/literal.hpp"
#include "ingot/device.hpp"
#include "runtime/artifact_file.hpp"
#include "session/byte_count.hpp"

namespace ingot::cli {
namespace {

std::map<std::string, Tensor> constants(const ModelFlags& flags) {
  std::map<std::string, Tensor> result;
  for (const std::string& text : flags.constants) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      fail("--constant takes NAME=VALUE, such as axes=1xi64=0, and not {}", quote(text));
    }
    const std::string name = text.substr(0, equals);
    if (result.contains(name)) fail("--constant gives {} twice", quote(name));
    result[name] = with_context([&] { return "--constant " + quote(name); },
                                [&] { return parse_literal(text.substr(equals + 1)); });
  }
  return result;
}

std::vector<ParameterFile> parameter_files(const ModelFlags& flags) {
  return transformed(flags.parameters, [](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return ParameterFile{"", text};
    if (equals + 1 == text.size())
      fail("--parameters takes FILE or SCOPE=FILE, and not {}", quote(text));
    return ParameterFile{text.substr(0, equals), text.substr(equals + 1)};
  });
}

void report_quantization(const std::vector<QuantizedWeight>& weights) {
  if (weights.empty())
    return print_note("the model has no weights that are large enough to quantise");
  double before = 0;
  double after = 0;
  double squares = 0;
  for (const QuantizedWeight& x : weights) {
    before += x.old_bytes;
    after += x.new_bytes;
    squares += x.old_bytes * x.error * x.error;
  }
  const QuantizedWeight& worst = *std::ranges::max_element(weights, {}, &QuantizedWeight::error);
  print_note(fmt::format(
      "quantised {} from {:.3g} MB to {:.3g} MB, which saved {:.0f}%; their relative error is "
      "{:.2f}%, and at most {:.2f}% in {}",
      count_of(weights.size(), "weight"), before / 1e6, after / 1e6, 100 * (1 - after / before),
      100 * std::sqrt(squares / before), 100 * worst.error, worst.node));
}

}  // namespace

bool is_artifact(const ModelFlags& flags) {
  return looks_like_artifact(MappedFile(flags.file).bytes());
}

Declarations declared_in(const std::string& file) {
  const MappedFile model(file);
  return with_context([&] { return printable(file); },
                      [&] { return format_of(model.bytes()).declarations(model.bytes()); });
}

void refuse_compile_flags(const ModelFlags& flags) {
  const std::pair<std::string_view, bool> given[] = {
      {"--target", !flags.target.empty()},
      {"--constant", !flags.constants.empty()},
      {"--parameters", !flags.parameters.empty()},
      {"--quantize", !flags.quantize.empty()},
      {"--unpad", !flags.unpad.empty()},
      {"--precision", !flags.precision.empty()},
      {"--calibrate", !flags.calibrate.empty()},
      {"--max-error", flags.max_error.has_value()},
      {"--reproducible", flags.reproducible},
      {"--ops", !flags.operator_libraries.empty()},
      {"--disabled-pass", !flags.disabled_passes.empty()},
      {"--dump-to", !flags.dump_to.empty()},
      {"--timing", flags.timing},
      {"--tune", flags.tune_seconds > 0},
  };
  for (const auto& [name, is_given] : given) {
    if (is_given) {
      fail("{} is already compiled, so {} can't apply; leave it out, or give the model",
           quote(flags.file), name);
    }
  }
}

InputShapes input_shapes(const ModelFlags& flags) {
  return with_context(
      [] { return "--input-shapes"; },
      [&] { return parse_input_shapes(fmt::to_string(fmt::join(flags.input_shapes, " "))); });
}

void check_device(DeviceKind kind, const std::string& device, std::string_view what) {
  if (device.empty() || device == "auto" || device == name_of(kind)) return;
  fail("{} is for {}, and not for --device {}; compile the model with --target {}", what,
       name_of(kind), device, device == "cpu" ? "host" : device);
}

ModelFlags for_device(ModelFlags flags, const std::string& device) {
  if (device.empty()) return flags;
  // The other flags have a say in what is best.
  if (flags.target.empty()) flags.target = device == "auto" ? device : target_for_device(device);
  check_device(find_target(flags.target).core.device, device, "the target " + quote(flags.target));
  return flags;
}

ModuleOptions module_options(const CallFlags& flags) {
  ModuleOptions options{.threads = flags.threads, .seed = flags.seed};
  if (!flags.max_memory.empty())
    options.max_memory = with_context([] { return "--max-memory"; },
                                      [&] { return parse_byte_count(flags.max_memory); });
  return options;
}

CompileOptions compile_options(const ModelFlags& flags) {
  for (const std::string& flag : flags.iree_demotions) check_demotion(flag, flags.file);
  CompileOptions options = {
      .input_shapes = input_shapes(flags),
      .constants = constants(flags),
      .disabled_passes = flags.disabled_passes,
      .dump_to = flags.dump_to,
      .tune_seconds = static_cast<double>(flags.tune_seconds),
      .quantize = flags.quantize,
      .on_note = print_note,
      .unpad = flags.unpad,
      .precision = flags.precision,
      .max_error = flags.max_error,
      .on_calibrated = [](const Calibration& report) { print_note(report.str()); },
      .reproducible = flags.reproducible,
      .parameters = parameter_files(flags)};
  if (flags.max_error && flags.calibrate.empty())
    fail("--max-error needs real inputs; give them with --calibrate SAMPLES.npz");
  if (!flags.calibrate.empty()) {
    if (!flags.max_error && flags.quantize != "int8")
      fail("{}", flags.quantize.empty()
                     ? "--calibrate needs a bound, such as --max-error 0.02, or --quantize int8"
                     : "--calibrate goes with --quantize int8, and no other type");
    options.calibrate = open_samples(flags.calibrate);
  }
  options.operators = operators_in(flags.operator_libraries);
  if (!flags.target.empty()) options.target = flags.target;
  return options;
}

void compile_model(const ModelFlags& flags, const std::function<void(const Executable&)>& use) {
  CompileOptions options = compile_options(flags);
  Progress progress;
  options.on_stage = [&](std::string_view stage) { progress.start_stage(stage); };
  std::vector<QuantizedWeight> quantized;
  options.on_quantized = [&](const QuantizedWeight& weight) { quantized.push_back(weight); };
  const Executable executable = compile(std::filesystem::path(flags.file), options);
  progress.start_stage("link");
  use(executable);
  if (!flags.quantize.empty() && flags.calibrate.empty()) report_quantization(quantized);
  if (flags.timing) progress.print_timing(flags.sorts_timing);
}

void check_output_path(const std::filesystem::path& path, const ModelFlags& flags) {
  check_not_part_of_model(path, flags.file, parameter_files(flags));
  if (std::error_code missing;
      is_regular_file(path, missing) && equivalent(path, "/dev/stdin", missing))
    fail("writing {} would replace the file on standard input; choose another path",
         quote(path.string()));
  for (const std::string& library : flags.operator_libraries) {
    if (std::error_code missing; equivalent(path, library, missing))
      fail("writing {} would replace a file of --ops; choose another path", quote(path.string()));
  }
  if (std::error_code missing; equivalent(path, flags.calibrate, missing))
    fail("writing {} would replace the samples; choose another path", quote(path.string()));
  const PendingFile trial(path);
}

}  // namespace ingot::cli
