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

bool CanStayChannelsFirst(const ConvProblem& problem) {
  return problem.output.order() == ChannelOrder::kFirst &&
         (problem.pass != ConvPass::kFilterGrad ||
          problem.shape.batch <= SplitK::MostParts(problem));
}

}  // namespace

ConvOffer OfferPointwise(const ConvProblem& problem, Context& context) {
  if (problem.shape.groups > 1 || !problem.shape.is_pointwise())
    return ConvOffer::Decline("it takes one group and one tap, with no stride or padding");
  const auto offer_in = [&](ChannelOrder order) {
    return OfferStaged(problem, context, {order, ChannelOrder::kLast, order},
                       [&](const ConvProblem& staged) {
                         return order == ChannelOrder::kFirst
                                    ? OfferChannelsFirst(staged, context)
                                    : OfferLowered(staged, context, {ProductOfWindows(staged)});
                       });
  };
  if (!CanStayChannelsFirst(problem)) return offer_in(ChannelOrder::kLast);
  // A change of layout can cost less than small or unaligned products do.
  ConvOffer offer = offer_in(ChannelOrder::kFirst);
  ConvOffer other = offer_in(ChannelOrder::kLast);
  if (!other.kernels.empty() &&
      (offer.kernels.empty() || other.estimate.seconds < offer.estimate.seconds))
    std::swap(offer, other);
  if (problem.tuning) std::ranges::copy(other.kernels, std::back_inserter(offer.kernels));
  return offer;
}

}  // namespace phi::inline v1::gpu
