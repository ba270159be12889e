// Text and HTTP are the Python package's work, so these commands pass their arguments on to it.
#include <sys/auxv.h>
#include <unistd.h>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "cli/commands.hpp"

namespace ingot::cli {

void hand_over_to_python(std::vector<std::string> arguments) {
  // In a virtual environment, that is the one beside the name under which this program was found.
  const std::filesystem::path own =
      reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  const std::string beside = own.parent_path() / "python3";
  const std::string python =
      own.has_parent_path() && access(beside.c_str(), X_OK) == 0 ? beside : "python3";
  // -P keeps the user's folder from shadowing any package.
  arguments.insert(arguments.begin(), {python, "-P", "-m", "ingot.generate"});
  std::vector<char*> words =
      transformed(arguments, [](const std::string& x) { return const_cast<char*>(x.c_str()); });
  words.push_back(nullptr);
  execvp(words[0], words.data());
  fail("this command needs Python; run `pip install 'ingot-compiler[serve]'`");
}

}  // namespace ingot::cli
