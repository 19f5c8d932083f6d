// Winograd F(4x4, 3x3) for filter gradients, a box at a time, with a quarter of the products.
//
// The gradient of the transformed filter is summed over the squares, and transformed back once.
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/conv/winograd/squares.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

// A block's sums are [point][depth tap][input][output].
class WinogradFilterGrad final : public TiledFilterGrad {
 public:
  WinogradFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads),
        depth_(given.shape.axes[0].taps),
        squares_(given.shape, tiling) {
    // Each block transforms its own channels of both images, which this many pay for.
    constexpr std::int64_t kBlockChannels = 64;

    const ConvShape& shape = given.shape;
    panel_width = PanelWidth<float>(shape.group_out_channels());
    panels =
        EvenPart(CeilDiv(shape.group_out_channels(), panel_width), kBlockChannels / panel_width);
    patch_pitch = block_inputs =
        EvenPart(CeilDiv(shape.group_in_channels(), kLanes), kBlockChannels / kLanes) * kLanes;
    pitch_ = panels * panel_width;
    blocks = shape.groups * CeilDiv(shape.group_in_channels(), block_inputs) *
             CeilDiv(shape.group_out_channels(), pitch_);
    sum_stride_ = Spread(depth_ * block_inputs * pitch_);
    sums_size = kPoints * sum_stride_;
    terms_per_cell = shape.axes[1].dilation * shape.axes[2].dilation;
    const auto floats = [&] {
      return kPoints *
             (Spread(squares_.in_patch() * patch_pitch) + Spread(squares_.in_box() * pitch_));
    };
    // The sums are read and written once for each box, so a box needs a few dozen squares.
    constexpr std::int64_t kMinSquares = 32;
    Cut([&] {
      return squares_.in_box() <= kMinSquares || floats() * kFloatBytes <= CoreCacheBytes() / 2;
    });
    source_stride_ = Spread(squares_.in_patch() * patch_pitch);
    grad_stride_ = Spread(squares_.in_box() * pitch_);
    scratch_bytes = floats() * kFloatBytes + depth_ * block_inputs * std::int64_t{sizeof(Site)} +
                    squares_.in_box() * std::int64_t{sizeof(Segment)};
  }

  double BoxCycles() const override {
    return kTransformCycles * (Times(squares_.in_patch(), patch_pitch / kLanes) +
                               Times(squares_.in_box(), pitch_ / kLanes)) +
           kPoints *
               ProductCycles<float>(depth_ * block_inputs, pitch_, Times(squares_.in_box()), 1);
  }

  void Accumulate(const Work& work) const override {
    auto* const sources = static_cast<float*>(work.scratch);
    float* const grads = sources + kPoints * source_stride_;
    auto* const rows = reinterpret_cast<Site*>(grads + kPoints * grad_stride_);
    Site* row = rows;
    for (const auto [tap, offset] : tiling[1].phases[0]) {
      for (std::int64_t channel = 0; channel < work.block.inputs.end - work.block.inputs.begin;
           ++channel)
        *row++ = {squares_.SourceIndex(0, tiling[1].PatchIndex(offset), 0) * patch_pitch + channel,
                  (tap * block_inputs + channel) * pitch_};
    }
    squares_.TransformPatch(work.box, static_cast<const float*>(work.patch), patch_strides, sources,
                            source_stride_);

    const std::int64_t columns = work.block.outputs.end - work.block.outputs.begin;
    const BoxDims tile_strides = PackedStrides(TileSizes(work.box), panel_width);
    const std::int64_t tile_panel = work.box.cells[0] * tile_strides[0];
    const std::int64_t grad_panel = squares_.in_box() * panel_width;
    auto* const segments = reinterpret_cast<Segment*>(row);
    Segment* end = segments;
    std::int64_t count = 0;
    squares_.ForEach(work.box, work.box.cells[1], [&](const BoxDims& at, std::int64_t in_plane) {
      const std::int64_t source = squares_.SourceIndex(at[0], at[1], in_plane) * patch_pitch;
      if (end == segments || end[-1].a + end[-1].length * patch_pitch != source)
        *end++ = {source, count, 0};
      ++end[-1].length;
      for (std::int64_t panel = 0; panel * panel_width < columns; ++panel) {
        for (std::int64_t channel = 0;
             channel < std::min(panel_width, columns - panel * panel_width); channel += kLanes) {
          Transform<OutputGradTransform>(static_cast<const float*>(work.tile) + panel * tile_panel +
                                             Dot(at, tile_strides) + channel,
                                         squares_.StepsIn(tile_strides),
                                         grads + panel * grad_panel + count * panel_width + channel,
                                         {kInputs * grad_stride_, grad_stride_});
        }
      }
      ++count;
    });

    GemmArgs<float> product{sources,     patch_pitch, grads,
                            panel_width, grad_panel,  static_cast<float*>(work.sums),
                            columns,     {rows, row}, {segments, end},
                            true,        nullptr,     sum_stride_ * kFloatBytes};
    product.row_step = RowStepOf(product.rows);
    for (int point = 0; point < kPoints; ++point, product.a += source_stride_,
             product.b += grad_stride_, product.c += sum_stride_) {
      product.upcoming = product.c + sum_stride_;
      Multiply(product);
    }
  }

  void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const override {
    auto* const points = static_cast<float*>(sums);
    const Steps steps = {kTaps * sum_stride_, sum_stride_};
    const std::int64_t size = depth_ * block_inputs * pitch_;
    IntVec largest = {};
    for (std::int64_t i = 0; i < size; i += kLanes)
      largest =
          Larger(largest, Transform<FilterGradTransform>(
                              points + i, {kInputs * sum_stride_, sum_stride_}, points + i, steps));
    Jury<FilterGradTransform> jury(largest);
    for (std::int64_t i = 0; i < size && jury.doubted() != 0; i += kLanes)
      jury.Hear(points + i, steps);
    if (jury.doubted() != 0) return RaiseAlarm(args);
    const ConvDims& strides = problem.filter.strides;
    const std::int64_t first =
        block.outputs.begin * strides.outer +
        block.inputs.begin % problem.shape.group_in_channels() * strides.channel;
    UnpackBlock({problem.dtype,
                 block.outputs.end - block.outputs.begin,
                 strides.outer,
                 {block.inputs.end - block.inputs.begin, depth_, kTaps, kTaps},
                 {strides.channel, strides.spatial[0], strides.spatial[1], strides.spatial[2]},
                 {pitch_, block_inputs * pitch_, kTaps * sum_stride_, sum_stride_}},
                sums, Advance(args.result, first * SizeOf(problem.dtype)));
  }

 private:
  std::int64_t depth_;
  Squares squares_;
  /// The outputs of a block.
  std::int64_t pitch_;
  /// From one point to the next.
  std::int64_t sum_stride_;
  std::int64_t source_stride_;
  std::int64_t grad_stride_;
};

}  // namespace

std::shared_ptr<const TiledFilterGrad> MakeWinogradFilterGrad(const ConvProblem& problem,
                                                              int threads) {
  return std::make_shared<WinogradFilterGrad>(problem, threads);
}

}  // namespace phi::inline v1::cpu
