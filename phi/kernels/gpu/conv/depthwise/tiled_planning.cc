// Chooses the boxes and threads of the tiled depthwise kernel, by an estimate of its cycles.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/depthwise/tiled.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/shortlist.h"
#include "phi/kernels/gpu/conv/split_k.h"

namespace phi::inline v1::gpu {
namespace {

using Params = DepthwiseParams;
constexpr int kQuad = Params::kQuad;
/// Summed over the threads of a multiprocessor.
constexpr double kInstructionsPerCycle = 115;

struct Design {
  BoxDims extents;
  int vecs;
  int threads;
};

class Planner {
 public:
  explicit Planner(const ConvProblem& problem)
      : problem_(problem), tiling_(problem), filter_grad_(problem.pass == ConvPass::kFilterGrad) {
    tiling_.KeepDense();
    const std::int64_t width = tiling_[3].cells();
    run_ = RoundUp(width, 7) < RoundUp(width, 8) ? 7 : 8;
    // A large stride leaves a patch so few cells that long runs would idle most threads.
    if (!filter_grad_ && tiling_[2].stride * tiling_[3].stride >= 16) run_ = 2;
    ListRows();
  }

  ConvOffer Offer() {
    if (rows_.size() > Params::kMaxRows) return ConvOffer::Decline("the filter has too many rows");
    const std::int64_t all_vecs = CeilDiv(problem_.shape.in_channels, VecChannels());
    Shortlist<Design> shortlist;
    for (const BoxDims& extents : CandidateExtents(tiling_.cells(), 4096, run_)) {
      tiling_.SetExtents(extents);
      for (int vecs = 1; vecs <= std::min<std::int64_t>(all_vecs, 10); ++vecs) {
        if (vecs != EvenPart(all_vecs, vecs)) continue;
        if (!Consider(vecs, shortlist)) break;
      }
    }
    return shortlist.Offer(problem_.tuning, "a window does not fit in shared memory",
                           [&](const Design& design, double cost) { return Build(design, cost); });
  }

 private:
  struct Row {
    /// Its first tap's position in the patch.
    IntDims at;
    std::int64_t first_tap;
    int taps;
  };

  int VecChannels() const { return kVecBytes / SizeOf(problem_.dtype); }
  int Quads(int vecs) const { return vecs * VecChannels() / kQuad; }
  std::int64_t Jobs(int vecs) const {
    return CeilDiv(problem_.shape.in_channels, vecs * VecChannels());
  }
  std::int64_t Runs() const { return Volume(tiling_.extents()) / run_; }
  SharedTile PatchOf(int vecs) const {
    return SharedTile::Patch(tiling_, vecs).Over(problem_.source(), problem_.dtype, VecChannels());
  }
  SharedTile TileOf(int vecs, const ConvTensor& tensor) const {
    return SharedTile::Tile(tiling_, vecs).Over(tensor, problem_.dtype, VecChannels());
  }
  const ConvTensor& tiled() const { return TiledImage(problem_); }

  void ListRows() {
    const auto& filter = problem_.filter.sizes.spatial;
    const auto index = [&](int dim, const TiledAxis::Tap& tap) {
      return static_cast<int>(tiling_[dim].PatchIndex(tap.offset));
    };
    ForEachIndex(tiling_.phases(), [&](const BoxDims& phase) {
      phase_rows_.push_back(static_cast<std::int16_t>(rows_.size()));
      for (const auto& row : tiling_[3].TapRows(phase[3], Params::kMaxRowTaps)) {
        if (row.size() > 1) tap_step_ = static_cast<int>(row[1].index - row[0].index);
        longest_row_ = std::max(longest_row_, static_cast<int>(row.size()));
        for (const TiledAxis::Tap& z : tiling_[1].phases[phase[1]]) {
          for (const TiledAxis::Tap& y : tiling_[2].phases[phase[2]])
            rows_.push_back({{0, index(1, z), index(2, y), index(3, row[0])},
                             (z.index * filter[1] + y.index) * filter[2] + row[0].index,
                             static_cast<int>(row.size())});
        }
      }
    });
    phase_rows_.push_back(static_cast<std::int16_t>(rows_.size()));
  }

  int SharedBytes(const SharedTile& patch, const SharedTile& tile, int threads) const {
    const int regions = patch.bytes() + tile.bytes();
    if (filter_grad_)
      return std::max(regions + Params::kMaxRowTaps * kVecBytes,
                      threads * longest_row_ * kVecBytes);
    return regions + Quads(patch.vecs.value) * ((static_cast<int>(problem_.shape.taps()) + 1) | 1) *
                         kVecBytes;
  }

  // The instructions of one box's arithmetic, summed over threads.
  double ComputeCost(int vecs, int threads) const {
    const double per_input = problem_.dtype == DType::kFloat32 ? 1.5 : 1 + kQuad;
    const auto row_cost = [&](int taps) {
      return taps * (run_ * kQuad + 2) + (run_ + taps - 1) * per_input + 12;
    };
    if (filter_grad_) {
      const std::int64_t workers = threads / (Quads(vecs) * std::ssize(rows_));
      return threads * static_cast<double>(CeilDiv(Runs(), workers)) *
             (row_cost(longest_row_) + run_ * per_input + 16);
    }
    double cost = 0;
    for (const Row& row : rows_) cost += row_cost(row.taps);
    const std::int64_t phases = Volume(tiling_.phases());
    const std::int64_t items = Quads(vecs) * Runs() * phases;
    // A warp that waits for the others costs no instructions, but it holds a place.
    const auto slots = static_cast<double>(RoundUp(items, 32) + RoundUp(items, threads)) / 2;
    return slots * (cost / static_cast<double>(phases) + 110) +
           25.0 * Quads(vecs) * kQuad * static_cast<double>(problem_.shape.taps());
  }

  // Returns whether the box fits with so many vectors.
  bool Consider(int vecs, Shortlist<Design>& shortlist) const {
    const SharedTile patch = PatchOf(vecs);
    const SharedTile tile = TileOf(vecs, tiled());
    const auto boxes = static_cast<double>(tiling_.boxes() * Jobs(vecs));
    for (const int threads : {Params::kMaxThreads, Params::kMaxThreads / 2}) {
      const int bytes = SharedBytes(patch, tile, threads);
      if (bytes > limits_.shared_bytes_per_block || boxes > INT32_MAX ||
          (filter_grad_ && Quads(vecs) * std::ssize(rows_) > threads))
        return threads < Params::kMaxThreads;
      const int resident = std::min(limits_.shared_bytes_per_processor / (bytes + 1024),
                                    (filter_grad_ ? 2 : 3) * Params::kMaxThreads / threads);
      // Blocks hide one another's waits for memory.
      const double stalls = 1 + 1.0 / resident + 192.0 / (resident * threads);
      const double box_cost = patch.MoveCost(problem_.shape.in_channels) +
                              tile.MoveCost(problem_.shape.in_channels) +
                              ComputeCost(vecs, threads) + 250.0 * threads + 20000;
      const double rounds = std::ceil(boxes / limits_.processors) + resident / 3.0;
      shortlist.Consider((resident * 2 + threads / Params::kMaxThreads) * 2 + (vecs >= 4 ? 1 : 0),
                         rounds * box_cost * stalls, {tiling_.extents(), vecs, threads});
    }
    return true;
  }

  Params ParamsOf(int vecs) const {
    const BoxDims extents = tiling_.extents();
    BoxDims taps = PixelDims(problem_.filter.sizes);
    taps[0] = 1;
    Params params{.boxes = BoxesOf(tiling_),
                  .jobs = Divisor(Jobs(vecs)),
                  .quads = Divisor(Quads(vecs)),
                  .channels = static_cast<int>(problem_.shape.in_channels),
                  .runs = BoxDivisor({extents[0], extents[1], extents[3] / run_, extents[2]}),
                  .run_count = Divisor(Runs()),
                  .phases = BoxDivisor(tiling_.phases()),
                  .taps = BoxDivisor(taps),
                  .tap_count = Divisor(Volume(taps)),
                  .filter_strides = ToInts(PixelDims(problem_.filter.strides)),
                  .tap_step = tap_step_,
                  .longest_row = longest_row_,
                  .row_count = Divisor(std::max<std::int64_t>(std::ssize(rows_), 1))};
    params.patch = PatchOf(vecs);
    params.tile = TileOf(vecs, tiled());
    params.residual = TileOf(vecs, filter_grad_ ? tiled() : problem_.residual());
    for (int dim = 0; dim < kBoxDims; ++dim) {
      params.patch_steps[dim] = static_cast<int>(tiling_[dim].stride) * params.patch.pitches[dim];
      params.tile_steps[dim] = static_cast<int>(tiling_[dim].period) * params.tile.pitches[dim];
    }
    std::ranges::copy(phase_rows_, params.phase_rows.begin());
    std::ranges::transform(rows_, params.rows.begin(), [&](const Row& row) {
      return Params::TapRow{static_cast<std::int16_t>(params.patch.Offset(row.at, 0) / kVecBytes),
                            static_cast<std::int16_t>(row.first_tap),
                            static_cast<std::int16_t>(row.taps)};
    });
    return params;
  }

  ConvOffer Build(const Design& design, double cost) {
    tiling_.SetExtents(design.extents);
    const Params params = ParamsOf(design.vecs);
    const KernelFunction<Params> function = DepthwiseFunction(problem_.dtype, run_, filter_grad_);
    const int bytes = SharedBytes(params.patch, params.tile, design.threads);
    std::int64_t blocks_a_job = params.boxes.count;
    if (filter_grad_) {
      const int resident =
          limits_.processors *
          ResidentBlocks(reinterpret_cast<const void*>(function), design.threads, bytes);
      const std::int64_t most =
          std::clamp<std::int64_t>(resident / params.jobs.value, 1, SplitK::MostParts(problem_));
      blocks_a_job = EvenPart(params.boxes.count, most);
    }
    LaunchedKernel kernel(
        problem_, params,
        Launch<Params>(function, Grid(blocks_a_job * params.jobs.value), design.threads, bytes),
        cost / kInstructionsPerCycle,
        StrCat(Join(design.extents, "x"), "x", design.vecs * VecChannels(), "/", design.threads));
    if (!filter_grad_) return kernel.Offer();
    kernel.ReduceParts(problem_, blocks_a_job);
    return WithNanRepair(problem_, kernel.Offer());  // It pads the output gradient with zeros.
  }

  const ConvProblem& problem_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  Tiling tiling_;
  bool filter_grad_;
  int run_;
  std::vector<Row> rows_;
  std::vector<std::int16_t> phase_rows_;
  int tap_step_ = 1;
  int longest_row_ = 1;
};

}  // namespace

const char* DepthwiseObstacle(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  if (shape.groups != shape.in_channels || shape.groups != shape.out_channels)
    return "a group has more than one channel";
  if (problem.pass == ConvPass::kFilterGrad && SplitK::MostParts(problem) < 1)
    return "its sums do not fit in the workspace limit";
  return SharedTileObstacle(problem);
}

ConvOffer OfferDepthwiseTiled(const ConvProblem& problem, Context& /*context*/) {
  if (const char* obstacle = DepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (PhasedConv(problem).phases() > Params::kMaxPhases ||
      problem.shape.taps() > Params::kMaxRows * Params::kMaxRowTaps)
    return ConvOffer::Decline("there are too many phases or taps");
  return Planner(problem).Offer();
}

}  // namespace phi::inline v1::gpu
