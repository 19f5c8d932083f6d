// Pooling and resampling with small windows and the channels last, as a plain gather.
//
// A thread takes one vector of channels at one column, for a few rows. The caches serve the pixels
// that its neighbours read too, so there is no shared memory and no barrier.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/separable/fold.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
/// The taps along a row whose loads are in flight together.
constexpr int kBatch = 3;

struct Params {
  FoldOperands operands;
  /// A thread's index is its channels, its column, its rows, its slice and its plane, in these
  /// radices.
  Divisor radices[4];
  int rows;
};

template <class T, class Fold>
__global__ void __launch_bounds__(kThreads) FoldDirectly(const __grid_constant__ Params params) {
  using Real = ComputeType<T>;
  constexpr int kWidth = kVecBytes / sizeof(T);
  const FoldOperands& operands = params.operands;
  const Separable& problem = operands.problem;
  const auto size = [](std::int64_t value) { return static_cast<int>(value); };
  const int channels = size(problem.channels);
  const int height = size(problem.axes[1].results());
  const int width = size(problem.axes[2].results());
  int plane = blockIdx.x * kThreads + threadIdx.x;
  const int channel = params.radices[0].Split(plane) * kWidth;
  const int column = params.radices[1].Split(plane);
  const int first_row = params.radices[2].Split(plane) * params.rows;
  const int slice = params.radices[3].Split(plane);
  operands.PrefetchSource<T>();
  AwaitPriorKernels();
  if (plane >= operands.planes) return;

  const TapList<Real> deep = problem.ListOf<Real>(operands.tables, 0, slice);
  const TapList<Real> across = problem.ListOf<Real>(operands.tables, 2, column);
  const T* const source =
      static_cast<const T*>(operands.source) + plane * problem.source_pixels() * channels + channel;
  std::int64_t offset =
      (plane * problem.result_pixels() + (slice * height + first_row) * width + column) * channels +
      channel;
#pragma unroll 1
  for (int row = first_row; row < min(first_row + params.rows, height);
       ++row, offset += width * channels) {
    const TapList<Real> down = problem.ListOf<Real>(operands.tables, 1, row);
    Pack<typename Fold::Value, kWidth> totals;
#pragma unroll
    for (auto& total : totals.elements) total = Fold::Start();
#pragma unroll 1
    for (int z = 0; z < deep.count; ++z) {
#pragma unroll 1
      for (int y = 0; y < down.count; ++y) {
        const Real weight = deep[z].weight * down[y].weight;
        const int start = (deep[z].source * size(problem.axes[1].sources()) + down[y].source) *
                          size(problem.axes[2].sources());
#pragma unroll 1
        for (int x = 0; x < across.count; x += kBatch) {
          uint4 loaded[kBatch];
          Tap<Real> taps[kBatch];
#pragma unroll
          for (int i = 0; i < kBatch && x + i < across.count; ++i) {
            taps[i] = across[x + i];
            loaded[i] = LoadPack<uint4>(source + (start + taps[i].source) * channels);
          }
#pragma unroll
          for (int i = 0; i < kBatch && x + i < across.count; ++i) {
            const auto elements = Widen(BitCast<Pack<T, kWidth>>(loaded[i]));
#pragma unroll
            for (int k = 0; k < kWidth; ++k)
              totals[k] = Fold::Append(totals[k], elements[k], weight * taps[i].weight,
                                       start + taps[i].source);
          }
        }
      }
    }
    Pack<Real, kWidth> values;
    [[maybe_unused]] Pack<std::int32_t, kWidth> places;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      values[k] = Fold::ResultOf(totals[k]);
      if constexpr (Fold::kLocates) places[k] = totals[k].index;
    }
    if (!Fold::kLocates || operands.result != nullptr)
      StorePack(static_cast<T*>(operands.result) + offset, Narrow<T>(values));
    if constexpr (Fold::kLocates) StorePack(operands.mask + offset, places);
  }
}

template <class T, class Fold>
class DirectFold final : public TabulatedKernel<ComputeType<T>> {
 public:
  DirectFold(const Params& params, std::int64_t threads,
             std::unique_ptr<const PlanesKernel> misaligned)
      : TabulatedKernel<ComputeType<T>>(params.operands.problem),
        params_(params),
        launch_(FoldDirectly<T, Fold>, Grid(CeilDiv(threads, kThreads)), kThreads),
        misaligned_(std::move(misaligned)) {}

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    if (!AreAligned({source, result, mask}, kVecBytes))
      return misaligned_->Run(context, workspace, planes, source, result, mask);
    Params params = params_;
    params.operands = {this->problem_, workspace, source, result, mask, planes};
    launch_(context.stream(), params);
  }

 private:
  Params params_;
  Launch<Params> launch_;
  std::unique_ptr<const PlanesKernel> misaligned_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeDirectFold(const Separable& problem, bool locates) {
  constexpr std::int64_t kMostRows = 4;
  constexpr double kMostTaps = 27;
  // Enough threads for every multiprocessor to be filled a few times.
  constexpr std::int64_t kThreadsPerProcessor = 8192;
  const auto& [z, y, x] = problem.axes;
  const std::int64_t width = kVecBytes / SizeOf(problem.dtype);
  const std::int64_t vectors = problem.planes * problem.result_pixels() * problem.channels / width;
  if (problem.channels % width != 0 || vectors == 0 ||
      std::max({vectors, problem.source_pixels() * problem.channels,
                problem.result_pixels() * problem.channels}) > INT32_MAX - kThreads)
    return nullptr;
  // With more taps than two for each element that it moves, it pays to fold one axis at a time.
  const double taps = z.MeanTaps() * y.MeanTaps() * x.MeanTaps();
  if (taps > kMostTaps || taps * Times(problem.result_pixels()) >
                              Times(2, problem.source_pixels() + problem.result_pixels()))
    return nullptr;
  std::unique_ptr<const PlanesKernel> misaligned = MakeTiledFold(problem, locates);
  if (!misaligned) return nullptr;
  const std::int64_t rows = EvenPart(
      y.results(),
      std::clamp<std::int64_t>(vectors / (kThreadsPerProcessor * CurrentDeviceLimits().processors),
                               1, kMostRows));
  const std::int64_t bands = CeilDiv(y.results(), rows);
  const Params params{{problem},
                      {Divisor(problem.channels / width), Divisor(x.results()), Divisor(bands),
                       Divisor(z.results())},
                      static_cast<int>(rows)};
  return WithFold<ComputeType>(
      problem, locates, [&]<class T, class Fold>(T, Fold) -> std::unique_ptr<const PlanesKernel> {
        return std::make_unique<DirectFold<T, Fold>>(params, vectors / y.results() * bands,
                                                     std::move(misaligned));
      });
}

}  // namespace phi::inline v1::gpu
