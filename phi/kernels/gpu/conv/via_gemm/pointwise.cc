// A pointwise convolution is a matrix product as it lies: one in all channels-last, and one for
// each batch item channels-first.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/split_k.h"
#include "phi/kernels/gpu/conv/via_gemm/lowering.h"

namespace phi::inline v1::gpu {
namespace {

ConvOffer OfferChannelsFirst(const ConvProblem& problem, Context& context) {
  const std::int64_t batch = problem.shape.batch;
  const std::int64_t pixels = problem.shape.output_pixels();
  const std::int64_t inputs = problem.shape.in_channels;
  const std::int64_t outputs = problem.shape.out_channels;
  const MatrixStrides input{1, pixels, inputs * pixels};
  const MatrixStrides output{1, pixels, outputs * pixels};
  if (problem.pass == ConvPass::kForward)
    return OfferLowered(
        problem, context,
        {{problem.dtype, batch, pixels, outputs, inputs, input, {1, inputs}, output}});
  if (problem.pass == ConvPass::kInputGrad)
    return OfferLowered(
        problem, context,
        {{problem.dtype, batch, pixels, inputs, outputs, output, {inputs, 1}, input}});
  const SplitK sums(problem, batch);
  const Lowering::Pass reduce{static_cast<std::int64_t>(sums.bytes()),
                              [sums](Stream stream, const void* parts, void* filter,
                                     const Epilogue&) { sums.Reduce(stream, parts, filter); }};
  GemmProblem product{problem.dtype, batch,
                      outputs,       inputs,
                      pixels,        {pixels, 1, output.batch},
                      input,         {inputs, 1, outputs * inputs}};
  product.keeps_sums = true;
  return OfferLowered(problem, context, {.product = product, .c = reduce});
}

ConvOffer OfferChannelsLast(const ConvProblem& problem, Context& context) {
  constexpr ChannelOrder kLast = ChannelOrder::kLast;
  const auto offer_with = [&](bool fuses_epilogue) {
    const Demands demands{kLast, kLast, kLast, fuses_epilogue, 1, /*takes_slices=*/true};
    return OfferStaged(problem, context, demands, [&](const ConvProblem& staged) {
      if (staged.epilogue.has_residual &&
          PixelPitch(staged.residual()) != PixelPitch(staged.result()))
        return ConvOffer::Decline("its residual must lie as its result does");
      GemmProblem product =
          ProductOfWindows(staged, PixelPitch(staged.input), PixelPitch(staged.output));
      product.epilogue = staged.epilogue;
      return OfferLowered(staged, context, {product});
    });
  };
  if (!problem.epilogue.empty() && IsGemmEpilogue(problem.epilogue)) {
    if (ConvOffer fused = offer_with(true); !fused.kernels.empty()) return fused;
  }
  return offer_with(false);
}

bool CanStayChannelsFirst(const ConvProblem& problem) {
  return problem.output.order() == ChannelOrder::kFirst &&
         (problem.pass != ConvPass::kFilterGrad ||
          problem.shape.batch <= SplitK::MostParts(problem));
}

}  // namespace

ConvOffer OfferPointwise(const ConvProblem& problem, Context& context) {
  if (problem.shape.groups > 1 || !problem.shape.is_pointwise())
    return ConvOffer::Decline("it takes one group and one tap, with no stride or padding");
  ConvOffer other = OfferChannelsLast(problem, context);
  if (!CanStayChannelsFirst(problem)) return other;
  ConvOffer offer = OfferStaged(
      problem, context, {ChannelOrder::kFirst, ChannelOrder::kLast, ChannelOrder::kFirst},
      [&](const ConvProblem& staged) { return OfferChannelsFirst(staged, context); });
  // A change of layout can cost less than small or unaligned products do.
  if (!other.kernels.empty() &&
      (offer.kernels.empty() || other.estimate.seconds < offer.estimate.seconds))
    std::swap(offer, other);
  if (problem.tuning) std::ranges::copy(other.kernels, std::back_inserter(offer.kernels));
  return offer;
}

}  // namespace phi::inline v1::gpu
