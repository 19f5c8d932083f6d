#include "phi/kernels/common/conv/swap_images.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1 {
namespace {

class SwappedImages final : public ConvKernel {
 public:
  SwappedImages(std::int64_t last_tap, std::shared_ptr<const ConvKernel> inner)
      : last_tap_(last_tap), inner_(std::move(inner)) {}

  void Run(const ConvArgs& args) const override {
    inner_->Run({args.context, args.output, nullptr, args.input, Advance(args.result, last_tap_),
                 nullptr, nullptr, args.workspace, args.alarm});
  }
  std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

 private:
  /// In bytes.
  std::int64_t last_tap_;
  std::shared_ptr<const ConvKernel> inner_;
};

}  // namespace

bool CanSwapImages(const ConvShape& shape) {
  return shape.groups == 1 && std::ranges::count(shape.axes, 1, &ConvAxis::stride) == kConvAxes;
}

ConvOffer OfferWithSwappedImages(const ConvProblem& problem, Context& context,
                                 ConvOffer (*offer)(const ConvProblem&, Context&)) {
  ConvProblem swapped = problem;
  auto& [sizes, strides] = swapped.filter;
  std::swap(swapped.input, swapped.output);
  std::swap(swapped.shape.in_channels, swapped.shape.out_channels);
  std::swap(sizes.outer, sizes.channel);
  std::swap(strides.outer, strides.channel);
  std::int64_t last_tap = 0;
  for (int i = 0; i < kConvAxes; ++i) {
    ConvAxis& axis = swapped.shape.axes[i];
    std::swap(axis.input, axis.output);
    axis.padding = axis.window() - 1 - axis.padding;
    last_tap += (axis.taps - 1) * strides.spatial[i] * SizeOf(problem.dtype);
    strides.spatial[i] = -strides.spatial[i];
  }
  ConvOffer result = offer(swapped, context);
  for (auto& kernel : result.kernels) kernel = std::make_shared<SwappedImages>(last_tap, kernel);
  return result;
}

}  // namespace phi::inline v1
