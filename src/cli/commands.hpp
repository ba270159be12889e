// The commands, and their flags as the user typed them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/report/difference.hpp"
#include "ingot/device.hpp"

namespace ingot::cli {

enum class ExitStatus : uint8_t { Success = 0, ResultsDiffer = 1, BadRequest = 2, Bug = 3 };

/// The file that a command works on, and how to compile it if it is a model.
struct ModelFlags {
  std::string file;
  std::string target;
  std::vector<std::string> input_shapes;
  std::vector<std::string> constants;
  std::vector<std::string> parameters;
  std::vector<std::string> disabled_passes;
  std::vector<std::string> operator_libraries;
  /// IREE's flags that narrow a type, such as --iree-input-demote-i64-to-i32.
  std::vector<std::string> iree_demotions;
  std::string dump_to;
  std::string quantize;
  std::string unpad;
  std::string precision;
  std::string calibrate;
  std::optional<double> max_error;
  bool reproducible = false;
  bool timing = false;
  bool sorts_timing = false;
  int tune_seconds = 0;
};

/// Which function to call, and on what.
struct CallFlags {
  std::string function = "main";
  int threads = 0;
  std::string max_memory;
  std::optional<uint64_t> seed;
  std::vector<std::string> input_values;
  std::string inputs_file;
  std::string fill_mode;
  std::string device;
  /// Keeps the GPU that "cuda:1" names current.
  std::shared_ptr<CudaDeviceScope> gpu;
  std::vector<std::string> project_options;
};

struct CompileCommand {
  ModelFlags model;
  std::string output;
  std::string name;
  std::string output_format;
  std::string weights;
  std::string max_flash;
  std::string max_ram;
  /// Those of tvmc: the core that its flags name, and the flags that mean nothing here.
  std::string mcpu;
  std::vector<std::string> ignored_flags;

  ExitStatus execute() const;
};

/// In place of an output's expected value, or of its file.
inline constexpr const char* kIgnoredOutput = "(ignored)";

struct RunCommand {
  ModelFlags model;
  CallFlags call;
  std::string outputs_file;
  std::vector<std::string> expected_outputs;
  /// Where each output goes: "@FILE", or "-" to print it.
  std::vector<std::string> destinations;
  Thresholds thresholds;
  int print_top = 0;
  bool has_iree_layout = false;

  ExitStatus execute() const;
};

struct BenchCommand {
  ModelFlags model;
  CallFlags call = {.fill_mode = "random"};
  bool profile = false;
  bool json = false;
  /// Any of these asks for Google Benchmark's layout.
  int repetitions = 0;
  std::string google_format;
  std::string time_unit;

  ExitStatus execute() const;
};

struct InspectCommand {
  ModelFlags model;
  /// For the page, which shows a timed run.
  CallFlags call = {.fill_mode = "random"};
  std::string html_file;
  /// The user's word that an artifact's code may run.
  bool runs = false;
  /// One of the flags given that only a run can heed, or empty.
  std::string flag_of_run;
  bool json = false;

  ExitStatus execute() const;
};

struct VerifyCommand {
  ModelFlags model;
  CallFlags call;
  /// Only with the device "micro".
  std::string project;
  std::string name;
  std::string activations_file;
  std::string reproducer;
  bool json = false;

  ExitStatus execute() const;
};

struct DevicesCommand {
  bool json = false;

  ExitStatus execute() const;
};

struct ProjectFlags {
  std::string folder;
  std::string platform;
  std::vector<std::string> options;
  bool force = false;
};

struct CreateProjectCommand {
  ProjectFlags project;
  std::string archive;

  ExitStatus execute() const;
};

struct BuildProjectCommand {
  ProjectFlags project;

  ExitStatus execute() const;
};

struct FlashProjectCommand {
  ProjectFlags project;

  ExitStatus execute() const;
};

struct OpBuildCommand {
  std::vector<std::string> sources;
  std::string output;
  std::vector<std::string> include_paths;
  std::vector<std::string> cflags;
  std::vector<std::string> cuda_cflags;
  std::vector<std::string> ldflags;
  std::vector<std::string> targets;
  std::string build_folder;
  bool verbose = false;

  ExitStatus execute() const;
};

struct OpListCommand {
  std::string library;

  ExitStatus execute() const;
};

/// Runs `generate`, `chat` or `serve`, whose name is the first argument.
[[noreturn]] void hand_over_to_python(std::vector<std::string> arguments);

}  // namespace ingot::cli
