#include "custom/cross_compilers.hpp"

#include <functional>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot {

Command CrossCompiler::command() const {
  const Command chosen = program_from(variable, "");
  return chosen[0].empty() ? usual_command : chosen;
}

std::span<const CrossCompiler> cross_compilers() {
  const auto for_linux = [](std::string_view platform, const char* variable, const char* compiler) {
    return CrossCompiler{platform,
                         variable,
                         {compiler},
                         {"-r", "-nostdlib", "-Wl,--force-group-allocation"},
                         {"-Wl,--start-group", "-lstdc++", "-lgcc", "-lgcc_eh", "-Wl,--end-group"}};
  };
  static const std::vector<CrossCompiler> all{
      for_linux("aarch64", "CXX_AARCH64", "aarch64-linux-gnu-g++"),
      for_linux("x86-64", "CXX_X86_64", "x86_64-linux-gnu-g++"),
      {"wasm32",
       "CXX_WASM32",
       {"clang++-22", "--target=wasm32-wasi", "-msimd128"},
       {"-r", "-nostdlib"},
       {"-lc++", "-lc++abi"}},
      {"windows",
       "CXX_WINDOWS",
       {"x86_64-w64-mingw32-g++"},
       {"-shared", "-static", "-s", "-Wl,--no-insert-timestamp"}},
  };
  return all;
}

const CrossCompiler& cross_compiler_for(std::string_view target) {
  for (const CrossCompiler& compiler : cross_compilers()) {
    if (target == compiler.platform || target.starts_with(fmt::format("{}-", compiler.platform)))
      return compiler;
  }
  fail("operators can be built for {}, and not for {}",
       fmt::join(transformed(cross_compilers(), std::mem_fn(&CrossCompiler::platform)), ", "),
       quote(target));
}

}  // namespace ingot
