#include "micro/project/options.hpp"

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/boards/boards.hpp"

namespace ingot::micro {
namespace {

constexpr auto kOptions = std::to_array<std::string_view>(
    {"board", "board_file", "project_type", "port", "baud", "timeout_seconds", "zephyr_base",
     "zephyr_target", "arduino_cli_cmd", "serial_number"});
constexpr auto kIgnored = std::to_array<std::string_view>(
    {"verbose", "warning_as_error", "config_main_stack_size", "heap_size_bytes",
     "workspace_size_bytes", "cmsis_path", "west_cmd", "compile_definitions", "extra_files_tar",
     "gdbserver_port", "use_fvp", "arm_fvp_path"});

std::string checked(const std::string& key, const std::string& value) {
  if (key == "board") return find_board(value).name;
  if (key == "project_type") {
    if (value == "aot_standalone_demo" || value == "example_project") return "standalone";
    if (value != "host_driven" && value != "standalone")
      fail("project_type is {}, and must be host_driven or standalone", quote(value));
  }
  const bool is_number = value.size() < 9 &&
                         value.find_first_not_of("0123456789") == std::string::npos &&
                         std::stoi(value) > 0;
  if ((key == "baud" || key == "timeout_seconds") && !is_number)
    fail("{} is {}, and must be a whole number from 1 up", key, quote(value));
  return key == "port" || key == "zephyr_base" ? std::filesystem::absolute(value).string() : value;
}

}  // namespace

Options parse_options(const std::vector<std::string>& words, const Notice& notice) {
  Options options;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals + 1 == word.size())
      fail("a project option is KEY=VALUE, such as board=mps2_an386, and not {}", quote(word));
    std::string key = word.substr(0, equals);
    key = key == "zephyr_board" || key == "arduino_board"    ? "board"
          : key == "serial_port"                             ? "port"
          : key == "openocd_serial" || key == "nrfjprog_snr" ? "serial_number"
                                                             : key;
    if (contains(kIgnored, key)) {
      notice(fmt::format("the project option {} has no meaning in Ingot, and is ignored", key));
      continue;
    }
    if (!contains(kOptions, key))
      fail("unknown project option {}; the options are {}", quote(key), fmt::join(kOptions, ", "));
    const std::string value = checked(key, word.substr(equals + 1));
    if (const auto [earlier, is_new] = options.emplace(key, value); earlier->second != value)
      fail("the project option {} is given as {} and as {}", key, quote(earlier->second),
           quote(value));
  }
  if (options.contains("board") && options.contains("board_file"))
    fail("the project options board and board_file each name a board; give one");
  return options;
}

}  // namespace ingot::micro
