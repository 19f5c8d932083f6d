// The sliding fold, for channels-first rows that are not whole sectors. A block holds a band of the
// source and of the result in shared memory, and a thread has one column of a few planes.
#include "phi/kernels/gpu/separable/bands.cuh"
#include "phi/kernels/gpu/separable/sliding.cuh"

namespace phi::inline v1::gpu {
namespace {

using namespace sliding;

struct Plan {
  BandGrid grid;
  BandLayout source;
  BandLayout result;
  Divisor columns;
  double cycles;
};

struct Params {
  FoldOperands operands;
  Plan plan;
};

template <class T, class Fold, int kTaps>
__global__ void __launch_bounds__(kBandThreads, kBandBlocks)
    FoldPlanes(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  __shared__ RowStep steps[kWarpSize];
  const auto& [operands, plan] = params;
  const auto& [z_axis, y_axis, x_axis] = operands.problem.axes;
  const auto size = [](std::int64_t value) { return static_cast<int>(value); };
  const int source_width = size(x_axis.sources());
  const int width = plan.columns.value;
  const BandGrid::Corner corner = plan.grid.OwnCorner();
  const int planes = min(plan.grid.planes, size(operands.planes) - corner.plane);
  const int rows = min(plan.grid.rows, size(y_axis.results()) - corner.row);
  operands.PrefetchSource<T>();
  AwaitPriorKernels();
  const TapList<float> deep = operands.problem.ListOf<float>(operands.tables, 0, corner.slice);
  if (threadIdx.x < kWarpSize) ListSteps(operands, corner.row, rows, steps);
  __syncthreads();

  const int end = plan.source.is_one_run ? size(y_axis.sources()) : steps[rows - 1].end;
  const int top = plan.source.is_one_run ? 0 : min(steps[0].first, end);
  const Band<const T> source(plan.source,
                             static_cast<const T*>(operands.source) +
                                 (corner.plane * plan.source.plane_stride +
                                  (deep.first * size(y_axis.sources()) + top) * source_width),
                             planes, deep.count, (end - top) * source_width);
  const Band<T> result(plan.result,
                       static_cast<T*>(operands.result) +
                           (corner.plane * plan.result.plane_stride +
                            corner.slice * plan.result.slice_stride + corner.row * width),
                       planes, 1, rows * width);
  T* const sources = reinterpret_cast<T*>(shared);
  T* const results = sources + plan.source.size;
  source.Fetch(sources);
  AwaitCopies();
  __syncthreads();

  // Planes past the last are folded too, and not stored.
#pragma unroll 1
  for (int item = threadIdx.x; item < (planes + kPlanes - 1) / kPlanes * width;
       item += kBandThreads) {
    int group = item;
    const int x = plan.columns.Split(group);
    const ColumnTaps</*kIsDeep=*/false, kTaps> column(operands, deep, x);
    const T* const origin =
        sources + (source.PlaceOf(group * kPlanes) + column.first - top * source_width);
    T* to = results + (result.PlaceOf(group * kPlanes) + x);
    WalkDown<Totals<T, Fold, kPlanes>, /*kIsDeep=*/false, kTaps>(
        deep, steps, rows,
        [&](auto& totals, int /*z*/, int y, float weight) {
          column.AddTo(
              totals, weight,
              [from = origin + y * source_width, pitch = plan.source.plane_pitch](int tap) {
                Pack<T, kPlanes> values;
#pragma unroll
                for (int i = 0; i < kPlanes; ++i) values[i] = from[i * pitch + tap];
                return values;
              });
        },
        [&](const Pack<T, kPlanes>& totals) {
#pragma unroll
          for (int i = 0; i < kPlanes; ++i) to[i * plan.result.plane_pitch] = totals[i];
          to += width;
        });
  }
  __syncthreads();
  result.Store(results);
}

struct Kernels {
  template <class T, class Fold, int kTaps>
  static KernelFunction<Params> Of() {
    return FoldPlanes<T, Fold, kTaps>;
  }
};

int SharedBytes(const Plan& plan, DType dtype) {
  return (plan.source.size + plan.result.size) * SizeOf(dtype);
}

std::optional<Plan> PlanOf(const Separable& problem, std::int64_t taps, const DeviceLimits& limits,
                           std::int64_t planes, std::int64_t rows) {
  const auto& [z, y, x] = problem.axes;
  const std::int64_t source_rows = y.ReachOf(rows);
  const double elements = Times(planes, source_rows * x.sources() + rows * x.results());
  if (elements * SizeOf(problem.dtype) > BandBytes(limits)) return std::nullopt;
  Plan plan{
      BandGrid(problem, planes, rows),
      BandLayout(problem.dtype, planes, problem.source_pixels(), 1, 0, source_rows * x.sources()),
      BandLayout(problem.dtype, planes, problem.result_pixels(), 1, y.results() * x.results(),
                 rows * x.results()),
      Divisor(x.results())};
  if (SharedBytes(plan, problem.dtype) > BandBytes(limits)) return std::nullopt;
  // In instructions. A warp that waits for the others issues none, but it holds a place.
  const std::int64_t items = planes / kPlanes * x.results();
  const double threads = Times(RoundUp(items, kWarpSize) + RoundUp(items, kBandThreads)) / 2;
  const double column = 80 + Times(rows, 24 + 5 * taps) + Times(source_rows, 15, taps);
  plan.cycles = plan.grid.Cycles(limits, threads * column / 100 + elements / 12, 3000);
  return plan;
}

class PlanarFold final : public TabulatedKernel<float> {
 public:
  PlanarFold(const Separable& problem, std::int64_t taps, const Plan& plan)
      : TabulatedKernel(problem),
        plan_(plan),
        launch_(FunctionFor<Kernels>(problem, taps), Grid(plan.grid.blocks), kBandThreads,
                SharedBytes(plan, problem.dtype)) {}

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* /*mask*/) const override {
    launch_(context.stream(), {{problem_, workspace, source, result, nullptr, planes}, plan_});
  }

 private:
  Plan plan_;
  Launch<Params> launch_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakePlanarFold(const Separable& problem) {
  constexpr std::int64_t kSectorBytes = 32;
  const auto& [z, y, x] = problem.axes;
  // A band has all of its rows, whether or not a window does.
  const bool skips_rows = 2 * y.MeanTaps() * Times(y.results()) < Times(y.sources());
  if (problem.channels > 1 || problem.planes < kPlanes || problem.source_pixels() == 0 ||
      IsDeep(problem) || skips_rows || x.results() * SizeOf(problem.dtype) % kSectorBytes == 0)
    return nullptr;
  const std::int64_t taps = TapsOf(problem);
  if (taps == 0) return nullptr;
  const DeviceLimits limits = CurrentDeviceLimits();
  const std::optional<Plan> plan =
      BestBands(problem, kPlanes, kWarpSize, std::bind_front(PlanOf, problem, taps, limits));
  return plan ? std::make_unique<PlanarFold>(problem, taps, *plan) : nullptr;
}

}  // namespace phi::inline v1::gpu
