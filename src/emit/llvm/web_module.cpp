// Links a WebAssembly module, and gives it the sections by which its loader streams it.
#include <llvm/IR/Constants.h>
#include <llvm/Support/LEB128.h>

#include "base/check.hpp"
#include "emit/llvm/linker.hpp"
#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

using namespace std::string_view_literals;

/// The magic number and WebAssembly's own version.
constexpr size_t kPreambleBytes = 8;
/// The import of the memory, which its flags and its least size follow.
constexpr std::string_view kMemoryImport = "\3env\6memory\2"sv;

/// Places are offsets in the file.
struct WebIndex {
  uint32_t version = 1;
  uint32_t memory_flags;
  uint32_t initial_pages;
  uint32_t code_end;
  uint32_t weights_start;
  uint32_t weight_bytes;
};

/// Engines skip such a section. Its content is to follow.
std::string start_of_custom_section(std::string_view name, size_t content_bytes) {
  std::string start(1, '\0');
  llvm::raw_string_ostream out(start);
  llvm::encodeULEB128(1 + name.size() + content_bytes, out);
  llvm::encodeULEB128(name.size(), out);
  return start.append(name);
}

/// The loader finds room for the weights, so their symbol stands for nothing.
Object web_data_object(const Machine& machine, std::string_view description) {
  llvm::LLVMContext context;
  llvm::Module module("ingot", context);
  for (const auto& [name, text] :
       {std::pair("embedded_description", description), {"embedded_weights", ""}}) {
    llvm::Constant* bytes = llvm::ConstantDataArray::getString(context, text);
    module.insertGlobalVariable(new llvm::GlobalVariable(
        bytes->getType(), true, llvm::GlobalValue::ExternalLinkage, bytes, name));
  }
  return generate_code(module, machine, false);
}

WebModule frame_web_module(std::string_view module, int64_t weight_bytes,
                           const Digest& of_weights) {
  const Digest digest = Hasher().add(module).add(of_weights).digest();
  const std::string digest_section = start_of_custom_section("ingot.digest", digest.size()) +
                                     std::string(digest.begin(), digest.end());
  const std::string before_index = start_of_custom_section("ingot", sizeof(WebIndex));
  const std::string before_weights = start_of_custom_section("ingot.weights", weight_bytes);
  const size_t inserted = before_index.size() + sizeof(WebIndex) + digest_section.size();
  invariant(module.find(kMemoryImport) != std::string_view::npos, "a module imports its memory");
  const size_t flags = module.find(kMemoryImport) + kMemoryImport.size();
  WebIndex index;
  index.memory_flags = inserted + flags;
  index.initial_pages = llvm::decodeULEB128(reinterpret_cast<const uint8_t*>(&module[flags + 1]));
  index.code_end = inserted + module.size();
  index.weights_start = index.code_end + before_weights.size();
  index.weight_bytes = weight_bytes;
  return {{fmt::format("{}{}{}{}{}{}", module.substr(0, kPreambleBytes), before_index,
                       std::string_view(reinterpret_cast<const char*>(&index), sizeof index),
                       digest_section, module.substr(kPreambleBytes), before_weights),
           weight_bytes},
          digest};
}

}  // namespace

WebModule link_web_module(std::vector<Object> objects, const Machine& machine,
                          std::string_view description, int64_t weight_bytes,
                          const Digest& of_weights, const Operators& operators) {
  const std::vector<std::string> flags{"--no-entry", "--strip-all", "--export=malloc",
                                       "--export=free", "--export=__stack_pointer",
                                       // A stack at the lowest addresses traps when it overflows.
                                       "--stack-first", "-zstack-size=1048576", "--import-memory",
                                       "--shared-memory", "--max-memory=4294967296",
                                       // The C library was built for one thread, and only one calls
                                       // those parts of it that have state.
                                       "--no-check-features"};
  objects.push_back(web_data_object(machine, description));
  const bundled::Platform platform = bundled::wasm32();
  return frame_web_module(
      linked_by("wasm-ld", with_runtime(std::move(objects), platform, operators), flags,
                platform.libraries),
      weight_bytes, of_weights);
}

}  // namespace ingot::emit
