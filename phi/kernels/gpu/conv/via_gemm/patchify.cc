// Convolutions whose stride is their filter size, such as a vision transformer's patch embedding.
//
// The windows tile the image, so im2col is one plain copy, which leaves a pointwise convolution.
#include "phi/kernels/gpu/conv/candidates.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/layout/relayout.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

// Between the image and its patches. Channels-first, each channel is a plane with a launch of its
// own.
struct PatchCopy {
  Relayout relayout;
  std::int64_t planes;
  /// In bytes, from one plane to the next.
  std::int64_t from_step;
  std::int64_t to_step;
  std::int64_t bytes;

  void Run(Stream stream, const void* from, void* to) const {
    for (std::int64_t plane = 0; plane < planes; ++plane)
      relayout.Run(stream, Advance(from, plane * from_step), Advance(to, plane * to_step));
  }
};

// The input is packed in `order`. Its dims are seen as [batch, a window's row, y, row, x].
PatchCopy PlanCopy(const ConvProblem& problem, ChannelOrder order) {
  const auto& [depth, y, x] = problem.shape.axes;
  const ConvDims& strides = problem.input.strides;
  const std::int64_t planes = order == ChannelOrder::kFirst ? problem.shape.in_channels : 1;
  const std::int64_t row = x.taps * strides.spatial[2];
  const std::int64_t patch = planes * y.taps * row;
  const ConvDims sizes{problem.shape.batch, row, {y.output, x.output, y.taps}};
  const ConvTensor image{
      sizes, {strides.outer, 1, {y.taps * strides.spatial[1], row, strides.spatial[1]}}};
  const ConvTensor patches{sizes, {y.output * x.output * patch, 1, {x.output * patch, patch, row}}};
  const std::int64_t size = SizeOf(problem.dtype);
  const std::int64_t bytes = RoundUp(problem.input.elements() * size, WorkspaceLayout::kAlignment);
  if (problem.pass == ConvPass::kInputGrad)
    return {Relayout(problem.dtype, patches, image), planes, y.taps * row * size,
            strides.channel * size, bytes};
  return {Relayout(problem.dtype, image, patches), planes, strides.channel * size,
          y.taps * row * size, bytes};
}

ConvProblem AsPointwise(ConvProblem problem) {
  ConvShape& shape = problem.shape;
  shape.in_channels *= shape.taps();
  for (ConvAxis& axis : shape.axes) axis = {.input = axis.output, .output = axis.output};
  problem.input = ConvTensor::Packed({shape.batch, shape.in_channels, problem.output.sizes.spatial},
                                     ChannelOrder::kLast);
  problem.filter =
      ConvTensor::Packed({shape.out_channels, shape.in_channels, {1, 1, 1}}, ChannelOrder::kLast);
  return problem;
}

class PatchKernel final : public ConvKernel {
 public:
  PatchKernel(const PatchCopy& copy, std::shared_ptr<const ConvKernel> inner)
      : copy_(copy), inner_(std::move(inner)) {}

  void Run(const ConvArgs& args) const override {
    ConvArgs inner = args;
    inner.workspace = Advance(args.workspace, copy_.bytes);
    if (args.input == nullptr) {
      inner.result = args.workspace;
      inner_->Run(inner);
      return copy_.Run(args.context.stream(), args.workspace, args.result);
    }
    copy_.Run(args.context.stream(), args.input, args.workspace);
    inner.input = args.workspace;
    inner_->Run(inner);
  }

  std::size_t workspace_bytes() const override { return copy_.bytes + inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

 private:
  PatchCopy copy_;
  std::shared_ptr<const ConvKernel> inner_;
};

}  // namespace

ConvOffer OfferPatchifyGemm(const ConvProblem& problem, Context& context) {
  const ConvShape& shape = problem.shape;
  const auto tiles = [](const ConvAxis& axis) {
    return axis.padding == 0 && axis.dilation == 1 && axis.stride == axis.taps &&
           axis.output * axis.taps == axis.input;
  };
  if (shape.groups > 1 || shape.axes[0].input > 1 || !std::ranges::all_of(shape.axes, tiles))
    return ConvOffer::Decline("the windows do not tile a 2-D image");
  if (shape.is_pointwise() || problem.input.elements() > INT32_MAX)
    return ConvOffer::Decline("its windows are the input itself, or too large for 32-bit offsets");
  const ChannelOrder order = problem.input.order();
  const Demands demands{order, order, std::nullopt,
                        /*fuses_epilogue=*/problem.pass == ConvPass::kForward};
  return OfferStaged(problem, context, demands, [&](const ConvProblem& staged) {
    const PatchCopy copy = PlanCopy(staged, order);
    ConvProblem inner = AsPointwise(staged);
    inner.workspace_limit -= std::min<std::size_t>(inner.workspace_limit, copy.bytes);
    ConvOffer offer = OfferPointwise(inner, context);
    for (auto& kernel : offer.kernels) kernel = std::make_shared<PatchKernel>(copy, kernel);
    offer.estimate.seconds += Times(copy.planes - 1, kLaunchSeconds) +
                              Speeds::Current().PassSeconds(Times(3, copy.bytes));
    return offer;
  });
}

}  // namespace phi::inline v1::gpu
