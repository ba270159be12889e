#include <fstream>

#include "base/check.hpp"
#include "base/text.hpp"
#include "micro/project/project.hpp"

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
constexpr const char* kCppConfiguration =
#include "zephyr_cpp.conf.inc"
    ;
constexpr const char* kKconfig =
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

/// The file VERSION has lines such as "VERSION_MAJOR = 3".
Board::Release zephyr_release(const std::filesystem::path& base) {
  constexpr int kUnreleased = 99;
  std::map<std::string, int> numbers;
  std::ifstream lines(base / "VERSION");
  for (std::string key; std::getline(lines >> std::ws, key, '=');)
    lines >> numbers[std::string(trimmed(key))];
  if (!numbers.contains("VERSION_MINOR"))
    fail(
        "{} doesn't give Zephyr's version, so name the board as that tree does, with "
        "--project-option zephyr_target=NAME",
        quote((base / "VERSION").string()));
  // A tree between two releases is taken for the later.
  return {numbers["VERSION_MAJOR"],
          numbers["VERSION_MINOR"] + (numbers["PATCHLEVEL"] == kUnreleased)};
}

/// Zephyr has renamed boards, in 3.7 and since.
std::string zephyr_target(const Project& project, const std::filesystem::path& base) {
  if (std::string named = project.option("zephyr_target"); !named.empty()) return named;
  const Board& board = project.board();
  const Board::Release release = zephyr_release(base);
  const auto later = board.zephyr.upper_bound(release);
  if (later == board.zephyr.begin())
    fail(
        "Zephyr has the board {} from {}.{} on, and this tree is older; choose another board, or "
        "name it with --project-option zephyr_target=NAME",
        board.name, later->first.first, later->first.second);
  return std::prev(later)->second;
}

std::filesystem::path build_zephyr(const Project& project) {
  const std::filesystem::path base = zephyr_base(project);
  for (const char* program : {"cmake", "ninja"}) require_program(program);
  setenv("ZEPHYR_BASE", base.c_str(), 1);
  const std::filesystem::path folder = project.build_folder() / "cmake";
  run_program({"cmake", "-GNinja", "-S", project.folder(), "-B", folder,
               "-DBOARD=" + zephyr_target(project, base)});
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
                                      {"cpp.conf", kCppConfiguration},
                                      {"Kconfig", kKconfig}};
                       },
                       build_zephyr,
                       flash_zephyr};

}  // namespace ingot::micro
