#include "cli/compat/iree.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <sstream>

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_file.hpp"
#include "driver/targets.hpp"
#include "emit/llvm/cpu_names.hpp"

namespace ingot::cli {
namespace {

using Arguments = std::vector<std::string>;

constexpr int kDeepestFlagFiles = 8;
constexpr size_t kMostArguments = 1 << 20;

/// One argument, cut at its first "=".
struct Flag {
  explicit Flag(std::string_view text) : name(text.substr(0, text.find('='))) {
    if (name.size() == text.size()) return;
    text.remove_prefix(name.size() + 1);
    // No shell has taken off the quotes in a flag file.
    const bool is_quoted =
        text.size() > 1 && text[0] == text.back() && (text[0] == '"' || text[0] == '\'');
    value = is_quoted ? text.substr(1, text.size() - 2) : text;
  }

  bool is(std::initializer_list<std::string_view> names) const { return contains(names, name); }
  std::string str() const { return value ? name + "=" + *value : name; }

  std::string name;
  std::optional<std::string> value;
};

/// Those whose value may also be the next argument.
bool takes_value(const Flag& flag) {
  return flag.is({"--flagfile", "--module", "--device", "--input", "--expected_output",
                  "--iree-hal-target-backends", "--iree-hal-target-device",
                  "--iree-llvmcpu-target-cpu", "--iree-llvmcpu-target-triple",
                  "--iree-llvmcpu-target-cpu-features", "--iree-cuda-target"});
}

/// One flag a line.
Arguments read_flag_file(const std::string& path) {
  const MappedFile file(path);
  const std::string_view text = without_byte_order_mark(file.text());
  Arguments flags;
  std::istringstream lines{std::string(text)};
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  int number = 0;
  for (std::string whole; std::getline(lines, whole, line_end);) {
    const std::string_view line = trimmed(whole);
    ++number;
    if (line.empty() || line.starts_with('#') || line.starts_with("//")) continue;
    if (!line.starts_with("--") || Flag(line).name.find(' ') != std::string::npos)
      fail("{}: line {} is not a flag; write one on each line, as --name=value, in UTF-8",
           printable(path), number);
    flags.push_back(Flag(line).str());
  }
  return flags;
}

void expand(const Arguments& arguments, int depth, Arguments& all) {
  if (depth > kDeepestFlagFiles) fail("flag files are nested more than {} deep", kDeepestFlagFiles);
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    if (all.size() > kMostArguments) fail("there are more than {} flags", kMostArguments);
    std::string argument = *next;
    if (takes_value(Flag(argument)) && !Flag(argument).value && next + 1 != arguments.end() &&
        !next[1].empty())
      argument += "=" + *++next;
    const Flag flag(argument);
    if (flag.name == "--flagfile" && flag.value) {
      expand(read_flag_file(*flag.value), depth + 1, all);
    } else {
      all.push_back(std::move(argument));
    }
  }
}

bool is_irees_own(const std::string& argument) {
  const Flag flag(argument);
  return flag.is({"--module", "--expected_output", "--output"}) ||
         (flag.name == "--device" && flag.value.value_or("").starts_with("local-"));
}

/// IREE has moved these flags between its stages, so only a part of each name has stayed.
bool turns_on(const Flag& flag, std::initializer_list<std::string_view> parts) {
  const auto has = [&](std::string_view x) { return flag.name.find(x) != std::string::npos; };
  return flag.name.starts_with("--iree-") && std::ranges::any_of(parts, has) &&
         flag.value != "false" && flag.value != "0";
}

class Translator {
 public:
  explicit Translator(const Arguments& arguments)
      : is_run_(arguments[0] == "run"),
        speaks_iree_(arguments[0] != "compile" && std::ranges::any_of(arguments, is_irees_own)) {
    for (const std::string& argument : arguments) {
      const Flag flag(argument);
      if (!add_for_call(flag) && !add_for_compile(flag)) own_.push_back(argument);
    }
  }

  Arguments finish() {
    if (is_run_ && speaks_iree_) own_.emplace_back(kIreeLayoutFlag);
    if (!threads_.empty() && !has("--threads")) own_.push_back("--threads=" + threads_);
    const std::string target = chosen_target();
    if (!target.empty() && has("--target"))
      fail("both --target and IREE's flags name a target; give one");
    if (!target.empty()) own_.push_back("--target=" + target);
    return own_;
  }

 private:
  bool has(std::string_view name) const {
    return std::ranges::any_of(own_, [&](const std::string& x) { return Flag(x).name == name; });
  }

  bool add_for_call(const Flag& flag) {
    if (!flag.value) return false;
    const std::string& value = *flag.value;
    if (flag.name == "--module") {
      own_.push_back(value.starts_with('-') && value != "-" ? "./" + value : value);
    } else if (flag.name == "--device" && value.starts_with("local-")) {
      const std::string driver = value.substr(0, value.find(':'));
      if (driver != "local-sync" && driver != "local-task") return false;
      if (driver == "local-sync") threads_ = "1";
      own_.emplace_back("--device=cpu");
    } else if (flag.is({"--task_topology_group_count", "--task_topology_max_group_count"})) {
      threads_ = value;
    } else if (flag.name == "--output" && is_run_) {
      own_.push_back("--output=" + (value.empty() ? kIgnoredOutput : value));
    } else if (flag.is({"--input", "--expected_output"}) && speaks_iree_) {
      // There, a type alone is a tensor of zeros.
      const bool is_type = !value.empty() && value != kIgnoredOutput &&
                           value.find_first_of("=@") == std::string::npos;
      own_.push_back(flag.str() + (is_type ? "=0" : ""));
    } else {
      return false;
    }
    return true;
  }

  bool add_for_compile(const Flag& flag) {
    const std::string value = flag.value.value_or("");
    if (flag.is({"--iree-hal-target-backends", "--iree-hal-target-device",
                 "--iree-hal-local-target-device-backends"})) {
      if (!contains(std::array{"llvm-cpu", "vmvx", "local", "cuda"}, value))
        fail("{} can't be {}; Ingot has llvm-cpu, local and cuda", flag.name, quote(value));
      is_cuda_ |= value == "cuda";
    } else if (flag.name == "--iree-llvmcpu-target-cpu") {
      cpu_ = value;
    } else if (flag.name == "--iree-llvmcpu-target-triple") {
      triple_ = value;
    } else if (flag.name == "--iree-llvmcpu-target-cpu-features") {
      features_ = value;
    } else if (flag.name == "--iree-cuda-target" && value.starts_with("sm_")) {
      gpu_ = value;
    } else if (flag.name == "--mlir-timing") {
      own_.emplace_back("--timing");
    } else if (flag.name == "--mlir-timing-display") {
      if (value != "list" && value != "tree") fail("{} is list or tree", flag.name);
      if (value == "list") own_.emplace_back(kSortedTimingFlag);
    } else if (turns_on(flag, {"-demote-"})) {
      own_.push_back(fmt::format("{}={}", kDemotionFlag, flag.name));
    } else if (turns_on(flag, {"-promote-f16-", "-promote-bf16-"})) {
      fail("{} changes the model's types, which Ingot keeps; convert the model, or leave it out",
           printable(flag.name));
    } else if (turns_on(flag, {"-import-parameter"})) {
      fail("{} is not supported; give the file with --parameters=[SCOPE=]FILE",
           printable(flag.name));
    } else if (turns_on(flag, {"-export-parameter", "-splat-parameter", "-link-static",
                               "-static-library-"})) {
      fail("{} is not supported: it reads or writes a kind of file that Ingot lacks",
           printable(flag.name));
    } else if (flag.name.starts_with("--iree-") ||
               flag.is({"--benchmark_min_time", "--benchmark_min_warmup_time"})) {
      print_note(fmt::format("{} has no meaning in Ingot, and is ignored", printable(flag.str())));
    } else {
      return false;
    }
    return true;
  }

  std::string chosen_target() const {
    const bool names_cpu = !cpu_.empty() || !triple_.empty() || !features_.empty();
    const std::string host = names_cpu ? emit::target_for_cpu(triple_, cpu_, features_) : "";
    if (is_cuda_ && host.starts_with("aarch64")) fail("an artifact for CUDA needs an x86-64 host");
    return is_cuda_ ? gpu_ : host;
  }

  bool is_run_;
  bool speaks_iree_;
  Arguments own_;
  std::string threads_;
  std::string cpu_;
  std::string triple_;
  std::string features_;
  std::string gpu_ = "cuda";
  bool is_cuda_ = false;
};

}  // namespace

std::vector<std::string> translate_iree(const std::vector<std::string>& arguments) {
  if (arguments.empty() || !contains(std::array{"compile", "run", "bench"}, arguments[0]))
    return arguments;
  Arguments all;
  expand(arguments, 0, all);
  return Translator(all).finish();
}

void check_demotion(const std::string& flag, const std::string& file) {
  const Declarations declared = declared_in(file);
  for (const Declaration& port : joined(declared.inputs, declared.outputs)) {
    if (!port.dtype) continue;
    const DType type = part_type(*port.dtype);
    // IREE's integers have no sign.
    const std::string from =
        fmt::format("-demote-{}{}-", is_integer(type) ? 'i' : 'f', bit_width(type));
    if (flag.find(from) != std::string::npos)
      fail(
          "{} would change the type of {}, which Ingot keeps as {}; convert the model, or leave it "
          "out",
          printable(flag), quote(port.name), *port.dtype);
  }
  print_note(fmt::format("{} changes no input or output of main, and is ignored", printable(flag)));
}

}  // namespace ingot::cli
