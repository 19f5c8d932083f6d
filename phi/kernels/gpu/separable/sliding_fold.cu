// The sliding fold, on images where they lie. A thread has a vector of channels, or if those lie
// first, an element in each of a few planes, or a vector of a row that is upsampled.
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/separable/sliding.cuh"

namespace phi::inline v1::gpu {
namespace {

using namespace sliding;

constexpr int kThreads = 128;
/// The rows of a band, and how far ahead of the walk the source is fetched to L2.
constexpr int kMaxRows = 12;
constexpr int kRowsAhead = 2;

struct Params {
  FoldOperands operands;
  /// A thread's index is its channels, its column, its slice and its planes, in these radices. A
  /// block lies in one band of rows, so that its threads step together.
  Divisor radices[3];
  Divisor bands;
  int rows;
  /// In bytes: between the rows of the source and of the result.
  std::int64_t source_pitch;
  std::int64_t pitch;
};

/// Points at a thread's elements of one pixel.
template <class T, bool kIsVector>
struct Cursor {
  static constexpr int kWidth = kIsVector ? kVecBytes / sizeof(T) : kPlanes;
  static constexpr int kStarts = kIsVector ? 1 : kPlanes;
  using Raw = Pack<Word<kWidth / kStarts * sizeof(T)>, kStarts>;
  using Elements = Pack<T, kWidth>;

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

  __device__ __forceinline__ void Store(const Elements& elements) const {
    const auto parts = BitCast<Pack<Pack<T, kWidth / kStarts>, kStarts>>(elements);
#pragma unroll
    for (int i = 0; i < kStarts; ++i) StorePack(places[i], parts[i]);
  }

  T* places[kStarts];
};

/// Where a thread's walk starts.
struct Start {
  __device__ __forceinline__ explicit Start(const Params& params) : plane(blockIdx.x) {
    row = params.bands.Split(plane) * params.rows;
    rows = min(params.rows, Size(params.operands.problem.axes[1].results()) - row);
    plane = plane * kThreads + threadIdx.x;
    owner = params.radices[0].Split(plane);
    column = params.radices[1].Split(plane);
    slice = params.radices[2].Split(plane);
  }

  __device__ static int Size(std::int64_t value) { return static_cast<int>(value); }

  /// Of the result, within a plane.
  __device__ int PixelAt(const Separable& problem, int x) const {
    return (slice * Size(problem.axes[1].results()) + row) * Size(problem.axes[2].results()) + x;
  }

  int plane;
  int row;
  int rows;
  int owner;
  int column;
  int slice;
};

template <class T, class Fold, bool kIsVector, bool kIsDeep, int kTaps>
__global__ void __launch_bounds__(kThreads, kTaps > 4   ? 5
                                            : kTaps > 3 ? 6
                                            : kIsDeep   ? 7
                                                        : 8)
    FoldSliding(const __grid_constant__ Params params) {
  using Own = Cursor<T, kIsVector>;
  __shared__ RowStep steps[kWarpSize];
  const FoldOperands& operands = params.operands;
  const Separable& problem = operands.problem;
  const int channels = Start::Size(problem.channels);
  const int planes = Start::Size(operands.planes);
  const Start start(params);
  const int channel = start.owner * Own::kWidth;
  AwaitPriorKernels();
  const TapList<float> deep = problem.ListOf<float>(operands.tables, 0, start.slice);
  const ColumnTaps<kIsDeep, kTaps> column(operands, deep, start.column);
  if (threadIdx.x < kWarpSize) ListSteps(operands, start.row, start.rows, steps);
  __syncthreads();
  if (start.plane * Own::kStarts >= planes) return;

  const int height = Start::Size(problem.axes[1].sources());
  const int corner = deep.first * height * Start::Size(problem.axes[2].sources()) + column.first;
  const Own source =
      Own::At(operands.source, start.plane, planes, Start::Size(problem.source_pixels()) * channels,
              corner * channels + channel);
  Own result =
      Own::At(operands.result, start.plane, planes, Start::Size(problem.result_pixels()) * channels,
              start.PixelAt(problem, start.column) * channels + channel);
  const int end = steps[start.rows - 1].end;
  WalkDown<Totals<T, Fold, Own::kWidth>, kIsDeep, kTaps>(
      deep, steps, start.rows,
      [&](auto& totals, int z, int y, float weight) {
        const Own from = source.After((z * deep.step * height + y) * params.source_pitch);
        if (y + kRowsAhead < end) from.After(kRowsAhead * params.source_pitch).Prefetch();
        column.AddTo(totals, weight,
                     [&](int tap) { return from.Fetch(kIsVector ? tap * channels : tap); });
      },
      [&](const typename Own::Elements& totals) {
        result.Store(totals);
        result = result.After(params.pitch);
      });
}

/// A column's two neighbouring taps, which both lie in the row. One that it lacks has weight 0.
struct TapPair {
  template <bool kIsDeep>
  __device__ __forceinline__ static TapPair Of(const ColumnTaps<kIsDeep, 2>& taps, int width) {
    const auto first = static_cast<unsigned>(taps.first);
    return taps.first + 1 < width ? TapPair{first, {taps.weights[0], taps.weights[1]}}
                                  : TapPair{first - 1, {0, taps.weights[0]}};
  }

  __device__ __forceinline__ float Sum(const Pack<float, 2>& values) const {
    float sum = 0;
    // As assembly, or the compiler would keep every test's result in bits that it must unpack.
#pragma unroll
    for (int x = 0; x < 2; ++x)
      asm("{ .reg .pred p; setp.neu.f32 p, %1, 0.0; @p fma.rn.f32 %0, %1, %2, %0; }"
          : "+f"(sum)
          : "f"(weights[x]), "f"(values[x]));
    return sum;
  }

  unsigned first;
  float weights[2];
};

// Most of an upsampling's bytes are stored, which takes far longer element by element.
template <class T, bool kIsDeep>
__global__ void __launch_bounds__(kThreads, kIsDeep ? 5 : 6)
    StretchRows(const __grid_constant__ Params params) {
  constexpr int kWidth = kVecBytes / sizeof(T);
  __shared__ RowStep steps[kWarpSize];
  const FoldOperands& operands = params.operands;
  const Separable& problem = operands.problem;
  const Start start(params);
  AwaitPriorKernels();
  const TapList<float> deep = problem.ListOf<float>(operands.tables, 0, start.slice);
  const int width = Start::Size(problem.axes[2].sources());
  TapPair columns[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    columns[i] = TapPair::Of<kIsDeep>({operands, deep, start.column * kWidth + i}, width);
  if (threadIdx.x < kWarpSize) ListSteps(operands, start.row, start.rows, steps);
  __syncthreads();
  if (start.plane >= operands.planes) return;

  const int height = Start::Size(problem.axes[1].sources());
  const T* const source =
      static_cast<const T*>(operands.source) + start.plane * Start::Size(problem.source_pixels());
  T* result =
      static_cast<T*>(operands.result) + (start.plane * Start::Size(problem.result_pixels()) +
                                          start.PixelAt(problem, start.column * kWidth));
  const int end = steps[start.rows - 1].end;
  WalkDown<Totals<T, WeightedSum<float>, kWidth>, kIsDeep, /*kTaps=*/2>(
      deep, steps, start.rows,
      [&](auto& totals, int z, int y, float weight) {
        const T* from = source;
        StepBy(from, ((deep.first + z * deep.step) * height + y) * params.source_pitch);
        if (y + kRowsAhead < end) PrefetchToL2(from + (kRowsAhead * width + columns[0].first));
        Pack<Pack<float, 2>, kWidth> loaded;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const T* const pair = from + columns[i].first;
          loaded[i] = {static_cast<float>(pair[0]), static_cast<float>(pair[1])};
        }
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const float sum = columns[i].Sum(loaded[i]);
          totals.values[i] = kIsDeep ? totals.values[i] + weight * sum : sum;
        }
      },
      [&](const Pack<T, kWidth>& totals) {
        StorePack(result, totals);
        StepBy(result, params.pitch);
      });
}

template <bool kIsVector, bool kIsDeep>
struct Kernels {
  template <class T, class Fold, int kTaps>
  static KernelFunction<Params> Of() {
    return FoldSliding < T, Fold, kIsVector, kIsDeep && std::same_as<Fold, WeightedSum<float>>,
           kTaps > ;
  }
};

template <bool kIsVector>
KernelFunction<Params> FunctionOf(const Separable& problem, std::int64_t taps) {
  return IsDeep(problem) ? FunctionFor<Kernels<kIsVector, true>>(problem, taps)
                         : FunctionFor<Kernels<kIsVector, false>>(problem, taps);
}

class SlidingFold final : public TabulatedKernel<float> {
 public:
  /// A thread takes so many columns of so many planes. Within one plane, it stores a vec.
  SlidingFold(const Separable& problem, KernelFunction<Params> function, int thread_columns,
              int thread_planes, std::unique_ptr<const PlanesKernel> misaligned)
      : TabulatedKernel(problem),
        loads_vecs_(problem.channels > 1),
        stores_vecs_(thread_planes == 1),
        misaligned_(std::move(misaligned)) {
    constexpr std::int64_t kThreadsPerProcessor = 2048;
    const auto& [z, y, x] = problem.axes;
    const std::int64_t pixel_bytes = problem.channels * SizeOf(problem.dtype);
    const std::int64_t owners = CeilDiv(pixel_bytes, kVecBytes);
    const std::int64_t threads = owners * x.results() / thread_columns * z.results() *
                                 CeilDiv(problem.planes, thread_planes);
    // A thread that looks up the taps of several columns must stay in them for longer.
    const std::int64_t rows = EvenPart(
        y.results(),
        std::clamp<std::int64_t>(
            threads * y.results() / (kThreadsPerProcessor * CurrentDeviceLimits().processors), 1,
            thread_columns > 1 ? kWarpSize : kMaxRows));
    const std::int64_t bands = CeilDiv(y.results(), rows);
    params_ = {
        {problem},
        {Divisor(owners), Divisor(x.results() / thread_columns), Divisor(z.results())},
        Divisor(bands),
        static_cast<int>(rows),
        x.sources() * pixel_bytes,
        x.results() * pixel_bytes,
    };
    launch_ = {function, Grid(CeilDiv(threads, kThreads) * bands), kThreads};
  }

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    if (!AreAligned({loads_vecs_ ? source : nullptr, stores_vecs_ ? result : nullptr}, kVecBytes))
      return misaligned_->Run(context, workspace, planes, source, result, mask);
    Params params = params_;
    params.operands = {problem_, workspace, source, result, nullptr, planes};
    launch_(context.stream(), params);
  }

 private:
  Params params_{{problem_}};
  Launch<Params> launch_;
  bool loads_vecs_;
  bool stores_vecs_;
  std::unique_ptr<const PlanesKernel> misaligned_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeSlidingFold(const Separable& problem) {
  if ((problem.channels > 1 ? problem.channels * SizeOf(problem.dtype) % kVecBytes != 0
                            : problem.planes < kPlanes) ||
      (problem.takes_max && IsDeep(problem)))
    return nullptr;
  const std::int64_t taps = TapsOf(problem);
  std::unique_ptr<const PlanesKernel> misaligned = MakeTiledFold(problem, /*locates=*/false);
  if (taps == 0 || !misaligned) return nullptr;
  const bool is_vector = problem.channels > 1;
  return std::make_unique<SlidingFold>(
      problem, (is_vector ? FunctionOf<true> : FunctionOf<false>)(problem, taps), 1,
      is_vector ? 1 : kPlanes, std::move(misaligned));
}

std::unique_ptr<const PlanesKernel> MakeStretchingFold(const Separable& problem) {
  const AxisTaps& x = problem.axes[2];
  const int width = kVecBytes / SizeOf(problem.dtype);
  if (problem.channels > 1 || problem.takes_max || x.sources() < 2 || x.results() <= x.sources() ||
      x.results() % width != 0)
    return nullptr;
  const std::int64_t taps = TapsOf(problem);
  std::unique_ptr<const PlanesKernel> misaligned = MakeTiledFold(problem, /*locates=*/false);
  if (taps == 0 || taps > 2 || !misaligned) return nullptr;
  const KernelFunction<Params> function = WithNarrowFloatType(problem.dtype, [&]<class T>(T) {
    return IsDeep(problem) ? StretchRows<T, true> : StretchRows<T, false>;
  });
  return std::make_unique<SlidingFold>(problem, function, width, 1, std::move(misaligned));
}

}  // namespace phi::inline v1::gpu
