// A convolution as one batch of matrix products, between passes that make and unmake the matrices.
#pragma once

#include <functional>

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/runtime/cublaslt.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

struct Lowering {
  /// Between a tensor and its matrices in the workspace.
  struct Pass {
    std::int64_t bytes;
    std::function<void(Stream, const void* from, void* to, const Epilogue&)> run;

    /// For a kernel whose `Params` has a `from`, a `to` and an `epilogue`.
    template <class Params>
    static Pass Of(std::int64_t bytes, const Launch<Params>& launch, const Params& params) {
      return {bytes, [=](Stream stream, const void* from, void* to, const Epilogue& epilogue) {
                Params bound = params;
                bound.from = static_cast<decltype(bound.from)>(from);
                bound.to = static_cast<decltype(bound.to)>(to);
                bound.epilogue = epilogue;
                launch(stream, bound);
              }};
    }
  };

  /// The source times the filter; or for a filter gradient, the output gradient times the input.
  GemmProblem product;
  /// A tensor with no pass is its matrices as it lies. The result's pass applies the epilogue,
  /// or else the product does.
  std::optional<Pass> a = {};
  std::optional<Pass> b = {};
  std::optional<Pass> c = {};
};

/// For one group, a channels-last filter and output, and an input that has a row for each window.
/// The rows of each are a pitch apart, where 0 stands for packed ones.
GemmProblem ProductOfWindows(const ConvProblem& problem, std::int64_t input_pitch = 0,
                             std::int64_t output_pitch = 0);

ConvOffer OfferLowered(const ConvProblem& problem, Context& context, const Lowering& lowering);

}  // namespace phi::inline v1::gpu
