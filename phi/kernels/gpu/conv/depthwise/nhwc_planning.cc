// Chooses each thread's share in the channels-last depthwise kernels, by an estimate of their
// cycles.
#include <cmath>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/window/phases.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/depthwise/nhwc.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/shortlist.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {
namespace {

using Params = DepthwiseNhwcParams;
constexpr int kThreads = Params::kThreads;

struct Design {
  std::size_t shape;
  std::int64_t segment_rows;
};

Params::Image ImageOf(const ConvTensor& tensor, DType dtype) {
  const auto [item, depth, row, pixel] = PixelDims(tensor.strides);
  return {nullptr,
          static_cast<int>(item),
          row * SizeOf(dtype),
          pixel * SizeOf(dtype),
          static_cast<int>(tensor.sizes.spatial[1]),
          static_cast<int>(tensor.sizes.spatial[2])};
}

class Planner {
 public:
  explicit Planner(const ConvProblem& problem)
      : problem_(problem),
        filter_grad_(problem.pass == ConvPass::kFilterGrad),
        has_phases_(problem.pass == ConvPass::kInputGrad && problem.shape.axes[2].stride > 1),
        conv_(problem),
        y_(AxisOf(1)),
        x_(AxisOf(2)) {}

  ConvOffer Offer() const {
    Shortlist<Design> shortlist;
    for (std::size_t index = 0; index < kDepthwiseNhwcShapes.size(); ++index) {
      const DepthwiseNhwcShape& shape = kDepthwiseNhwcShapes[index];
      if (shape.taps != x_.axis.taps || shape.stride != x_.axis.stride ||
          conv_.groups % shape.channels != 0)
        continue;
      const int resident = Resident(index);
      const std::int64_t rows = Rows(shape);
      // Phases mostly write, and memory takes that best in its own order.
      for (std::int64_t most = std::min<std::int64_t>(rows, has_phases_ ? 4 : 256); most >= 1;
           most = most * 3 / 4) {
        const Design design{index, EvenPart(rows, most)};
        shortlist.Consider(
            static_cast<int>(index * 16 + std::bit_width<std::uint64_t>(design.segment_rows)),
            Cost(design, resident, /*counts_bytes=*/true), design);
      }
    }
    return shortlist.Offer(problem_.tuning,
                           "it takes 1x1, 3x3, 5x5 and 7x7 filters, and channels in whole vectors",
                           [&](const Design& design, double /*cost*/) { return Build(design); });
  }

 private:
  // With phases, the forward pass's axis, whose outputs are the cells that hold a result.
  AxisPhase AxisOf(int index) const {
    if (!has_phases_) return conv_.axes[index][0];
    ConvAxis axis = problem_.shape.axes[index];
    axis.output = CeilDiv(axis.input + axis.padding, axis.stride) - axis.padding / axis.stride;
    return {axis, 0, 1, 0, 1};
  }

  KernelFunction<Params> Function(std::size_t shape) const {
    return (filter_grad_  ? DepthwiseNhwcFilterGradFunction
            : has_phases_ ? DepthwiseNhwcPhasedFunction
                          : DepthwiseNhwcFunction)(problem_.dtype, shape);
  }
  int SharedBytes(const DepthwiseNhwcShape& shape) const {
    return filter_grad_ ? kThreads * (shape.channels * shape.taps * shape.taps | 1) * 4 : 0;
  }
  int Resident(std::size_t shape) const {
    return ResidentBlocks(reinterpret_cast<const void*>(Function(shape)), kThreads,
                          SharedBytes(kDepthwiseNhwcShapes[shape]));
  }

  // A filter gradient takes only the turns that load a row of the source.
  std::int64_t FirstRow() const {
    return filter_grad_ || has_phases_ ? y_.axis.padding / y_.axis.stride : 0;
  }
  std::int64_t Rows(const DepthwiseNhwcShape& shape) const {
    if (!filter_grad_) return y_.axis.output;
    const std::int64_t end = std::min(CeilDiv(y_.axis.input + y_.axis.padding, shape.stride),
                                      y_.axis.output + shape.open_rows() - 1);
    return std::max<std::int64_t>(end - FirstRow(), 1);
  }

  Params ParamsOf(const Design& design) const {
    const DepthwiseNhwcShape& shape = kDepthwiseNhwcShapes[design.shape];
    const auto& filter = conv_.filter.spatial;
    Params p{
        .source = ImageOf(problem_.source(), problem_.dtype),
        .tiled = ImageOf(TiledImage(problem_), problem_.dtype),
        .residual = ImageOf(filter_grad_ ? problem_.output : problem_.residual(), problem_.dtype),
        .top_padding = static_cast<int>(y_.axis.padding),
        .left_padding = static_cast<int>(x_.axis.padding),
        .vectors = Divisor(conv_.groups / shape.channels),
        .strips = Divisor(CeilDiv(x_.axis.output, shape.columns)),
        .segments = Divisor(CeilDiv(Rows(shape), design.segment_rows)),
        .segment_rows = static_cast<int>(design.segment_rows),
        .first_row = static_cast<int>(FirstRow()),
        .first_column = static_cast<int>(x_.axis.padding / x_.axis.stride),
        .filter_strides = {static_cast<int>(conv_.filter_group),
                           static_cast<int>(y_.tap_step * filter[1]),
                           static_cast<int>(x_.tap_step * filter[2])},
        .first_tap = static_cast<int>(y_.first_tap * filter[1] + x_.first_tap * filter[2]),
        .is_filter_packed = problem_.filter.IsPacked(ChannelOrder::kFirst),
        .weights = Divisor(problem_.filter.elements())};
    p.tasks = static_cast<int>(conv_.batch * p.strips.value * p.segments.value *
                               (filter_grad_ ? 1 : p.vectors.value));
    p.job_vectors = Divisor(JobVectors(p.vectors.value));
    p.jobs = Divisor(CeilDiv(p.vectors.value, p.job_vectors.value));
    p.workers = kThreads / p.job_vectors.value;
    return p;
  }

  // The widest part of the channels that idles fewest of a block's threads.
  static std::int64_t JobVectors(std::int64_t vectors) {
    const auto places = [&](std::int64_t part) {
      const std::int64_t parts_in_block = kThreads / part;
      return static_cast<double>(CeilDiv(vectors, part)) / static_cast<double>(parts_in_block);
    };
    std::int64_t best = EvenPart(vectors, 32);
    for (const std::int64_t most : {42, 25, 21, 18, 16}) {
      if (const std::int64_t part = EvenPart(vectors, most); places(part) < 0.95 * places(best))
        best = part;
    }
    return best;
  }

  std::int64_t Blocks(const Params& p) const {
    return filter_grad_ ? CeilDiv(p.tasks, p.workers) * p.jobs.value : CeilDiv(p.tasks, kThreads);
  }

  // In a multiprocessor's cycles. Each of its four schedulers has one warp of each block.
  double Cost(const Design& design, int resident, bool counts_bytes) const {
    constexpr double kBytesPerCycle = 12;
    constexpr double kLatency = 1000;
    const DepthwiseNhwcShape& shape = kDepthwiseNhwcShapes[design.shape];
    const Params p = ParamsOf(design);
    const int sums = shape.taps * shape.taps * shape.channels;
    const int loads = shape.stride * shape.source_columns();
    const double instructions =
        sums * shape.columns + (loads + shape.columns) * (shape.channels + 3) + 30 +
        (filter_grad_ ? (shape.open_rows() - 1) * shape.columns * shape.channels : 0);
    const double bytes = kThreads * (shape.stride * shape.stride + 1.0) * shape.columns *
                         shape.channels * SizeOf(problem_.dtype);
    const double turns = p.segment_rows + (filter_grad_ || has_phases_ ? 1
                                           : p.segments.value > 1      ? shape.open_rows() - 1
                                                                       : 0);
    const auto blocks = static_cast<double>(CeilDiv(Blocks(p), limits_.processors));
    const double work =
        blocks * (turns * std::max(1.15 * instructions, counts_bytes ? bytes / kBytesPerCycle : 0) +
                  4 * sums + 100);
    const double waiting =
        std::ceil(blocks / resident) * (turns + 1) * std::max(kLatency, 1.3 * instructions);
    return std::max(work, waiting) + 0.25 * std::min(work, waiting);
  }

  ConvOffer Build(const Design& design) const {
    const DepthwiseNhwcShape& shape = kDepthwiseNhwcShapes[design.shape];
    const Params params = ParamsOf(design);
    std::int64_t blocks = Blocks(params);
    std::int64_t parts = 0;
    const int resident = Resident(design.shape);
    if (filter_grad_) {
      parts = EvenPart(blocks / params.jobs.value,
                       std::clamp<std::int64_t>(resident * limits_.processors / params.jobs.value,
                                                1, SplitK::MostParts(problem_)));
      blocks = parts * params.jobs.value;
    }
    // The kernel's estimate adds the bytes. The cost counts a wait for every turn, though those
    // above and below the image load nothing.
    const double cost = Cost(design, resident, /*counts_bytes=*/false);
    LaunchedKernel kernel(
        problem_, params,
        Launch<Params>(Function(design.shape), Grid(blocks), kThreads, SharedBytes(shape)),
        std::max(0.85 * cost - 1800, 0.25 * cost),
        StrCat(design.segment_rows, "x", shape.columns, "x", shape.channels));
    if (!filter_grad_) return kernel.Offer();
    kernel.ReduceParts(problem_, parts);
    return WithNanRepair(problem_, kernel.Offer());  // It pads the output gradient with zeros.
  }

  const ConvProblem& problem_;
  bool filter_grad_;
  bool has_phases_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  PhasedConv conv_;
  AxisPhase y_;
  AxisPhase x_;
};

}  // namespace

ConvOffer OfferDepthwiseNhwc(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = DepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  const auto& [z, y, x] = problem.shape.axes;
  if (!z.is_trivial() || y.taps != x.taps || y.stride != x.stride || y.dilation > 1 ||
      x.dilation > 1)
    return ConvOffer::Decline("it takes square 2-D windows with no gaps");
  if (PixelPitch(problem.input) == 0 || PixelPitch(problem.output) == 0 || problem.shape.groups < 8)
    return ConvOffer::Decline("it takes channels-last images of 8 channels or more");

  return OfferStaged(problem, context,
                     {.input = ChannelOrder::kLast,
                      .output = ChannelOrder::kLast,
                      .fuses_epilogue = true,
                      .takes_slices = true},
                     [](const ConvProblem& staged) { return Planner(staged).Offer(); });
}

}  // namespace phi::inline v1::gpu
