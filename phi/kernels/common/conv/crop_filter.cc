#include "phi/kernels/common/conv/crop_filter.h"

#include <cstring>

#include "phi/core/arithmetic.h"

namespace phi::inline v1 {
namespace {

class Cropped final : public ConvKernel {
 public:
  Cropped(std::int64_t first_tap, std::int64_t gradient_bytes,
          std::shared_ptr<const ConvKernel> inner)
      : first_tap_(first_tap), gradient_bytes_(gradient_bytes), inner_(std::move(inner)) {}

  void Run(const ConvArgs& given) const override {
    ConvArgs args = given;
    if (gradient_bytes_ > 0) {
      std::memset(args.result, 0, gradient_bytes_);
      args.result = Advance(args.result, first_tap_);
    } else if (args.filter != nullptr) {
      args.filter = Advance(args.filter, first_tap_);
    }
    inner_->Run(args);
  }
  std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    auto packed = inner_->WithPackedFilter(packer, Advance(filter, first_tap_));
    return packed ? std::make_shared<Cropped>(first_tap_, gradient_bytes_, std::move(packed))
                  : nullptr;
  }

 private:
  /// In bytes.
  std::int64_t first_tap_;
  /// Of the whole filter, if that is the result.
  std::int64_t gradient_bytes_;
  std::shared_ptr<const ConvKernel> inner_;
};

}  // namespace

ConvOffer OfferCropped(const ConvProblem& problem, Context& context,
                       ConvOffer (*offer)(const ConvProblem&, Context&)) {
  ConvOffer whole = offer(problem, context);
  const bool is_filter_grad = problem.pass == ConvPass::kFilterGrad;
  if (is_filter_grad &&
      (problem.device.is_cuda() || !problem.filter.IsPacked(problem.filter.order())))
    return whole;

  ConvProblem cropped = problem;
  std::int64_t first_tap = 0;
  for (int i = 0; i < kConvAxes; ++i) {
    ConvAxis& axis = cropped.shape.axes[i];
    // The last window reads the furthest in with its first taps, and the first with its last.
    const std::int64_t unreached =
        std::max<std::int64_t>(axis.padding - (axis.output - 1) * axis.stride, 0);
    const std::int64_t end =
        std::min(axis.taps, (axis.input - 1 + axis.padding) / axis.dilation + 1);
    const std::int64_t first =
        std::min({CeilDiv(unreached, axis.dilation), axis.padding / axis.dilation, end - 1});
    axis.padding -= first * axis.dilation;
    cropped.filter.sizes.spatial[i] = axis.taps = end - first;
    if (axis.taps == 1) axis.dilation = 1;
    first_tap += first * problem.filter.strides.spatial[i] * SizeOf(problem.dtype);
  }
  if (cropped.shape.taps() == problem.shape.taps()) return whole;
  cropped.filter = ConvTensor::Of(cropped.filter.meta(problem.dtype, problem.device), false);
  ConvOffer part = offer(cropped, context);
  if (part.kernels.empty() ||
      (!whole.kernels.empty() && whole.estimate.seconds <= part.estimate.seconds))
    return whole;
  const std::int64_t gradient_bytes =
      is_filter_grad ? problem.filter.elements() * SizeOf(problem.dtype) : 0;
  for (auto& kernel : part.kernels)
    kernel = std::make_shared<Cropped>(first_tap, gradient_bytes, kernel);
  return part;
}

}  // namespace phi::inline v1
