#include "cli/operators.hpp"

#include <fstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/python.hpp"
#include "custom/operator_build.hpp"
#include "driver/pipeline.hpp"
#include "kernels/lower.hpp"

namespace ingot::cli {
namespace {

/// It is compiled only if the interpreter asks for it.
kernels::KernelCall on_host(const kernels::Definition& kernel) {
  return [kernel, function = Executable::Function()](const std::vector<Tensor>& arguments) mutable {
    if (!function) function = compile(std::vector{kernel}, {})[kernel.name];
    function(arguments);
  };
}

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
      operators.push_back(kernels::as_operator(kernel, on_host(kernel)));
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
