#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/layout/relayout.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

std::shared_ptr<const ConvKernel> MakeRepair(const ConvProblem& problem) {
  // Tiles pay where many results may be wrong, as Winograd's are around the zeros of a sparse
  // image. Narrow groups would leave them mostly empty, and in 16 bits only a NaN's neighbours are
  // wrong.
  constexpr std::int64_t kMinTileChannels = 32;
  const ConvShape& shape = problem.shape;
  const bool is_wide =
      !IsHalf(problem.dtype) &&
      std::min(shape.group_in_channels(), shape.group_out_channels()) >= kMinTileChannels;
  return problem.pass == ConvPass::kFilterGrad || is_wide ? MakeTileRepair(problem)
                                                          : MakePixelRepair(problem);
}

// The workspace is the alarm, any room for a copy of the residual, and then the inner kernel's.
class RepairedKernel final : public ConvKernel {
 public:
  RepairedKernel(const ConvProblem& problem, std::shared_ptr<const ConvKernel> inner,
                 NanSearch search)
      : inner_(std::move(inner)),
        search_(search == NanSearch::kAfterwards ? MakeNanSearch(problem) : nullptr),
        repair_(MakeRepair(problem)) {
    WorkspaceLayout layout;
    layout.Reserve(sizeof(*ConvArgs::alarm));
    if (problem.epilogue.has_residual && problem.may_run_in_place) {
      const ConvTensor& residual = problem.residual();
      ConvProblem with_copy = problem;
      const ConvTensor copy = ConvTensor::Packed(residual.sizes, residual.order());
      with_copy.residual_layout = copy;
      in_place_ = {layout.Reserve(copy.elements() * SizeOf(problem.dtype)),
                   Relayout(problem.dtype, residual, copy), MakeRepair(with_copy)};
    }
    own_bytes_ = layout.size();
  }

  void Run(const ConvArgs& given) const override {
    ConvArgs args = given;
    args.alarm = static_cast<std::uint64_t*>(given.workspace);
    args.workspace = Advance(given.workspace, static_cast<std::int64_t>(own_bytes_));
    void* const copy = in_place_ && args.residual == args.result
                           ? Advance(given.workspace, in_place_->offset)
                           : nullptr;
    if (copy != nullptr) in_place_->save.Run(args.context.stream(), args.residual, copy);
    inner_->Run(args);
    if (search_) search_->Run(args);
    if (copy != nullptr) args.residual = copy;
    (copy != nullptr ? in_place_->repair : repair_)->Run(args);
  }

  std::size_t workspace_bytes() const override { return own_bytes_ + inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    const auto packed = std::make_shared<RepairedKernel>(*this);
    packed->inner_ = inner_->WithPackedFilter(packer, filter);
    return packed->inner_ ? packed : nullptr;
  }

 private:
  /// For a call whose result overwrites its residual.
  struct InPlace {
    std::int64_t offset;
    Relayout save;
    std::shared_ptr<const ConvKernel> repair;
  };

  std::shared_ptr<const ConvKernel> inner_;
  std::shared_ptr<const ConvKernel> search_;
  std::shared_ptr<const ConvKernel> repair_;
  std::optional<InPlace> in_place_;
  std::size_t own_bytes_;
};

}  // namespace

ConvOffer WithNanRepair(const ConvProblem& problem, ConvOffer offer, NanSearch search) {
  for (auto& kernel : offer.kernels)
    kernel = std::make_shared<RepairedKernel>(problem, kernel, search);
  offer.estimate.seconds += kLaunchSeconds;
  if (search == NanSearch::kAfterwards)
    offer.estimate.seconds +=
        Speeds::Current().PassSeconds(Times(problem.result().elements(), SizeOf(problem.dtype)));
  return offer;
}

}  // namespace phi::inline v1::gpu
