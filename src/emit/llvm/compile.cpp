// Splits a program into LLVM modules, and compiles them in parallel.
#include <llvm/Support/Threading.h>

#include <atomic>
#include <future>

#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

constexpr int kKernelsInModule = 4;
/// Some of LLVM's passes are superlinear in a function's length, and `run` is only calls.
constexpr size_t kMostStepsToOptimize = 256;

/// Module 0 has the program's tables and `run`, and the others have the kernels.
Object compile_module(const loops::Program& program, const Machine& machine, int number) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("ingot", context);
  if (number == 0) {
    define_program(module, program, machine);
    return generate_code(module, machine, program.steps.size() <= kMostStepsToOptimize);
  }
  const int end = std::min<int>(number * kKernelsInModule, program.kernels.size());
  for (int kernel = (number - 1) * kKernelsInModule; kernel < end; ++kernel) {
    define_function(module, kernel_name(kernel, machine), program.kernels[kernel], program.dims,
                    machine);
  }
  return generate_code(module, machine, true);
}

}  // namespace

std::vector<Object> compile(const loops::Program& program, const Machine& machine) {
  std::vector<Object> objects(1 + llvm::divideCeil(program.kernels.size(), kKernelsInModule));
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int number = next++; number < objects.size(); number = next++) {
      objects[number] = compile_module(program, machine, number);
    }
  };
  std::vector<std::future<void>> workers(
      std::min<size_t>(objects.size(), llvm::hardware_concurrency().compute_thread_count()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  return objects;
}

}  // namespace ingot::emit
