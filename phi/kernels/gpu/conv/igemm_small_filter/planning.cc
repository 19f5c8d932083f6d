// Chooses the warp tiles, teams and boxes of the small-filter kernels, by an estimate of their
// cycles.
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/conv/swap_images.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/igemm_small_filter/kernel.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/shortlist.h"
#include "phi/kernels/gpu/conv/split_k.h"

namespace phi::inline v1::gpu {
namespace {

using Params = SmallFilterParams;
constexpr int kVecChannels = Params::kVecChannels;
constexpr int kWarpThreads = 32;
constexpr int kPackThreads = 256;
constexpr std::int64_t kMaxPackedBytes = 64 << 20;

struct Design {
  WarpTile tile;
  int team_threads;
  int slices;
  BoxDims extents;
};

class Planner {
 public:
  explicit Planner(const ConvProblem& problem)
      : problem_(problem), filter_grad_(problem.pass == ConvPass::kFilterGrad), tiling_(problem) {
    ConvProblem seen = problem;
    if (filter_grad_) seen.filter = ConvTensor::Packed(problem.filter.sizes, ChannelOrder::kLast);
    conv_ = PhasedConv(seen);
    tiling_.KeepDense();
    const std::int64_t width = conv_.source_channels;
    slab_ = SlabGroups();
    half_patch_ = slab_ == 0 && width <= kVecChannels / 2 && tiling_[3].stride % 2 == 0;
    half_tile_ = slab_ == 0 && !filter_grad_ && conv_.result_channels <= kVecChannels / 2;
    DescribeWindow();
  }

  ConvOffer Offer() {
    Shortlist<Design> shortlist;
    int family = 0;
    for (const WarpTile tile :
         filter_grad_ ? List<WarpTile>(kFilterGradTiles) : List<WarpTile>(kForwardTiles)) {
      for (const int team_threads : {128, 256, 512}) {
        for (int slices = 1; slices <= std::min(team_threads / kWarpThreads, 8); slices *= 2)
          ConsiderBoxes({tile, team_threads, slices}, ++family, shortlist);
      }
    }
    return shortlist.Offer(problem_.tuning,
                           "the filter does not fit in shared memory, or in the workspace limit",
                           [&](const Design& design, double cost) { return Build(design, cost); });
  }

 private:
  const ConvTensor& tiled() const { return TiledImage(problem_); }

  // The narrow groups that a slice joins, so that its channels are whole vectors on both sides.
  int SlabGroups() const {
    constexpr std::int64_t kMostChannels = 32;
    constexpr std::int64_t kMostColumns = 64;
    const std::int64_t sources = conv_.source_channels;
    const std::int64_t results = conv_.result_channels;
    if (conv_.groups == 1 || std::max(sources, results) > kMostChannels) return 0;
    if (sources == results && std::has_single_bit<std::uint64_t>(sources))
      return static_cast<int>(CeilDiv(2 * kVecChannels, sources));
    const std::int64_t groups = kVecChannels / std::gcd(std::gcd(sources, results), kVecChannels);
    const bool fits = groups * std::max(sources, results) <= kMostChannels &&
                      groups * results * Volume(tiling_.phases()) <= kMostColumns;
    return groups > 1 && groups <= conv_.groups && fits ? static_cast<int>(groups) : 0;
  }

  void DescribeWindow() {
    Params& p = base_;
    BoxDims window = {1, 1, 1, 1};
    for (int dim = 1; dim < kBoxDims; ++dim) {
      const TiledAxis& tiled_axis = tiling_[dim];
      const std::int64_t first = tiled_axis.offsets.front();
      const std::int64_t span = tiled_axis.offsets.back() - first;
      std::int64_t step = span == 0 ? 1 : 0;
      for (const std::int64_t offset : tiled_axis.offsets) step = std::gcd(step, offset - first);
      if (half_patch_ && dim == kBoxDims - 1) step = 2;
      window[dim] = span / step + 1;
      p.window_steps[dim] = static_cast<int>(step);
      p.cell_strides[dim] = static_cast<int>(tiled_axis.stride);
      const ConvAxis& axis = problem_.shape.axes[dim - 1];
      const std::int64_t scale = problem_.pass == ConvPass::kInputGrad ? -axis.stride : 1;
      p.axes[dim - 1] = {static_cast<int>(scale), static_cast<int>(first * scale + axis.padding),
                         Divisor(axis.dilation), static_cast<int>(axis.taps),
                         static_cast<int>(conv_.filter.spatial[dim - 1])};
    }
    p.window = BoxDivisor(window);
    p.slice_vecs = Divisor(CeilDiv(std::max(slab_, 1) * conv_.source_channels, kVecChannels));
    p.window_vecs = p.window.count * p.slice_vecs.value;
    p.slice_source_step = slab_ > 0 ? p.slice_vecs.value : 0;
    p.phases = BoxDivisor(tiling_.phases());
    p.phase_count = Divisor(p.phases.count);
    p.group_sources = Divisor(conv_.source_channels);
    p.group_results = Divisor(conv_.result_channels);
    p.sources = static_cast<int>(conv_.groups * conv_.source_channels);
    p.results = static_cast<int>(conv_.groups * conv_.result_channels);
    p.filter_group_stride = static_cast<int>(conv_.filter_group);
    p.filter_source_stride = static_cast<int>(conv_.filter.channel);
    p.filter_result_stride = static_cast<int>(conv_.filter.outer);
    p.filter_elements = static_cast<int>(problem_.filter.elements());
  }

  // Shares the channels out among jobs and slices. Returns false if the design does not suit them.
  bool AssignChannels(const Design& design, Params& p) const {
    const int halves = design.tile.columns * 2;
    const int phases = p.phases.count;
    p.warp_tile = design.tile;
    p.team_threads = design.team_threads;
    p.prefetches = conv_.groups * conv_.source_channels <= kVecChannels / 2 &&
                   conv_.source.spatial[2] > 0 && conv_.source.spatial[2] <= kVecChannels;
    if (design.tile.in_warpgroups &&
        (limits_.architecture != 90 || design.slices * 4 * kWarpThreads > design.team_threads))
      return false;
    p.slices = Divisor(design.slices);
    if (slab_ > 0) {
      const int slab_results = slab_ * p.group_results.value;
      p.slice_columns = slab_results / (kVecChannels / 2) * phases;
      p.bundle_sources = design.slices * slab_ * p.group_sources.value;
      p.bundle_results = p.block_results = design.slices * slab_results;
      if (p.slice_columns > halves || p.block_results >= 2 * std::max(p.results, slab_results))
        return false;
    } else {
      const int vec_halves = half_tile_ ? 1 : 2;
      const auto vecs = static_cast<int>(CeilDiv(conv_.result_channels, kVecChannels));
      const int room = design.slices * halves / (vec_halves * phases);
      if (room == 0 || (design.slices > 1 && room >= 2 * vecs)) return false;
      p.slice_columns = halves;
      p.bundle_sources = p.group_sources.value;
      p.bundle_results = p.group_results.value;
      p.block_results = static_cast<int>(EvenPart(vecs, room)) * kVecChannels;
    }
    p.blocks = Divisor(CeilDiv(p.bundle_results, p.block_results));
    p.jobs = Divisor(CeilDiv(p.results, p.bundle_results) * p.blocks.value);
    p.tasks = design.slices * static_cast<int>(CeilDiv(p.steps(), design.tile.rows));
    p.task_blocks =
        Divisor(filter_grad_ ? CeilDiv(p.tasks, design.team_threads / kWarpThreads) : 1);
    p.block_tasks = Divisor(CeilDiv(p.tasks, p.task_blocks.value));
    const std::int64_t weight_bytes = std::int64_t{design.slices} * p.slice_weight_bytes();
    return filter_grad_ ||
           (weight_bytes < limits_.shared_bytes_per_block &&
            weight_bytes * p.jobs.value <= static_cast<std::int64_t>(std::min<std::size_t>(
                                               kMaxPackedBytes, problem_.workspace_limit)));
  }

  std::int64_t MostCells(const Design& design) const {
    return filter_grad_
               ? 1024
               : design.team_threads / kWarpThreads / design.slices * design.tile.rows * 16;
  }

  // Lays out shared memory for the tiling's boxes, and returns its size.
  int AssignMemory(const Design& design, Params& p) const {
    const int tile_vecs = p.block_results / kVecChannels;
    const std::int64_t result_step = std::gcd(p.bundle_results, p.block_results);
    p.patch = SharedTile::Patch(tiling_, static_cast<int>(CeilDiv(p.bundle_sources, kVecChannels)),
                                half_patch_)
                  .Over(problem_.source(), problem_.dtype, p.bundle_sources);
    p.tile =
        SharedTile::Tile(tiling_, tile_vecs, half_tile_).Over(tiled(), problem_.dtype, result_step);
    p.residual = problem_.epilogue.has_residual
                     ? p.tile.Over(problem_.residual(), problem_.dtype, result_step)
                     : p.tile;
    p.cells = BoxDivisor(tiling_.extents());
    const auto after = [](int offset, std::int64_t bytes) {
      return static_cast<int>(RoundUp(offset + bytes, kVecBytes));
    };
    p.cell_table = filter_grad_ ? kVecBytes : design.slices * p.slice_weight_bytes();
    p.window_table =
        after(p.cell_table, 8 * (filter_grad_ ? RoundUp(p.cells.count, 16) : MostCells(design)));
    p.column_table = after(p.window_table,
                           8 * (filter_grad_ ? p.block_tasks.value * design.tile.rows : p.steps()));
    p.team_memory =
        after(p.column_table, filter_grad_ ? 0 : 48 * design.slices * design.tile.columns);
    p.team_bytes =
        filter_grad_ ? p.patch.bytes() + p.tile.bytes() : std::max(p.patch.bytes(), p.tile.bytes());
    const int totals = filter_grad_ ? p.block_tasks.value * design.tile.rows * 16 *
                                          (design.tile.columns * 8 + 1) * 4
                                    : 0;
    return std::max(p.team_memory + Params::kThreads / design.team_threads * p.team_bytes, totals);
  }

  std::int64_t BlocksAJob(const Params& p) const {
    const std::int64_t most =
        std::min<std::int64_t>(limits_.processors / (p.jobs.value * p.task_blocks.value),
                               filter_grad_ ? SplitK::MostParts(problem_) : INT32_MAX);
    return std::clamp<std::int64_t>(most, 1, tiling_.boxes());
  }

  // In a multiprocessor's cycles.
  double Cost(const Design& design, const Params& p) const {
    const auto [rows, columns, in_warpgroups] = design.tile;
    const int teams = Params::kThreads / design.team_threads;
    // Shared memory gives 128 bytes a cycle. A tile takes 1 cycle from a warpgroup, and 1.6 from a
    // warp.
    const double step =
        in_warpgroups ? rows * std::max(4 + columns / 2.0, 1.0 * columns)
                      : std::max(4.0 * rows + 2 * std::max(columns, 2) + 1, 1.6 * rows * columns);
    const std::int64_t steps =
        filter_grad_ ? CeilDiv(p.cells.count, 16) * p.block_tasks.value
                     : CeilDiv(p.cells.count, rows * 16) * design.slices * (p.steps() + 2);
    const double moving = (p.patch.MoveCost(p.sources) + p.tile.MoveCost(p.results)) / 32;
    const double box = (static_cast<double>(steps) * step + moving) * (1 + 0.5 / teams) +
                       2500.0 / teams + design.team_threads;
    // A warp's steps come one after another, however idle the rest is.
    const std::int64_t busy_warps =
        filter_grad_
            ? design.team_threads / kWarpThreads / p.block_tasks.value * p.block_tasks.value
            : CeilDiv(p.cells.count, rows * 16) * design.slices;
    const double latency =
        static_cast<double>(steps) / static_cast<double>(busy_warps * teams) * (30 + 4 * step);
    const std::int64_t boxes = CeilDiv(tiling_.boxes(), BlocksAJob(p));
    const auto waves =
        static_cast<double>(CeilDiv(p.jobs.value * p.task_blocks.value, limits_.processors));
    return waves * static_cast<double>(boxes + RoundUp(boxes, teams)) / 2 * (box + latency);
  }

  void ConsiderBoxes(Design design, int family, Shortlist<Design>& shortlist) {
    Params params = base_;
    if (!AssignChannels(design, params)) return;
    const std::int64_t most = MostCells(design);
    std::vector<BoxDims>& candidates = extents_[most];
    if (candidates.empty()) candidates = CandidateExtents(tiling_.cells(), most, 1);
    const std::int64_t least = std::min(most, Volume(tiling_.cells())) / (filter_grad_ ? 32 : 4);
    for (const BoxDims& extents : candidates) {
      if (Volume(extents) < least) continue;
      tiling_.SetExtents(design.extents = extents);
      if (AssignMemory(design, params) <= limits_.shared_bytes_per_block)
        shortlist.Consider(family, Cost(design, params), design);
    }
  }

  ConvOffer Build(const Design& design, double cost) {
    Params params = base_;
    tiling_.SetExtents(design.extents);
    AssignChannels(design, params);
    const int bytes = AssignMemory(design, params);
    params.boxes = BoxesOf(tiling_);
    const std::int64_t blocks = BlocksAJob(params);
    const Launch<Params> launch((filter_grad_ ? SmallFilterFilterGradFunction
                                              : SmallFilterFunction)(problem_.dtype, design.tile),
                                Grid(blocks * params.jobs.value * params.task_blocks.value),
                                Params::kThreads, bytes);
    const std::string name = StrCat(Join(design.extents, "x"), "/", design.tile.rows * 16, "x",
                                    design.tile.columns * 8, "x", design.slices, "/",
                                    design.team_threads, design.tile.in_warpgroups ? "/wgmma" : "");
    // A filter gradient's teams add their sums up at the end.
    const double cycles = 0.87 * cost + (filter_grad_ ? 20000 : 0);
    LaunchedKernel kernel(problem_, params, launch, cycles, name);
    if (filter_grad_) {
      kernel.ReduceParts(problem_, blocks);
    } else {
      const std::int64_t packed_bytes =
          std::int64_t{params.jobs.value} * design.slices * params.slice_weight_bytes();
      kernel.PackFilterWith(
          {PackWeightsFunction(), Grid(CeilDiv(packed_bytes / 2, kPackThreads)), kPackThreads},
          packed_bytes);
    }
    return !filter_grad_ && PadsWindows() ? WithNanRepair(problem_, kernel.Offer())
                                          : kernel.Offer();
  }

  // Whether an added zero of the weights meets an element of the source.
  bool PadsWindows() const {
    std::int64_t taps = 1;
    for (int dim = 1; dim < kBoxDims; ++dim) {
      std::int64_t of_all_phases = 0;
      for (const auto& phase : tiling_[dim].phases) of_all_phases += std::ssize(phase);
      taps *= of_all_phases;
    }
    return slab_ > 1 || base_.window_vecs % 2 != 0 ||
           std::int64_t{base_.window.count} * base_.phases.count * (half_patch_ ? 2 : 1) != taps;
  }

  const ConvProblem& problem_;
  bool filter_grad_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  PhasedConv conv_;
  Tiling tiling_;
  /// The groups of a slice; 0 if they are not narrow.
  int slab_ = 0;
  bool half_patch_;
  bool half_tile_;
  /// What no design changes.
  Params base_{};
  /// By the most cells that a box may have.
  std::map<std::int64_t, std::vector<BoxDims>> extents_;
};

// A filter gradient comes without its repair.
ConvOffer OfferInEitherOrder(const ConvProblem& problem, Context& context) {
  const ConvShape& shape = problem.shape;
  if (!IsHalf(problem.dtype)) return ConvOffer::Decline("it takes 16-bit floats");
  if (shape.groups == shape.in_channels && shape.groups == shape.out_channels)
    return ConvOffer::Decline("it is depthwise");
  if (const char* obstacle = SharedTileObstacle(problem)) return ConvOffer::Decline(obstacle);
  std::int64_t window = std::max(shape.group_in_channels(), shape.group_out_channels());
  for (const ConvAxis& axis : shape.axes)
    window = std::min<std::int64_t>(window * axis.window(), INT32_MAX);
  if (window > 1 << 20 || PhasedConv(problem).phases() > 64)
    return ConvOffer::Decline("a window is too large, or has too many phases");
  if (problem.pass == ConvPass::kFilterGrad) {
    if (SplitK::MostParts(problem) < 1)
      return ConvOffer::Decline("its sums do not fit in the workspace limit");
    // A warp has at least 16 columns, and as few as 8 window elements for each tap.
    if (shape.out_channels < std::min<std::int64_t>(16, shape.in_channels) && CanSwapImages(shape))
      return OfferWithSwappedImages(problem, context, OfferInEitherOrder);
  }
  return Planner(problem).Offer();
}

}  // namespace

// Swapped images pad the other factor, so the repair must see the problem as it was given.
ConvOffer OfferIgemmSmallFilter(const ConvProblem& problem, Context& context) {
  const ConvOffer offer = OfferInEitherOrder(problem, context);
  return problem.pass == ConvPass::kFilterGrad ? WithNanRepair(problem, offer) : offer;
}

}  // namespace phi::inline v1::gpu
