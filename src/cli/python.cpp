#include "cli/python.hpp"

#include <sys/auxv.h>
#include <unistd.h>

namespace ingot::cli {

Command python_module(const std::string& name) {
  // In a virtual environment, that is the one beside the name under which this program was found.
  const std::filesystem::path own =
      reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  const std::string beside = own.parent_path() / "python3";
  const bool is_beside = own.has_parent_path() && access(beside.c_str(), X_OK) == 0;
  // -P keeps the user's folder from shadowing any package.
  return {program_from("INGOT_PYTHON", is_beside ? beside : "python3")[0], "-P", "-m", name};
}

}  // namespace ingot::cli
