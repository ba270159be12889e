// Parses the command line, and turns whatever happens next into an exit status.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <exception>
#include <new>
#include <regex>

#include "base/scalar.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/commands.hpp"
#include "cli/compat/iree.hpp"
#include "cli/compat/tvmc.hpp"
#include "cli/completion.hpp"
#include "cli/console.hpp"
#include "cli/signals.hpp"
#include "cli/standard_input.hpp"
#include "formats/literal.hpp"
#include "import/interface/import.hpp"
#include "ingot/error.hpp"

namespace ingot::cli {
namespace {

/// An empty value, as from a shell variable that isn't set, must not pass for a missing flag.
template <typename Value>
CLI::Option* add_flag(CLI::App& app, const std::string& names, const std::string& placeholder,
                      Value& value, const std::string& help) {
  return app.add_option(names, value, help)
      ->type_name(placeholder)
      ->allow_extra_args(false)
      ->check([](const std::string& text) { return text.empty() ? "the value is empty" : ""; });
}

CLI::Validator whole_number_from(int lowest) {
  const auto check = [lowest](std::string& text) -> std::string {
    const bool fits = text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
    if (!fits || std::stoi(text) < lowest) {
      return fmt::format("{} is not a whole number from {} up", quote(text), lowest);
    }
    text = std::to_string(std::stoi(text));  // CLI11 reads a leading zero as octal.
    return "";
  };
  return {check, ""};
}

/// CLI11 would read a leading zero as octal.
std::string as_plain_seed(std::string& text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size())
    return fmt::format("{} is not a whole number from 0 to 2^64 - 1", quote(text));
  text = std::to_string(seed);
  return "";
}

void add_flags(CLI::App& app, ModelFlags& flags, const std::string& file_help) {
  add_flag(app, "FILE", "", flags.file, file_help + "; - is standard input")->required();
  const auto add = [&](const char* names, const char* placeholder, auto& value, const char* help) {
    return add_flag(app, names, placeholder, value, help)->group("Compiling a model");
  };
  add("--target", "TARGET", flags.target,
      "host (the default), x86-64-v2, x86-64-v3, x86-64-v4, aarch64, wasm32, c, "
      "cortex-m0, cortex-m0plus, cortex-m3, cortex-m4, cortex-m7, cortex-m33, cortex-m55, rv32 or "
      "avr. For GPUs: cuda, sm_80 and later, or opencl, each alone or with +tf32. auto is a CUDA "
      "GPU if there is one");
  add("--input-shapes", "SHAPES", flags.input_shapes,
      "Such as \"x:[batch,3,224,224] mask:[1,128]\"; a name is a size that varies");
  add("--constant", "NAME=VALUE", flags.constants, "Turn an input into a constant");
  add("--parameters", "[SCOPE=]FILE", flags.parameters,
      "The weights that MLIR names, in an .irpa or a safetensors file");
  add("--quantize", "int8|int4", flags.quantize,
      "Store large weights in so many bits; with --calibrate, compute in int8")
      ->check(CLI::IsMember({"int8", "int4"}));
  add("--unpad", "MASK", flags.unpad,
      "Skip the positions where this input is 0, and give zeros there");
  add("--precision", "fp32|bf16", flags.precision,
      "Multiply in bfloat16 where the target does that faster")
      ->check(CLI::IsMember({"fp32", "bf16"}));
  add("--calibrate", "SAMPLES.npz", flags.calibrate,
      "Real inputs by name, each with one more leading axis");
  add("--max-error", "E", flags.max_error,
      "With samples, take the fastest types that keep the relative error within E");
  app.add_flag("--reproducible", flags.reproducible,
               "Give the same bits on every CPU, and in any batch")
      ->group("Compiling a model");
  add("--ops", "FILE", flags.operator_libraries,
      "Custom operators: a library, its source, or kernels in a .py");
  add("--tune", "SECONDS", flags.tune_seconds,
      "Time other schedules, and keep the best in the cache")
      ->transform(whole_number_from(0));
  add("--disabled-pass", "NAME", flags.disabled_passes, "Leave out an optional rewrite");
  add("--dump-to", "DIR", flags.dump_to, "Write the program's text after each stage");
  app.add_flag("--timing", flags.timing, "Print the time of each stage")
      ->group("Compiling a model");
  // An empty group hides a flag from the help.
  app.add_flag(kSortedTimingFlag, flags.sorts_timing)->group("");
  add_flag(app, kDemotionFlag, "", flags.iree_demotions, "")->group("");
}

void add_project_options(CLI::App& app, std::vector<std::string>& options) {
  add_flag(app, "--project-option", "KEY=VALUE", options,
           "Such as board=mps2_an386, project_type=standalone or port=/dev/ttyACM0")
      ->allow_extra_args();
}

void add_flags(CLI::App& app, CallFlags& flags, bool runs_on_boards = false) {
  add_flag(app, "--function", "NAME", flags.function, "The function to call (main)");
  std::vector<std::string> devices{"auto", "cpu", "cuda", "opencl"};
  if (runs_on_boards) {
    devices.emplace_back("micro");
    add_project_options(app, flags.project_options);
  }
  add_flag(app, "--device", "DEVICE", flags.device,
           "Where to run, such as cuda or cuda:1; auto is a CUDA GPU if there is one")
      ->transform([&flags](const std::string& name) {
        std::smatch numbered;
        if (!std::regex_match(name, numbered, std::regex("cuda:([0-9]{1,9})"))) return name;
        flags.gpu = nullptr;
        flags.gpu = std::make_shared<CudaDeviceScope>(std::stoi(numbered[1]));
        return std::string("cuda");
      })
      ->check(CLI::IsMember(devices));
  add_flag(app, "--threads", "N", flags.threads, "By default, the CPUs that this process may use")
      ->transform(whole_number_from(0));
  add_flag(app, "--max-memory", "BYTES", flags.max_memory,
           "Refuse a call whose intermediate values need more, such as 2GB");
  add_flag(app, "--seed", "N", flags.seed, "Makes the draws of random operators repeatable")
      ->transform(CLI::Validator(as_plain_seed, ""));
  add_flag(app, "--input", "VALUE", flags.input_values,
           "The next input: \"2x2xf32=1 2 3 4\", 1x3xf32=0, @file.npy or 2x2xf32=@file.bin");
  add_flag(app, "--inputs", "IN.npz", flags.inputs_file, "Inputs by name");
  add_flag(app, "--fill-mode", "MODE", flags.fill_mode, "Make up the inputs that aren't given")
      ->check(CLI::IsMember({"zeros", "ones", "random"}));
}

constexpr const char* kModelOrArtifact =
    "A model, or an artifact or an archive that `ingot compile` wrote";
constexpr const char* kModelOrProject = "A model, an artifact, or with --device micro a project";

/// For a command that runs nothing.
[[noreturn]] void refuse_device(const std::string& device) {
  const std::string kind = device.substr(0, device.find(':'));
  fail("--device says where to run a model, and this only compiles it; use --target {}",
       kind == "cpu" ? "host" : printable(kind));
}

void add_flags(CLI::App& app, CompileCommand& command) {
  add_flag(app, "-o,--output", "OUT", command.output,
           "Its suffix picks the kind: .so, .a, .o, .dll, .wasm, .c, or .tar for firmware")
      ->required();
  add_flag(app, "--name,--module-name", "NAME", command.name,
           "The library exports ingot_NAME; by default NAME is the stem of OUT");
  add_flag(app, "-f,--output-format", "FORMAT", command.output_format,
           "so for a library; mlf for firmware, as a tar of C; cmake, arduino or platformio for a "
           "zip of that C")
      ->check(CLI::IsMember({"so", "mlf", "cmake", "arduino", "platformio"}));
  add_flag(app, "--weights", "WHERE", command.weights,
           "external puts them beside the library, in a file that it maps")
      ->check(CLI::IsMember({"embed", "external"}));
  add_flag(app, "--max-flash", "BYTES", command.max_flash,
           "Fail if firmware needs more, such as 256KiB");
  add_flag(app, "--max-ram", "BYTES", command.max_ram, "The same for its RAM");
  add_flags(app, command.model, "The model");
  app.add_option("--device")->each(refuse_device)->group("");
  add_flag(app, "--target-c-mcpu,--target-cmsis-nn-mcpu", "", command.mcpu, "")
      ->take_last()
      ->group("");
  for (const std::string flag : kIgnoredTvmcFlags) {
    const auto note = [&command, flag](const std::string& value) {
      command.ignored_flags.push_back(flag.substr(0, flag.find(',')) + " " + value);
    };
    app.add_option(flag)->each(note)->take_all()->group("");
  }
}

void add_flags(CLI::App& app, ProjectFlags& flags, const char* force_help,
               std::string* archive = nullptr) {
  add_flag(app, "DIR", "", flags.folder, "The project's folder")->required();
  if (archive)
    add_flag(app, "MODEL.tar", "", *archive, "From `ingot compile --output-format mlf`")
        ->required();
  add_flag(app, "PLATFORM", "", flags.platform, "baremetal, zephyr or arduino")
      ->required(archive != nullptr);
  add_project_options(app, flags.options);
  if (force_help) app.add_flag("-f,--force", flags.force, force_help);
}

void add_flags(CLI::App& app, CreateProjectCommand& command) {
  add_flags(app, command.project, "Put the model into an existing project, and keep your own files",
            &command.archive);
}
void add_flags(CLI::App& app, BuildProjectCommand& command) {
  add_flags(app, command.project, "Build from scratch");
}
void add_flags(CLI::App& app, FlashProjectCommand& command) {
  add_flags(app, command.project, nullptr);
}

void add_flags(CLI::App& app, RunCommand& command) {
  add_flags(app, command.model, kModelOrProject);
  add_flags(app, command.call, true);
  add_flag(app, "--outputs", "OUT.npz", command.outputs_file, "Save the outputs by name");
  add_flag(app, "--output", "@FILE", command.destinations,
           "Save the next output as .npy or raw bytes; - prints it");
  add_flag(app, "--expected-output,--expected_output", "VALUE", command.expected_outputs,
           "Compare the next output with this, and exit with 1 if they differ");
  add_flag(app, "--print-top", "N", command.print_top, "Print the N largest elements of each row")
      ->transform(whole_number_from(1));
  app.add_flag(kIreeLayoutFlag, command.has_iree_layout)->group("");
  for (const DType type : {DType::F16, DType::BF16, DType::F32, DType::F64}) {
    const auto allow = [&command, type](std::string number) {
      // IREE's users write it as in C.
      if (number.ends_with('f')) number.pop_back();
      command.thresholds[type] = get_element(parse_literal("f64=" + number), 0).to_double();
    };
    app.add_option(fmt::format("--expected_{}_threshold", type))->each(allow)->group("");
  }
}

void add_flags(CLI::App& app, BenchCommand& command) {
  add_flags(app, command.model, kModelOrProject);
  add_flags(app, command.call, true);
  auto* profile =
      app.add_flag("--profile", command.profile, "Time each step, against the machine's peak");
  add_flag(app, "--benchmark_repetitions", "N", command.repetitions,
           "Measure N times, and report as Google Benchmark does")
      ->transform(whole_number_from(1))
      ->excludes(profile);
  add_flag(app, "--benchmark_format", "FORMAT", command.google_format,
           "Report as Google Benchmark does")
      ->check(CLI::IsMember({"console", "json"}))
      ->excludes(profile);
  add_flag(app, "--time_unit,--benchmark_time_unit", "UNIT", command.time_unit,
           "Report as Google Benchmark does, in this unit")
      ->check(CLI::IsMember({"ns", "us", "ms", "s"}))
      ->excludes(profile);
  app.add_flag("--json", command.json, "Print JSON");
}

void add_flags(CLI::App& app, InspectCommand& command) {
  add_flags(app, command.model, kModelOrArtifact);
  auto* json = app.add_flag("--json", command.json, "Print the whole description as JSON");
  auto* html = add_flag(app, "--html", "OUT.html", command.html_file,
                        "Write a page on the kernels and the memory; a model is also run and timed")
                   ->excludes(json);
  app.add_flag("--run", command.runs, "Time an artifact too, which runs its code")->needs(html);
  const size_t earlier = app.get_options().size();
  add_flags(app, command.call);
  for (CLI::Option* option : part(app.get_options(), earlier)) {
    const std::string name = option->get_name();
    if (name == "--device") {
      option->each([html](const std::string& device) {
        if (html->empty()) refuse_device(device);
      });
    }
    option->needs(html);
    if (name != "--function")
      option->each([&command, name](const std::string&) { command.flag_of_run = name; });
  }
}

void add_flags(CLI::App& app, VerifyCommand& command) {
  add_flags(app, command.model,
            "The model, or an artifact whose external weights are to be checked");
  add_flag(app, "PROJECT", "", command.project, "With --device micro, the model's project");
  add_flag(app, "--name,--module-name", "NAME", command.name,
           "With --device micro, the name that the compile gave");
  add_flags(app, command.call, true);
  add_flag(app, "--activations", "FILE", command.activations_file,
           "Another system's tensors by name, as .npz or safetensors; find the first that differs");
  add_flag(app, "--reproducer", "DIR", command.reproducer,
           "On a fault, write the smallest failing graph and its inputs");
  app.add_flag("--json", command.json, "Print JSON");
}

void add_flags(CLI::App& app, OpBuildCommand& command) {
  add_flag(app, "SOURCE", "", command.sources, "C, C++ and CUDA files")
      ->required()
      ->allow_extra_args();
  add_flag(app, "-o,--output", "LIB", command.output, "The library")->required();
  add_flag(app, "-I,--include", "DIR", command.include_paths, "A folder of headers");
  add_flag(app, "--cflag", "FLAG", command.cflags, "For the C++ compiler, as --cflag=-O3");
  add_flag(app, "--cuda-cflag", "FLAG", command.cuda_cflags, "For nvcc");
  add_flag(app, "--ldflag", "FLAG", command.ldflags, "For the linker");
  add_flag(app, "--target", "TARGET", command.targets,
           "Also build for aarch64, x86-64, wasm32 or windows");
  add_flag(app, "--build-dir", "DIR", command.build_folder, "By default, one in the cache");
  app.add_flag("--verbose", command.verbose, "Print the commands, and the compilers' warnings");
}

void add_flags(CLI::App& app, OpListCommand& command) {
  add_flag(app, "LIB", "", command.library, "The library")->required();
}

void add_flags(CLI::App& app, DevicesCommand& command) {
  app.add_flag("--json", command.json, "Print JSON");
}

template <typename Command>
void add_command(CLI::App& app, const char* name, const char* help, ExitStatus& status) {
  const auto command = std::make_shared<Command>();
  CLI::App& parser = *app.add_subcommand(name, help);
  add_flags(parser, *command);
  parser.callback([command, &status] {
    const auto execute = [&] { status = command->execute(); };
    if constexpr (requires { command->model.file; }) {
      with_standard_input_as_file(command->model.file, execute);
    } else {
      execute();
    }
  });
}

ExitStatus parse_and_execute(int argc, char** argv) {
  ExitStatus status = ExitStatus::Success;
  CLI::App app("Ingot compiles a trained model into one native library.", "ingot");
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);
  add_command<CompileCommand>(app, "compile",
                              "Compile a model to a shared library, or to C for firmware", status);
  add_command<RunCommand>(app, "run", "Run a model once", status);
  add_command<BenchCommand>(app, "bench", "Time a model", status);
  add_command<InspectCommand>(app, "inspect", "Describe a model and its kernels", status);
  add_command<VerifyCommand>(app, "verify", "Check a model, and find where a wrong number starts",
                             status);
  for (const auto& [name, help] :
       {std::pair("generate", "Continue a text with a language model"),
        {"chat", "Talk with a language model"},
        {"serve", "Serve a language model or embeddings, with OpenAI's API"}}) {
    app.add_subcommand(name, help);
    if (argc > 1 && std::string_view(argv[1]) == name) hand_over_to_python({argv + 1, argv + argc});
  }
  add_command<DevicesCommand>(app, "devices", "List the devices that models can run on", status);
  CLI::App& micro =
      *app.add_subcommand("micro", "Make firmware for a microcontroller")->require_subcommand(1);
  add_command<CreateProjectCommand>(micro, "create-project",
                                    "Make a project around a compiled model", status);
  micro.get_subcommand("create-project")->alias("create");
  add_command<BuildProjectCommand>(micro, "build", "Build a project for a board", status);
  add_command<FlashProjectCommand>(micro, "flash", "Write a project's firmware to its board",
                                   status);
  CLI::App& op =
      *app.add_subcommand("op", "Build and list custom operators")->require_subcommand(1);
  add_command<OpBuildCommand>(op, "build", "Build a library of operators", status);
  add_command<OpListCommand>(op, "list", "List a library's operators", status);
  std::string shell;
  CLI::App& completion =
      *app.add_subcommand("completion", "Print a script that completes these commands");
  add_flag(completion, "SHELL", "", shell, "bash or zsh")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh"}));
  completion.callback([&] { write_to(stdout, completion_script(app, shell)); });
  try {
    std::vector<std::string> arguments = translate_iree({argv + std::min(argc, 1), argv + argc});
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::Success;
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    throw UserError(fmt::format("{}; see `ingot {}--help`", printable(error.what()),
                                commands.empty() ? "" : commands[0]->get_name() + " "));
  }
  if (!app.get_subcommands().empty()) return status;
  print_to(stderr, "{}", app.help());
  return ExitStatus::BadRequest;
}

ExitStatus execute_and_report(int argc, char** argv) {
  try {
    const ExitStatus status = parse_and_execute(argc, argv);
    finish_output();
    return status;
  } catch (const UserError& error) {
    print_to(stderr, "ingot: error: {}\n", error.what());
    return error.cause.kind == Cause::Kind::ResultsDiffer ? ExitStatus::ResultsDiffer
                                                          : ExitStatus::BadRequest;
  } catch (const std::bad_alloc&) {
    std::fputs("ingot: error: out of memory\n", stderr);
    return ExitStatus::BadRequest;
  } catch (const std::exception& error) {
    print_to(stderr, "ingot: internal error: {}\n", error.what());
    return ExitStatus::Bug;
  }
}

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  ingot::cli::turn_signals_into_exit_statuses();
  return static_cast<int>(ingot::cli::execute_and_report(argc, argv));
}
