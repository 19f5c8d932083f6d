// Winograd F(4x4, 3x3) for 3x3 filters with stride 1, which takes a quarter of the products.
//
// It goes a box at a time, so that its transforms and its products stay in one core's cache.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/conv/winograd/stages.h"
#include "phi/kernels/cpu/conv/winograd/tiled_winograd.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

class Winograd final : public TiledWinograd {
 public:
  Winograd(const ConvProblem& given, int threads) : TiledWinograd(given, threads) {
    patch_pitch = RoundUp(conv.source_channels, kLanes);
    // A filter that does not stay in the cache is fetched for each box, so then a box is worth
    // overflowing the cache for.
    const std::int64_t cache = CoreCacheBytes();
    const std::int64_t least_squares =
        filter_bytes / conv.groups <= cache / 2 ? 2 * kMicrokernelRows : 8 * kMicrokernelRows;
    Cut([&] {
      const std::int64_t bytes =
          (Volume(tiling.patch_sizes()) * patch_pitch +
           kPoints * (squares_.in_patch() * patch_pitch + squares_.in_box() * width_)) *
          kFloatBytes;
      return bytes <= cache / 2 ||
             (squares_.in_box() <= least_squares * 3 / 2 && bytes <= kMaxScratchBytes / 2);
    });

    source_stride_ = Spread(squares_.in_patch() * patch_pitch);
    product_stride_ = Spread(squares_.in_box() * width_);
    scratch_bytes = kPoints * (source_stride_ + product_stride_) * kFloatBytes +
                    squares_.in_box() * std::int64_t{sizeof(Site)} + finishing_bytes();
    const std::int64_t plane = squares_.SourceIndex(0, 1, 0) * patch_pitch;
    Chunk sum;
    for (const auto [tap, offset] : tiling[1].phases[0])
      sum.push_back(
          {tiling[1].PatchIndex(offset) * plane, tap * conv.source_channels, conv.source_channels});
    chunks_ = ChunksOfPoint(sum);
  }

  double BoxCycles() const override {
    // Each box fetches the whole filter.
    const double products =
        kPoints * Times(panels_) *
        ProductCycles<float>(squares_.in_box(), width_, Times(depth_, conv.source_channels),
                             Times(SegmentsIn(chunks_)));
    return TransformCycles() + std::max(products, FarCycles(filter_bytes / conv.groups));
  }

  void Compute(const Work& work) const override {
    auto* const sources = static_cast<float*>(work.scratch);
    float* const products = sources + kPoints * source_stride_;
    auto* const rows = reinterpret_cast<Site*>(products + kPoints * product_stride_);
    if (work.is_new_patch)
      squares_.TransformPatch(work.box, static_cast<const float*>(work.patch), patch_strides,
                              sources, source_stride_);

    std::size_t count = 0;
    squares_.ForEach(work.box, work.box.cells[1], [&](const BoxDims& at, std::int64_t in_plane) {
      rows[count] = {squares_.SourceIndex(at[0], at[1] * tiling[1].stride, in_plane) * patch_pitch,
                     static_cast<std::int64_t>(count) * width_};
      ++count;
    });
    const std::int64_t panel = work.slab * panels_ + work.channels.begin / width_;
    GemmArgs<float> product{.a = sources,
                            .a_step = 1,
                            .b = MatrixOf(work.filter, panel, 0),
                            .panel_width = width_,
                            .panel_stride = 0,
                            .c = products,
                            .columns = work.channels.end - work.channels.begin,
                            .rows = {rows, count},
                            .upcoming_bytes = matrix_size_ * kFloatBytes,
                            .row_step = RowStepOf({rows, count})};
    for (int point = 0; point < kPoints; ++point, product.a += source_stride_,
             product.b += matrix_size_, product.c += product_stride_) {
      product.upcoming = product.b + matrix_size_;
      MultiplyChunks(product, chunks_);
    }
    Finish(work, products, product_stride_, rows + squares_.in_box());
  }

 private:
  /// From one point to the next, in the transformed patch and in the products.
  std::int64_t source_stride_;
  std::int64_t product_stride_;
  std::vector<Chunk> chunks_;
};

ConvOffer OfferCheckedFilterGrad(const ConvProblem& problem, Context& context) {
  const int threads = context.options().threads;
  ConvOffer winograd = OfferFilterGrad(MakeWinogradFilterGrad(problem, threads));
  if (winograd.kernels.empty()) return winograd;
  // It does the same arithmetic, so one estimate serves both.
  if (auto staged =
          SuitsStages(problem, threads) ? MakeStagedWinogradFilterGrad(problem, threads) : nullptr)
    winograd.kernels = {std::move(staged)};
  return WithDirectFallback(winograd, problem, context);
}

}  // namespace

ConvOffer OfferWinograd(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = Obstacle(problem, context.options()))
    return ConvOffer::Decline(obstacle);
  if (problem.pass == ConvPass::kFilterGrad) return OfferCheckedFilterGrad(problem, context);
  const int threads = context.options().threads;
  if (auto staged = SuitsStages(problem, threads) ? MakeStagedWinograd(problem, threads) : nullptr)
    return OfferTiledConv(std::move(staged));
  return OfferTiledConv(std::make_shared<Winograd>(problem, threads));
}

}  // namespace phi::inline v1::cpu
