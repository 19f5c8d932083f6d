#include "phi/kernels/gpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/common/window/phases.h"
#include "phi/kernels/gpu/conv/candidates.h"

namespace phi::inline v1::gpu {
namespace {

bool HasSeparateWindows(const ConvShape& shape) {
  return std::ranges::all_of(shape.axes,
                             [](const ConvAxis& axis) { return axis.window() <= axis.stride; });
}

// Where cuDNN's tiles would be mostly padding, or its changes of layout would cost more than its
// arithmetic.
bool IsThin(const ConvProblem& problem, const ContextOptions& /*options*/) {
  const ConvShape& shape = problem.shape;
  if (std::min(shape.group_in_channels(), shape.group_out_channels()) <= 32) return true;
  if (problem.pass == ConvPass::kFilterGrad || problem.source().order() == ChannelOrder::kLast ||
      shape.taps() == 1)
    return false;
  const bool upsamples = problem.pass == ConvPass::kInputGrad && HasSeparateWindows(shape);
  return problem.filter.elements() <= (upsamples ? 1 << 17 : 40 << 10);
}

// Where the Hopper implicit GEMM is ahead of cuDNN and of the small-filter one.
bool IsWide(const ConvProblem& problem, const ContextOptions& /*options*/) {
  constexpr std::int64_t kMinChannels = 48;
  // It packs the filter on every call, which only so many pixels pay for.
  constexpr std::int64_t kMinPixels = 8000;
  const ConvShape& shape = problem.shape;
  const PhasedConv conv(problem);
  const std::int64_t pixels = shape.batch * shape.output_pixels();
  const bool is_last = problem.source().order() == ChannelOrder::kLast;
  if (std::min(conv.source_channels, conv.result_channels) < kMinChannels) {
    const bool fills_blocks =
        conv.source_channels == conv.result_channels && shape.in_channels >= kMinChannels;
    // With so many source channels, even a few rows of weights keep the tensor cores ahead.
    const bool is_deep = problem.pass != ConvPass::kFilterGrad && conv.source_channels >= 128 &&
                         conv.phases() == 1 && pixels >= kMinPixels;
    return is_last && shape.taps() > 1 && (fills_blocks || is_deep);
  }
  // Each thread block has 64 by 64 channels, so a larger filter leaves few blocks to share the
  // pixels.
  if (problem.pass == ConvPass::kFilterGrad)
    return shape.in_channels * shape.out_channels <= 320 * 320 && shape.axes[2].dilation == 1;
  // Channels-first it saves cuDNN's copy of the result, which a pointwise product does not make.
  if (!is_last) return !shape.is_pointwise() && pixels >= kMinPixels / 4;
  const bool shares_patches =
      problem.pass == ConvPass::kForward ? !HasSeparateWindows(shape) : shape.taps() > 1;
  return (shares_patches || !problem.epilogue.empty()) && pixels >= kMinPixels;
}

// Where cuBLASLt's float32 product gains more on cuDNN's than the copy of the windows costs.
bool IsWorthIm2col(const ConvProblem& problem, const ContextOptions& options) {
  const bool is_last = problem.source().order() == ChannelOrder::kLast;
  if (options.allow_tf32) return false;
  if (std::min(problem.shape.in_channels, problem.shape.out_channels) < 32)
    return is_last && problem.pass == ConvPass::kInputGrad && problem.shape.out_channels >= 32;
  // Channels-first there are changes of layout too, which only many results make up for.
  return is_last || problem.pass != ConvPass::kForward || problem.shape.out_channels >= 512;
}

}  // namespace

// cuDNN's priority is 50.
void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(
      registry, Backend::kGpu,
      {{"depthwise_nhwc", OfferDepthwiseNhwc, 97},
       {"depthwise_large_stride", OfferDepthwiseLargeStride, 96},
       {"depthwise_toeplitz", OfferDepthwiseToeplitz, 95},
       {"depthwise_tiled", OfferDepthwiseTiled, 90},
       {"depthwise_direct", OfferDepthwiseDirect, 85},
       {"patchify_gemm", OfferPatchifyGemm, 80},
       {"igemm_sm90", OfferIgemmSm90, 75, /*last_resort=*/false, IsWide, 30},
       {"igemm_small_filter", OfferIgemmSmallFilter, 70, /*last_resort=*/false, IsThin, 20},
       {"winograd", OfferWinograd, 60},
       {"pointwise_gemm", OfferPointwise, 58},
       {"im2col_gemm", OfferIm2colGemm, 55, /*last_resort=*/false, IsWorthIm2col, 40},
       {"fallback", OfferFallbackConv, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::gpu
