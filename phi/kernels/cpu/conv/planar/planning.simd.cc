// Chooses the planar convolution's boxes, slabs and blocks by their estimated time.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/planar/planar.h"
#include "phi/kernels/cpu/conv/tiled_conv.h"

namespace phi::inline v1::cpu {
namespace {

using namespace planar;

constexpr std::int64_t kMaxRows = 128 * kMicrokernelRows;
constexpr std::int64_t kMaxPhases = 1 << 16;
constexpr std::int64_t kMaxListedTerms = 1 << 16;

// Weighs boxes of each shape and of halving sizes.
class Planner {
 public:
  Planner(const ConvProblem& problem, int threads)
      : problem_(problem), conv_(problem), tasks_(TasksFor(problem, threads)) {
    // A product should read runs of weights.
    const std::int64_t taps = problem.shape.taps();
    const std::int64_t chunk = HasChannelsInnermost(problem)
                                   ? std::min(kMaxTerms, kMaxListedTerms / taps)
                                   : kMaxTerms / CeilDiv(taps, conv_.phases());
    Design design{.chunk = EvenPart(conv_.source_channels, std::max<std::int64_t>(chunk, 1))};
    const BoxDims cells = tiling_->cells();
    const std::int64_t room = CoreCacheBytes() / kFloatBytes;
    std::int64_t inner = 1;
    for (int dim = kBoxDims - 1; dim >= 0 && inner <= room; inner *= cells[dim--]) {
      design.sliding_dim = dim;
      const std::int64_t unit = dim == kBoxDims - 1 ? kMicrokernelVectors * kLanes : 1;
      for (std::int64_t most = std::min(cells[dim], room / 8 / inner); most >= 1; most /= 2) {
        design.extent =
            std::min(cells[dim], EvenPart(CeilDiv(cells[dim], unit), CeilDiv(most, unit)) * unit);
        if (design.extent > 1 || inner == 1) ConsiderChannels(design);
        if (design.extent * inner <= 2 * kLanes) break;
      }
    }
  }

  ConvOffer Offer() const {
    if (!best_) return ConvOffer::Decline("one window is too large for a task's scratch");
    Planes::Cut(*tiling_, best_->sliding_dim, best_->extent);
    return ConvOffer::Accept(MakeKernel(problem_, tiling_, *best_, tasks_), estimate_);
  }

 private:
  void ConsiderChannels(Design design) {
    Planes::Cut(*tiling_, design.sliding_dim, design.extent);
    const std::int64_t tiles = CeilDiv(conv_.result_channels, kMicrokernelRows);
    for (std::int64_t most = kMaxRows / kMicrokernelRows; most >= 4; most /= 2) {
      design.block_rows = std::min(EvenPart(tiles, most) * kMicrokernelRows, conv_.result_channels);
      if (most < tiles || most == kMaxRows / kMicrokernelRows) Consider(design);
    }
    if (design.chunk < conv_.source_channels) return;
    design.block_rows = conv_.result_channels;
    for (design.slab_groups = 2;
         design.slab_groups < 2 * conv_.groups && design.slab_groups * design.chunk <= 8 * kLanes;
         design.slab_groups *= 2)
      Consider(design);
  }

  double ItemCycles(const Schedule& schedule) const {
    const Design& design = schedule.design;
    const std::int64_t taps = problem_.shape.taps();
    const std::int64_t phases = conv_.phases();
    const std::int64_t chunks = CeilDiv(conv_.source_channels, design.chunk);
    double cycles = 300 + Times(chunks == 1 ? 1 : chunks * phases) *
                              schedule.planes.Cycles(problem_.dtype, conv_.source,
                                                     design.slab_groups * design.chunk);
    const double terms = Times(taps, design.chunk) / Times(phases);
    cycles += Times(design.slab_groups, chunks, phases) *
              (PlanarProductCycles(design.block_rows, schedule.columns, terms) + 60);
    // Each box fetches its weights from beyond the core's cache, unless they fit in it.
    if (problem_.filter.elements() * kFloatBytes > CoreCacheBytes() / 2)
      cycles += Times(schedule.tile_rows(), conv_.source_channels, taps) / 4;
    if (schedule.writes_in_place) return cycles;
    const BlockLayout tile =
        schedule.TileLayout(problem_, *tiling_, schedule.tile_rows(), tiling_->extents());
    return cycles + Times(phases) * MoveCycles(tile, /*unpacks=*/true);
  }

  void Consider(const Design& design) {
    const Schedule schedule(problem_, *tiling_, design);
    const double bytes =
        Times(schedule.patch_floats() + schedule.tile_rows() * schedule.tile_pitch, kFloatBytes);
    if (bytes > kMaxScratchBytes) return;
    // What overflows the core's cache is fetched again for each use.
    const double overflow = std::max(1.0, bytes / Times(CoreCacheBytes(), 0.4));
    const double packing =
        MustPack(problem_)
            ? Times(conv_.groups) * MoveCycles(FilterLayout(problem_, conv_.result_channels))
            : 0;
    const Estimate estimate =
        EstimateOf(Times(schedule.items, std::sqrt(overflow)) * ItemCycles(schedule),
                   schedule.items, tasks_, packing);
    if (!best_ || estimate.seconds < estimate_.seconds)
      std::tie(best_, estimate_) = std::pair(design, estimate);
  }

  const ConvProblem& problem_;
  PhasedConv conv_;
  int tasks_;
  std::shared_ptr<Tiling> tiling_ = std::make_shared<Tiling>(problem_);
  std::optional<Design> best_;
  Estimate estimate_;
};

}  // namespace

ConvOffer OfferPlanar(const ConvProblem& problem, Context& context) {
  if (problem.pass == ConvPass::kFilterGrad)
    return ConvOffer::Decline("it does not compute filter gradients");
  if (problem.dtype == DType::kFloat64) return ConvOffer::Decline("it computes in float32");
  if (PhasedConv(problem).phases() > kMaxPhases)
    return ConvOffer::Decline("the strides make too many phases");
  return Planner(WithOneAxis(problem), context.options().threads).Offer();
}

}  // namespace phi::inline v1::cpu
