// Winograd's forward pass and input gradient in three parallel stages, as stages.h describes.
//
// It serves a large filter on a small image, where each thread would otherwise read the whole
// filter.
#include "phi/kernels/cpu/conv/winograd/stages.h"
#include "phi/kernels/cpu/conv/winograd/tiled_winograd.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

// The products are [point][panel][square][column]. The boxes are only the last stage.
class StagedWinograd final : public TiledWinograd {
 public:
  StagedWinograd(const ConvProblem& given, int threads)
      : TiledWinograd(given, threads),
        source_(problem, CutForStages(), squares_),
        panel_stride_(std::ssize(source_.squares()) * width_),
        point_stride_(Spread(panels_ * panel_stride_)) {
    for (const std::int64_t square : source_.squares())
      rows_.push_back({square, std::ssize(rows_) * width_});
    const std::int64_t channels = conv.source_channels;
    Chunk sum;
    for (const TiledAxis::Tap& tap : tiling[1].phases[0]) {
      for (std::int64_t first = 0; first < channels; first += source_.part_channels())
        sum.push_back({source_.OffsetOf(tap, first), tap.index * channels + first,
                       std::min(source_.part_channels(), channels - first)});
    }
    chunks_ = ChunksOfPoint(sum);

    scratch_bytes = finishing_bytes();
    WorkspaceLayout patch;
    patch.Reserve(source_.patch_bytes());
    scratch_ = {tasks, patch};
    WorkspaceLayout shared;
    shared.Reserve(scratch_.bytes());
    sources_ = shared.Reserve(kPoints * source_.point_stride() * kFloatBytes);
    products_ = shared.Reserve(kPoints * point_stride_ * kFloatBytes);
    shared_bytes = static_cast<std::int64_t>(shared.size());
  }

  void Prepare(const ConvArgs& args, const void* filter, void* shared) const override {
    auto* const sources = BufferAt<float>(shared, sources_);
    auto* const products = BufferAt<float>(shared, products_);
    scratch_.ForEach(args.context, shared, source_.items(), [&](std::int64_t item, void* patch) {
      source_.Transform(item, args.source(), patch, sources);
    });
    scratch_.ForEach(args.context, shared, kPoints * panels_, [&](std::int64_t item, void*) {
      const std::int64_t point = item / panels_;
      const std::int64_t panel = item % panels_;
      MultiplyChunks({.a = sources + point * source_.point_stride(),
                      .a_step = 1,
                      .b = MatrixOf(filter, panel, point),
                      .panel_width = width_,
                      .panel_stride = 0,
                      .c = products + point * point_stride_ + panel * panel_stride_,
                      .columns = std::min(width_, conv.result_channels - panel * width_),
                      .rows = rows_,
                      .upcoming = MatrixOf(filter, (item + 1) % panels_, (item + 1) / panels_),
                      .upcoming_bytes = matrix_size_ * kFloatBytes},
                     chunks_);
    });
  }

  double BoxCycles() const override {
    const double products = kPoints * ProductCycles<float>(std::ssize(rows_), conv.result_channels,
                                                           Times(depth_, conv.source_channels),
                                                           Times(SegmentsIn(chunks_)));
    const double share = Times(Volume(tiling.extents())) / Times(Volume(tiling.cells()));
    return TransformCycles() +
           PatchCycles(tiling, problem.dtype, conv.source, conv.source_channels, patch_pitch) +
           share * (std::max(products, FarCycles(filter_bytes)) + FarCycles(shared_bytes));
  }

  void Compute(const Work& work) const override {
    Finish(work,
           BufferAt<float>(work.shared, products_) + work.channels.begin / width_ * panel_stride_ +
               source_.FirstSquareOf(work.box_index) * width_,
           point_stride_, work.scratch);
  }

 private:
  const Tiling& CutForStages() {
    reads_in_place = true;  // The last stage needs no patch.
    Cut([&] { return StagedSource::Fits(problem, tiling, tasks); });
    return tiling;
  }

  StagedSource source_;
  std::int64_t panel_stride_;
  std::int64_t point_stride_;
  std::vector<Site> rows_;
  std::vector<Chunk> chunks_;
  TaskScratch scratch_;
  // Offsets in the shared memory.
  std::int64_t sources_;
  std::int64_t products_;
};

}  // namespace

std::shared_ptr<const TiledConv> MakeStagedWinograd(const ConvProblem& problem, int threads) {
  auto staged = std::make_shared<StagedWinograd>(problem, threads);
  return staged->shared_bytes <= staged->tasks * kMaxScratchBytes / 2 ? staged : nullptr;
}

}  // namespace phi::inline v1::cpu
