// An elementwise op with one output. Each thread takes a few consecutive elements.
#pragma once

#include <memory>

#include "phi/kernels/gpu/elementwise/indexing.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

inline constexpr int kMapThreads = 256;

inline constexpr int kRegularTerms = 2;

struct MapParams {
  // Tiling a transposed operand adds two dims; no op reads more than three tensors.
  static constexpr int kMaxTerms = (kMaxRank + 1) * 4;

  std::uint32_t count;
  DeviceOperand<std::uint32_t> result;
  DeviceOperand<std::uint32_t> arguments[4];
  /// Each argument's terms again, padded with zeros, at places that are known at compile time.
  IndexTerm<std::uint32_t> regular_terms[4][kRegularTerms];
  IndexTerm<std::uint32_t> terms[kMaxTerms];
};

struct MapFunction {
  KernelFunction<MapParams> function;
  /// Optional. It takes whole vectors only, a dense result, and at most kRegularTerms an argument.
  KernelFunction<MapParams> regular;
  /// Elements a thread.
  int width;
};

std::shared_ptr<const Kernel> MakeMapKernel(const IterationSpace& space, MapFunction function);

}  // namespace phi::inline v1::gpu
