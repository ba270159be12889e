#include "compile/harness.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/vectors.hpp"
#include "runtime/load.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

/// No test lets the C back end's source pass with a warning.
const int kStrictCompiler = setenv("CC", "cc -Wall -Wextra -Wpedantic -Werror", /*overwrite=*/0);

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

Executable compile_runnable(const Graph& graph, Target asked, const CompileOptions& options) {
  if (asked.machine.system == System::Windows) asked.machine.system = System::Linux;
  Executable executable = compile(graph, asked, options);
  if (asked.machine.architecture == Architecture::Aarch64 || runs_here(asked.machine))
    return executable;
  return compile(graph,
                 {asked.core, find_target(asked.core.is_microcontroller() ? "c" : "host").machine},
                 options);
}

void write_numbers(std::ostream& out, const std::vector<int64_t>& numbers) {
  out.write(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
}

}  // namespace

Compiled::Compiled(const Graph& graph, const Target& target, const CompileOptions& options)
    : graph_(graph),
      executable_(compile_runnable(graph, target, options)),
      is_for_windows_(target.machine.system == System::Windows) {
  if (target.machine.architecture != Architecture::Aarch64 && !is_for_windows_) return;
  std::string pattern = testing::TempDir() + "ingot-XXXXXX";
  folder_ = mkdtemp(pattern.data());
  executable_.export_library(folder_ / (is_for_windows_ ? "model.dll" : "model.so"));
}

Compiled::~Compiled() {
  if (!folder_.empty()) remove_all(folder_);
}

std::vector<Tensor> Compiled::call(const std::vector<Tensor>& inputs, int threads) {
  if (!folder_.empty()) return emulate(inputs, threads);
  if (library_.empty()) library_ = executable_.library();
  if (executable_.state().variants[0].machine.has_gpu()) threads = 0;
  if (!modules_[threads])
    modules_[threads] = load_module(std::as_bytes(std::span(library_)), {.threads = threads});
  return modules_[threads]->call(transformed(inputs, before_guard_page));
}

std::vector<Tensor> Compiled::emulate(const std::vector<Tensor>& inputs, int threads) const {
  std::ofstream request(folder_ / "inputs");
  for (const Tensor& input : inputs) {
    write_numbers(request,
                  joined(input.shape(), std::array<int64_t, 1>{std::ssize(input.bytes())}));
    request.write(static_cast<const char*>(input.data()), input.byte_size());
  }
  request.close();
  const char* caller = is_for_windows_ ? "WINEDEBUG=-all WINEPREFIX='" WINE_PREFIX
                                         "' wine '" WINDOWS_CALLER "' 2>/dev/null"
                                       : "qemu-aarch64 -L /usr/aarch64-linux-gnu '" ARM_CALLER "'";
  const int status = std::system(  // NOLINT(bugprone-command-processor): the shell redirects.
      fmt::format("cd '{}' && {} {} <inputs >outputs", folder_.string(), caller, threads).c_str());
  std::ifstream reply(folder_ / "outputs");
  if (WIFEXITED(status) && WEXITSTATUS(status) == 2)
    throw UserError(std::string(std::istreambuf_iterator(reply), {}));
  invariant(status == 0, "the emulated call succeeds");
  return transformed(graph_.outputs(), [&](const NamedValue& output) {
    std::vector<int64_t> shape(output.value.rank());
    reply.read(reinterpret_cast<char*>(shape.data()), shape.size() * sizeof(int64_t));
    const Tensor tensor(output.value.dtype(), shape);
    reply.read(static_cast<char*>(tensor.data()), tensor.byte_size());
    return tensor;
  });
}

::testing::AssertionResult Compiled::matches_interpreter(const std::vector<Tensor>& inputs,
                                                         double tolerance, int threads) {
  return behave_alike([&] { return call(inputs, threads); },
                      [&] { return interpret(graph_, inputs); }, tolerance);
}

std::string Compiled::schedules() const {
  const nlohmann::json description = nlohmann::json::parse(executable_.description());
  std::string text;
  for (const auto& step : description["functions"][0]["steps"])
    text += step["schedule"].get<std::string>() + "\n";
  return text;
}

}  // namespace ingot::test
