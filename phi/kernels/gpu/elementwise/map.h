// An elementwise op with one output. Each thread takes a few consecutive elements, or where those
// would make no vectors, one in every 32.
#pragma once

#include <memory>

#include "phi/kernels/gpu/elementwise/indexing.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

inline constexpr int kMapThreads = 256;

inline constexpr int kRegularTerms = 2;

/// For a kernel with so many arguments, of which up to `kTensors` are tensors.
template <int kArguments, int kTensors>
struct BasicMapParams {
  // Tiling a transposed operand adds two dims.
  static constexpr int kMaxTerms = (kMaxRank + 1) * (kTensors + 1);

  std::uint32_t count;
  /// From one of a thread's indices to the next: 1, or the size of a warp.
  std::uint32_t spacing;
  DeviceOperand<std::uint32_t> result;
  DeviceOperand<std::uint32_t> arguments[kArguments];
  /// Each argument's terms again, padded with zeros, at places that are known at compile time.
  IndexTerm<std::uint32_t> regular_terms[kArguments][kRegularTerms];
  IndexTerm<std::uint32_t> terms[kMaxTerms];
};

using MapParams = BasicMapParams<4, 3>;

template <class Params>
struct MapFunction {
  struct Form {
    KernelFunction<Params> kernel = nullptr;
    /// What one thread takes.
    int packs = 1;
    int shared_bytes = 0;
  };

  /// Of a pack of elements.
  int width;
  Form general;
  /// Optional. It takes whole vectors only, a dense result, and at most kRegularTerms an argument.
  Form regular = {};
};

/// The fields that `Params` adds to BasicMapParams are taken from `extras`.
template <class Params>
std::shared_ptr<const Kernel> MakeMapKernel(const IterationSpace& space,
                                            MapFunction<Params> function,
                                            const Params& extras = {});

}  // namespace phi::inline v1::gpu
