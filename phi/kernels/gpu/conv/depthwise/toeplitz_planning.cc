// Chooses the boxes of the Toeplitz kernel, by an estimate of its cycles.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/depthwise/toeplitz.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/shortlist.h"

namespace phi::inline v1::gpu {
namespace {

using Params = ToeplitzParams;
constexpr int kSide = Params::kSide;
constexpr int kVecPixels = 8;

struct Design {
  int items;
  int squares_high;
  int squares_wide;
  int channels;
};

class Planner {
 public:
  explicit Planner(const ConvProblem& problem)
      : problem_(problem),
        conv_(problem),
        y_(conv_.axes[1][0]),
        x_(conv_.axes[2][0]),
        result_(View(problem.result())) {
    margin_ = static_cast<int>(x_.axis.padding > 0 ? RoundUp(x_.axis.padding, kVecPixels)
                                                   : x_.axis.padding / kVecPixels * kVecPixels);
    blocks_ = static_cast<int>(std::max<std::int64_t>(
        CeilDiv(kSide - 1 + margin_ - x_.axis.padding + x_.axis.taps, kSide), 2));
  }

  ConvOffer Offer() const {
    if (blocks_ > Params::kMaxBlocks) return ConvOffer::Decline("the filter is too wide");
    const ConvDims& sizes = result_.sizes;
    if (sizes.spatial[1] < kSide / 2 || sizes.channel < kSide / 2)
      return ConvOffer::Decline("the image would fill too little of a tile");
    Shortlist<Design> shortlist;
    for (const int channels : {2, 4, 8, 16, 32}) {
      for (const int wide : {1, 2, 4}) {
        for (const int high : {1, 2, 4}) {
          for (const int items : {1, 2, 4}) Consider({items, high, wide, channels}, shortlist);
        }
      }
    }
    return shortlist.Offer(problem_.tuning, "a window does not fit in shared memory",
                           [&](const Design& design, double cost) { return Build(design, cost); });
  }

 private:
  ConvTensor View(ConvTensor tensor) const {
    for (ConvDims* dims : {&tensor.sizes, &tensor.strides}) {
      std::swap(dims->channel, dims->spatial[2]);
      if (problem_.shape.axes[1].is_trivial()) std::swap(dims->outer, dims->spatial[1]);
    }
    return tensor;
  }

  Params ParamsOf(const Design& design) const {
    const std::int64_t rows = design.squares_high * kSide;
    const int width = design.squares_wide * kSide;
    const ConvDims& sizes = result_.sizes;
    // An odd number of vectors keeps the rows of a matrix in different banks.
    SharedTile patch =
        SharedTile::Plain({design.items, 1, rows + y_.axis.taps - 1, design.channels},
                          (width + (blocks_ - 1) * kSide) / kVecPixels + 1);
    const SharedTile tile =
        SharedTile::Plain({design.items, 1, rows, design.channels}, width / kVecPixels + 1);
    patch.steps = tile.steps;
    patch.shifts[2] = static_cast<int>(-y_.axis.padding);
    const auto over = [&](const SharedTile& shared_tile, const ConvTensor& tensor) {
      return shared_tile.Over(View(tensor), problem_.dtype, kVecPixels);
    };
    const auto& filter = conv_.filter.spatial;
    Params params{
        .boxes = BoxDivisor({CeilDiv(sizes.outer, design.items), 1, CeilDiv(sizes.spatial[1], rows),
                             CeilDiv(sizes.channel, width)}),
        .jobs = Divisor(CeilDiv(conv_.groups, design.channels)),
        .job_channels = Divisor(design.channels),
        .squares = Divisor(design.squares_high),
        .channels = static_cast<int>(conv_.groups),
        .source_width = static_cast<int>(x_.axis.input),
        .result_width = static_cast<int>(x_.axis.output),
        .margin = margin_,
        .lead = static_cast<int>(margin_ - x_.axis.padding),
        .taps_high = Divisor(y_.axis.taps),
        .row_words = Divisor(x_.axis.taps + 2),
        .filter_strides = {static_cast<int>(conv_.filter_group),
                           static_cast<int>(y_.tap_step * filter[1]),
                           static_cast<int>(x_.tap_step * filter[2])},
        .first_tap = static_cast<int>(y_.first_tap * filter[1] + x_.first_tap * filter[2])};
    params.patch = over(patch, problem_.source());
    params.tile = over(tile, problem_.result());
    params.residual = over(tile, problem_.residual());
    return params;
  }

  static int SharedBytes(const Params& p) {
    return p.patch.bytes() + p.tile.bytes() +
           p.job_channels.value * p.taps_high.value * p.row_words.value * 4;
  }
  int Resident(const Params& p) const {
    return std::min(limits_.shared_bytes_per_processor / (SharedBytes(p) + 1024), 3);
  }

  std::int64_t BlocksAJob(const Params& p) const {
    const std::int64_t most = std::max(Resident(p) * limits_.processors / p.jobs.value, 1);
    return EvenPart(p.boxes.count, most);
  }

  void Consider(const Design& design, Shortlist<Design>& shortlist) const {
    const Params p = ParamsOf(design);
    if (SharedBytes(p) > limits_.shared_bytes_per_block) return;
    // In a multiprocessor's cycles.
    const std::int64_t tasks = RoundUp(
        std::int64_t{design.items} * design.squares_high * design.channels, Params::kThreads / 32);
    const double step =
        std::max(3.2 * design.squares_wide * blocks_, 4.0 * design.squares_wide + 6 * blocks_);
    const auto moving = [&](const SharedTile& shared_tile) {
      // Channels-last, a pixel's few channels are all that is used of a sector.
      const double sectors =
          shared_tile.channel_stride == 1 ? 1 : std::max(1.0, 16.0 / design.channels);
      return shared_tile.rows.count * shared_tile.vecs.value * design.channels * sectors *
             (shared_tile.access == SharedTile::Access::kVecs ? 0.6 : 1.2);
    };
    const double box =
        static_cast<double>(tasks) * (step * static_cast<double>(y_.axis.taps) + 40) +
        moving(p.patch) + moving(p.tile) + 2500.0 / Resident(p);
    const std::int64_t blocks = BlocksAJob(p);
    const auto rounds = static_cast<double>(CeilDiv(p.boxes.count, blocks) *
                                            CeilDiv(blocks * p.jobs.value, limits_.processors));
    shortlist.Consider(design.channels * 4 + Resident(p), rounds * box * (1 + 0.5 / Resident(p)),
                       design);
  }

  ConvOffer Build(const Design& design, double cost) const {
    const Params params = ParamsOf(design);
    const Launch<Params> launch(ToeplitzFunction(problem_.dtype, design.squares_wide, blocks_),
                                Grid(BlocksAJob(params) * params.jobs.value), Params::kThreads,
                                SharedBytes(params));
    return LaunchedKernel(problem_, params, launch, 0.9 * cost + 1700,
                          StrCat(design.items, "x", design.squares_high * kSide, "x",
                                 design.squares_wide * kSide, "x", design.channels))
        .Offer();
  }

  const ConvProblem& problem_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  PhasedConv conv_;
  AxisPhase y_;
  AxisPhase x_;
  ConvTensor result_;
  int margin_;
  int blocks_;
};

}  // namespace

ConvOffer OfferDepthwiseToeplitz(const ConvProblem& problem, Context& /*context*/) {
  constexpr std::int64_t kMinTaps = 25;
  const ConvShape& shape = problem.shape;
  if (const char* obstacle = DepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (!IsHalf(problem.dtype) || problem.pass == ConvPass::kFilterGrad)
    return ConvOffer::Decline("it takes 16-bit floats, and no filter gradient");
  const auto is_plain = [](const ConvAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (!shape.axes[0].is_trivial() || !std::ranges::all_of(shape.axes, is_plain))
    return ConvOffer::Decline("it takes no depth, stride or dilation");
  if (shape.taps() < kMinTaps)
    return ConvOffer::Decline("the filter is too small to need tensor cores");
  return WithNanRepair(problem, Planner(problem).Offer());
}

}  // namespace phi::inline v1::gpu
