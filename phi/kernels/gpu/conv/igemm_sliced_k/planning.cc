// Chooses the tile and the cluster of the sliced-K implicit GEMM, by an estimate of its time.
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/estimate.h"
#include "phi/kernels/gpu/conv/igemm_sliced_k/kernel.h"
#include "phi/kernels/gpu/conv/shortlist.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {
namespace sliced_k {
namespace {

/// CUDA's limit on a grid's second and third dims.
constexpr std::int64_t kMaxGridSide = 65535;

dim3 GridOf(const Params& params, std::int64_t groups) {
  return {static_cast<unsigned>(CeilDiv(params.channels, params.tile_channels))
              << params.cluster_log2,
          static_cast<unsigned>(CeilDiv(params.pixels, params.tile_pixels)),
          static_cast<unsigned>(groups)};
}

class SlicedKKernel final : public ConvKernel {
 public:
  SlicedKKernel(const ConvProblem& problem, const Params& params) : params_(params) {
    const auto launch_with = [&](bool source_has_vecs, bool filter_has_vecs) {
      return Launch<Params>(FunctionOf(problem.dtype, source_has_vecs, filter_has_vecs),
                            GridOf(params, problem.shape.groups), kWarps * kWarpSize, kSharedBytes,
                            1 << params.cluster_log2);
    };
    aligned_ = launch_with(params.source.has_vecs, params.filter.has_vecs);
    misaligned_ = launch_with(false, false);
  }

  void Run(const ConvArgs& args) const override {
    Params params = params_;
    // Whether the pointer is as aligned as the operand was planned for.
    const auto bind = [](Operand& operand, const void* data) {
      operand.data = const_cast<void*>(data);
      const bool had_vecs = operand.has_vecs;
      operand.has_vecs &= IsAligned(data, kVecBytes);
      return operand.has_vecs == had_vecs;
    };
    const bool source_fits = bind(params.source, args.source());
    const bool filter_fits = bind(params.filter, args.filter);
    bind(params.result, args.result);
    bind(params.residual, args.residual);
    params.epilogue = args.Bind(params.epilogue);
    (source_fits && filter_fits ? aligned_ : misaligned_)(args.context.stream(), params);
  }

  std::string variant() const override {
    return StrCat(params_.tile_pixels, "x", params_.tile_channels, "/", 1 << params_.cluster_log2);
  }

 private:
  Params params_;
  Launch<Params> aligned_;
  Launch<Params> misaligned_;
};

// The stride from each pixel of a batch item to the next, if there is one.
std::optional<std::int64_t> PixelStride(const ConvTensor& image) {
  std::int64_t stride = 0;
  std::int64_t pixels = 1;
  for (int dim = kConvAxes - 1; dim >= 0; pixels *= image.sizes.spatial[dim--]) {
    if (image.sizes.spatial[dim] == 1) continue;
    if (pixels == 1) stride = image.strides.spatial[dim];
    if (image.strides.spatial[dim] != stride * pixels) return std::nullopt;
  }
  return stride;
}

// Runs go along `tensor`'s channels, of which a group has so many.
Operand OperandOf(const ConvTensor& tensor, std::int64_t channels, std::int64_t group_stride) {
  const auto& [sizes, strides] = tensor;
  std::int64_t starts = channels | group_stride | (sizes.outer > 1 ? strides.outer : 0);
  for (int dim = 0; dim < kConvAxes; ++dim)
    starts |= sizes.spatial[dim] > 1 ? strides.spatial[dim] : 0;
  return {.outer = static_cast<int>(strides.outer),
          .group = static_cast<int>(group_stride),
          .channel = static_cast<int>(strides.channel),
          .pixel = static_cast<int>(PixelStride(tensor).value_or(0)),
          .has_vecs = strides.channel == 1 && starts % kRun == 0};
}

// All but the tile. An input gradient walks its taps backwards, and swaps the filter's channels.
Params ParamsOf(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  const bool is_forward = problem.pass == ConvPass::kForward;
  const ConvTensor& source = problem.source();
  const ConvTensor& result = problem.result();
  const std::int64_t source_channels = source.sizes.channel / shape.groups;
  const std::int64_t channels = result.sizes.channel / shape.groups;
  const auto image = [](const ConvTensor& tensor, std::int64_t count) {
    return OperandOf(tensor, count, count * tensor.strides.channel);
  };
  ConvTensor filter = problem.filter;
  const std::int64_t filter_group = shape.group_out_channels() * filter.strides.outer;
  if (!is_forward) {
    std::swap(filter.sizes.outer, filter.sizes.channel);
    std::swap(filter.strides.outer, filter.strides.channel);
  }
  const std::int64_t tap_runs = CeilDiv(source_channels, kRun);
  Params params{.source = image(source, source_channels),
                .filter = OperandOf(filter, source_channels, shape.groups > 1 ? filter_group : 0),
                .result = image(result, channels),
                .residual = image(problem.residual(), channels),
                .epilogue = problem.epilogue,
                .pixels = static_cast<int>(shape.batch * result.sizes.pixels()),
                .channels = static_cast<int>(channels),
                .item_pixels = Divisor(result.sizes.pixels()),
                .source_channels = static_cast<int>(source_channels),
                .tap_runs = Divisor(tap_runs),
                .window_runs = static_cast<int>(tap_runs * shape.taps())};
  for (int dim = 0, bit = 0; dim < kConvAxes; bit += params.axes[dim++].taps.value) {
    const ConvAxis& axis = shape.axes[dim];
    const int sign = is_forward ? 1 : -1;
    params.axes[dim] = {.positions = Divisor(result.sizes.spatial[dim]),
                        .taps = Divisor(axis.taps),
                        .stride = static_cast<int>(axis.stride),
                        .dilation = sign * static_cast<int>(axis.dilation),
                        .origin = -sign * static_cast<int>(axis.padding),
                        .size = static_cast<int>(source.sizes.spatial[dim]),
                        .source_stride = static_cast<int>(source.strides.spatial[dim]),
                        .filter_stride = static_cast<int>(filter.strides.spatial[dim]),
                        .first_bit = bit};
  }
  return params;
}

int SquaresLog2(int size) { return std::bit_width<unsigned>(CeilDiv(size, kSquare) - 1); }

// With even tiles of at most so many pixels and channels.
Params Tiled(Params params, int pixels, int channels, int cluster) {
  params.tile_pixels = static_cast<int>(EvenPart(params.pixels, pixels));
  params.tile_channels =
      static_cast<int>(EvenPart(CeilDiv(params.channels, kRun), channels / kRun)) * kRun;
  params.across_log2 = SquaresLog2(params.tile_channels);
  params.squares_log2 = params.across_log2 + SquaresLog2(params.tile_pixels);
  params.cluster_log2 = std::countr_zero<unsigned>(cluster);
  const std::int64_t steps = CeilDiv(params.window_runs, kStepRuns * cluster);
  const std::int64_t slice_steps = CeilDiv(steps, kWarps >> params.squares_log2);
  params.slices = static_cast<int>(CeilDiv(steps, slice_steps));
  params.slice_runs = static_cast<int>(slice_steps) * kStepRuns;
  return params;
}

// A multiprocessor is bound by its blocks' loads and instructions, or by how long a wave takes
// alone.
double Cycles(const Params& params, std::int64_t groups, int processors) {
  constexpr double kStepLatency = 720;
  constexpr double kGatherLatency = 600;
  constexpr double kClusterLatency = 600;
  constexpr double kTurnLatency = 550;
  constexpr double kBlockCycles = 1250;
  const int cluster = 1 << params.cluster_log2;
  const int squares = 1 << params.squares_log2;
  const int gathers = !params.source.has_vecs + !params.filter.has_vecs;
  const int steps = params.slice_runs / kStepRuns;
  const double area = Times(params.tile_pixels, params.tile_channels);
  // The first-level cache looks up a line in each cycle. Neighbours share the lines of a gather.
  const auto lookups = [&](const Operand& operand, int neighbour_stride) {
    const double fill = Times(params.source_channels) / Times(params.tap_runs.value, kRun);
    return operand.has_vecs ? 1 : fill * (neighbour_stride == 1 ? 4.9 : 9.5);
  };
  const double l1 =
      (params.tile_pixels << params.across_log2) * lookups(params.source, params.source.pixel) +
      params.tile_channels * (squares >> params.across_log2) *
          lookups(params.filter, params.filter.outer);
  const double l2 = 1.25 * (params.tile_pixels + params.tile_channels);
  // Threads that store single elements share sectors only if the pixels are side by side.
  const double scatter = params.result.has_vecs ? 0 : params.result.pixel == 1 ? 0.1 : 1;
  const double work =
      steps * params.slices * Overlapped(Overlapped(l1, l2), squares * (55.0 + 15 * gathers)) +
      kBlockCycles + scatter * area / cluster;
  const double alone = steps * (kStepLatency + gathers * kGatherLatency) +
                       (cluster > 1 ? kClusterLatency + 0.33 * area : 0) +
                       kTurnLatency * Times(CeilDiv(squares * kSquareStrips, cluster * kWarps));
  const dim3 grid = GridOf(params, groups);
  const double each =
      std::ceil(Times(grid.x, grid.y, grid.z) / ProcessorsForClusters(processors, cluster));
  return Overlapped(each * work, std::ceil(each / kResidentBlocks) * alone);
}

bool CanShare(const Params& params, int cluster) {
  const int squares = 1 << params.squares_log2;
  return squares <= kMaxSharedSquares && cluster <= squares * kSquareStrips &&
         cluster * kStepRuns <= params.window_runs;
}

// Each side of a tile is a power of two, up to the first that covers the result.
Shortlist<Params> ListTiles(const Params& whole, std::int64_t groups, int most_cluster) {
  const int processors = CurrentDeviceLimits().processors;
  const auto longest = [](int size) {
    return static_cast<int>(std::bit_ceil<unsigned>(std::clamp(size, kRun, kWarps * kSquare)));
  };
  Shortlist<Params> shortlist;
  int family = 0;
  for (int pixels = kRun; pixels <= longest(whole.pixels); pixels *= 2) {
    for (int channels = kRun; channels <= longest(whole.channels); channels *= 2) {
      if (CeilDiv(pixels, kSquare) * CeilDiv(channels, kSquare) > kWarps) break;
      for (int cluster = 1; cluster <= most_cluster; cluster *= 2) {
        const Params params = Tiled(whole, pixels, channels, cluster);
        if ((cluster == 1 || CanShare(params, cluster)) && GridOf(params, 1).y <= kMaxGridSide &&
            params.slice_runs <= kLongestTensorSum / kRun)
          shortlist.Consider(++family, Cycles(params, groups, processors), params);
      }
    }
  }
  return shortlist;
}

// Its rows come from memory at half the speed, and for each tap if those lie inside the channels.
double FilterSeconds(const ConvProblem& problem, const Operand& filter) {
  const int reads = filter.outer == 1 ? 1 : std::clamp(filter.channel / 2, 1, 8);
  return Times(2, reads, problem.filter.elements(), SizeOf(problem.dtype)) /
         Speeds::Current().bytes_per_second;
}

const char* Obstacle(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  if (!IsHalf(problem.dtype)) return "it takes 16-bit floats";
  if (problem.pass == ConvPass::kFilterGrad) return "it computes no filter gradient";
  if (CurrentDeviceLimits().shared_bytes_per_block < kSharedBytes)
    return "the GPU has too little shared memory";
  if (const char* obstacle = SharedTileObstacle(problem)) return obstacle;
  if (DepthwiseObstacle(problem) == nullptr && shape.groups > 1) return "it is depthwise";
  std::int64_t axis_taps = 0;
  for (const ConvAxis& axis : shape.axes) {
    if (problem.pass == ConvPass::kInputGrad && axis.stride > 1)
      return "it takes an input gradient with no stride";
    axis_taps += axis.taps;
  }
  if (axis_taps > kMaxAxisTaps) return "the filter is too large";
  if (!PixelStride(problem.result()) || !PixelStride(problem.residual()))
    return "the pixels of its result and its residual must be evenly spaced";
  if (shape.groups > kMaxGridSide) return "there are too many groups";
  if (std::max(problem.result().elements(), problem.filter.elements()) > INT32_MAX / 2)
    return "a tensor is too large for 32-bit indices";
  return nullptr;
}

ConvOffer Offer(const ConvProblem& problem) {
  if (const char* obstacle = Obstacle(problem)) return ConvOffer::Decline(obstacle);
  const bool has_clusters =
      HasClusters(reinterpret_cast<const void*>(FunctionOf(problem.dtype, false, false)));
  return ListTiles(ParamsOf(problem), problem.shape.groups, has_clusters ? kMaxCluster : 1)
      .Offer(problem.tuning, "its grid or its sums are too large",
             [&](const Params& params, double cycles) {
               return ConvOffer::Accept(
                   std::make_shared<SlicedKKernel>(problem, params),
                   {Overlapped(SecondsOf(problem, cycles), FilterSeconds(problem, params.filter))});
             });
}

}  // namespace
}  // namespace sliced_k

ConvOffer OfferIgemmSlicedK(const ConvProblem& problem, Context& /*context*/) {
  return sliced_k::Offer(problem);
}

}  // namespace phi::inline v1::gpu
