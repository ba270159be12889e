// LLVM's optimiser and code generator. These headers are slow to compile; keep them to this file.
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "emit/llvm/masked_loads.hpp"
#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

/// Schedules have vectorised and unrolled already, so only the clean-ups are left.
constexpr const char* kPipeline =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse<memssa>,adce)";

const char* triple_of(const Machine& machine) {
  if (machine.system == System::Web) return "wasm32-unknown-wasi";
  if (machine.system == System::Windows) return "x86_64-w64-windows-gnu";
  return machine.architecture == Architecture::X86_64 ? "x86_64-unknown-linux-gnu"
                                                      : "aarch64-unknown-linux-gnu";
}

std::unique_ptr<llvm::TargetMachine> make_target_machine(const Machine& machine, bool optimize) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeWebAssemblyTargetInfo();
    LLVMInitializeWebAssemblyTarget();
    LLVMInitializeWebAssemblyTargetMC();
    LLVMInitializeWebAssemblyAsmPrinter();
  });
  const bool is_x86 = machine.architecture == Architecture::X86_64;
  const bool is_web = machine.system == System::Web;
  const llvm::Triple triple(triple_of(machine));
  std::string features;
  for (const std::string& name : machine.features())
    features += (features.empty() ? "+" : ",+") + name;
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  invariant(target != nullptr, error);
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, is_x86 ? machine.cpu : "generic", features, {},
      is_web ? llvm::Reloc::Static : llvm::Reloc::PIC_, std::nullopt,
      // Unoptimised WebAssembly would have more variables than an engine takes.
      optimize || is_web ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

void clean_up(llvm::Module& module, llvm::TargetMachine& target) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&target);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kPipeline));
  passes.run(module, modules);
}

/// Strength reduction would compute a minimum or a maximum of sizes anew at each use of an address,
/// even in the innermost loop. It can't see through a freeze.
void hide_extremes(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (!llvm::isa<llvm::MinMaxIntrinsic>(instruction) || !instruction.getType()->isIntegerTy(64))
        continue;
      auto* frozen = new llvm::FreezeInst(&instruction, "", std::next(instruction.getIterator()));
      instruction.replaceUsesWithIf(frozen,
                                    [&](llvm::Use& use) { return use.getUser() != frozen; });
    }
  }
}

/// Strength reduction would also forget that a constant offset can't wrap.
void hide_bases_of_offsets(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::BasicBlock& block : function) {
      llvm::DenseMap<llvm::Value*, llvm::Value*> frozen;
      for (llvm::Instruction& instruction : block) {
        auto* offset = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction);
        if (!offset || !offset->hasNoUnsignedWrap() || !offset->hasAllConstantIndices()) continue;
        llvm::Value*& base = frozen[offset->getPointerOperand()];
        if (!base)
          base = new llvm::FreezeInst(offset->getPointerOperand(), "", offset->getIterator());
        offset->setOperand(0, base);
      }
    }
  }
}

}  // namespace

Object generate_code(llvm::Module& module, const Machine& machine, bool optimize) {
  const auto target = make_target_machine(machine, optimize);
  module.setTargetTriple(target->getTargetTriple());
  module.setDataLayout(target->createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("target-cpu", target->getTargetCPU());
    function.addFnAttr("target-features", target->getTargetFeatureString());
    function.addFnAttr("tune-cpu", machine.tuned_for);
    // Otherwise LLVM splits 512-bit vectors in two on CPUs that it thinks prefer that.
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("min-legal-vector-width", "512");
    // LLVM would call ldexpf and sincos, which the C library there has only in its headers.
    if (machine.system == System::Windows) function.addFnAttr("no-builtins");
  }

  std::string problems;
  llvm::raw_string_ostream problem_stream(problems);
  if (llvm::verifyModule(module, &problem_stream)) bug("invalid LLVM IR: " + problems);
  if (optimize) {
    clean_up(module, *target);
    hide_extremes(module);
    if (machine.system == System::Web) hide_bases_of_offsets(module);
  }
  if (machine.architecture == Architecture::X86_64)
    shield_masked_loads(module, machine.has("avx512f") ? 64 : 32);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream object_stream(object);
  llvm::legacy::PassManager passes;
  invariant(!target->addPassesToEmitFile(passes, object_stream, nullptr,
                                         llvm::CodeGenFileType::ObjectFile),
            "LLVM writes object files");
  passes.run(module);
  return std::string(object);
}

}  // namespace ingot::emit
