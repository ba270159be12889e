// Exchanges between processes, as a library of operators. Open MPI is loaded by the first.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "job.hpp"
#include "program.hpp"
#include "system.hpp"

namespace ingot::embedded {
namespace {

struct Mpi {
  template <typename Result = int, typename... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
  }
  /// In Open MPI, a predefined handle is the address of a global.
  void* handle(const char* name) const { return dlsym(library, name); }

  bool has_finished() const {
    int flag = 0;
    finalized(&flag);
    return flag;
  }

  void* library;
  int (*send_and_receive)(const void*, int, void*, int, int, void*, int, void*, int, int, void*,
                          void*);
  int (*finalized)(int*);
  void* communicator;
  void* byte;
  int rank;
  int size;
};

constinit Mpi mpi = {};

/// Finalising waits for the others, so a process that fails leaves mpirun to end them.
void finish_mpi(int status, void* /*unused*/) {
  if (status == 0 && !mpi.has_finished()) mpi.call("MPI_Finalize");
}

/// A copy of the world, on which the program has no messages. All processes must make it together,
/// but each may load artifacts at other times, so the first leaves it with MPI for the others.
void* own_communicator() {
  constexpr const char* kKey = "ingot_communicator";
  void* notes = mpi.handle("ompi_mpi_info_env");
  char number[16] = "";
  int is_known = 0;
  mpi.call("MPI_Info_get", notes, kKey, int{sizeof number - 1}, number, &is_known);
  if (is_known) return mpi.call<void*>("MPI_Comm_f2c", decimal(number));

  void* communicator = nullptr;
  if (mpi.call("MPI_Comm_dup", mpi.handle("ompi_mpi_comm_world"), &communicator) != 0)
    return nullptr;
  // The program may have told the world to return its errors, as mpi4py does.
  mpi.call("MPI_Comm_set_errhandler", communicator, mpi.handle("ompi_mpi_errors_are_fatal"));
  snprintf(number, sizeof number, "%d", mpi.call("MPI_Comm_c2f", communicator));
  mpi.call("MPI_Info_set", notes, kKey, number);
  return communicator;
}

void start_mpi() {
  constexpr int kThreadsTakeTurns = 2;
  mpi.library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
  if (!mpi.library) return;
  mpi.send_and_receive =
      reinterpret_cast<decltype(mpi.send_and_receive)>(dlsym(mpi.library, "MPI_Sendrecv"));
  mpi.finalized = reinterpret_cast<decltype(mpi.finalized)>(dlsym(mpi.library, "MPI_Finalized"));
  mpi.byte = mpi.handle("ompi_mpi_byte");
  if (mpi.has_finished()) return;
  int is_started = 0;
  mpi.call("MPI_Initialized", &is_started);
  if (!is_started) {
    int granted = 0;
    mpi.call("MPI_Init_thread", nullptr, nullptr, kThreadsTakeTurns, &granted);
    // This code must still be there at the exit.
    if (Dl_info own; dladdr(&mpi, &own))
      dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    on_exit(finish_mpi, nullptr);
  }
  mpi.communicator = own_communicator();
  if (!mpi.communicator) return;
  mpi.call("MPI_Comm_rank", mpi.communicator, &mpi.rank);
  mpi.call("MPI_Comm_size", mpi.communicator, &mpi.size);
}

int32_t refuse_launcher(const Job& job, char* error) {
  return snprintf(error, INGOT_OP_ERROR_BYTES, "%s%s", kForeignLauncher, job.foreign_variable);
}

int32_t tell_rank(const char* /*name*/, const IngotTensor* tensors, void* /*stream*/, char* error) {
  const Job job = this_job();
  if (job.foreign_variable) return refuse_launcher(job, error);
  *static_cast<int64_t*>(tensors[0].data) = job.rank;
  return 0;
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
      // An error in MPI ends the job.
      mpi.send_and_receive(own + to * own_stride + done, size, mpi.byte, group[to], 0,
                           stack + from * bytes + done, size, mpi.byte, group[from], 0,
                           mpi.communicator, nullptr);
    }
  }
}

int32_t run_collective(const char* name, const IngotTensor* tensors, void* /*stream*/,
                       char* error) {
  if (!mpi.communicator) {
    if (const Job job = this_job(); job.foreign_variable) return refuse_launcher(job, error);
  }
  static constinit Once once;
  once(start_mpi);
  if (!mpi.library)
    return snprintf(error, INGOT_OP_ERROR_BYTES, "it needs Open MPI, and there is no libmpi.so.40");
  if (mpi.has_finished() || !mpi.communicator)
    return snprintf(error, INGOT_OP_ERROR_BYTES, "MPI has been finalised, or has failed");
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
constexpr const IngotOpInfo* kCollectives[] = {&kAllGather, &kAllToAll};
constexpr const IngotOpInfo* kRankOperators[] = {&kOwnRank};

}  // namespace

const IngotOpLibrary* embedded_collectives() {
  static constexpr IngotOpLibrary kLibrary = {
      sizeof(IngotOpLibrary), INGOT_OP_ABI_VERSION, 2, kCollectives, nullptr, run_collective};
  return &kLibrary;
}

const IngotOpLibrary* embedded_rank() {
  static constexpr IngotOpLibrary kLibrary = {
      sizeof(IngotOpLibrary), INGOT_OP_ABI_VERSION, 1, kRankOperators, nullptr, tell_rank};
  return &kLibrary;
}

}  // namespace ingot::embedded
