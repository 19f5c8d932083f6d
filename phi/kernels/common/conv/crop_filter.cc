#include "phi/kernels/common/conv/crop_filter.h"

#include <cstring>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/conv/pieces.h"

namespace phi::inline v1 {
namespace {

// The gradient of the taps that are cropped is 0.
class ClearsFirst final : public ConvKernel {
 public:
  ClearsFirst(std::int64_t bytes, std::shared_ptr<const ConvKernel> inner)
      : bytes_(bytes), inner_(std::move(inner)) {}

  void Run(const ConvArgs& args) const override {
    std::memset(args.result, 0, bytes_);
    inner_->Run(args);
  }
  std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

 private:
  std::int64_t bytes_;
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

  ConvPiece cropped{problem};
  for (int i = 0; i < kConvAxes; ++i) {
    ConvAxis& axis = cropped.problem.shape.axes[i];
    // The last window reads the furthest in with its first taps, and the first with its last.
    const std::int64_t unreached =
        std::max<std::int64_t>(axis.padding - (axis.output - 1) * axis.stride, 0);
    const std::int64_t end =
        std::min(axis.taps, (axis.input - 1 + axis.padding) / axis.dilation + 1);
    const std::int64_t first =
        std::min({CeilDiv(unreached, axis.dilation), axis.padding / axis.dilation, end - 1});
    axis.padding -= first * axis.dilation;
    cropped.SliceFilter(i, first, end - first);
  }
  if (cropped.problem.shape.taps() == problem.shape.taps()) return whole;
  ConvOffer part =
      OfferPieces({&cropped, 1}, [&](const ConvProblem& piece) { return offer(piece, context); });
  if (part.kernels.empty() ||
      (!whole.kernels.empty() && whole.estimate.seconds <= part.estimate.seconds))
    return whole;
  if (!is_filter_grad) return part;
  for (auto& kernel : part.kernels)
    kernel =
        std::make_shared<ClearsFirst>(problem.filter.elements() * SizeOf(problem.dtype), kernel);
  return part;
}

}  // namespace phi::inline v1
