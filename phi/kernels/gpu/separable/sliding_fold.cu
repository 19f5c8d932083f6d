// The sliding fold, on images where they lie. A thread has a vector of channels, or if those lie
// first, an element in each of a few planes.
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
  __shared__ RowStep steps[kWarpSize];
  const FoldOperands& operands = params.operands;
  const Separable& problem = operands.problem;
  const auto& [z_axis, y_axis, x_axis] = problem.axes;
  const auto size = [](std::int64_t value) { return static_cast<int>(value); };
  const int channels = size(problem.channels);
  const int planes = size(operands.planes);
  int plane = blockIdx.x;
  const int first_row = params.bands.Split(plane) * params.rows;
  const int rows = min(params.rows, size(y_axis.results()) - first_row);
  plane = plane * kThreads + threadIdx.x;
  const int channel = params.radices[0].Split(plane) * Own::kWidth;
  const int x = params.radices[1].Split(plane);
  const int slice = params.radices[2].Split(plane);
  AwaitPriorKernels();
  const Column<Fold, kIsDeep, kTaps, Own::kWidth> column(operands, slice, x);
  if (threadIdx.x < kWarpSize) ListSteps(operands, first_row, rows, steps);
  __syncthreads();
  if (plane * Own::kStarts >= planes) return;

  const int height = size(y_axis.sources());
  const int corner = column.deep.first * height * size(x_axis.sources()) + column.across.first;
  const Own source = Own::At(operands.source, plane, planes,
                             size(problem.source_pixels()) * channels, corner * channels + channel);
  const int pixel = (slice * size(y_axis.results()) + first_row) * size(x_axis.results()) + x;
  Own result = Own::At(operands.result, plane, planes, size(problem.result_pixels()) * channels,
                       pixel * channels + channel);
  const int end = steps[rows - 1].end;
  column.Walk(
      steps, rows,
      [&](int z, int y) {
        const Own from = source.After((z * column.deep.step * height + y) * params.source_pitch);
        if (y + kRowsAhead < end) from.After(kRowsAhead * params.source_pitch).Prefetch();
        return [=](int tap) { return from.Fetch(kIsVector ? tap * channels : tap); };
      },
      [](const typename Own::Raw& raw) { return Own::Decode(raw); },
      [&](const typename Own::Values& totals) {
        result.Store(totals);
        result = result.After(params.pitch);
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
    };
    launch_ = {(problem.channels > 1 ? FunctionOf<true> : FunctionOf<false>)(problem, taps),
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
  if ((problem.channels > 1 ? problem.channels * SizeOf(problem.dtype) % kVecBytes != 0
                            : problem.planes < kPlanes) ||
      (problem.takes_max && IsDeep(problem)))
    return nullptr;
  const std::int64_t taps = TapsOf(problem);
  std::unique_ptr<const PlanesKernel> misaligned = MakeTiledFold(problem, /*locates=*/false);
  if (taps == 0 || !misaligned) return nullptr;
  return std::make_unique<SlidingFold>(problem, taps, std::move(misaligned));
}

}  // namespace phi::inline v1::gpu
