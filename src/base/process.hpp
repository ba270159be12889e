// Running the user's compilers.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ingot {

/// A program and its arguments. No shell sees them.
using Command = std::vector<std::string>;

/// The words of an environment variable such as CC, or `otherwise` if it has none.
Command program_from(const char* variable, const std::string& otherwise);

/// Returns what it wrote to its output and its error stream. If it fails, that is the UserError.
std::string run_program(const Command& command, const std::filesystem::path& in_folder = {});

/// A new, private folder that is removed with all in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace ingot
