#include "driver.hpp"
#include "opencl_api.hpp"
#include "system.hpp"

namespace ingot::embedded {
namespace {

/// OpenCL has no pointers, so an address is a buffer's number above an offset of so many bits.
constexpr int kOffsetBits = 44;
constexpr size_t kMostBuffers = size_t{1} << (63 - kOffsetBits);

class OpenClDriver final : public Driver {
 public:
  void open(const DeviceCode& code, int32_t /*device_id*/) {
    if (const char* problem = api_.open()) return fail(INGOT_UNSUPPORTED_DEVICE, "%s", problem);
    cl_int result = CL_SUCCESS;
    context_ = api_.clCreateContext(nullptr, 1, api_.devices, nullptr, nullptr, &result);
    if (!check(result)) return;
    queue_ = api_.clCreateCommandQueue(context_, api_.devices[0], 0, &result);
    if (check(result) && code.kernel_count > 0) build(code);
  }

  void close() override {
    for (int32_t i = 0; i < kernel_count_; ++i) api_.clReleaseKernel(kernels_[i]);
    if (program_) api_.clReleaseProgram(program_);
    if (queue_) api_.clReleaseCommandQueue(queue_);
    if (context_) api_.clReleaseContext(context_);
    release_arena(&buffers_);
    free(kernels_);
    free(this);
  }

  void enter(void* /*stream*/) override {}
  void leave() override {}

  DeviceAddress allocate(size_t bytes) override {
    size_t number = 0;
    while (number < buffer_count_ && buffers()[number]) ++number;
    const bool has_number =
        number < buffer_count_ ||
        (number + 1 < kMostBuffers &&
         reserve_arena(&buffers_, (number + 1) * sizeof(cl_mem), number * sizeof(cl_mem)));
    cl_mem buffer = has_number && bytes >> kOffsetBits == 0
                        ? api_.clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr)
                        : nullptr;
    if (!buffer) {
      fail_to_allocate(bytes);
      return 0;
    }
    buffer_count_ += number == buffer_count_;
    buffers()[number] = buffer;
    return (number + 1) << kOffsetBits;
  }

  void release(DeviceAddress address) override {
    api_.clReleaseMemObject(buffer(address));
    buffers()[(address >> kOffsetBits) - 1] = nullptr;
  }

  void clear(DeviceAddress to, size_t bytes) override {
    const char zero = 0;
    check(api_.clEnqueueFillBuffer(queue_, buffer(to), &zero, 1, offset(to), bytes, 0, nullptr,
                                   nullptr));
  }
  void copy(DeviceAddress to, DeviceAddress from, size_t bytes) override {
    check(api_.clEnqueueCopyBuffer(queue_, buffer(from), buffer(to), offset(from), offset(to),
                                   bytes, 0, nullptr, nullptr));
  }
  void upload(DeviceAddress to, const void* from, size_t bytes) override {
    check(api_.clEnqueueWriteBuffer(queue_, buffer(to), CL_FALSE, offset(to), bytes, from, 0,
                                    nullptr, nullptr));
  }
  void download(void* to, DeviceAddress from, size_t bytes) override {
    check(api_.clEnqueueReadBuffer(queue_, buffer(from), CL_FALSE, offset(from), bytes, to, 0,
                                   nullptr, nullptr));
  }

  void run(KernelLaunches launches, Replay** /*replay*/) override {
    const KernelLaunch* launch = launches.first;
    for (size_t i = 0; i < launches.count && status == INGOT_OK; ++i, launch = launch->next())
      enqueue(*launch);
  }
  void forget(Replay* /*replay*/) override {}
  void wait() override { check(api_.clFinish(queue_)); }
  void wait_for_all_streams() override { wait(); }

  // There is one queue, so calls are in order anyway.
  void mark(Mark*& /*mark*/) override {}
  void follow(Mark* /*mark*/) override {}
  void forget(Mark* /*mark*/) override {}

 private:
  cl_mem* buffers() const { return reinterpret_cast<cl_mem*>(buffers_.data); }
  /// Null for what has no memory, as an empty tensor.
  cl_mem buffer(DeviceAddress address) const {
    const size_t number = (address >> kOffsetBits) - 1;
    return number < buffer_count_ ? buffers()[number] : nullptr;
  }
  static uint64_t offset(DeviceAddress address) { return address % (uint64_t{1} << kOffsetBits); }

  bool check(cl_int result) {
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY)
      fail(INGOT_OUT_OF_MEMORY, "the GPU has run out of memory; use smaller inputs, or free some");
    if (result != CL_SUCCESS)
      fail(INGOT_DEVICE_FAILURE, "the OpenCL driver failed with the error %d", result);
    return result == CL_SUCCESS;
  }

  void build(const DeviceCode& code) {
    const char* source = reinterpret_cast<const char*>(code.images + 1);
    cl_int result = CL_SUCCESS;
    program_ = api_.clCreateProgramWithSource(context_, 1, &source, nullptr, &result);
    if (!check(result)) return;
    const bool can_round =
        api_.info<cl_device_fp_config>(api_.devices[0], CL_DEVICE_SINGLE_FP_CONFIG) &
        CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    if (api_.clBuildProgram(program_, 1, api_.devices,
                            can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w", nullptr,
                            nullptr) != CL_SUCCESS)
      return explain_build();
    kernels_ = allocate_zeroed<cl_kernel>(code.kernel_count);
    if (!kernels_) return fail(INGOT_OUT_OF_MEMORY, "there is not enough memory for a context");
    for (Message name; kernel_count_ < code.kernel_count; ++kernel_count_) {
      say(cleared(&name), "k%d", int32_t{kernel_count_});
      kernels_[kernel_count_] = api_.clCreateKernel(program_, name.text, &result);
      if (!check(result)) return;
    }
  }

  void explain_build() {
    size_t size = 0;
    api_.clGetProgramBuildInfo(program_, api_.devices[0], CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    char* log = allocate_zeroed<char>(size + 1);
    api_.clGetProgramBuildInfo(program_, api_.devices[0], CL_PROGRAM_BUILD_LOG, size, log, nullptr);
    fail(INGOT_UNSUPPORTED_DEVICE, "the OpenCL driver can't build the kernels: %s", log ? log : "");
    free(log);
  }

  void enqueue(const KernelLaunch& launch) {
    cl_kernel kernel = kernels_[launch.kernel];
    cl_uint position = 0;
    for (int i = 0; i < launch.parameter_count; ++i) {
      uint64_t number = launch.parameters()[i];
      if (i < launch.buffer_count) {
        cl_mem memory = buffer(number);
        check(api_.clSetKernelArg(kernel, position++, sizeof(cl_mem), &memory));
        number = offset(number);
      }
      check(api_.clSetKernelArg(kernel, position++, sizeof number, &number));
    }
    const size_t in_block = launch.threads;
    const size_t all = in_block * launch.blocks;
    if (status == INGOT_OK)
      check(api_.clEnqueueNDRangeKernel(queue_, kernel, 1, nullptr, &all, &in_block, 0, nullptr,
                                        nullptr));
  }

  OpenClApi api_;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  cl_program program_ = nullptr;
  cl_kernel* kernels_ = nullptr;
  int32_t kernel_count_ = 0;
  /// By number. A released one is null.
  Arena buffers_ = {};
  size_t buffer_count_ = 0;
};

}  // namespace

Driver* embedded_open_opencl(const DeviceCode& code, int32_t device_id, Message& error) {
  return open_driver<OpenClDriver>(code, device_id, error);
}

}  // namespace ingot::embedded
