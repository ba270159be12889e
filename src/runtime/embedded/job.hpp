// The job that this process is part of, as its launcher tells it. MPI needn't be started for that.
#pragma once

#include <stdlib.h>

#include <initializer_list>

namespace ingot::embedded {

struct Job {
  int size = 1;
  int rank = 0;
  /// If the launcher is not Open MPI's, the variable that gives it away.
  const char* foreign_variable = nullptr;
};

/// The variable's name follows it.
inline constexpr char kForeignLauncher[] =
    "a model of several processes needs Open MPI's mpirun, and another launcher started this one: "
    "it set ";

inline int decimal(const char* text) { return static_cast<int>(strtol(text, nullptr, 10)); }

inline Job this_job() {
  const char* size = getenv("OMPI_COMM_WORLD_SIZE");
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  if (size && rank) return {decimal(size), decimal(rank)};

  // MPICH and Intel MPI, MVAPICH, Flux, Slurm's srun, and torchrun. SLURM_NTASKS would
  // not do, since the lone process of a batch script has it too.
  bool is_alone = false;
  for (const char* name :
       {"PMI_SIZE", "MV2_COMM_WORLD_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"}) {
    if (!getenv(name)) continue;
    if (decimal(getenv(name)) > 1) return {.foreign_variable = name};
    is_alone = true;
  }
  // These tell no size, so even the rank 0 may have company.
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"}) {
    if (getenv(name) && !is_alone) return {.foreign_variable = name};
  }
  const char* task = getenv("SLURM_PROCID");
  return {.foreign_variable = task && decimal(task) > 0 ? "SLURM_PROCID" : nullptr};
}

}  // namespace ingot::embedded
