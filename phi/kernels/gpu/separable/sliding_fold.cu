// Pooling, resampling and their gradients where neighbouring rows share small windows.
//
// A thread walks down one column of the result. It folds each row of the source once, along the
// depth and the width, and keeps the last few of those in registers for the fold down the height.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/separable/fold.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kMaxTaps = 5;
/// The rows of a band, and how far ahead of the walk the source is fetched to L2.
constexpr int kMaxRows = 12;
constexpr int kRowsAhead = 2;
constexpr int kPlanes = 4;

struct Params {
  FoldOperands operands;
  /// A thread's index is its channels, its column, its slice and its planes, in these radices. A
  /// block lies in one band of rows, so that its threads step together.
  Divisor radices[3];
  Divisor bands;
  int rows;
  /// In bytes: between the rows of the source and of the result, and between a row's taps.
  std::int64_t source_pitch;
  std::int64_t pitch;
  std::int64_t tap_pitch;
};

/// What a row of the result takes: the source's rows that enter the window, and a weight for each
/// that is then in it, from the newest. A bit of `taps` says whether that one counts.
struct alignas(kVecBytes) RowStep {
  int first;
  int end;
  unsigned taps;
  float weights[kMaxTaps];
};

__device__ __forceinline__ void ListSteps(const Params& params, int first_row, int rows,
                                          RowStep* steps) {
  const FoldOperands& operands = params.operands;
  const int lane = threadIdx.x;
  const TapList<float> down =
      operands.problem.ListOf<float>(operands.tables, 1, first_row + min(lane, rows - 1));
  // Taps of weight 0 are left out, so a later row's taps may start or end earlier.
  RowStep step = {.first = down.count > 0 ? down.first : INT32_MAX, .end = down.first + down.count};
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    step.first = min(step.first, __shfl_down_sync(~0U, step.first, distance));
    step.end = max(step.end, __shfl_up_sync(~0U, step.end, distance));
  }
  const int before = __shfl_up_sync(~0U, step.end, 1);
  step.first = max(step.first, lane > 0 ? before : 0);
#pragma unroll
  for (int age = 0; age < kMaxTaps; ++age) {
    const int tap = step.end - 1 - age - down.first;
    if (tap < 0 || tap >= down.count) continue;
    step.taps |= 1U << age;
    step.weights[age] = down[tap].weight;
  }
  steps[lane] = step;
}

/// Points at a thread's elements of one pixel: a vector of channels, or else one in each of a few
/// planes.
template <class T, bool kIsVector>
struct Cursor {
  static constexpr int kWidth = kIsVector ? kVecBytes / sizeof(T) : kPlanes;
  static constexpr int kStarts = kIsVector ? 1 : kPlanes;
  using Raw = Pack<Word<kWidth / kStarts * sizeof(T)>, kStarts>;
  using Values = Pack<float, kWidth>;

  /// Planes past the last repeat it.
  __device__ __forceinline__ static Cursor At(const void* tensor, int plane, int planes,
                                              int plane_size, int offset) {
    Cursor cursor;
#pragma unroll
    for (int i = 0; i < kStarts; ++i)
      cursor.places[i] = static_cast<T*>(const_cast<void*>(tensor)) +
                         (min(plane * kStarts + i, planes - 1) * plane_size + offset);
    return cursor;
  }

  __device__ __forceinline__ Cursor After(std::int64_t bytes) const {
    Cursor cursor = *this;
#pragma unroll
    for (T*& place : cursor.places) StepBy(place, bytes);
    return cursor;
  }

  __device__ __forceinline__ void Prefetch() const {
#pragma unroll
    for (const T* place : places) PrefetchToL2(place);
  }

  __device__ __forceinline__ Raw Fetch(int offset) const {
    Raw raw;
#pragma unroll
    for (int i = 0; i < kStarts; ++i)
      raw[i] = LoadPack<std::decay_t<decltype(raw[i])>>(places[i] + offset);
    return raw;
  }

  __device__ __forceinline__ static Values Decode(const Raw& raw) {
    if constexpr (kIsVector) {
      return Widen(BitCast<Pack<T, kWidth>>(raw));
    } else {
      Values values;
#pragma unroll
      for (int i = 0; i < kPlanes; ++i) values[i] = static_cast<float>(BitCast<T>(raw[i]));
      return values;
    }
  }

  __device__ __forceinline__ void Store(const Values& values) const {
    const auto parts = BitCast<Pack<Pack<T, kWidth / kStarts>, kStarts>>(Narrow<T>(values));
#pragma unroll
    for (int i = 0; i < kStarts; ++i) StorePack(places[i], parts[i]);
  }

  T* places[kStarts];
};

template <class T, class Fold, bool kIsVector, bool kIsDeep, int kTaps>
__global__ void __launch_bounds__(kThreads, kTaps > 3 ? 5
                                            : kIsDeep ? 7
                                                      : 8)
    FoldSliding(const __grid_constant__ Params params) {
  using Own = Cursor<T, kIsVector>;
  using Values = typename Own::Values;
  __shared__ RowStep steps[kWarpSize];
  const FoldOperands& operands = params.operands;
  const Separable& problem = operands.problem;
  const auto size = [](std::int64_t value) { return static_cast<int>(value); };
  const int channels = size(problem.channels);
  const int planes = size(operands.planes);
  const int height = size(problem.axes[1].results());
  int plane = blockIdx.x;
  const int first_row = params.bands.Split(plane) * params.rows;
  const int rows = min(params.rows, height - first_row);
  plane = plane * kThreads + threadIdx.x;
  const int channel = params.radices[0].Split(plane) * Own::kWidth;
  const int column = params.radices[1].Split(plane);
  const int slice = params.radices[2].Split(plane);
  AwaitPriorKernels();
  const TapList<float> deep = problem.ListOf<float>(operands.tables, 0, slice);
  TapList<float> across = problem.ListOf<float>(operands.tables, 2, column);
  // Unless it is deep, a result has one slice of the source at most.
  const Tap<float> only = !kIsDeep && deep.count > 0 ? deep[0] : Tap<float>{0, 1};
  if (deep.count == 0) across.count = 0;
  if (threadIdx.x < kWarpSize) ListSteps(params, first_row, rows, steps);
  float weights[kTaps];
#pragma unroll
  for (int x = 0; x < kTaps; ++x)
    weights[x] = x < across.count ? across[x].weight * only.weight : 0;
  __syncthreads();
  if (plane * Own::kStarts >= planes) return;

  const Own source = Own::At(
      operands.source, plane, planes, size(problem.source_pixels()) * channels,
      (only.source * size(problem.axes[1].sources() * problem.axes[2].sources()) + across.first) *
              channels +
          channel);
  Own result =
      Own::At(operands.result, plane, planes, size(problem.result_pixels()) * channels,
              ((slice * height + first_row) * size(problem.axes[2].results()) + column) * channels +
                  channel);
  const auto start = [] {
    Values totals;
#pragma unroll
    for (float& total : totals.elements) total = Fold::Start();
    return totals;
  };
  const auto add = [](Values& totals, const Values& terms, float weight) {
#pragma unroll
    for (int i = 0; i < Own::kWidth; ++i) totals[i] = Fold::Add(totals[i], terms[i], weight, 0);
  };
  const auto add_row = [&](Values& totals, int row, float weight, bool is_far_from_end) {
    Own from = source.After(row * params.source_pitch);
    if (is_far_from_end) from.After(kRowsAhead * params.source_pitch).Prefetch();
    typename Own::Raw loaded[kTaps];
#pragma unroll
    for (int x = 0; x < kTaps; ++x) {
      if (kIsVector && x > 0) from = from.After(params.tap_pitch);
      if (x < across.count) loaded[x] = from.Fetch(kIsVector ? 0 : x);
    }
#pragma unroll
    for (int x = 0; x < kTaps; ++x) {
      if (x < across.count) add(totals, Own::Decode(loaded[x]), weight * weights[x]);
    }
  };

  // The folds of the source's last few rows, from the newest.
  Values window[kTaps] = {};
  const int end = steps[rows - 1].end;
#pragma unroll 1
  for (const RowStep* next = steps; next != steps + rows; ++next) {
    const RowStep step = *next;
#pragma unroll 1
    for (int row = step.first; row < step.end; ++row) {
#pragma unroll
      for (int age = kTaps - 1; age > 0; --age) window[age] = window[age - 1];
      window[0] = start();
      if (!kIsDeep) add_row(window[0], row, 1, row + kRowsAhead < end);
#pragma unroll 1
      for (int z = 0; kIsDeep && z < deep.count; ++z)
        add_row(window[0], deep[z].source * size(problem.axes[1].sources()) + row, deep[z].weight,
                row + kRowsAhead < end);
    }
    Values totals = start();
#pragma unroll
    for (int age = kTaps - 1; age >= 0; --age) {
      if ((step.taps >> age & 1) != 0) add(totals, window[age], step.weights[age]);
    }
    result.Store(totals);
    result = result.After(params.pitch);
  }
}

// The most rows that the window must hold, and so the most taps, for any result of the axis.
std::int64_t WindowOf(const AxisTaps& axis) {
  std::vector<TapSpan> table(axis.table_bytes(sizeof(float)) / sizeof(TapSpan));
  std::int64_t most = 1;
  std::int64_t end = 0;
  for (std::int64_t result = 0; result < axis.results(); ++result) {
    axis.Tabulate<float>(table.data(), result);
    const auto [first, count] = table[result];
    end = std::max<std::int64_t>(end, first + count);
    if (count > 0) most = std::max(most, end - first);
  }
  return most;
}

template <class T, class Fold, bool kIsVector, bool kIsDeep>
KernelFunction<Params> FunctionFor(std::int64_t taps) {
  return taps <= 2   ? FoldSliding<T, Fold, kIsVector, kIsDeep, 2>
         : taps == 3 ? FoldSliding<T, Fold, kIsVector, kIsDeep, 3>
                     : FoldSliding<T, Fold, kIsVector, kIsDeep, kMaxTaps>;
}

bool IsDeep(const Separable& problem) { return problem.axes[0].max_taps() > 1; }

template <class T, bool kIsVector>
KernelFunction<Params> FunctionFor(const Separable& problem, std::int64_t taps) {
  if (problem.takes_max) return FunctionFor<T, Maximum<float>, kIsVector, false>(taps);
  return IsDeep(problem) ? FunctionFor<T, WeightedSum<float>, kIsVector, true>(taps)
                         : FunctionFor<T, WeightedSum<float>, kIsVector, false>(taps);
}

template <class T>
KernelFunction<Params> FunctionFor(const Separable& problem, std::int64_t taps) {
  return problem.channels > 1 ? FunctionFor<T, true>(problem, taps)
                              : FunctionFor<T, false>(problem, taps);
}

class SlidingFold final : public TabulatedKernel<float> {
 public:
  SlidingFold(const Separable& problem, std::int64_t taps,
              std::unique_ptr<const PlanesKernel> misaligned)
      : TabulatedKernel(problem), misaligned_(std::move(misaligned)) {
    constexpr std::int64_t kThreadsPerProcessor = 2048;
    const auto& [z, y, x] = problem.axes;
    const std::int64_t pixel_bytes = problem.channels * SizeOf(problem.dtype);
    const std::int64_t owners = CeilDiv(pixel_bytes, kVecBytes);
    const std::int64_t threads = owners * x.results() * z.results() *
                                 CeilDiv(problem.planes, problem.channels > 1 ? 1 : kPlanes);
    const std::int64_t rows = EvenPart(
        y.results(),
        std::clamp<std::int64_t>(
            threads * y.results() / (kThreadsPerProcessor * CurrentDeviceLimits().processors), 1,
            kMaxRows));
    const std::int64_t bands = CeilDiv(y.results(), rows);
    params_ = {
        {problem},
        {Divisor(owners), Divisor(x.results()), Divisor(z.results())},
        Divisor(bands),
        static_cast<int>(rows),
        x.sources() * pixel_bytes,
        x.results() * pixel_bytes,
        pixel_bytes,
    };
    launch_ = {problem.dtype == DType::kFloat32   ? FunctionFor<float>(problem, taps)
               : problem.dtype == DType::kFloat16 ? FunctionFor<Float16>(problem, taps)
                                                  : FunctionFor<BFloat16>(problem, taps),
               Grid(CeilDiv(threads, kThreads) * bands), kThreads};
  }

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    if (problem_.channels > 1 && !AreAligned({source, result}, kVecBytes))
      return misaligned_->Run(context, workspace, planes, source, result, mask);
    Params params = params_;
    params.operands = {problem_, workspace, source, result, nullptr, planes};
    launch_(context.stream(), params);
  }

 private:
  Params params_{{problem_}};
  Launch<Params> launch_;
  std::unique_ptr<const PlanesKernel> misaligned_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeSlidingFold(const Separable& problem) {
  // The planner lists the taps of a row and of a column.
  constexpr std::int64_t kLongestAxis = 1 << 14;
  constexpr double kMostMeanTaps = kMaxTaps + 1;
  const auto& [z, y, x] = problem.axes;
  const auto is_short = [&](const AxisTaps& axis) {
    return axis.MeanTaps() <= kMostMeanTaps && axis.entries() <= kLongestAxis;
  };
  const double elements = Times(problem.planes + kPlanes, problem.channels,
                                std::max(problem.source_pixels(), problem.result_pixels()));
  if (problem.dtype == DType::kFloat64 || x.step() != 1 || y.step() != 1 ||
      (problem.takes_max && IsDeep(problem)) ||
      (problem.channels > 1 ? problem.channels * SizeOf(problem.dtype) % kVecBytes != 0
                            : problem.planes < kPlanes) ||
      elements > INT32_MAX / 2 || !std::ranges::all_of(problem.axes, is_short))
    return nullptr;
  const std::int64_t taps = std::max(WindowOf(y), WindowOf(x));
  std::unique_ptr<const PlanesKernel> misaligned = MakeTiledFold(problem, /*locates=*/false);
  if (taps > kMaxTaps || !misaligned) return nullptr;
  return std::make_unique<SlidingFold>(problem, taps, std::move(misaligned));
}

}  // namespace phi::inline v1::gpu
