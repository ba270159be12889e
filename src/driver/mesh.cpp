#include "base/check.hpp"
#include "ingot/compile.hpp"
#include "runtime/embedded/job.hpp"

namespace ingot {

// MPI itself is started only by the first exchange, which checks these numbers.
Mesh Mesh::world() {
  const embedded::Job job = embedded::this_job();
  if (job.foreign_variable) fail("{}{}", embedded::kForeignLauncher, job.foreign_variable);
  return {job.size, job.rank};
}

}  // namespace ingot
