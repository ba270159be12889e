#pragma once

#include <filesystem>

#include "micro/archive/tar.hpp"
#include "micro/boards/boards.hpp"

namespace ingot::micro {

class Project;

/// What builds a project's sources into firmware, and starts it.
struct Platform {
  std::string_view name;
  /// Within a project.
  std::string_view source_folder;
  bool (*supports)(const Board&);
  /// Its own, by their paths within a project.
  Files (*files)();
  /// Builds in the project's folder for the board. Returns the path of the ELF file.
  std::filesystem::path (*build)(const Project&);
  /// Writes what was built to a real board.
  void (*flash)(const Project&);
};

extern const Platform kArduino;
extern const Platform kBaremetal;
extern const Platform kZephyr;

/// Runs the board's own programmer on the project's image.
void flash_with_programmer(const Project& project);

}  // namespace ingot::micro
