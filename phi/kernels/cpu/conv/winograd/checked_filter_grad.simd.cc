// Runs a Winograd filter gradient, and then the direct one if a weight was in doubt.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"

namespace phi::inline v1::cpu {
namespace {

// Each weight's gradient is a sum over every square, so one that is in doubt takes the whole images
// to compute again.
class CheckedFilterGrad final : public ConvKernel {
 public:
  CheckedFilterGrad(std::shared_ptr<const ConvKernel> winograd,
                    std::shared_ptr<const ConvKernel> direct)
      : winograd_(std::move(winograd)), direct_(std::move(direct)) {}

  void Run(const ConvArgs& given) const override {
    std::uint64_t alarm = 0;
    ConvArgs args = given;
    args.alarm = &alarm;
    winograd_->Run(args);
    if (alarm != 0) direct_->Run(given);
  }

  std::size_t workspace_bytes() const override {
    return std::max(winograd_->workspace_bytes(), direct_->workspace_bytes());
  }
  std::string variant() const override { return kIsaName; }

 private:
  std::shared_ptr<const ConvKernel> winograd_;
  std::shared_ptr<const ConvKernel> direct_;
};

}  // namespace

ConvOffer WithDirectFallback(const ConvOffer& winograd, const ConvProblem& problem,
                             Context& context) {
  if (winograd.kernels.empty()) return winograd;
  ConvOffer direct = OfferDirectFilterGrad(problem, context);
  if (direct.kernels.empty()) return direct;
  return ConvOffer::Accept(
      std::make_shared<CheckedFilterGrad>(winograd.kernels.front(), direct.kernels.front()),
      winograd.estimate);
}

}  // namespace phi::inline v1::cpu
