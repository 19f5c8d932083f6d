// Winograd along one axis for filter gradients, with about half the products.
//
// The gradient of each transformed piece is summed over the strips, and transformed back once.
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/conv/winograd/strips.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

// A block's sums are [point][piece][input][output].
template <int kPieceTaps>
class OneAxisFilterGrad final : public TiledFilterGrad {
  using Input = typename LineTransforms<kPieceTaps>::Input;
  using OutputGrad = typename LineTransforms<kPieceTaps>::OutputGrad;
  using FilterGrad = typename LineTransforms<kPieceTaps>::FilterGrad;
  static constexpr int kLinePoints = Input::kTo;

 public:
  OneAxisFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads), strips_(given.shape, tiling) {
    // Each block transforms its own channels of both images, which so many sums pay for.
    constexpr std::int64_t kBlockOutputs = 64;
    constexpr std::int64_t kBlockRows = 128;

    const ConvShape& shape = given.shape;
    panel_width = PanelWidth<float>(shape.group_out_channels());
    panels =
        EvenPart(CeilDiv(shape.group_out_channels(), panel_width), kBlockOutputs / panel_width);
    block_inputs = kLanes * EvenPart(CeilDiv(shape.group_in_channels(), kLanes),
                                     CeilDiv(kBlockRows / kLanes, strips_.pieces()));
    // The product steps from strip to strip, which a pitch of a power of two would keep in a few
    // cache sets.
    patch_pitch = block_inputs % 64 == 0 ? block_inputs + 16 : block_inputs;
    pitch_ = panels * panel_width;
    blocks = shape.groups * CeilDiv(shape.group_in_channels(), block_inputs) *
             CeilDiv(shape.group_out_channels(), pitch_);
    sum_stride_ = Spread(rows() * pitch_);
    sums_size = kLinePoints * sum_stride_;
    terms_per_cell = shape.axes[Strips::AxisOf(shape)].dilation;
    const auto floats = [&] {
      return kLinePoints *
             (Spread(strips_.in_patch() * patch_pitch) + Spread(strips_.in_box() * pitch_));
    };
    // The sums are read and written once for each box, so a box needs a few dozen strips.
    constexpr std::int64_t kMinStrips = 64;
    Cut([&] {
      return strips_.in_box() <= kMinStrips || floats() * kFloatBytes <= CoreCacheBytes() / 3;
    });
    source_stride_ = Spread(strips_.in_patch() * patch_pitch);
    grad_stride_ = Spread(strips_.in_box() * pitch_);
    scratch_bytes = floats() * kFloatBytes + rows() * std::int64_t{sizeof(Site)} +
                    strips_.in_box() * std::int64_t{sizeof(Segment)};
    pieces_ = strips_.ListPieces(given.filter.strides);
  }

  double BoxCycles() const override {
    return Times(strips_.in_patch(), kLineCycles * Times(block_inputs / kLanes) + 15) +
           Times(strips_.in_box(), kLineCycles * Times(pitch_ / kLanes) + 25) +
           kLinePoints * ProductCycles<float>(rows(), pitch_, Times(strips_.in_box()), 1);
  }

  void Accumulate(const Work& work) const override {
    auto* const sources = static_cast<float*>(work.scratch);
    float* const grads = sources + kLinePoints * source_stride_;
    auto* const rows = reinterpret_cast<Site*>(grads + kLinePoints * grad_stride_);
    const std::int64_t inputs = work.block.inputs.end - work.block.inputs.begin;
    Site* row = rows;
    for (std::int64_t i = 0; i < std::ssize(pieces_); ++i) {
      for (std::int64_t channel = 0; channel < inputs; ++channel)
        *row++ = {pieces_[i].source * patch_pitch + channel, (i * block_inputs + channel) * pitch_};
    }
    strips_.TransformPatch<Input>(work.box, static_cast<const float*>(work.patch), patch_strides,
                                  inputs, sources, source_stride_);

    const std::int64_t columns = work.block.outputs.end - work.block.outputs.begin;
    const BoxDims tile_strides = PackedStrides(TileSizes(work.box), panel_width);
    const std::int64_t tile_panel = work.box.cells[0] * tile_strides[0];
    const std::int64_t grad_panel = strips_.in_box() * panel_width;
    auto* const segments = reinterpret_cast<Segment*>(row);
    Segment* end = segments;
    std::int64_t count = 0;
    strips_.ForEach(work.box, [&](const BoxDims& at, std::int64_t place, std::int64_t) {
      if (end == segments || end[-1].a + end[-1].length * patch_pitch != place * patch_pitch)
        *end++ = {place * patch_pitch, count, 0};
      ++end[-1].length;
      const float* from = static_cast<const float*>(work.tile) + Dot(at, tile_strides);
      float* to = grads + count++ * panel_width;
      for (std::int64_t left = columns; left > 0;
           left -= panel_width, from += tile_panel, to += grad_panel) {
        for (std::int64_t channel = 0; channel < std::min(panel_width, left); channel += kLanes)
          TransformLine<OutputGrad>(from + channel, strips_.StepIn(tile_strides), to + channel,
                                    grad_stride_);
      }
    });

    GemmArgs<float> product{.a = sources,
                            .a_step = patch_pitch,
                            .b = grads,
                            .panel_width = panel_width,
                            .panel_stride = grad_panel,
                            .c = static_cast<float*>(work.sums),
                            .columns = columns,
                            .rows = {rows, row},
                            .segments = {segments, end},
                            .adds_to_c = true,
                            .upcoming_bytes = sum_stride_ * kFloatBytes};
    for (int point = 0; point < kLinePoints; ++point, product.a += source_stride_,
             product.b += grad_stride_, product.c += sum_stride_) {
      product.upcoming = product.c + sum_stride_;
      Multiply(product);
    }
  }

  void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const override {
    const std::int64_t size = block_inputs * pitch_;
    const ConvDims& strides = problem.filter.strides;
    auto* points = static_cast<float*>(sums);
    for (const Strips::Piece& piece : pieces_) {
      IntVec largest = {};
      for (std::int64_t i = 0; i < size; i += kLanes)
        largest = Larger(
            largest, TransformLine<FilterGrad>(points + i, sum_stride_, points + i, sum_stride_));
      Jury<FilterGrad, 1> jury(largest, (1U << piece.taps) - 1);
      for (std::int64_t i = 0; i < size && jury.doubted() != 0; i += kLanes)
        jury.Hear(points + i, {0, sum_stride_});
      if (jury.doubted() != 0) return RaiseAlarm(args);
      UnpackBlock({problem.dtype,
                   block.outputs.end - block.outputs.begin,
                   strides.outer,
                   {1, 1, block.inputs.end - block.inputs.begin, piece.taps},
                   {0, 0, strides.channel, piece.step},
                   {0, 0, pitch_, sum_stride_}},
                  points, Advance(ResultOf(block, args), piece.first * SizeOf(problem.dtype)));
      points += size;
    }
  }

 private:
  /// Of a point's sums.
  std::int64_t rows() const { return strips_.pieces() * block_inputs; }

  Strips strips_;
  /// The outputs of a block.
  std::int64_t pitch_;
  /// From one point to the next.
  std::int64_t sum_stride_;
  std::int64_t source_stride_;
  std::int64_t grad_stride_;
  std::vector<Strips::Piece> pieces_;
};

}  // namespace

std::shared_ptr<const TiledFilterGrad> MakeOneAxisWinogradFilterGrad(const ConvProblem& problem,
                                                                     int threads) {
  return Strips::WithPieceTaps(problem.shape, [&](auto taps) -> std::shared_ptr<TiledFilterGrad> {
    return std::make_shared<OneAxisFilterGrad<taps>>(problem, threads);
  });
}

}  // namespace phi::inline v1::cpu
