#include "base/check.hpp"
#include "base/file.hpp"
#include "micro/project/project.hpp"

namespace ingot::micro {
namespace {

constexpr const char* kSketch =
#include "sketch.ino.inc"
    ;

/// Empty if the user has none.
std::string arduino_cli(const Project& project) {
  const std::string named =
      project.option("arduino_cli_cmd", has_program("arduino-cli") ? "arduino-cli" : "");
  if (!named.empty()) require_program(named);
  return named;
}

std::filesystem::path build_arduino(const Project& project) {
  const Board& board = project.board();
  const std::filesystem::path folder = project.build_folder() / "arduino";
  make_folder(folder);
  // A sketch has no include path of its own. Arduino's tools build this copy of the model.
  setenv("CPATH", (folder / "sketch/src/model").c_str(), 1);
  if (const std::string cli = arduino_cli(project); !cli.empty()) {
    run_program({cli, "compile", "--fqbn", board.arduino, "--build-path", folder,
                 project.folder() / "sketch"});
    return folder / "sketch.ino.elf";
  }
  if (!board.is_avr())
    fail("the board {} needs arduino-cli, with the core of {}; install those", board.name,
         board.arduino);
  for (const char* program : {"arduino-builder", "avr-gcc"}) require_program(program);
  // Debian's Arduino core uses a macro that its compiler defines only for C.
  run_program({"arduino-builder", "-compile", "-hardware", "/usr/share/arduino/hardware",
               "-hardware", "/usr/share/arduino-builder", "-tools", "/usr/share/arduino-builder",
               "-fqbn", board.arduino, "-prefs",
               "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__", "-build-path", folder,
               project.folder() / "sketch/sketch.ino"});
  return folder / "sketch.ino.elf";
}

void flash_arduino(const Project& project) {
  const std::string cli = arduino_cli(project);
  if (cli.empty()) return flash_with_programmer(project);
  run_program({cli, "upload", "--fqbn", project.board().arduino, "--port", project.port(),
               "--input-dir", project.build_folder() / "arduino", project.folder() / "sketch"});
}

}  // namespace

const Platform kArduino{"arduino",
                        "sketch/src",
                        [](const Board& board) { return !board.arduino.empty(); },
                        [] { return Files{{"sketch/sketch.ino", kSketch}}; },
                        build_arduino,
                        flash_arduino};

}  // namespace ingot::micro
