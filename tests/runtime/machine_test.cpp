// What the runtime learns of the machine: its instructions, and how many CPUs it may use.
#include <sched.h>

#include <map>
#include <thread>

#include "runtime/embedded/cpu.hpp"
#include "runtime/embedded/cpu_check.hpp"
#include "runtime/embedded/thread_count.hpp"
#include "support/folder.hpp"

#include <fstream>

namespace ingot::embedded {
namespace {

uint64_t features_of_level(int level) {
  uint64_t mask = 0;
  for (int i = 0; i < kCpuFeatureCount; ++i) mask |= uint64_t{kCpuFeatures[i].level <= level} << i;
  return mask;
}

TEST(Cpu, AgreesWithTheKernel) {
  const std::map<std::string, std::string> kernel_names = {
      {"sahf", "lahf_lm"},           {"sse3", "pni"},         {"sse4.1", "sse4_1"},
      {"sse4.2", "sse4_2"},          {"bmi", "bmi1"},         {"lzcnt", "abm"},
      {"avx512vnni", "avx512_vnni"}, {"avxvnni", "avx_vnni"}, {"avx512bf16", "avx512_bf16"},
      {"amx-int8", "amx_int8"},      {"amx-bf16", "amx_bf16"}};
  std::ifstream cpuinfo("/proc/cpuinfo");
  std::string flags;
  while (std::getline(cpuinfo, flags) && !flags.starts_with("flags")) {
  }
  flags += ' ';
  const uint64_t present = host_cpu_features();
  for (int i = 0; i < kCpuFeatureCount; ++i) {
    std::string name = kCpuFeatures[i].name;
    if (kernel_names.contains(name)) name = kernel_names.at(name);
    EXPECT_EQ(present >> i & 1, flags.find(' ' + name + ' ') != std::string::npos) << name;
  }
}

std::string complaint(int needed_level, int present_level) {
  Message message = {};
  explain_missing_features(message, features_of_level(needed_level),
                           features_of_level(present_level));
  return message.text;
}

TEST(Cpu, AComplaintNamesWhatIsMissingAndATargetThatWouldRun) {
  EXPECT_EQ(complaint(4, 3),
            "this CPU lacks instructions that the model was compiled for (avx512f, avx512bw, "
            "avx512cd, avx512dq, avx512vl); recompile it with --target x86-64-v3");
  EXPECT_THAT(complaint(3, 2), testing::EndsWith("xsave); recompile it with --target x86-64-v2"));
  EXPECT_THAT(complaint(2, 1), testing::EndsWith("needs at least an x86-64-v2 CPU"));
}

class ThreadCount : public FolderTest {
 protected:
  int32_t limit(std::string_view membership) const {
    return cgroup_cpu_limit(write("membership", membership).c_str(), folder_.c_str());
  }
};

TEST_F(ThreadCount, FollowsAffinity) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(default_thread_count(), 1);
  }).join();
}

TEST_F(ThreadCount, TakesTheTightestVersion2QuotaRoundedUp) {
  write("a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(limit("0::/a/b\n"), kMaxThreads);
  write("a/b/cpu.max", "800000 100000\n");
  EXPECT_EQ(limit("0::/a/b\n"), 8);
  write("a/cpu.max", "250000 100000\n");
  EXPECT_EQ(limit("0::/a/b\n"), 3);
  write("cpu.max", "1000 100000\n");
  EXPECT_EQ(limit("0::/\n"), 1);
}

TEST_F(ThreadCount, ReadsVersion1Quotas) {
  const std::string membership = "5:cpuset:/other\n4:cpu,cpuacct:/docker/x:y\n0::/\n";
  for (const std::string group : {"cpu", "cpu/other", "cpu/docker/x:y"}) {
    write(group + "/cpu.cfs_period_us", "50000\n");
    write(group + "/cpu.cfs_quota_us", group == "cpu/other" ? "50000\n" : "-1\n");
  }
  EXPECT_EQ(limit(membership), kMaxThreads);
  write("cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(limit(membership), 4);
  write("cpu/docker/x:y/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(limit(membership), 2);
}

TEST_F(ThreadCount, HasNoLimitWithoutReadableGroups) {
  write("cpu.max", "100000 0\n");
  EXPECT_EQ(limit("nonsense\n0::/gone\n"), kMaxThreads);
  EXPECT_EQ(cgroup_cpu_limit((folder_ / "missing").c_str(), folder_.c_str()), kMaxThreads);
}

}  // namespace
}  // namespace ingot::embedded
