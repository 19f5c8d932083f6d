// phi/core/cuda.h for a build without CUDA.
#include "phi/core/cuda.h"
#include "phi/core/error.h"

namespace phi::inline v1 {
namespace {

[[noreturn]] void RejectCuda() {
  throw DeviceError("this build of phi kernels has no CUDA support");
}

}  // namespace

int CudaDeviceCount() { return 0; }

void WaitForStream(Device device, Stream /*waiter*/, Stream /*source*/) {
  if (device.is_cuda()) RejectCuda();
}

namespace cuda {

int ExchangeDevice(int /*index*/) { RejectCuda(); }
void RestoreDevice(int /*index*/) noexcept {}
void PushRange(const char* /*name*/) {}
void PopRange() {}
void* Allocate(std::size_t /*bytes*/) { RejectCuda(); }
std::string DescribeDevice(int /*index*/) { RejectCuda(); }
void Free(void* /*data*/) noexcept {}
void Copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, Stream /*stream*/) {
  RejectCuda();
}
void Fill(void* /*data*/, int /*byte*/, std::size_t /*bytes*/, Stream /*stream*/) { RejectCuda(); }
void Synchronize(Stream /*stream*/) { RejectCuda(); }
bool IsCapturing(Stream /*stream*/) { return false; }
double Time(const std::function<void(Stream)>& /*enqueue*/) { RejectCuda(); }

}  // namespace cuda
}  // namespace phi::inline v1
