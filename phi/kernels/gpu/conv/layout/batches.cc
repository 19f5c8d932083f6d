#include "phi/kernels/gpu/conv/layout/batches.h"

#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/split_k.h"

namespace phi::inline v1::gpu {
namespace {

class BatchesKernel final : public ConvKernel {
 public:
  BatchesKernel(const ConvProblem& problem, std::int64_t items,
                const std::optional<SplitK>& split_k, std::shared_ptr<const ConvKernel> whole,
                std::shared_ptr<const ConvKernel> last)
      : problem_(problem),
        items_(items),
        split_k_(split_k),
        kernels_{std::move(whole), std::move(last)} {}

  void Run(const ConvArgs& args) const override {
    const std::int64_t batch = problem_.shape.batch;
    for (std::int64_t first = 0; first < batch; first += items_) {
      const auto at = [&](auto* data, const ConvTensor& image) {
        return data != nullptr ? Advance(data, first * image.strides.outer * SizeOf(problem_.dtype))
                               : nullptr;
      };
      const std::int64_t part_bytes =
          problem_.filter.elements() * SizeOf(ComputeDType(problem_.dtype));
      kernels_[first + items_ < batch ? 0 : 1]->Run(
          {args.context, at(args.input, problem_.input), args.filter,
           at(args.output, problem_.output),
           split_k_ ? Advance(args.workspace, first / items_ * part_bytes)
                    : at(args.result, problem_.result()),
           args.bias, at(args.residual, problem_.residual()),
           Advance(args.workspace, PartsBytes(split_k_))});
    }
    if (split_k_) split_k_->Reduce(args.context.stream(), args.workspace, args.result);
  }

  std::size_t workspace_bytes() const override {
    return PartsBytes(split_k_) +
           std::max(kernels_[0]->workspace_bytes(), kernels_[1]->workspace_bytes());
  }
  std::string variant() const override { return kernels_[0]->variant() + ",batches"; }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    const auto packed = std::make_shared<BatchesKernel>(*this);
    for (auto& kernel : packed->kernels_) {
      if (auto with_filter = kernel->WithPackedFilter(packer, filter))
        kernel = std::move(with_filter);
    }
    return packed;
  }

  static std::int64_t PartsBytes(const std::optional<SplitK>& split_k) {
    return split_k
               ? RoundUp(static_cast<std::int64_t>(split_k->bytes()), WorkspaceLayout::kAlignment)
               : 0;
  }

 private:
  ConvProblem problem_;
  std::int64_t items_;
  std::optional<SplitK> split_k_;
  /// For `items_` items, and for the last ones.
  std::array<std::shared_ptr<const ConvKernel>, 2> kernels_;
};

// How many items to take at a time.
std::int64_t ItemsOf(const ConvProblem& problem) {
  // Winograd's points take up to four times as much as the images. Smaller batches would not fill
  // the GPU.
  constexpr std::int64_t kLeastBytes = 16 << 20;
  constexpr std::int64_t kMostBytes = 1 << 30;
  const std::int64_t room = std::max(
      static_cast<std::int64_t>(std::min<std::size_t>(problem.workspace_limit / 5, kMostBytes)),
      kLeastBytes);
  const std::int64_t batch = problem.shape.batch;
  const std::int64_t size = SizeOf(problem.dtype);
  const std::int64_t item_bytes =
      (problem.input.elements() / batch + problem.output.elements() / batch) * size;
  // Each batch starts as well aligned as the first.
  std::int64_t multiple = 1;
  for (const ConvTensor& image : {problem.input, problem.output, problem.residual()})
    multiple = std::max(multiple,
                        kStagedAlignment / std::gcd(image.strides.outer * size, kStagedAlignment));
  return RoundUp(EvenPart(batch, std::max<std::int64_t>(room / item_bytes, 1)), multiple);
}

ConvProblem WithBatch(ConvProblem problem, std::int64_t items) {
  problem.shape.batch = problem.input.sizes.outer = problem.output.sizes.outer = items;
  if (problem.epilogue.has_residual) problem.residual_layout.sizes.outer = items;
  return problem;
}

}  // namespace

ConvOffer OfferInBatches(const ConvProblem& problem, Context& context, ConvOfferer offer,
                         ConvOfferer offer_sums) {
  ConvOffer at_once = offer(problem, context);
  const std::int64_t batch = problem.shape.batch;
  const std::int64_t items = ItemsOf(problem);
  if (!at_once.kernels.empty() || items >= batch) return at_once;
  const std::int64_t count = CeilDiv(batch, items);
  ConvProblem inner = problem;
  std::optional<SplitK> split_k;
  if (problem.pass == ConvPass::kFilterGrad) {
    if (IsHalf(problem.dtype)) offer = offer_sums;
    const bool parts_are_aligned = problem.filter.elements() % 4 == 0;
    if (offer == nullptr || !parts_are_aligned || SplitK::MostParts(problem) < 2 * count)
      return at_once;
    inner.filter = split_k.emplace(problem, count).layout();
    inner.workspace_limit -=
        std::min<std::size_t>(BatchesKernel::PartsBytes(split_k), inner.workspace_limit);
  }
  ConvOffer whole = offer(WithBatch(inner, items), context);
  inner.tuning = false;
  const ConvOffer last = offer(WithBatch(inner, batch - (count - 1) * items), context);
  if (whole.kernels.empty() || last.kernels.empty()) return at_once;
  for (auto& kernel : whole.kernels)
    kernel = std::make_shared<BatchesKernel>(problem, items, split_k, kernel,
                                             batch % items == 0 ? kernel : last.kernels.front());
  whole.estimate = {Times(count - 1, whole.estimate.seconds) + last.estimate.seconds +
                        (split_k ? SplitK::Seconds(problem, count) : 0),
                    Times(count, whole.estimate.packing_seconds)};
  return whole;
}

}  // namespace phi::inline v1::gpu
