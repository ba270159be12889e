// Text and HTTP are the Python package's work, so these commands pass their arguments on to it.
#include <unistd.h>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "cli/commands.hpp"
#include "cli/python.hpp"

namespace ingot::cli {

void hand_over_to_python(std::vector<std::string> arguments) {
  arguments = joined(python_module("ingot.generate"), arguments);
  std::vector<char*> words =
      transformed(arguments, [](const std::string& x) { return const_cast<char*>(x.c_str()); });
  words.push_back(nullptr);
  execvp(words[0], words.data());
  fail("this command needs Python; run `pip install 'ingot-compiler[serve]'`");
}

}  // namespace ingot::cli
