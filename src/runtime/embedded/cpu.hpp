// The instructions that generated code may use, and which of them this CPU has.
#pragma once

#include <stdint.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace ingot::embedded {

enum CpuidRegister : uint8_t { kEax, kEbx, kEcx, kEdx };

/// The bits of XCR0 by which the operating system promises to save a set of registers.
enum SavedRegisters : uint32_t {
  kSavesAnyway = 0,
  kSavesYmm = 0x06,
  kSavesZmm = 0xe6,
  kSavesTiles = 0x60000
};

struct CpuFeature {
  /// As LLVM spells it.
  const char* name;
  /// The lowest level that includes it: 3 for x86-64-v3, and 5 if none does.
  int level;
  uint32_t leaf;
  CpuidRegister word;
  int bit;
  SavedRegisters saved = kSavesAnyway;
  uint32_t subleaf = 0;
};

/// Bit i of a mask of features stands for row i.
inline constexpr CpuFeature kCpuFeatures[] = {
    {"cx16", 2, 1, kEcx, 13},
    {"sahf", 2, 0x80000001, kEcx, 0},
    {"popcnt", 2, 1, kEcx, 23},
    {"sse3", 2, 1, kEcx, 0},
    {"ssse3", 2, 1, kEcx, 9},
    {"sse4.1", 2, 1, kEcx, 19},
    {"sse4.2", 2, 1, kEcx, 20},
    {"avx", 3, 1, kEcx, 28, kSavesYmm},
    {"avx2", 3, 7, kEbx, 5, kSavesYmm},
    {"bmi", 3, 7, kEbx, 3},
    {"bmi2", 3, 7, kEbx, 8},
    {"f16c", 3, 1, kEcx, 29, kSavesYmm},
    {"fma", 3, 1, kEcx, 12, kSavesYmm},
    {"lzcnt", 3, 0x80000001, kEcx, 5},
    {"movbe", 3, 1, kEcx, 22},
    {"xsave", 3, 1, kEcx, 26, kSavesYmm},
    {"avx512f", 4, 7, kEbx, 16, kSavesZmm},
    {"avx512bw", 4, 7, kEbx, 30, kSavesZmm},
    {"avx512cd", 4, 7, kEbx, 28, kSavesZmm},
    {"avx512dq", 4, 7, kEbx, 17, kSavesZmm},
    {"avx512vl", 4, 7, kEbx, 31, kSavesZmm},
    {"avx512vnni", 5, 7, kEcx, 11, kSavesZmm},
    {"avxvnni", 5, 7, kEax, 4, kSavesYmm, 1},
    // Arm's, which has no leaf.
    {"dotprod", 5},
    {"avx512bf16", 5, 7, kEax, 5, kSavesZmm, 1},
    {"amx-int8", 5, 7, kEdx, 25, kSavesTiles},
    {"amx-bf16", 5, 7, kEdx, 22, kSavesTiles},
    // WebAssembly's.
    {"simd128", 5},
};

inline constexpr int kCpuFeatureCount = sizeof(kCpuFeatures) / sizeof(CpuFeature);

constexpr uint64_t cpu_feature_bit(const char* name) {
  int i = 0;
  while (__builtin_strcmp(kCpuFeatures[i].name, name) != 0) ++i;
  return uint64_t{1} << i;
}

inline constexpr uint64_t kDotFeatures =
    cpu_feature_bit("avx512vnni") | cpu_feature_bit("avxvnni") | cpu_feature_bit("dotprod");
inline constexpr uint64_t kFloatDotFeatures = cpu_feature_bit("avx512bf16");
inline constexpr uint64_t kMatrixFeatures =
    cpu_feature_bit("amx-int8") | cpu_feature_bit("amx-bf16");

#ifdef __x86_64__

/// The features that both the CPU and the operating system support.
inline uint64_t host_cpu_features() {
  // A hypervisor traps cpuid, so a leaf is read once for each run of rows that share it.
  CpuFeature last = {};
  uint32_t words[4] = {};
  const auto has_bit = [&](const CpuFeature& x) {
    if (x.leaf != last.leaf || x.subleaf != last.subleaf) {
      last = x;
      for (uint32_t& value : words) value = 0;
      if (x.leaf != 0)
        __get_cpuid_count(x.leaf, x.subleaf, &words[kEax], &words[kEbx], &words[kEcx],
                          &words[kEdx]);
    }
    return (words[x.word] >> x.bit & 1) != 0;
  };

  constexpr CpuFeature kOsxsave = {"osxsave", 3, 1, kEcx, 27};
  uint32_t xcr0 = 0;
  if (has_bit(kOsxsave)) asm volatile("xgetbv" : "=a"(xcr0) : "c"(0) : "edx");

  uint64_t mask = 0;
  for (int i = 0; i < kCpuFeatureCount; ++i) {
    const CpuFeature& feature = kCpuFeatures[i];
    const bool saved = (xcr0 & feature.saved) == feature.saved;
    if (saved && has_bit(feature)) mask |= uint64_t{1} << i;
  }
  return mask;
}

#endif
#if defined(__x86_64__) && defined(__linux__)

/// Those that this process may use. Linux lets it have AMX only once it has asked. That makes the
/// frames of its signals larger, so it asks only if AMX is `wanted`.
inline uint64_t usable_cpu_features(uint64_t wanted) {
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  const uint64_t present = host_cpu_features();
  const bool has_tiles = (present & wanted & kMatrixFeatures) != 0 &&
                         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return has_tiles ? present : present & ~kMatrixFeatures;
}

#else
#ifdef __aarch64__

inline uint64_t host_cpu_features() {
  constexpr uint64_t kDotProduct = cpu_feature_bit("dotprod");
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? kDotProduct : 0;
}

#endif

inline uint64_t usable_cpu_features(uint64_t /*wanted*/) { return host_cpu_features(); }

#endif

}  // namespace ingot::embedded
