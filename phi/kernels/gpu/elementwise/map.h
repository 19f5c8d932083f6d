// An elementwise op with one output. Each thread takes a few consecutive elements.
#pragma once

#include <memory>

#include "phi/kernels/gpu/elementwise/indexing.h"
#include "phi/kernels/gpu/launch.h"

namespace phi::inline v1::gpu {

inline constexpr int kMapThreads = 256;

struct MapParams {
  // Tiling a transposed operand adds two dims; no op reads more than three tensors.
  static constexpr int kMaxTerms = (kMaxRank + 1) * 4;

  std::uint32_t count;
  DeviceOperand<std::uint32_t> result;
  DeviceOperand<std::uint32_t> arguments[4];
  IndexTerm<std::uint32_t> terms[kMaxTerms];
};

struct MapFunction {
  KernelFunction<MapParams> function;
  /// Elements a thread.
  int width;
};

std::shared_ptr<const Kernel> MakeMapKernel(const IterationSpace& space, MapFunction function);

}  // namespace phi::inline v1::gpu
