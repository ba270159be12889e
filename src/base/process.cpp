#include "base/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <system_error>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot {

Command program_from(const char* variable, const std::string& otherwise) {
  const char* value = std::getenv(variable);
  if (value && access(value, X_OK) == 0) return {value};
  std::istringstream text(value ? value : "");
  const Command words{std::istream_iterator<std::string>(text), {}};
  return words.empty() ? Command{otherwise} : words;
}

std::string run_program(const Command& command, const std::filesystem::path& in_folder) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    fail("can't run {}: no file descriptor is left", quote(command[0]));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!in_folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, in_folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  auto arguments =
      transformed(command, [](const std::string& x) { return const_cast<char*>(x.c_str()); });
  arguments.push_back(nullptr);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string output;
  char block[4096];
  for (ssize_t count = 0; (count = read(ends[0], block, sizeof block)) != 0;) {
    if (count > 0) output.append(block, count);
  }
  close(ends[0]);
  if (error != 0) {
    fail("can't run {}: {}; install it, or put it on the PATH", quote(command[0]),
         std::generic_category().message(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) fail("{} failed:\n{}", quote(command[0]), output);
  return output;
}

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::string pattern =
      std::filesystem::absolute(std::filesystem::temp_directory_path(error) / "ingot-XXXXXX");
  if (error || !mkdtemp(pattern.data()))
    fail("can't make a temporary folder; set TMPDIR to a folder that can be written");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

}  // namespace ingot
