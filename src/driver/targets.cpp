#include "driver/targets.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <set>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "emit/gpu/nvrtc.hpp"
#include "ingot/device.hpp"
#include "runtime/embedded/cpu.hpp"

namespace ingot {
namespace {

struct Level {
  std::string_view name;
  std::string_view cpu;
  /// Of the x86-64 levels, or 0.
  int number;
  Core core;
  /// The feature that `core`'s products of bytes need, or null.
  const char* dot = nullptr;
};

constexpr Core with_dot(Core core, DType lhs, DType rhs) {
  core.dot_lhs = lhs;
  core.dot_rhs = rhs;
  return core;
}

// The caches are the smallest that are common at each level. Without a fused multiply-add, SSE
// gives up one register for the product.
constexpr Core kSse{.vector_bytes = 16, .vector_registers = 15, .level2_cache_bytes = 256 << 10};
constexpr Core kAvx2{.vector_bytes = 32, .vector_registers = 16, .level2_cache_bytes = 512 << 10};
constexpr Core kAvx512{.vector_bytes = 64, .vector_registers = 32, .level2_cache_bytes = 1 << 20};
constexpr Core kNeon{.vector_bytes = 16, .vector_registers = 32, .level2_cache_bytes = 512 << 10};

/// From the least to the best of each architecture.
constexpr auto kLevels = std::to_array<Level>({
    {"x86-64-v2", "x86-64-v2", 2, kSse},
    {"x86-64-v3", "x86-64-v3", 3, kAvx2},
    {"x86-64-v3-vnni", "x86-64-v3", 3, with_dot(kAvx2, DType::U8, DType::I8), "avxvnni"},
    {"x86-64-v4", "x86-64-v4", 4, kAvx512},
    {"x86-64-v4-vnni", "x86-64-v4", 4, with_dot(kAvx512, DType::U8, DType::I8), "avx512vnni"},
    {"aarch64-nodot", "aarch64", 0, kNeon},
    {"aarch64", "aarch64", 0, with_dot(kNeon, DType::I8, DType::I8), "dotprod"},
});

/// As LLVM names them, the cores that start only one 512-bit multiply-add in a cycle.
constexpr std::array<std::string_view, 5> kHalfRateCores{"znver4", "cannonlake", "icelake-client",
                                                         "tigerlake", "rocketlake"};

Target target_of(const Level& level) {
  uint64_t features = level.dot ? embedded::cpu_feature_bit(level.dot) : 0;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (embedded::kCpuFeatures[i].level <= level.number) features |= uint64_t{1} << i;
  }
  return {level.core, {std::string(level.cpu), "generic", features}};
}

Target host_target() {
  const auto level = std::find_if(kLevels.rbegin(), kLevels.rend(),
                                  [](const Level& x) { return runs_here(target_of(x).machine); });
  if (level == kLevels.rend()) fail("this CPU is older than x86-64-v2; name another with --target");
  Target target = target_of(*level);
  target.machine.tuned_for = emit::host_cpu_name();
  if (level->number == 4 && contains(kHalfRateCores, target.machine.tuned_for))
    target.core.multiply_adds_in_cycle = 1;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.core.level2_cache_bytes = bytes;
  return target;
}

std::string_view without_spaces_around(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    items.push_back(without_spaces_around(list.substr(begin, end - begin)));
    begin = end + 1;
  }
  return items;
}

/// The C compiler is left to find vectors.
Target portable_target() {
  return {{.vector_bytes = 4, .vector_registers = 16, .level2_cache_bytes = 512 << 10},
          {"c", "", 0}};
}

/// A microcontroller's target, and those that its source falls back to. Empty for other names.
std::vector<Target> small_targets(std::string_view name) {
  const auto small = [](const char* cpu, int vector_bytes, int bytes_in_dot) {
    return Target{{.vector_bytes = vector_bytes,
                   .dot_lhs = DType::I8,
                   .dot_rhs = DType::I8,
                   .is_small = true,
                   .bytes_in_dot = bytes_in_dot},
                  {cpu, "", 0}};
  };
  const std::vector all{small("cortex-m55", 16, 16), small("cortex-m4", 4, 4),
                        small("micro", 4, 1)};
  return {std::ranges::find(all, name == "avr" ? "micro" : name,
                            [](const Target& x) { return x.machine.cpu; }),
          all.end()};
}

/// The first with the tensor cores that the kernels use.
constexpr int kLeastCudaLevel = 80;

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
  Target target{portable_target().core, target_of(kLevels[0]).machine};
  target.core.rounds_to_tf32 = names.ends_with("+tf32");
  if (target.core.rounds_to_tf32) names = names.substr(0, names.rfind('+'));
  const bool is_cuda = names != "opencl";
  // The most that a kernel may declare, and the least that an OpenCL device has.
  target.core.shared_bytes = (is_cuda ? 48 : 32) << 10;
  target.core.device = is_cuda ? INGOT_CUDA : INGOT_OPENCL;
  target.machine.gpu = is_cuda ? "cuda" : "opencl";
  if (!is_cuda) return target;

  std::set<int> levels;
  for (const std::string_view name : items_of(names == "cuda" ? "sm_80,sm_90" : names)) {
    int level = 0;
    if (!name.starts_with("sm_") ||
        std::from_chars(name.data() + 3, name.end(), level).ptr != name.end() ||
        level < kLeastCudaLevel)
      refuse();
    levels.insert(level);
  }
  target.machine.gpu_levels.assign(levels.begin(), levels.end());
  return target;
}

Target named_target(std::string_view name) {
  if (name == "host" || name == "llvm") return host_target();
  if (name == "c") return portable_target();
  const auto level = std::ranges::find(kLevels, name, &Level::name);
  if (level == kLevels.end()) {
    fail(
        "unknown target {}; the targets are host, {}, c, and each alone, cortex-m4, cortex-m55, "
        "avr, micro, cuda, opencl, auto",
        quote(name), fmt::join(transformed(kLevels, std::mem_fn(&Level::name)), ", "));
  }
  return target_of(*level);
}

/// A triple ends in its system and C library, and an artifact loads only where that is glibc.
bool is_arm_triple(std::string_view triple) {
  const std::string_view architecture = triple.substr(0, triple.find('-'));
  const auto ends_with = [&](const char* system) { return triple.ends_with(system); };
  if ((architecture != "x86_64" && architecture != "aarch64") ||
      std::ranges::none_of(std::array{"-linux", "-linux-gnu", "-linux-eabi-elf"}, ends_with))
    fail(
        "the triple {} is not supported; artifacts need Linux with glibc, as in x86_64-linux-gnu "
        "and aarch64-linux-gnu. For another system, write C with --target c, and build that",
        quote(triple));
  return architecture == "aarch64";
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

}  // namespace

bool runs_here(const emit::Machine& machine) {
  static const uint64_t present = embedded::host_cpu_features();
  if (machine.is_c() || machine.is_firmware()) return machine.is_c();
#ifdef __x86_64__
  return !machine.is_arm() && (machine.required_features & ~present) == 0;
#else
  return machine.is_arm() && (machine.required_features & ~present) == 0;
#endif
}

std::string target_for_cpu(std::string_view triple, std::string cpu, std::string_view changes) {
  const bool is_host_arm = host_target().machine.is_arm();
  const bool is_arm = triple.empty() ? is_host_arm : is_arm_triple(triple);
  if (cpu == "host" || changes == "host") {
    if (is_arm != is_host_arm)
      fail("this machine's CPU is not one for {}; name the CPU to compile for", quote(triple));
    if (changes.empty() || changes == "host") return "host";
    cpu = emit::host_cpu_name();
  }
  if (cpu.empty() || cpu == "generic") cpu = is_arm ? "generic" : "x86-64-v2";
  auto features = emit::features_of_cpu(is_arm, cpu);
  if (!features) fail("there is no {} CPU named {}", is_arm ? "Arm" : "x86-64", quote(cpu));
  if (!changes.empty()) change_features(*features, changes);
  uint64_t present = 0;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (contains(*features, embedded::kCpuFeatures[i].name)) present |= uint64_t{1} << i;
  }
  const auto level = std::find_if(kLevels.rbegin(), kLevels.rend(), [&](const Level& x) {
    const emit::Machine machine = target_of(x).machine;
    return machine.is_arm() == is_arm && (machine.required_features & ~present) == 0;
  });
  if (level == kLevels.rend()) fail("the CPU {} is older than x86-64-v2", quote(cpu));
  return std::string(level->name);
}

std::string target_for_device(std::string_view device) {
  if (device == "cpu" || device == "opencl") return device == "cpu" ? "host" : "opencl";
  const std::vector<DeviceInfo> gpus = devices(DeviceKind::Cuda);
  const bool is_fit = !gpus.empty() && gpus[0].level >= kLeastCudaLevel;
  if (device == "auto" && !(is_fit && emit::gpu::has_nvrtc())) return "host";
  if (gpus.empty()) fail("{}", why_no_device(DeviceKind::Cuda));
  if (!is_fit)
    fail("the {} is sm_{}, and Ingot needs sm_{} or later", printable(gpus[0].name), gpus[0].level,
         kLeastCudaLevel);
  return fmt::format("sm_{}", gpus[0].level);
}

std::vector<Target> find_targets(std::string_view names) {
  names = without_spaces_around(names);
  if (names == "auto") return find_targets(target_for_device(names));
  if (const std::optional<Target> gpu = gpu_target(names)) return {*gpu};
  std::vector<Target> targets = small_targets(names);
  if (!targets.empty()) return targets;
  for (const std::string_view name : items_of(names)) {
    targets.push_back(named_target(name));
    if (targets.back().machine.is_arm() != targets[0].machine.is_arm())
      fail("the targets {} are of two architectures; an artifact has one, so compile one for each",
           quote(names));
    if (targets.back().machine.is_c() && name != names)
      fail("the target 'c' runs anywhere, and takes no others beside it");
  }
  const auto rank = [](const Target& x) {
    return std::pair(x.core.vector_bytes, x.machine.required_features);
  };
  std::ranges::stable_sort(targets, std::greater(), rank);
  targets.erase(std::ranges::unique(targets, {}, rank).begin(), targets.end());
  return targets;
}

Target find_target(std::string_view names) {
  const std::vector<Target> targets = find_targets(names);
  return *std::find_if(targets.begin(), targets.end() - 1,
                       [](const Target& x) { return runs_here(x.machine); });
}

}  // namespace ingot
