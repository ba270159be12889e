// A GPU's driver doesn't survive a fork: the child has its memory, but none of its threads.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ingot::embedded {

inline constexpr const char* kDriverIsInherited =
    "this process was forked after its parent had opened the GPU's driver, which doesn't survive "
    "that; use multiprocessing's \"spawn\" start method, or fork before the first use of a GPU";

/// Each artifact has a runtime of its own, and all must know which process opened a driver. So that
/// is noted in the name of an unused page, which a fork copies and an exec drops.
class OpenerNote {
 public:
  explicit OpenerNote(const char* title) : title_(title) {
    FILE* mappings = fopen("/proc/self/maps", "re");
    if (!mappings) return;
    for (char line[256]; opener_ == 0 && fgets(line, sizeof line, mappings);) {
      if (const char* name = strstr(line, title)) {
        for (name += strlen(title); *name >= '0' && *name <= '9'; ++name)
          opener_ = 10 * opener_ + (*name - '0');
      }
    }
    fclose(mappings);
  }

  bool names_another_process() const { return opener_ != 0 && opener_ != getpid(); }

  void name_this_process() const {
    if (opener_ != 0) return;
    char name[64];
    snprintf(name, sizeof name, "%s%d", title_, getpid());
    const int file = static_cast<int>(syscall(SYS_memfd_create, name, long{MFD_CLOEXEC}));
    if (file < 0) return;
    [[maybe_unused]] const void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0);
    close(file);
  }

 private:
  const char* title_;
  int64_t opener_ = 0;
};

}  // namespace ingot::embedded
