// The filter gradient of groups that are one vector wide, with three taps in a row, read where the
// images lie. A group is so little of a pixel that copying it would cost as much as its products.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/vec/lanes.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kRowTaps = 3;
constexpr int kLeadPixels = 6;
/// The input channels whose sums the registers hold.
constexpr int kInputs = std::min(kRegisters / 4, kLanes);

// Rows of the output gradient, and the rows of the input that meet them through one row of taps.
struct Rows {
  /// At the first window's first tap, which may lie in the padding.
  const float* inputs;
  const float* grads;
  std::int64_t count;
  std::int64_t input_step;
  std::int64_t grad_step;
  std::int64_t pixel_step;
  ConvAxis across;
  /// The windows that lie all in the image.
  Range inner;
};

// `totals` is [tap][input][output].
[[gnu::noinline]] void SumRows(const Rows& rows, float* totals) {
  Vec sums[kRowTaps][kInputs] = {};
  const ConvAxis& across = rows.across;
  const std::int64_t step = rows.pixel_step;
  const std::int64_t window_step = across.stride * step;
  const std::int64_t tap_step = across.dilation * step;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const float* input = rows.inputs + row * rows.input_step;
    const float* grad = rows.grads + row * rows.grad_step;
    std::int64_t x = 0;
    const auto add_until = [&](std::int64_t end, auto is_inner) __attribute__((always_inline)) {
      for (; x < end; ++x, input += window_step, grad += step) {
        // Pixels lie too far apart for the processor's own prefetcher.
        __builtin_prefetch(input + kLeadPixels * window_step);
        __builtin_prefetch(input + kLeadPixels * window_step + tap_step);
        __builtin_prefetch(grad + kLeadPixels * step);
        const Vec factor = Load(grad);
#pragma GCC unroll 3
        for (int tap = 0; tap < kRowTaps; ++tap) {
          const std::int64_t at = x * across.stride + tap * across.dilation - across.padding;
          if (!is_inner && (at < 0 || at >= across.input)) continue;
#pragma GCC unroll 8
          for (int c = 0; c < kInputs; ++c)
            isa::MultiplyAddScalar(input[tap * tap_step + c], factor, sums[tap][c]);
        }
      }
    };
    add_until(rows.inner.begin, std::false_type());
    add_until(rows.inner.end, std::true_type());
    add_until(across.output, std::false_type());
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRowTaps * kInputs; ++i) {
    float* const total = totals + (i / kInputs * kLanes + i % kInputs) * kLanes;
    Store(total, Load(total) + sums[i / kInputs][i % kInputs]);
  }
}

class GroupedFilterGrad final : public TiledFilterGrad {
 public:
  GroupedFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads), group_size_(given.shape.taps() * kLanes * kLanes) {
    block_groups_ = EvenPart(given.shape.groups,
                             std::min<std::int64_t>(CeilDiv(given.shape.groups, tasks), 16));
    blocks = CeilDiv(given.shape.groups, block_groups_);
    sums_size = block_groups_ * group_size_;
    reads_patch_in_place = reads_tile_in_place = true;
    tiling.KeepWhole(3);
    Cut([&] { return Volume(tiling.patch_sizes()) <= 400; });
  }

  Block BlockAt(std::int64_t index) const override {
    const Range channels{index * block_groups_ * kLanes,
                         std::min((index + 1) * block_groups_ * kLanes, problem.shape.in_channels)};
    return {channels, channels};
  }

  double BoxCycles() const override {
    return Times(Volume(tiling.extents()), sums_size / kLanes, 0.7);
  }

  void Accumulate(const Work& work) const override {
    const auto& y = problem.shape.axes[1];
    const auto& x = problem.shape.axes[2];
    const BoxDims grad_strides = PixelDims(problem.output.strides);
    const BoxDims steps = tiling.CellSteps(patch_strides);
    Rows rows{
        .input_step = steps[2],
        .grad_step = grad_strides[2],
        .pixel_step = patch_strides[3],
        .across = x,
        .inner = Inside(-x.padding, x.stride, x.output, x.input - (kRowTaps - 1) * x.dilation)};
    const std::int64_t groups = (work.block.inputs.end - work.block.inputs.begin) / kLanes;
    ForEachIndex({work.box.sizes[0], groups, y.taps, kLanes / kInputs}, [&](const BoxDims& at) {
      const auto [item, group, tap, part] = at;
      const Range inside = Inside(work.box.first[2] * y.stride + tap * y.dilation - y.padding,
                                  y.stride, work.box.sizes[2], y.input);
      rows.count = inside.end - inside.begin;
      rows.inputs = static_cast<const float*>(work.patch) + Dot({item, 0, inside.begin, 0}, steps) +
                    tap * y.dilation * patch_strides[2] + group * kLanes + part * kInputs;
      rows.grads = static_cast<const float*>(work.tile) +
                   Dot({item, 0, inside.begin, 0}, grad_strides) + group * kLanes;
      SumRows(rows, static_cast<float*>(work.sums) + group * group_size_ +
                        (tap * kRowTaps * kLanes + part * kInputs) * kLanes);
    });
  }

  void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const override {
    const ConvDims& strides = problem.filter.strides;
    auto* from = static_cast<float*>(sums);
    for (std::int64_t output = block.outputs.begin; output < block.outputs.end;
         output += kLanes, from += group_size_) {
      UnpackBlock({problem.dtype,
                   kLanes,
                   strides.outer,
                   {kLanes, 1, problem.shape.axes[1].taps, kRowTaps},
                   {strides.channel, 0, strides.spatial[1], strides.spatial[2]},
                   {kLanes, 0, kRowTaps * kLanes * kLanes, kLanes * kLanes}},
                  from, static_cast<float*>(args.result) + output * strides.outer);
    }
  }

 private:
  std::int64_t group_size_;
  std::int64_t block_groups_;
};

}  // namespace

ConvOffer OfferGroupedFilterGrad(const ConvProblem& problem, Context& context) {
  const ConvShape& shape = problem.shape;
  const auto& [z, y, x] = shape.axes;
  if (problem.pass != ConvPass::kFilterGrad || problem.dtype != DType::kFloat32 ||
      shape.group_in_channels() != kLanes || shape.group_out_channels() != kLanes)
    return ConvOffer::Decline(
        "it takes float32 filter gradients of groups that are one vector wide");
  if (!z.is_trivial() || y.taps > 16 || x.taps != kRowTaps)
    return ConvOffer::Decline("it takes rows of three taps, with no depth");
  if (!SuitsDensePatch(shape)) return ConvOffer::Decline("a window spans too many pixels");
  if (x.input > 1024) return ConvOffer::Decline("a row is too long to be summed in one piece");
  if (!problem.input.IsPacked(ChannelOrder::kLast) || !problem.output.IsPacked(ChannelOrder::kLast))
    return ConvOffer::Decline("it reads packed channels-last images");
  return OfferFilterGrad(std::make_shared<GroupedFilterGrad>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
