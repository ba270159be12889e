#include "weights.hpp"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "program.hpp"
#include "system.hpp"

extern "C" {
/// An artifact with external weights replaces this one, which has no length.
[[gnu::weak,
  gnu::visibility(
      "hidden")]] constinit ingot::embedded::ExpectedWeights embedded_expected_weights = {};
}

namespace ingot::embedded {
namespace {

constinit unsigned char* weights_file = nullptr;
constinit Message weights_problem = {};

bool holds(int file, const WeightsSample& sample) {
  char found[sizeof sample.bytes];
  return pread(file, found, sample.size, sample.offset) == static_cast<ssize_t>(sample.size) &&
         memcmp(found, sample.bytes, sample.size) == 0;
}

/// Returns what is wrong with the file, or null.
const char* map_weights(int file) {
  WeightsHeader header;
  if (read(file, &header, sizeof header) != sizeof header ||
      memcmp(&header, &embedded_expected_weights.header, sizeof header) != 0)
    return "it is not the file that was written with this artifact";
  if (static_cast<uint64_t>(lseek(file, 0, SEEK_END)) != header.file_bytes)
    return "its length has changed";
  for (const WeightsSample& sample : embedded_expected_weights.samples) {
    if (!holds(file, sample)) return "it is damaged or only partly copied; copy it again";
  }
  void* memory = mmap(nullptr, header.file_bytes, PROT_READ, MAP_PRIVATE, file, 0);
  if (memory == MAP_FAILED) return strerror(errno);
  weights_file = static_cast<unsigned char*>(memory);
  return nullptr;
}

/// Only while the artifact is being loaded does its path surely lead to it.
[[gnu::constructor]] void open_weights() {
  if (embedded_expected_weights.header.file_bytes == 0) return;
  char path[PATH_MAX + sizeof kWeightsSuffix];
  if (Dl_info own; !dladdr(&weights_file, &own) || !realpath(own.dli_fname, path)) {
    say(&weights_problem,
        "the artifact's weights are in a file beside it, so it must be loaded from its own");
    return;
  }
  char* name = strrchr(path, '/') + 1;
  char* suffix = strrchr(name + 1, '.');
  memcpy(suffix ? suffix : name + strlen(name), kWeightsSuffix, sizeof kWeightsSuffix);

  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (const char* problem = file < 0 ? strerror(errno) : map_weights(file))
    say(&weights_problem, "can't map the weights in %N: %s", path, problem);
  if (file >= 0) close(file);
}

[[gnu::destructor]] void close_weights() {
  if (weights_file) munmap(weights_file, embedded_expected_weights.header.file_bytes);
}

}  // namespace

const char* weights_complaint() {
  // A mapping shows what is written into its file.
  if (weights_file &&
      memcmp(weights_file, &embedded_expected_weights.header, sizeof(WeightsHeader)) != 0)
    return "the file of weights was overwritten while in use; rename a new one over it instead";
  return *weights_problem.text ? weights_problem.text : nullptr;
}

unsigned char* chosen_weights() {
  auto* own = const_cast<unsigned char*>(chosen_program().weights);
  return weights_file ? weights_file + *reinterpret_cast<const int64_t*>(own) : own;
}

}  // namespace ingot::embedded
