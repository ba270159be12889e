#include <fstream>

#include "base/check.hpp"

#include "micro/project.hpp"

namespace ingot::micro {
namespace {

constexpr const char* kZephyrPort =
#include "zephyr.c.inc"
    ;
constexpr const char* kCMakeLists =
#include "zephyr.cmake.inc"
    ;
constexpr const char* kConfiguration =
#include "zephyr.conf.inc"
    ;
constexpr const char* kKconfig =
#include "base/text.hpp"
#include "zephyr.kconfig.inc"
    ;

std::filesystem::path zephyr_base(const Project& project) {
  const char* variable = std::getenv("ZEPHYR_BASE");
  const std::filesystem::path base = project.option("zephyr_base", variable ? variable : "");
  if (base.empty())
    fail(
        "Zephyr's tree is not named; install Zephyr, and set ZEPHYR_BASE or the project option "
        "zephyr_base");
  if (std::error_code ignored; !exists(base / "Kconfig.zephyr", ignored))
    fail("{} is not Zephyr's tree; set ZEPHYR_BASE to the folder with Kconfig.zephyr",
         quote(base.string()));
  return absolute(base);
}

/// Since Zephyr 3.7, a board's name has slashes.
std::string zephyr_target(const Board& board, const std::filesystem::path& base) {
  std::pair version{0, 0};
  std::string word;
  std::ifstream(base / "VERSION") >> word >> word >> version.first >> word >> word >>
      version.second;
  return version < std::pair(3, 7) && board.zephyr.find('/') != std::string::npos ? board.name
                                                                                  : board.zephyr;
}

std::filesystem::path build_zephyr(const Project& project) {
  const std::filesystem::path base = zephyr_base(project);
  for (const char* program : {"cmake", "ninja"}) require_program(program);
  setenv("ZEPHYR_BASE", base.c_str(), 1);
  const std::filesystem::path folder = project.build_folder() / "cmake";
  run_program({"cmake", "-GNinja", "-S", project.folder(), "-B", folder,
               "-DBOARD=" + project.option("zephyr_target", zephyr_target(project.board(), base))});
  run_program({"cmake", "--build", folder});
  return folder / "zephyr/zephyr.elf";
}

void flash_zephyr(const Project& project) {
  run_program({"cmake", "--build", project.build_folder() / "cmake", "--target", "flash"});
}

}  // namespace

const Platform kZephyr{"zephyr",
                       "src",
                       [](const Board& board) { return !board.zephyr.empty(); },
                       [] {
                         return Files{{"src/port.c", kZephyrPort},
                                      {"CMakeLists.txt", kCMakeLists},
                                      {"prj.conf", kConfiguration},
                                      {"Kconfig", kKconfig}};
                       },
                       build_zephyr,
                       flash_zephyr};

}  // namespace ingot::micro
