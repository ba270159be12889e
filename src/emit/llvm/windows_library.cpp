// Links a DLL. It has no start-up code, and needs only what Windows 10 comes with.
#include <llvm/IR/Constants.h>
#include <llvm/Object/COFF.h>
#include <llvm/Object/COFFImportFile.h>

#include "base/check.hpp"
#include "base/process.hpp"
#include "base/scalar_op.hpp"
#include "emit/llvm/linker.hpp"
#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

namespace COFF = llvm::COFF;

/// A name may have 8 characters.
constexpr std::string_view kDllWeightsSection = ".weights";

/// The member of an import library by which a linker finds one function.
Object import_of(std::string_view function, std::string_view library) {
  const std::string names = fmt::format("{1}{0}{2}{0}", '\0', function, library);
  llvm::object::coff_import_header header = {};
  header.Sig2 = 0xffff;
  header.Machine = COFF::IMAGE_FILE_MACHINE_AMD64;
  header.SizeOfData = names.size();
  header.TypeInfo = COFF::IMPORT_NAME << 2 | COFF::IMPORT_CODE;
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + names;
}

/// The linker drops those that nothing calls.
std::vector<Object> system_imports() {
  std::vector<Object> imports;
  const auto add = [&](std::string_view library,
                       std::initializer_list<std::string_view> functions) {
    for (const std::string_view function : functions)
      imports.push_back(import_of(function, library));
  };
  add("kernel32.dll",
      {"CloseHandle", "CreateThread", "GetActiveProcessorCount", "GetCurrentProcess",
       "GetCurrentThreadId", "GetProcessAffinityMask", "GetTickCount64", "GlobalMemoryStatusEx",
       "QueryPerformanceCounter", "QueryPerformanceFrequency", "SwitchToThread", "VirtualAlloc",
       "VirtualFree", "WaitForSingleObject"});
  add("ntdll.dll", {"__chkstk"});
  add("advapi32.dll", {"SystemFunction036"});
  add("api-ms-win-core-synch-l1-2-0.dll", {"WaitOnAddress", "WakeByAddressAll"});
  add("ucrtbase.dll", {"_aligned_free", "_aligned_malloc", "calloc", "free", "malloc", "memcmp",
                       "memcpy", "memmove", "memset", "strcmp", "strlen", "strstr"});
  for (const ScalarOpInfo& op : all_scalar_ops()) {
    if (op.on_floats) add("ucrtbase.dll", {op.name, std::string(op.name) + "f"});
  }
  return imports;
}

/// The linker has given the weights their addresses, but no room in the file.
Frame frame_dll_weights(std::string dll) {
  const auto file = llvm::cantFail(llvm::object::COFFObjectFile::create({dll, "dll"}));
  const std::span sections(
      const_cast<llvm::object::coff_section*>(llvm::cantFail(file->getSection(1))),
      file->getNumberOfSections());
  const auto weights = std::ranges::find(sections, kDllWeightsSection, [](const auto& x) {
    return std::string_view(x.Name, COFF::NameSize);
  });
  invariant(weights < sections.end() - 1 && weights->SizeOfRawData == 0,
            "the relocations follow the weights");
  const uint32_t gap = weights[1].PointerToRawData;
  const uint32_t bytes = weights->VirtualSize;
  const uint32_t padded = llvm::alignTo(bytes, file->getPE32PlusHeader()->FileAlignment);
  weights->PointerToRawData = gap;
  weights->SizeOfRawData = padded;
  weights->Characteristics = COFF::IMAGE_SCN_CNT_INITIALIZED_DATA | COFF::IMAGE_SCN_MEM_READ;
  for (auto later = weights + 1; later != sections.end(); ++later)
    later->PointerToRawData += padded;
  return {dll.substr(0, gap), bytes, std::string(padded - bytes, '\0') + dll.substr(gap)};
}

}  // namespace

Object windows_data_object(const loops::Programs& programs, const Machine& machine,
                           std::string_view description) {
  llvm::LLVMContext context;
  llvm::Module module("ingot", context);
  llvm::Constant* text = llvm::ConstantDataArray::getString(context, description);
  module.insertGlobalVariable(new llvm::GlobalVariable(text->getType(), true,
                                                       llvm::GlobalValue::ExternalLinkage, text,
                                                       machine.symbol("embedded_description")));
  // LLVM's IR has no way to say that a section with a name of its own takes no room.
  module.setModuleInlineAsm(fmt::format(
      ".section {0},\"b\"\n.balign 64\n.globl {1}\n{1}: .zero {2}\n", kDllWeightsSection,
      machine.symbol("embedded_weights"), room_for_weights(programs)));
  return generate_code(module, machine, false);
}

WindowsLibrary link_windows_library(std::vector<Object> objects, const std::string& file_name,
                                    const std::string& symbol, const Operators& operators) {
  objects.emplace_back(bundled::windows().runtime);
  std::ranges::move(system_imports(), std::back_inserter(objects));
  for (const auto& code : operators)
    objects.push_back(import_of(code->symbol, code->symbol + ".dll"));
  ScratchFile archive(kArchiveMagic);
  add_to_archive(archive, objects);
  // The import library takes the DLL's name from its path.
  const TemporaryFolder folder;
  run_linker({"lld-link", "-lldmingw", "-dll", "-noentry", "-nodefaultlib", "-machine:x64",
              "-opt:ref", "-timestamp:0", "-threads:1", "-lldignoreenv", "-runtime-pseudo-reloc:no",
              "-alternatename:___chkstk_ms=__chkstk", "-wholearchive:" + archive.path().string(),
              fmt::format("-export:{}={}", symbol, kEntrySymbol), "-out:" + folder / file_name,
              "-implib:" + folder / "import.lib"});
  return {frame_dll_weights(std::string(MappedFile(folder / file_name).text())),
          std::string(MappedFile(folder / "import.lib").text())};
}

}  // namespace ingot::emit
