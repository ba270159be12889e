// Exchanges between processes, as a library of operators. Open MPI is loaded by the first.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "program.hpp"
#include "system.hpp"

namespace ingot::embedded {
namespace {

/// In Open MPI, a handle is the address of a global.
struct Mpi {
  int (*send_and_receive)(const void*, int, void*, int, int, void*, int, void*, int, int, void*,
                          void*);
  int (*finalize)();
  void* world;
  void* byte;
  int rank;
  int size;
};

constinit Mpi mpi = {};

/// Finalising waits for the others, so a process that fails leaves mpirun to end them.
void finish_mpi(int status, void* /*unused*/) {
  if (status == 0) mpi.finalize();
}

void start_mpi() {
  constexpr int kThreadsTakeTurns = 2;
  void* library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
  if (!library) return;
  const auto call = [&]<typename... Arguments>(const char* name, Arguments... arguments) {
    reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
  };
  mpi.send_and_receive =
      reinterpret_cast<decltype(mpi.send_and_receive)>(dlsym(library, "MPI_Sendrecv"));
  mpi.finalize = reinterpret_cast<decltype(mpi.finalize)>(dlsym(library, "MPI_Finalize"));
  mpi.world = dlsym(library, "ompi_mpi_comm_world");
  mpi.byte = dlsym(library, "ompi_mpi_byte");
  int is_started = 0;
  call("MPI_Initialized", &is_started);
  if (!is_started) {
    int granted = 0;
    call("MPI_Init_thread", nullptr, nullptr, kThreadsTakeTurns, &granted);
    // This code must still be there at the exit.
    if (Dl_info own; dladdr(&mpi, &own))
      dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    on_exit(finish_mpi, nullptr);
  }
  call("MPI_Comm_rank", mpi.world, &mpi.rank);
  call("MPI_Comm_size", mpi.world, &mpi.size);
}

/// In each step, every process sends to one that is further on, and gets from one as far back.
void exchange_rows(const char* own, size_t own_stride, char* stack, size_t bytes,
                   const int64_t* group, int count, int place) {
  constexpr size_t kLargestMessage = 1 << 30;
  memcpy(stack + place * bytes, own + place * own_stride, bytes);
  for (int step = 1; step < count; ++step) {
    const int to = (place + step) % count;
    const int from = (place + count - step) % count;
    for (size_t done = 0; done < bytes; done += kLargestMessage) {
      const int size = bytes - done < kLargestMessage ? bytes - done : kLargestMessage;
      // By default, an error in MPI ends the job.
      mpi.send_and_receive(own + to * own_stride + done, size, mpi.byte, group[to], 0,
                           stack + from * bytes + done, size, mpi.byte, group[from], 0, mpi.world,
                           nullptr);
    }
  }
}

int32_t run_collective(const char* name, const IngotTensor* tensors, void* /*stream*/,
                       char* error) {
  static constinit Once once;
  once(start_mpi);
  if (mpi.size == 0)
    return snprintf(error, INGOT_OP_ERROR_BYTES, "it needs Open MPI, and there is no libmpi.so.40");
  if (strcmp(name, "rank") == 0) {
    *static_cast<int64_t*>(tensors[0].data) = mpi.rank;
    return 0;
  }
  const auto* plan = static_cast<const int64_t*>(tensors[1].data);
  const int processes = tensors[1].shape[0] - 2;
  if (processes != mpi.size) {
    return snprintf(
        error, INGOT_OP_ERROR_BYTES,
        "the model is for %d processes, and this job has %d; start it with mpirun -n %d", processes,
        mpi.size, processes);
  }
  if (plan[0] >= 0 && plan[0] != mpi.rank)
    return snprintf(error, INGOT_OP_ERROR_BYTES, "this code is for rank %ld, and runs on rank %d",
                    plan[0], mpi.rank);

  const int count = plan[1];
  const int64_t* ranks = plan + 2;
  int position = 0;
  while (ranks[position] != mpi.rank) ++position;
  const IngotTensor& stack = tensors[2];
  size_t bytes = (stack.dtype.bits + 7) / 8;
  for (int32_t axis = 1; axis < stack.ndim; ++axis) bytes *= stack.shape[axis];
  if (bytes > 0)
    exchange_rows(static_cast<const char*>(tensors[0].data),
                  strcmp(name, "all_to_all") == 0 ? bytes : 0, static_cast<char*>(stack.data),
                  bytes, ranks + position / count * count, count, position % count);
  return 0;
}

constexpr IngotOpInfo kAllGather = {"all_gather", 1, 1, 1};
constexpr IngotOpInfo kAllToAll = {"all_to_all", 1, 1, 1};
constexpr IngotOpInfo kOwnRank = {"rank", 0, 0, 1};
constexpr const IngotOpInfo* kCollectives[] = {&kAllGather, &kAllToAll, &kOwnRank};

}  // namespace

const IngotOpLibrary* embedded_collectives() {
  static constexpr IngotOpLibrary kLibrary = {
      sizeof(IngotOpLibrary), INGOT_OP_ABI_VERSION, 3, kCollectives, nullptr, run_collective};
  return &kLibrary;
}

}  // namespace ingot::embedded
