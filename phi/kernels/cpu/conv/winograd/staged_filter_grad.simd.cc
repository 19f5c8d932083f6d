// Winograd's filter gradient in three parallel stages, as stages.h describes.
//
// It serves a large filter on a small image, where each thread would otherwise keep all the sums.
#include <cstring>

#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/winograd/stages.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

// The transformed output gradient is [point][panel][square][column], and the sums are
// [point][panel][input][depth tap][column].
class StagedFilterGrad final : public ConvKernel {
 public:
  StagedFilterGrad(const ConvProblem& problem, int tasks)
      : problem_(problem),
        tiling_(problem),
        squares_(problem.shape, tiling_),
        source_(problem, Cut(tasks), squares_),
        width_(PanelWidth<float>(problem.shape.out_channels)),
        panels_(CeilDiv(problem.shape.out_channels, width_)),
        depth_(problem.shape.axes[0].taps),
        grads_(panels_, std::ssize(source_.squares()) * width_),
        sums_(panels_, problem.shape.in_channels * depth_ * width_) {
    for (std::int64_t input = 0; input < problem.shape.in_channels; ++input) {
      for (const TiledAxis::Tap& tap : tiling_[1].phases[0])
        rows_.push_back({source_.OffsetOf(tap, input), (input * depth_ + tap.index) * width_});
    }
    std::int64_t count = 0;
    for (const std::int64_t square : source_.squares()) {
      if (count == 0 ||
          segments_.back().a + segments_.back().length * source_.part_channels() != square)
        segments_.push_back({square, count, 0});
      ++segments_.back().length;
      ++count;
    }

    // In turn it holds a patch, a tile and a piece of the filter.
    WorkspaceLayout each;
    each.Reserve(
        std::max({source_.patch_bytes(), Volume(tiling_.tile_sizes()) * width_ * kFloatBytes,
                  kTaps * kTaps * kPieceInputs * depth_ * width_ * kFloatBytes}));
    scratch_ = {tasks, each};
    layout_.Reserve(scratch_.bytes());
    sources_ = layout_.Reserve(kPoints * source_.point_stride() * kFloatBytes);
    for (Panels* panels : {&grads_, &sums_})
      panels->offset = layout_.Reserve(kPoints * panels->point_stride * kFloatBytes);
  }

  void Run(const ConvArgs& args) const override {
    const auto for_each = [&](std::int64_t items, const auto& body) {
      scratch_.ForEach(args.context, args.workspace, items, body);
    };
    auto* const sources = BufferAt<float>(args.workspace, sources_);
    for_each(source_.items() + tiling_.boxes() * panels_, [&](std::int64_t item, void* scratch) {
      if (item < source_.items()) return source_.Transform(item, args.input, scratch, sources);
      item -= source_.items();
      TransformTile(args, item / panels_, item % panels_, static_cast<float*>(scratch));
    });
    for_each(kPoints * panels_, [&](std::int64_t item, void*) {
      const std::int64_t point = item / panels_;
      const std::int64_t panel = item % panels_;
      Multiply<float>({.a = sources + point * source_.point_stride(),
                       .a_step = source_.part_channels(),
                       .b = grads_.At(args, point, panel),
                       .panel_width = width_,
                       .panel_stride = 0,
                       .c = sums_.At(args, point, panel),
                       .columns = ColumnsOf(panel),
                       .rows = rows_,
                       .segments = segments_,
                       .upcoming = grads_.At(args, point, panel + 1),
                       .upcoming_bytes = grads_.panel_stride * kFloatBytes});
    });
    const std::int64_t pieces = CeilDiv(problem_.shape.in_channels, kPieceInputs);
    for_each(panels_ * pieces, [&](std::int64_t item, void* scratch) {
      StorePiece(args, item / pieces, item % pieces * kPieceInputs, static_cast<float*>(scratch));
    });
  }

  std::size_t workspace_bytes() const override { return layout_.size(); }
  std::string variant() const override { return kIsaName; }

 private:
  static constexpr std::int64_t kPieceInputs = 16;

  /// An array of the workspace that starts [point][panel].
  struct Panels {
    Panels(std::int64_t count, std::int64_t size)
        : panel_stride(size), point_stride(Spread(count * size)) {}

    float* At(const ConvArgs& args, std::int64_t point, std::int64_t panel) const {
      return BufferAt<float>(args.workspace, offset) + point * point_stride + panel * panel_stride;
    }
    Steps steps() const { return {kInputs * point_stride, point_stride}; }

    std::int64_t panel_stride;
    std::int64_t point_stride;
    std::int64_t offset = 0;
  };

  const Tiling& Cut(int tasks) {
    tiling_.CutUntil([&] { return StagedSource::Fits(problem_, tiling_, tasks); });
    return tiling_;
  }

  std::int64_t ColumnsOf(std::int64_t panel) const {
    return std::min(width_, problem_.shape.out_channels - panel * width_);
  }

  void TransformTile(const ConvArgs& args, std::int64_t index, std::int64_t panel,
                     float* tile) const {
    const Box box = tiling_.BoxAt(index);
    const ConvDims& strides = problem_.output.strides;
    const BoxDims sizes = tiling_.tile_sizes();
    const BoxDims tile_strides = PackedStrides(sizes, width_);
    const std::int64_t columns = ColumnsOf(panel);
    if (box.sizes != sizes) std::memset(tile, 0, Volume(sizes) * width_ * kFloatBytes);
    const std::int64_t first =
        Dot(box.first, PixelDims(strides)) + panel * width_ * strides.channel;
    PackBlock(
        {problem_.dtype, columns, strides.channel, box.sizes, PixelDims(strides), tile_strides},
        Advance(args.output, first * SizeOf(problem_.dtype)), tile, ChannelTail::kZeroFilled);
    float* to = grads_.At(args, 0, panel) + source_.FirstSquareOf(index) * width_;
    squares_.ForEach(box, box.cells[1], [&](const BoxDims& at, std::int64_t /*in_plane*/) {
      for (std::int64_t column = 0; column < columns; column += kLanes)
        Transform<OutputGradTransform>(tile + Dot(at, tile_strides) + column,
                                       squares_.StepsIn(tile_strides), to + column, grads_.steps());
      to += width_;
    });
  }

  void StorePiece(const ConvArgs& args, std::int64_t panel, std::int64_t first_input,
                  float* piece) const {
    const std::int64_t inputs = std::min(kPieceInputs, problem_.shape.in_channels - first_input);
    const std::int64_t columns = ColumnsOf(panel);
    const float* const sums = sums_.At(args, 0, panel) + first_input * depth_ * width_;
    const Steps steps = {kTaps * width_, width_};
    const auto for_each_vector = [&](const auto& visit) {
      for (std::int64_t row = 0; row < inputs * depth_; ++row) {
        for (std::int64_t column = 0; column < columns; column += kLanes)
          visit(sums + row * width_ + column, piece + row * kTaps * kTaps * width_ + column);
      }
    };
    IntVec largest = {};
    for_each_vector([&](const float* points, float* taps) {
      largest = Larger(largest, Transform<FilterGradTransform>(points, sums_.steps(), taps, steps));
    });
    Jury<FilterGradTransform> jury(largest);
    for_each_vector([&](const float* /*points*/, const float* taps) {
      if (jury.doubted() != 0) jury.Hear(taps, steps);
    });
    if (jury.doubted() != 0) return RaiseAlarm(args);
    const ConvDims& strides = problem_.filter.strides;
    const BoxDims sizes = {inputs, depth_, kTaps, kTaps};
    const std::int64_t first = panel * width_ * strides.outer + first_input * strides.channel;
    UnpackBlock({problem_.dtype,
                 columns,
                 strides.outer,
                 sizes,
                 {strides.channel, strides.spatial[0], strides.spatial[1], strides.spatial[2]},
                 PackedStrides(sizes, width_)},
                piece, Advance(args.result, first * SizeOf(problem_.dtype)));
  }

  ConvProblem problem_;
  Tiling tiling_;
  Squares squares_;
  StagedSource source_;
  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t depth_;
  Panels grads_;
  Panels sums_;
  std::vector<Site> rows_;
  std::vector<Segment> segments_;
  TaskScratch scratch_;
  WorkspaceLayout layout_;
  /// Where the transformed input is in the workspace.
  std::int64_t sources_;
};

}  // namespace

std::shared_ptr<const ConvKernel> MakeStagedWinogradFilterGrad(const ConvProblem& problem,
                                                               int threads) {
  const int tasks = TasksFor(problem, threads);
  auto staged = std::make_shared<StagedFilterGrad>(problem, tasks);
  return std::cmp_less_equal(staged->workspace_bytes(), tasks * kMaxScratchBytes / 2) ? staged
                                                                                      : nullptr;
}

}  // namespace phi::inline v1::cpu
