// phi/core/cuda/cuda.h for a build without CUDA.
#include "phi/core/cuda/cuda.h"
#include "phi/core/error.h"

namespace phi::inline v1 {
namespace {

[[noreturn]] void RejectCuda() {
  throw DeviceError("this build of phi kernels has no CUDA support");
}

class AbsentAllocator final : public Allocator {
  void* Allocate(std::size_t /*bytes*/, Device /*device*/, Stream /*stream*/) override {
    RejectCuda();
  }
  void Deallocate(void* /*data*/, std::size_t /*bytes*/, Device /*device*/,
                  Stream /*stream*/) noexcept override {}
};

}  // namespace

int CudaDeviceCount() { return 0; }

void WaitForStream(Device device, Stream /*waiter*/, Stream /*source*/) {
  if (device.is_cuda()) RejectCuda();
}

bool IsCapturing(Device /*device*/, Stream /*stream*/) { return false; }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps it.
void KeepUntilDone(Device device, std::optional<Stream> /*stream*/, std::shared_ptr<const void>) {
  if (device.is_cuda()) RejectCuda();
}

namespace cuda {

std::optional<DriverContext> EnterDevice(int /*index*/) { RejectCuda(); }
void RestoreContext(DriverContext /*context*/) noexcept {}
void PushRange(const char* /*name*/) {}
void PopRange() {}
std::string DescribeDevice(int /*index*/) { RejectCuda(); }
std::unique_ptr<Allocator> MakeAllocator() { return std::make_unique<AbsentAllocator>(); }
QueueId QueueOf(Stream /*stream*/) { RejectCuda(); }
void Copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, Stream /*stream*/) {
  RejectCuda();
}
void Fill(void* /*data*/, int /*byte*/, std::size_t /*bytes*/, Stream /*stream*/) { RejectCuda(); }
void Synchronize(Stream /*stream*/) { RejectCuda(); }
void CaptureBranches(Stream /*stream*/, std::span<const std::vector<int>> /*waits*/,
                     const std::function<void(int)>& /*enqueue*/) {
  RejectCuda();
}
double Time(const std::function<void(Stream)>& /*enqueue*/) { RejectCuda(); }

}  // namespace cuda
}  // namespace phi::inline v1
