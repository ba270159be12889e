#include "target/targets.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <functional>
#include <map>
#include <set>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "runtime/embedded/cpu.hpp"
#include "target/dot_instructions.hpp"

namespace ingot {
namespace {

using enum Architecture;
using embedded::cpu_feature_bit;

struct Level {
  std::string_view name;
  Architecture architecture;
  /// As LLVM names it, and an artifact describes itself.
  std::string_view cpu;
  /// Of the x86-64 levels, or 0.
  int number;
  Core core;
  /// Further features, for products of narrow numbers.
  uint64_t dot_features = 0;
};

// The caches are the smallest that are common at each level. Without a fused multiply-add, SSE
// gives up one register for the product.
constexpr Core kSse{.vector_bytes = 16, .vector_registers = 15, .level2_cache_bytes = 256 << 10};
constexpr Core kAvx2{.vector_bytes = 32,
                     .vector_registers = 16,
                     .level2_cache_bytes = 512 << 10,
                     .widens_float16 = true};
constexpr Core kAvx512{.vector_bytes = 64,
                       .vector_registers = 32,
                       .level2_cache_bytes = 1 << 20,
                       .widens_float16 = true};
constexpr Core kAmx{.vector_bytes = 64,
                    .vector_registers = 32,
                    .level2_cache_bytes = 2 << 20,
                    .widens_float16 = true,
                    .multiplies_bfloat16 = true,
                    .has_matrix_unit = true};
constexpr Core kNeon{.vector_bytes = 16,
                     .vector_registers = 32,
                     .level2_cache_bytes = 512 << 10,
                     .widens_float16 = true};

/// An engine leaves 15 of x86's registers, and a tile there takes one more for each of its rows.
constexpr Core kSimd128{.vector_bytes = 16,
                        .vector_registers = 11,
                        .level2_cache_bytes = 256 << 10,
                        .is_virtual = true};

/// From the least to the best of each architecture.
constexpr auto kLevels = std::to_array<Level>({
    {"x86-64-v2", X86_64, "x86-64-v2", 2, kSse},
    {"x86-64-v3", X86_64, "x86-64-v3", 3, kAvx2},
    {"x86-64-v3-vnni", X86_64, "x86-64-v3", 3, kAvx2, cpu_feature_bit("avxvnni")},
    {"x86-64-v4", X86_64, "x86-64-v4", 4, kAvx512},
    {"x86-64-v4-vnni", X86_64, "x86-64-v4", 4, kAvx512, cpu_feature_bit("avx512vnni")},
    {"x86-64-v4-amx", X86_64, "x86-64-v4", 4, kAmx,
     cpu_feature_bit("avx512vnni") | embedded::kFloatDotFeatures | embedded::kMatrixFeatures},
    {"aarch64-nodot", Aarch64, "aarch64", 0, kNeon},
    {"aarch64", Aarch64, "aarch64", 0, kNeon, cpu_feature_bit("dotprod")},
    {"wasm32", Wasm32, "wasm32", 0, kSimd128, cpu_feature_bit("simd128")},
});

/// As LLVM names them, the cores that start only one 512-bit multiply-add in a cycle.
constexpr std::array<std::string_view, 5> kHalfRateCores{"znver4", "cannonlake", "icelake-client",
                                                         "tigerlake", "rocketlake"};
/// These add such vectors beside their multiply-adds. They also multiply bfloat16 twice as fast as
/// float32, where the vectors of Intel's cores gain nothing.
constexpr std::array<std::string_view, 2> kWideZenCores{"znver4", "znver5"};

Target target_of(const Level& level) {
  uint64_t features = level.dot_features;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (embedded::kCpuFeatures[i].level <= level.number) features |= uint64_t{1} << i;
  }
  Target target{level.core,
                {std::string(level.cpu), level.architecture,
                 level.architecture == Wasm32 ? System::Web : System::Linux, "generic", features}};
  for (const DotInstruction& dot : dot_instructions()) {
    if (!dot.is_exact() || dot.lanes != level.core.lanes(DType::I32) ||
        !target.machine.has(dot.feature))
      continue;
    target.core.dot_lhs = dot.lhs;
    target.core.dot_rhs = dot.rhs;
    break;
  }
  return target;
}

Target host_target(const std::string& cpu) {
  const auto level = std::find_if(kLevels.rbegin(), kLevels.rend(),
                                  [](const Level& x) { return runs_here(target_of(x).machine); });
  if (level == kLevels.rend()) fail("this CPU is older than x86-64-v2; name another with --target");
  Target target = target_of(*level);
  target.machine.tuned_for = cpu;
  if (level->number == 4 && contains(kHalfRateCores, target.machine.tuned_for))
    target.core.multiply_adds_in_cycle = 1;
  if (level->number == 4 && contains(kWideZenCores, cpu)) {
    target.core.has_separate_adders = true;
    Machine with_bfloat16 = target.machine;
    with_bfloat16.required_features |= embedded::kFloatDotFeatures;
    target.core.multiplies_bfloat16 = runs_here(with_bfloat16);
    if (target.core.multiplies_bfloat16) target.machine = with_bfloat16;
  }
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.core.level2_cache_bytes = bytes;
  return target;
}

std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    items.push_back(trimmed(list.substr(begin, end - begin)));
    begin = end + 1;
  }
  return items;
}

/// The C compiler is left to find vectors.
Target portable_target() {
  return {{.vector_bytes = 4, .vector_registers = 16, .level2_cache_bytes = 512 << 10},
          {"c", Any, System::Hosted}};
}

/// A microcontroller's target, and those that its source falls back to. Empty for other names.
std::vector<Target> microcontroller_targets(std::string_view name) {
  const auto small = [](const char* cpu, Architecture architecture, int vector_bytes,
                        int bytes_in_dot) {
    return Target{{.vector_bytes = vector_bytes,
                   .dot_lhs = DType::I8,
                   .dot_rhs = DType::I8,
                   .processor = Processor::Microcontroller,
                   .bytes_in_dot = bytes_in_dot},
                  {cpu, architecture, System::BareMetal}};
  };
  const std::vector all{small("cortex-m55", Armv81m, 16, 16), small("cortex-m4", Armv7em, 4, 4),
                        small("micro", Any, 4, 1)};
  // These cores run another's code.
  const std::map<std::string_view, std::string_view> alike{{"cortex-m7", "cortex-m4"},
                                                           {"cortex-m33", "cortex-m4"},
                                                           {"cortex-m0", "micro"},
                                                           {"cortex-m0plus", "micro"},
                                                           {"cortex-m3", "micro"},
                                                           {"rv32", "micro"},
                                                           {"avr", "micro"}};
  std::vector<Target> targets(std::ranges::find(all, alike.contains(name) ? alike.at(name) : name,
                                                [](const Target& x) { return x.machine.cpu; }),
                              all.end());
  if (!targets.empty()) targets[0].machine.cpu = name;
  return targets;
}

/// "opencl", "cuda" or a list such as "sm_80,sm_90", each perhaps with "+tf32".
std::optional<Target> gpu_target(std::string_view names) {
  if (!names.starts_with("cuda") && !names.starts_with("sm_") && !names.starts_with("opencl"))
    return std::nullopt;
  const auto refuse = [whole = names] {
    fail(
        "unknown target {}; those for GPUs are opencl, cuda, and lists such as sm_80,sm_90 from "
        "sm_80 up, each alone or with +tf32",
        quote(whole));
  };
  const Level& least = *std::ranges::find(kLevels, host_architecture(), &Level::architecture);
  Target target{portable_target().core, target_of(least).machine};
  target.core.rounds_to_tf32 = names.ends_with("+tf32");
  if (target.core.rounds_to_tf32) names = names.substr(0, names.rfind('+'));
  const bool is_cuda = names != "opencl";
  // The least that any device has.
  target.core.shared_bytes = (is_cuda ? 99 : 32) << 10;
  target.core.all_shared_bytes = (is_cuda ? 164 : 96) << 10;
  target.core.multiprocessors = 108;
  target.core.dot_lhs = target.core.dot_rhs = DType::I8;
  target.core.processor = Processor::Gpu;
  target.core.device = target.machine.device = is_cuda ? DeviceKind::Cuda : DeviceKind::OpenCl;
  if (!is_cuda) return target;

  target.core.multiplies_bfloat16 = true;
  std::set<int> levels;
  for (const std::string_view name : items_of(names == "cuda" ? "sm_80,sm_90" : names)) {
    int level = 0;
    if (!name.starts_with("sm_") ||
        std::from_chars(name.data() + 3, name.end(), level).ptr != name.end() || level <= 0)
      refuse();
    if (level < kLeastCudaLevel)
      fail("a GPU of sm_{} is too old; Ingot needs sm_{} or later", level, kLeastCudaLevel);
    levels.insert(level);
  }
  target.machine.gpu_levels.assign(levels.begin(), levels.end());
  target.core.has_warpgroups = levels.contains(kWarpgroupLevel);
  if (!target.core.has_warpgroups) return target;
  target.core.multiprocessors = 132;
  target.core.all_shared_bytes = 228 << 10;
  if (levels.size() == 1) target.core.shared_bytes = 227 << 10;
  return target;
}

Target named_target(std::string_view name, const std::string& host_cpu) {
  if (name == "host" || name == "llvm") return host_target(host_cpu);
  if (name == "c") return portable_target();
  if (name == "windows")
    fail("for Windows, give a target such as x86-64-v3, and end the library's name in .dll");
  const auto level = std::ranges::find(kLevels, name, &Level::name);
  if (level == kLevels.end()) {
    fail(
        "unknown target {}; the targets are host, {}, c, and each alone, cortex-m0, cortex-m0plus, "
        "cortex-m3, cortex-m4, "
        "cortex-m7, cortex-m33, cortex-m55, rv32, avr, micro, cuda, sm_80 and later, opencl, auto",
        quote(name), fmt::join(transformed(kLevels, std::mem_fn(&Level::name)), ", "));
  }
  return target_of(*level);
}

}  // namespace

std::vector<Target> targets_named(std::string_view names, const std::string& host_cpu) {
  names = trimmed(names);
  if (const std::optional<Target> gpu = gpu_target(names)) return {*gpu};
  std::vector<Target> targets = microcontroller_targets(names);
  if (!targets.empty()) return targets;
  for (const std::string_view name : items_of(names)) {
    targets.push_back(named_target(name, host_cpu));
    if (targets.back().machine.is_source() && name != names)
      fail("the target 'c' runs anywhere, and takes no others beside it");
    if (targets.back().machine.architecture != targets[0].machine.architecture)
      fail("the targets {} are of two architectures; an artifact has one, so compile one for each",
           quote(names));
  }
  const auto rank = [](const Target& x) {
    return std::pair(x.core.vector_bytes, x.machine.required_features);
  };
  std::ranges::stable_sort(targets, std::greater(), rank);
  targets.erase(std::ranges::unique(targets, {}, rank).begin(), targets.end());
  return targets;
}

Target reproducible(Target target) {
  const Machine& machine = target.machine;
  const bool has_fma = machine.architecture == Aarch64 || machine.is_source() || machine.has("fma");
  if (target.core.processor != Processor::Cpu || !has_fma)
    fail(
        "results can't be reproducible on {}{}; the targets for that are x86-64-v3 and later, "
        "aarch64 and c",
        machine.name(),
        target.core.processor == Processor::Cpu ? ", which has no fused multiply-add" : "");
  target.core.is_reproducible = true;
  target.core.has_separate_adders = false;
  return target;
}

std::string_view best_target_with(Architecture architecture,
                                  const std::vector<std::string>& features) {
  const auto level = std::find_if(kLevels.rbegin(), kLevels.rend(), [&](const Level& x) {
    return x.architecture == architecture &&
           std::ranges::all_of(target_of(x).machine.features(),
                               [&](const std::string& name) { return contains(features, name); });
  });
  return level == kLevels.rend() ? "" : level->name;
}

Architecture architecture_of_triple(std::string_view triple) {
  const std::string_view architecture = triple.substr(0, triple.find('-'));
  const auto ends_with = [&](const char* system) { return triple.ends_with(system); };
  if ((architecture != "x86_64" && architecture != "aarch64") ||
      std::ranges::none_of(std::array{"-linux", "-linux-gnu", "-linux-eabi-elf"}, ends_with))
    fail(
        "the triple {} is not supported; artifacts need Linux with glibc, as in x86_64-linux-gnu "
        "and aarch64-linux-gnu. For another system, write C with --target c, and build that",
        quote(triple));
  return architecture == "aarch64" ? Aarch64 : X86_64;
}

void change_features(std::vector<std::string>& features, std::string_view changes) {
  for (const std::string_view change : items_of(changes)) {
    if (change.starts_with('+')) {
      features.emplace_back(change.substr(1));
    } else if (!change.starts_with('-')) {
      fail("a CPU's feature is +NAME or -NAME, and not {}", quote(change));
    } else if (contains(std::array{"-sse", "-sse2", "-neon", "-fp-armv8"}, change)) {
      fail("every target needs {}; write C with --target c, and build that", change.substr(1));
    } else {
      std::erase(features, change.substr(1));
    }
  }
}

}  // namespace ingot
