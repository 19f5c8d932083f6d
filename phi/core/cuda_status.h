// For files that call the CUDA runtime. Internal.
#pragma once

#include <cuda_runtime_api.h>

#include "phi/core/text.h"

namespace phi::inline v1::cuda {

inline void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so that it is not blamed on the next call.
  throw DeviceError(StrCat("CUDA failed to ", action, ": ", cudaGetErrorString(status)));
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

}  // namespace phi::inline v1::cuda
