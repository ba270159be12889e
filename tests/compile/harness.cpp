#include "compile/harness.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/vectors.hpp"
#include "runtime/embedded/cpu.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

Tensor before_guard_page(const Tensor& tensor) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = (tensor.byte_size() + page - 1) / page * page;
  auto* start = static_cast<std::byte*>(
      mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start, usable, PROT_READ | PROT_WRITE);
  std::byte* data = start + usable - tensor.byte_size();
  std::ranges::copy(tensor.bytes(), data);
  return {tensor.dtype(), tensor.shape(), data,
          std::shared_ptr<void>(start, [=](void* mapped) { munmap(mapped, usable + page); })};
}

}  // namespace

Executable compile_runnable(const Graph& graph, const std::string& target,
                            const CompileOptions& options) {
  const Target asked = find_target(target);
  Executable executable = compile(graph, asked, options);
  if ((asked.machine.required_features & ~embedded::host_cpu_features()) == 0) return executable;
  return compile(graph, {asked.core, find_target("host").machine}, options);
}

::testing::AssertionResult matches_interpreter(Module& module, const Graph& graph,
                                               const std::vector<Tensor>& inputs,
                                               double tolerance) {
  return behave_alike([&] { return module.call(transformed(inputs, before_guard_page)); },
                      [&] { return interpret(graph, inputs); }, tolerance);
}

}  // namespace ingot::test
