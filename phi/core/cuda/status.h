// For files that call the CUDA runtime. Internal.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "phi/core/device.h"
#include "phi/core/text.h"

namespace phi::inline v1::cuda {

inline void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so that it is not blamed on the next call.
  throw DeviceError(StrCat("CUDA failed to ", action, ": ", cudaGetErrorString(status)));
}

/// Linking to the driver would keep the library from loading on a machine without one.
inline void* FindDriverFunction(const char* name, unsigned version = 12000) {
  void* function = nullptr;
  Check(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault),
        "find a driver function");
  if (function == nullptr) throw DeviceError(StrCat("the CUDA driver lacks ", name));
  return function;
}

#define PHI_DRIVER_FUNCTION(name) \
  reinterpret_cast<decltype(&(name))>(::phi::cuda::FindDriverFunction(#name))

inline cudaStream_t Native(Stream stream) { return static_cast<cudaStream_t>(stream); }

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

inline Event MakeEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return {event, cudaEventDestroy};
}

inline void Record(const Event& event, Stream stream) {
  Check(cudaEventRecord(event.get(), Native(stream)), "record an event");
}

/// For a scope, lets this thread allocate and load modules while a graph is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Waits for the work that is queued on every stream of the current GPU. cudaDeviceSynchronize
/// would break any capture that is under way; the wait inside cudaFree does not.
inline void AwaitAllStreams() {
  const RelaxedCapture relaxed;
  void* token = nullptr;
  if (cudaMalloc(&token, 1) == cudaSuccess) return Check(cudaFree(token), "wait for the GPU");
  cudaGetLastError();
  Check(cudaDeviceSynchronize(), "wait for the GPU");
}

}  // namespace phi::inline v1::cuda
