// Splits a program into LLVM modules, and compiles them in parallel.
#include <llvm/Support/Threading.h>

#include <atomic>
#include <future>

#include "base/interrupt.hpp"
#include "base/vectors.hpp"
#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

constexpr int kKernelsInModule = 4;
/// Some of LLVM's passes are superlinear in a function's length, and `run` is only calls.
constexpr size_t kMostStepsToOptimize = 256;

struct KernelOf {
  const loops::Program& program;
  int number;
};

/// Module 0 has the tables and each `run`, and the others have the kernels.
Object compile_module(const loops::Programs& programs, const std::vector<KernelOf>& kernels,
                      const Machine& machine, int number) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("ingot", context);
  if (number == 0) {
    define_programs(module, programs, machine);
    const auto is_short = [](const loops::Program& x) {
      return x.steps.size() <= kMostStepsToOptimize;
    };
    return generate_code(module, machine, std::ranges::all_of(programs, is_short));
  }
  for (const auto& [program, kernel] :
       part(kernels, (number - 1) * kKernelsInModule, number * kKernelsInModule))
    define_function(module, kernel_name(kernel, program, machine), program.kernels[kernel], program,
                    machine);
  return generate_code(module, machine, true);
}

}  // namespace

std::vector<Object> compile(const loops::Programs& programs, const Machine& machine) {
  std::vector<KernelOf> kernels;
  for (const loops::Program& program : programs) {
    for (int number = 0; !machine.has_gpu() && number < program.kernels.size(); ++number)
      kernels.push_back({program, number});
  }
  std::vector<Object> objects(1 + llvm::divideCeil(kernels.size(), kKernelsInModule));
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int number = next++; number < objects.size(); number = next++) {
      objects[number] = compile_module(programs, kernels, machine, number);
    }
  };
  std::vector<std::future<void>> workers(
      std::min<size_t>(objects.size(), llvm::hardware_concurrency().compute_thread_count()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  try {
    for (auto& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(25)) == std::future_status::timeout)
        check_for_interrupt();
      worker.get();
    }
  } catch (...) {
    next = objects.size();  // The workers end with their present modules.
    throw;
  }
  return objects;
}

}  // namespace ingot::emit
