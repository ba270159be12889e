#include "target/dot_instructions.hpp"

namespace ingot {

std::span<const DotInstruction> dot_instructions() {
  using enum DType;
  using enum DotInstruction::Form;
  static constexpr DotInstruction kAll[] = {
      {"amx-int8", U8, I8, 16 * 16, "llvm.x86.tdpbusd", MultipliesMatrices},
      {"amx-bf16", BF16, BF16, 16 * 16, "llvm.x86.tdpbf16ps", MultipliesMatrices},
      {"avx512vnni", U8, I8, 16, "llvm.x86.avx512.vpdpbusd.512", Accumulates},
      {"avx512vnni", U8, I8, 8, "llvm.x86.avx512.vpdpbusd.256", Accumulates},
      {"avxvnni", U8, I8, 8, "llvm.x86.avx512.vpdpbusd.256", Accumulates},
      {"avx512vnni", I16, I16, 16, "llvm.x86.avx512.vpdpwssd.512", Accumulates},
      {"avxvnni", I16, I16, 8, "llvm.x86.avx512.vpdpwssd.256", Accumulates},
      {"avx512bw", I16, I16, 16, "llvm.x86.avx512.pmaddw.d.512", GivesTerms},
      {"avx2", I16, I16, 8, "llvm.x86.avx2.pmadd.wd", GivesTerms},
      {"sse3", I16, I16, 4, "llvm.x86.sse2.pmadd.wd", GivesTerms},
      {"avx512bw", U8, I8, 16, "llvm.x86.avx512.pmaddubs.w.512", GivesSaturatedPairs},
      {"avx2", U8, I8, 8, "llvm.x86.avx2.pmadd.ub.sw", GivesSaturatedPairs},
      {"ssse3", U8, I8, 4, "llvm.x86.ssse3.pmadd.ub.sw.128", GivesSaturatedPairs},
      {"avx512bf16", BF16, BF16, 16, "llvm.x86.avx512bf16.dpbf16ps.512", Accumulates},
      {"dotprod", I8, I8, 4, "llvm.aarch64.neon.sdot", AccumulatesByElement},
      {"simd128", I16, I16, 4, "llvm.wasm.dot", GivesTerms},
  };
  return kAll;
}

}  // namespace ingot
