// The gradient of a max pooling with the channels first, as a scatter within shared memory.
//
// A block adds the gradient of each window over its band to the pixel that the window's mask names.
// Windows that are far enough apart not to overlap have one colour, and the colours take turns. So
// it needs no atomics, and unlike a gather it looks at each window once.
#include "phi/kernels/gpu/arch/lookahead.cuh"
#include "phi/kernels/gpu/separable/bands.cuh"
#include "phi/kernels/gpu/separable/kernels.h"
#include "phi/kernels/gpu/separable/window_cover.cuh"

namespace phi::inline v1::gpu {
namespace {

struct Plan {
  BandGrid grid;
  BandLayout grads;
  BandLayout masks;
  BandLayout result;
  WindowCover axes[kSeparableAxes];
  /// Down and across: the colours, and the most windows that a band has of each.
  int2 colours;
  Divisor down;
  Divisor across;
  double cycles;
};

struct Params {
  Plan plan;
  int planes;
  const void* grads;
  const std::int32_t* mask;
  void* result;
};

template <class T>
__global__ void __launch_bounds__(kBandThreads, kBandBlocks)
    RoutePlanes(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  const Plan& plan = params.plan;
  const auto& [z_axis, y_axis, x_axis] = plan.axes;
  const BandGrid::Corner corner = plan.grid.OwnCorner();
  const int planes = max(min(plan.grid.planes, params.planes - corner.plane), 0);
  const int pixels = min(plan.grid.rows, y_axis.pixels - corner.row) * x_axis.pixels;
  const int first_pixel = (corner.slice * y_axis.pixels + corner.row) * x_axis.pixels;
  const int2 deep = z_axis.WindowsOver(corner.slice, corner.slice);
  const int2 down =
      plan.grads.is_one_run
          ? int2{0, y_axis.windows - 1}
          : y_axis.WindowsOver(corner.row, min(corner.row + plan.grid.rows, y_axis.pixels) - 1);
  const int slices = deep.y - deep.x + 1;
  const int rows = down.y - down.x + 1;
  const int window =
      corner.plane * plan.grads.plane_stride + (deep.x * y_axis.windows + down.x) * x_axis.windows;
  const Band<const T> grad_band(plan.grads, static_cast<const T*>(params.grads) + window, planes,
                                slices, rows * x_axis.windows);
  const Band<const std::int32_t> mask_band(plan.masks, params.mask + window, planes, slices,
                                           rows * x_axis.windows);
  const Band<T> result(
      plan.result,
      static_cast<T*>(params.result) + (corner.plane * plan.result.plane_stride + first_pixel),
      planes, 1, pixels);
  auto* const sums = reinterpret_cast<float*>(shared);
  auto* const masks = reinterpret_cast<std::int32_t*>(sums + plan.result.size);
  T* const grads = reinterpret_cast<T*>(masks + plan.masks.size);
  const std::int64_t windows = std::int64_t{params.planes} * plan.grads.plane_stride;
  PrefetchAhead(params.mask, windows * sizeof(std::int32_t));
  PrefetchAhead(params.grads, windows * sizeof(T));
  AwaitPriorKernels();
  mask_band.Fetch(masks);
  grad_band.Fetch(grads);
  for (int i = threadIdx.x; i < plan.result.size / 4; i += kBandThreads)
    reinterpret_cast<float4*>(sums)[i] = {};
  AwaitCopies();
  __syncthreads();

  const int count = planes * plan.down.value * plan.across.value;
  const auto add_colour = [&](int slice, int first_row, int first_column) {
#pragma unroll 2
    for (int index = threadIdx.x; index < count; index += kBandThreads) {
      int plane = index;
      const int column = plan.across.Split(plane) * plan.colours.y + first_column;
      const int row = plan.down.Split(plane) * plan.colours.x + first_row;
      if (column >= x_axis.windows || row >= rows) continue;
      const int at = row * x_axis.windows + column;
      const unsigned pixel =
          static_cast<unsigned>(masks[mask_band.PlaceOf(plane, slice) + at]) - first_pixel;
      if (pixel < pixels)
        sums[result.PlaceOf(plane) + pixel] +=
            static_cast<float>(grads[grad_band.PlaceOf(plane, slice) + at]);
    }
    __syncthreads();
  };
#pragma unroll 1
  for (int slice = 0; slice < slices; ++slice) {
#pragma unroll 1
    for (int row = 0; row < plan.colours.x; ++row) {
#pragma unroll 1
      for (int column = 0; column < plan.colours.y; ++column) add_colour(slice, row, column);
    }
  }
  result.Store(sums);
}

std::int64_t ColoursOf(const AxisTaps& axis) { return std::min(axis.reach(), axis.sources()); }

int SharedBytes(const Plan& plan, DType dtype) {
  return (plan.result.size + plan.masks.size) * 4 + plan.grads.size * SizeOf(dtype);
}

std::optional<Plan> PlanOf(const Separable& problem, const DeviceLimits& limits,
                           std::int64_t planes, std::int64_t rows) {
  const auto& [z, y, x] = problem.axes;
  const std::int64_t window_rows = y.ReachOf(rows);
  const double windows = Times(planes, ColoursOf(z), window_rows, x.sources());
  const double pixels = Times(planes, rows, x.results());
  if (4 * (windows + pixels) > BandBytes(limits)) return std::nullopt;
  const auto of_windows = [&](DType dtype) {
    return BandLayout(dtype, planes, problem.source_pixels(), ColoursOf(problem.axes[0]),
                      problem.axes[1].sources() * problem.axes[2].sources(),
                      window_rows * problem.axes[2].sources());
  };
  Plan plan{BandGrid(problem, planes, rows),
            of_windows(problem.dtype),
            of_windows(DType::kInt32),
            BandLayout(problem.dtype, planes, problem.result_pixels(), 1, 0, rows * x.results()),
            {WindowCover::Of(z), WindowCover::Of(y), WindowCover::Of(x)},
            {static_cast<int>(ColoursOf(y)), static_cast<int>(ColoursOf(x))},
            Divisor(CeilDiv(window_rows, ColoursOf(y))),
            Divisor(CeilDiv(x.sources(), ColoursOf(x)))};
  if (SharedBytes(plan, problem.dtype) > BandBytes(limits)) return std::nullopt;
  const double turns = Times(ColoursOf(z), ColoursOf(y), ColoursOf(x));
  const double threads = Times(RoundUp(planes * plan.down.value * plan.across.value, kWarpSize));
  plan.cycles = plan.grid.Cycles(limits, turns * (threads / 3 + 30) + windows / 3 + pixels / 10,
                                 2500 + 200 * turns);
  return plan;
}

class PlanarRoute final : public PlanesKernel {
 public:
  PlanarRoute(const Plan& plan, DType dtype)
      : plan_(plan),
        launch_(WithNarrowFloatType(
                    dtype, []<class T>(T) { return KernelFunction<Params>{RoutePlanes<T>}; }),
                Grid(plan.grid.blocks), kBandThreads, SharedBytes(plan, dtype)) {}

  std::int64_t workspace_bytes() const override { return 0; }
  void Prepare(Context& /*context*/, void* /*workspace*/) const override {}

  void Run(Context& context, void* /*workspace*/, std::int64_t planes, const void* source,
           void* result, std::int32_t* mask) const override {
    launch_(context.stream(), {plan_, static_cast<int>(planes), source, mask, result});
  }

 private:
  Plan plan_;
  Launch<Params> launch_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakePlanarRoute(const Separable& problem) {
  constexpr double kMostColours = 81;
  const auto& [z, y, x] = problem.axes;
  if (problem.channels > 1 || problem.dtype == DType::kFloat64 || problem.source_pixels() == 0 ||
      Times(ColoursOf(z), ColoursOf(y), ColoursOf(x)) > kMostColours ||
      Times(problem.planes, std::max(problem.source_pixels(), problem.result_pixels())) >
          INT32_MAX / 2)
    return nullptr;
  const std::optional<Plan> plan =
      BestBands(problem, 1, y.results(), std::bind_front(PlanOf, problem, CurrentDeviceLimits()));
  return plan ? std::make_unique<PlanarRoute>(*plan, problem.dtype) : nullptr;
}

}  // namespace phi::inline v1::gpu
