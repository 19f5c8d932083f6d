#include "phi/kernels/gpudnn/register.h"

#include "phi/kernels/funcs/conv_candidate.h"
#include "phi/kernels/gpu/conv/patches.h"
#include "phi/kernels/gpu/conv/staging.h"
#include "phi/kernels/gpudnn/engines.h"
#include "phi/kernels/gpudnn/graph.h"

namespace phi::inline v1::gpudnn {
namespace {

ConvOffer OfferCudnn(const ConvProblem& problem, Context& context) {
  for (const ConvTensor* tensor : {&problem.input, &problem.filter, &problem.output}) {
    if (tensor->elements() > INT32_MAX)
      return ConvOffer::Decline("cuDNN supports tensors past 2^31 elements only in part");
  }
  if (problem.shape.groups > 1) {
    if (context.options().strict)
      return ConvOffer::Decline(
          "cuDNN joins narrow groups with zeros, which lets NaN cross between them");
    if (problem.pass == ConvPass::kFilterGrad && HasDepth(problem.shape))
      return ConvOffer::Decline("cuDNN 9.14 and 9.19 get some grouped 3-D filter gradients wrong");
  }
  if (const std::string& failure = Library::Get().failure; !failure.empty())
    return ConvOffer::Decline(failure);

  // Its tensor-core engines work channels-last, and our copies are faster than its own.
  const bool tensor_cores =
      IsHalf(problem.dtype) || (problem.dtype == DType::kFloat32 && context.options().allow_tf32);
  const ChannelOrder own =
      (problem.input.sizes.channel > 1 ? problem.input : problem.output).order();
  const ChannelOrder first = tensor_cores ? ChannelOrder::kLast : own;
  ConvOffer all;
  for (const ChannelOrder order :
       {first, first == ChannelOrder::kLast ? ChannelOrder::kFirst : ChannelOrder::kLast}) {
    if (!all.kernels.empty() && (!problem.tuning || (tensor_cores && order != own))) break;
    const ConvOffer offer =
        gpu::OfferStaged(problem, context, {order, order, order},
                         [&](const ConvProblem& staged) { return OfferEngines(staged, context); });
    all.kernels.insert(all.kernels.end(), offer.kernels.begin(), offer.kernels.end());
    if (order == first) all.reason = offer.reason;
  }
  return all;
}

ConvOffer OfferPatches(const ConvProblem& problem, Context& context) {
  return gpu::OfferAsPatches(problem, context, OfferCudnn);
}

}  // namespace

void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kGpuDnn,
                    {{"patches", OfferPatches, 80}, {"cudnn", OfferCudnn, 50}});
}

std::size_t Version() { return Library::Get().failure.empty() ? Library::Get().version() : 0; }

}  // namespace phi::inline v1::gpudnn
