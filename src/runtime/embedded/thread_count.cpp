#include "thread_count.hpp"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ingot::embedded {
namespace {

/// A file that can't be read is empty.
template <size_t kCapacity>
void read_text(const char* path, char (&text)[kCapacity]) {
  text[0] = '\0';
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  const ssize_t length = read(descriptor, text, kCapacity - 1);
  if (length > 0) text[length] = '\0';
  close(descriptor);
}

/// The number in a field of a group's file, or 0. "No limit" is spelled "max" or "-1".
uint64_t read_number(const char* folder, const char* file, int field) {
  char path[PATH_MAX];
  char text[64];
  if (snprintf(path, sizeof(path), "%s/%s", folder, file) >= PATH_MAX) return 0;
  read_text(path, text);
  const char* digit = text;
  for (; field > 0 && *digit; ++digit) field -= *digit == ' ';
  uint64_t number = 0;
  for (; *digit >= '0' && *digit <= '9'; ++digit) number = number * 10 + (*digit - '0');
  return number;
}

struct CgroupVersion {
  const char* subfolder;
  const char* quota_file;
  const char* period_file;
  int period_field;
};

constexpr CgroupVersion kVersion1 = {"/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", 0};
constexpr CgroupVersion kVersion2 = {"", "cpu.max", "cpu.max", 1};

/// Every ancestor's quota binds too. A container may see only the top folder, as its own group.
int32_t apply_quotas(int32_t limit, const CgroupVersion& version, const char* mount, char* group) {
  while (true) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s%s%s", mount, version.subfolder, group);
    const uint64_t quota = read_number(folder, version.quota_file, 0);
    const uint64_t period = read_number(folder, version.period_file, version.period_field);
    if (quota > 0 && quota < period * limit) limit = static_cast<int32_t>((quota - 1) / period + 1);
    char* last_slash = strrchr(group, '/');
    if (!last_slash) return limit;
    *last_slash = '\0';
  }
}

bool lists_cpu(char* controllers) {
  while (const char* name = strsep(&controllers, ",")) {
    if (strcmp(name, "cpu") == 0) return true;
  }
  return false;
}

int32_t affinity_count() {
  // Not libc's wrapper: its oldest version, which an artifact would bind, takes other arguments.
  uint64_t mask[128] = {};
  syscall(SYS_sched_getaffinity, 0L, sizeof(mask), mask);
  int32_t count = 0;
  for (uint64_t word : mask) {
    for (; word != 0; word &= word - 1) ++count;
  }
  return count > 0 ? count : 1;
}

}  // namespace

int32_t cgroup_cpu_limit(const char* membership, const char* mount) {
  char text[4096];
  read_text(membership, text);
  int32_t limit = kMaxThreads;
  char* lines = text;
  // A line is "ID:CONTROLLERS:GROUP". That of version 2 has no controllers.
  while (char* rest = strsep(&lines, "\n")) {
    strsep(&rest, ":");
    char* controllers = strsep(&rest, ":");
    if (!rest) continue;
    if (*controllers == '\0') {
      limit = apply_quotas(limit, kVersion2, mount, rest);
    } else if (lists_cpu(controllers)) {
      limit = apply_quotas(limit, kVersion1, mount, rest);
    }
  }
  return limit;
}

int32_t default_thread_count() {
  const int32_t cpus = affinity_count();
  const int32_t limit = cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup");
  return cpus < limit ? cpus : limit;
}

}  // namespace ingot::embedded
