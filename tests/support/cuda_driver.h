// The CUDA driver's functions, for tests that link only the runtime.
#pragma once

#include <cuda_runtime_api.h>

namespace phi::testing {

/// In the form that it had in release `version`, such as 12030.
template <class Function>
Function FindDriverFunction(const char* name, unsigned version) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault);
  return reinterpret_cast<Function>(function);
}

}  // namespace phi::testing
