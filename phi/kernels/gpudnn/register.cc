#include "phi/kernels/gpudnn/register.h"

#include <numeric>

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/gpu/conv/estimate.h"
#include "phi/kernels/gpu/conv/layout/batches.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpudnn/engines.h"
#include "phi/kernels/gpudnn/graph.h"

namespace phi::inline v1::gpudnn {
namespace {

// In 16 bits, cuDNN 9.14 and 9.19 compute the gradients of other channel counts with older engines,
// which round partial sums without a note that says so.
constexpr int kChannelMultiple = 8;

bool NeedsWholeChannels(const ConvProblem& problem) {
  return IsHalf(problem.dtype) && problem.pass != ConvPass::kForward;
}

const char* Obstacle(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  if (problem.pass == ConvPass::kFilterGrad && !std::ranges::all_of(shape.axes, HasEvenPadding))
    return "cuDNN gets some filter gradients with uneven padding wrong";
  const auto has_gaps_and_stride = [](const ConvAxis& axis) {
    return axis.stride > 1 && axis.dilation > 1;
  };
  if (problem.pass == ConvPass::kInputGrad && std::ranges::any_of(shape.axes, has_gaps_and_stride))
    return "cuDNN 9.14 can crash on an input gradient with both stride and dilation";
  if (shape.groups > 1 && NeedsWholeChannels(problem) &&
      std::gcd(shape.group_in_channels(), shape.group_out_channels()) % kChannelMultiple != 0)
    return "cuDNN rounds the partial sums of such grouped gradients to 16 bits";
  constexpr std::int64_t kTileResults = 64 * 64;
  if (IsHalf(problem.dtype) && problem.pass == ConvPass::kForward &&
      shape.group_in_channels() * shape.taps() > gpu::kLongestTensorSum &&
      2 * problem.output.elements() <= kTileResults * gpu::Speeds::Current().processors)
    return "cuDNN does not split a few long sums, which tensor cores add up inexactly";
  return nullptr;
}

// Its tensor-core engines work channels-last, and our copy back also applies the epilogue.
bool WantsChannelsLast(const ConvProblem& problem, const ContextOptions& options) {
  return IsHalf(problem.dtype) || (problem.dtype == DType::kFloat32 && options.allow_tf32);
}

// cuDNN joins narrow groups with zeros, which lets NaN cross between them.
ConvOffer OfferConfined(const ConvProblem& problem, Context& context) {
  const ConvOffer offer = OfferEngines(problem, context);
  return problem.shape.groups == 1
             ? offer
             : gpu::WithNanRepair(problem, offer, gpu::NanSearch::kAfterwards);
}

ConvOffer OfferCudnn(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = Obstacle(problem)) return ConvOffer::Decline(obstacle);
  if (const std::string& failure = Library::Get().failure; !failure.empty())
    return ConvOffer::Decline(failure);

  const bool tensor_cores = WantsChannelsLast(problem, context.options());
  const ChannelOrder own =
      (problem.input.sizes.channel > 1 ? problem.input : problem.output).order();
  const ChannelOrder first = tensor_cores ? ChannelOrder::kLast : own;
  const int multiple = NeedsWholeChannels(problem) ? kChannelMultiple : 1;
  ConvOffer all;
  for (const ChannelOrder order :
       {first, first == ChannelOrder::kLast ? ChannelOrder::kFirst : ChannelOrder::kLast}) {
    if (!all.kernels.empty() && (!problem.tuning || (tensor_cores && order != own))) break;
    const ConvOffer offer =
        gpu::OfferStaged(problem, context, {order, order, order, false, multiple},
                         [&](const ConvProblem& staged) { return OfferConfined(staged, context); });
    if (all.kernels.empty()) all.estimate = offer.estimate;
    all.kernels.insert(all.kernels.end(), offer.kernels.begin(), offer.kernels.end());
    if (order == first) all.reason = offer.reason;
  }
  return all;
}

}  // namespace

void RegisterConvKernels(Registry& registry) {
  const auto offer = [](const ConvProblem& problem, Context& context) {
    return gpu::OfferInBatches(problem, context, OfferCudnn);
  };
  AddConvCandidates(registry, Backend::kGpuDnn, {{"cudnn", offer, gpu::kByEstimate}});
}

std::size_t Version() { return Library::Get().failure.empty() ? Library::Get().version() : 0; }

}  // namespace phi::inline v1::gpudnn
