#include "cli/operators.hpp"

#include <fstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/python.hpp"
#include "custom/operator_build.hpp"
#include "kernels/lower.hpp"

namespace ingot::cli {
namespace {

CustomOperators kernels_in(const std::string& file) {
  const MappedFile readable(file);
  const TemporaryFolder work;
  with_context([&] { return printable(file); },
               [&] {
                 run_program(joined(python_module("ingot._kernels.of_file"),
                                    Command{file, work / "kernels"}));
               });
  CustomOperators operators;
  std::ifstream lines(work / "kernels");
  for (std::string line; std::getline(lines, line);) {
    kernels::Definition kernel = kernels::parse_definition(line);
    if (std::ranges::any_of(part(kernel.buffers, 0, kernel.argument_count),
                            &kernels::Buffer::is_written))
      operators.push_back(kernels::as_operator(std::move(kernel)));
  }
  if (operators.empty())
    fail("{} has no function with @ingot.kernel that writes a buffer", quote(file));
  return operators;
}

}  // namespace

CustomOperators operators_in(const std::vector<std::string>& files) {
  CustomOperators operators;
  for (const std::string& file : files)
    operators = joined(operators, file.ends_with(".py") ? kernels_in(file) : open_operators(file));
  return operators;
}

}  // namespace ingot::cli
