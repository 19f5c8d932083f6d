// Pooling, resampling and their gradients, one axis after another, for tiles of the result's rows.
//
// A block first folds whole rows of the source into shared memory, which takes wide loads in either
// layout. It then folds along those rows, and each tap that a thread looks up serves four of them.
#include "phi/kernels/gpu/separable/fold.cuh"

#include <numeric>

#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
/// Shared memory has a quarter for each of a quad's rows, so one address reaches all four.
constexpr int kQuad = 4;
constexpr int kQuarterBytes = 8 << 10;
constexpr int kLanes = 4;
/// The most taps that a tile's rows have together.
constexpr int kMaxTaps = 2 * kThreads;

struct Tiles {
  /// A row of the result is [plane, depth, height].
  Divisor depth;
  Divisor height;
  Divisor column_tiles;
  Divisor channel_tiles;
  int quads;
  int columns;
  Divisor channels;
  /// The most that a row has, along the depth and the height.
  Divisor taps;
  /// The elements of a row in shared memory.
  int pitch;
};

struct Params {
  FoldOperands operands;
  Tiles tiles;
  Divisor plane_rows;
  unsigned source_row_bytes;
  /// The elements of one access to the source, and the threads that share a row of it.
  int source_width;
  Divisor source_threads;
  /// The same for the result, and the quads that one thread takes.
  int result_width;
  Divisor result_threads;
  int thread_quads;
  /// From one of a column's taps to the next: in shared memory, and in the table.
  int tap_step;
  std::int64_t weight_step_bytes;
};

/// How many accesses of so many elements a thread makes to a row of the source.
template <class T>
constexpr int AccessesOf(int width) {
  return std::min<int>(kVecBytes / sizeof(T) / width, 4);
}

template <class T, class Fold>
class TileFold {
 public:
  using Real = ComputeType<T>;
  using Value = typename Fold::Value;
  static constexpr int kQuarter = kQuarterBytes / sizeof(Value);

  struct Shared {
    alignas(kVecBytes) Value quarters[kQuad * kQuarter];
    /// [row][tap]. A source is a row of the whole tensor, and is -1 past a row's last tap.
    Tap<Real> taps[kMaxTaps];
  };

  __device__ TileFold(const Params& params, Shared& shared)
      : params_(params),
        operands_(params.operands),
        problem_(params.operands.problem),
        tiles_(params.tiles),
        shared_(shared),
        all_channels_(static_cast<int>(problem_.channels)) {
    int index = blockIdx.x;
    first_channel_ = tiles_.channel_tiles.Split(index) * tiles_.channels.value;
    first_column_ = tiles_.column_tiles.Split(index) * tiles_.columns;
    first_row_ = index * tiles_.quads * kQuad;
    channels_ = min(tiles_.channels.value, all_channels_ - first_channel_);
    columns_ = min(tiles_.columns, static_cast<int>(problem_.axes[2].results()) - first_column_);
    rows_ = min(
        tiles_.quads * kQuad,
        static_cast<int>(operands_.planes) * tiles_.depth.value * tiles_.height.value - first_row_);
  }

  __device__ __forceinline__ void ListTaps() const {
    const auto height = static_cast<int>(problem_.axes[1].sources());
    const auto depth = static_cast<int>(problem_.axes[0].sources());
#pragma unroll 1
    for (int entry = threadIdx.x; entry < rows_ * tiles_.taps.value; entry += kThreads) {
      int plane = entry;
      const unsigned tap = tiles_.taps.Split(plane);
      plane += first_row_;
      const TapList<Real> down = ListOf(1, tiles_.height.Split(plane));
      const TapList<Real> deep = ListOf(0, tiles_.depth.Split(plane));
      Tap<Real> joined = {-1, 0};
      if (tap < deep.count * down.count) {
        const Tap<Real> z = deep[tap / down.count];
        const Tap<Real> y = down[tap % down.count];
        joined = {(plane * depth + z.source) * height + y.source, z.weight * y.weight};
      }
      shared_.taps[entry] = joined;
    }
  }

  // Finds the part of a source row that the tile's columns read.
  __device__ __forceinline__ void FindSpan() {
    int low = 0;
    int high = static_cast<int>(problem_.axes[2].sources());
    if (tiles_.column_tiles.value > 1) {
      low = std::exchange(high, 0);
      for (int column = threadIdx.x % kWarpSize; column < columns_; column += kWarpSize) {
        const TapList<Real> taps = ListOf(2, first_column_ + column);
        if (taps.count == 0) continue;
        low = min(low, taps.first);
        high = max(high, static_cast<int>(taps.last()) + 1);
      }
      low = __reduce_min_sync(~0U, low);
      high = __reduce_max_sync(~0U, high);
    }
    const int skew = low * all_channels_ & (params_.source_width - 1);
    begin_ = low * all_channels_ + first_channel_ - skew;
    end_ = high * all_channels_;
    origin_ = skew - low * tiles_.channels.value;
  }

  __device__ bool has_span() const { return begin_ < end_; }

  template <int kWidth = kVecBytes / sizeof(T)>
  __device__ __forceinline__ void FoldRows() const {
    if constexpr (kWidth > 1) {
      if (params_.source_width < kWidth) return FoldRows<kWidth / 2>();
    }
#pragma unroll 1
    for (int item = threadIdx.x; item < rows_ * params_.source_threads.value; item += kThreads) {
      int row = item;
      const int place = params_.source_threads.Split(row);
      FoldRow<kWidth>(row, place);
    }
  }

  __device__ __forceinline__ void FoldColumns() const {
    if (params_.result_width == kLanes) return FoldColumns<1, kLanes>();
    params_.result_width == 2 ? FoldColumns<2, 1>() : FoldColumns<1, 1>();
  }

 private:
  __device__ TapList<Real> ListOf(int axis, int result) const {
    return problem_.template ListOf<Real>(operands_.tables, axis, result);
  }

  template <int kWidth>
  __device__ __forceinline__ void FoldRow(unsigned row, int place) const {
    constexpr int kAccesses = AccessesOf<T>(kWidth);
    // The rows whose loads are in flight together.
    constexpr int kBatch = Fold::kLocates ? 2 : 4;
    using Raw = Word<kWidth * sizeof(T)>;
    const auto element_of = [&](int access) {
      return (place + access * params_.source_threads.value) * kWidth;
    };
    // One that lies outside the span reads its start instead.
    const std::byte* starts[kAccesses];
#pragma unroll
    for (int access = 0; access < kAccesses; ++access) {
      int column = element_of(access);
      const int channel = tiles_.channels.Split(column);
      const int offset = begin_ + column * all_channels_ + channel;
      starts[access] = reinterpret_cast<const std::byte*>(
          static_cast<const T*>(operands_.source) +
          (offset < end_ && channel < channels_ ? offset : begin_));
    }
    Pack<Value, kWidth> totals[kAccesses];
#pragma unroll
    for (int i = 0; i < kAccesses * kWidth; ++i) totals[i / kWidth][i % kWidth] = Fold::Start();
    const Tap<Real>* next = shared_.taps + row * tiles_.taps.value;
#pragma unroll 1
    for (int left = tiles_.taps.value; left > 0; left -= kBatch, next += kBatch) {
      Tap<Real> taps[kBatch];
      Raw loaded[kBatch][kAccesses];
#pragma unroll
      for (int y = 0; y < kBatch; ++y) {
        taps[y].source = -1;
        if (y < left) taps[y] = LoadPack<Tap<Real>>(next + y);
#pragma unroll
        for (int access = 0; access < kAccesses; ++access) {
          if (taps[y].source >= 0)
            loaded[y][access] = LoadPack<Raw>(starts[access] +
                                              std::uint64_t{static_cast<unsigned>(taps[y].source)} *
                                                  params_.source_row_bytes);
        }
      }
#pragma unroll
      for (int y = 0; y < kBatch && taps[y].source >= 0; ++y) {
        int plane = taps[y].source;
        const int pixel =
            params_.plane_rows.Split(plane) * static_cast<int>(problem_.axes[2].sources());
#pragma unroll
        for (int access = 0; access < kAccesses; ++access) {
          const auto elements = Widen(BitCast<Pack<T, kWidth>>(loaded[y][access]));
#pragma unroll
          for (int i = 0; i < kWidth; ++i)
            totals[access][i] =
                Fold::Add(totals[access][i], Fold::Of(elements[i]), taps[y].weight, pixel);
        }
      }
    }
    Value* const to = shared_.quarters + row % kQuad * kQuarter + row / kQuad * tiles_.pitch;
#pragma unroll
    for (int access = 0; access < kAccesses; ++access) {
      if (element_of(access) >= tiles_.pitch) continue;
      if constexpr (sizeof(totals[0]) % kVecBytes == 0) {
        StoreShared(SharedAddress(to + element_of(access)), totals[access]);
      } else {
        StorePack(to + element_of(access), totals[access]);
      }
    }
  }

  // A thread has `kLists` neighbours that each have their own taps, or `kShared` that share them.
  template <int kLists, int kShared>
  __device__ __forceinline__ void FoldColumns() const {
    constexpr int kWidth = kLists * kShared;
    const int quads = (rows_ + kQuad - 1) / kQuad;
    const std::int64_t row_size = problem_.axes[2].results() * all_channels_;
#pragma unroll 1
    for (int item = threadIdx.x;; item += kThreads) {
      int quad = item;
      const int element = params_.result_threads.Split(quad) * kWidth;
      quad *= params_.thread_quads;
      if (quad >= quads) return;
      int column = element;
      const int channel = tiles_.channels.Split(column);
      if (column >= columns_ || channel >= channels_) continue;
      TapList<Real> lists[kLists];
      const Value* starts[kLists];
#pragma unroll
      for (int list = 0; list < kLists; ++list) {
        const bool wraps = channel + list == channels_;
        lists[list] = ListOf(2, first_column_ + column + (wraps ? 1 : 0));
        starts[list] =
            shared_.quarters + (quad * tiles_.pitch + origin_ + (wraps ? 0 : channel + list) +
                                lists[list].first * tiles_.channels.value);
      }
      const std::int64_t offset = (first_row_ + quad * kQuad) * row_size +
                                  (first_column_ + column) * all_channels_ + first_channel_ +
                                  channel;
      T* result = static_cast<T*>(operands_.result) + offset;
      std::int32_t* mask = operands_.mask + offset;
#pragma unroll 1
      for (int left = min(params_.thread_quads * kQuad, rows_ - quad * kQuad); left > 0;
           left -= kQuad) {
        Pack<Pack<Pack<Value, kShared>, kQuad>, kLists> totals;
#pragma unroll
        for (int list = 0; list < kLists; starts[list++] += tiles_.pitch)
          totals[list] = FoldQuad<kShared>(lists[list], starts[list]);
#pragma unroll
        for (int row = 0; row < kQuad; ++row) {
          Pack<Real, kWidth> values;
          [[maybe_unused]] Pack<std::int32_t, kWidth> places;
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            const Value& total = totals[i / kShared][row][i % kShared];
            values[i] = Fold::ResultOf(total);
            if constexpr (Fold::kLocates) places[i] = total.index;
          }
          const Pack<T, kWidth> narrow = Narrow<T>(values);
          if (row < left && (!Fold::kLocates || operands_.result != nullptr))
            StorePack(result, narrow);
          StepBy(result, row_size * sizeof(T));
          if constexpr (Fold::kLocates) {
            if (row < left) StorePack(mask, places);
            StepBy(mask, row_size * sizeof(*mask));
          }
        }
      }
    }
  }

  template <int kWidth>
  __device__ __forceinline__ auto FoldQuad(const TapList<Real>& taps, const Value* from) const {
    Pack<Pack<Value, kWidth>, kQuad> totals;
#pragma unroll
    for (int i = 0; i < kQuad * kWidth; ++i) totals[i / kWidth][i % kWidth] = Fold::Start();
    const Real* weights = taps.weights;
    const Value* const end = from + taps.count * params_.tap_step;
#pragma unroll 1
    for (int place = taps.first; from != end; from += params_.tap_step, place += taps.step) {
      const Real weight = *weights;
      StepBy(weights, params_.weight_step_bytes);
#pragma unroll
      for (int row = 0; row < kQuad; ++row) {
        const auto terms = LoadPack<Pack<Value, kWidth>>(from + row * kQuarter);
#pragma unroll
        for (int i = 0; i < kWidth; ++i)
          totals[row][i] = Fold::Add(totals[row][i], terms[i], weight, place);
      }
    }
    return totals;
  }

  const Params& params_;
  const FoldOperands& operands_;
  const Separable& problem_;
  const Tiles& tiles_;
  Shared& shared_;
  int all_channels_;
  int first_channel_;
  int first_column_;
  int first_row_;
  int channels_;
  int columns_;
  int rows_;
  /// The span, as offsets in a row of the source.
  int begin_;
  int end_;
  /// Where a row's first column would lie in shared memory.
  int origin_;
};

template <class T, class Fold>
__global__ void __launch_bounds__(kThreads, sizeof(typename Fold::Value) == 4 ? 4 : 3)
    FoldTiles(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  TileFold<T, Fold> tile(params, *reinterpret_cast<typename TileFold<T, Fold>::Shared*>(shared));
  AwaitPriorKernels();
  tile.ListTaps();
  tile.FindSpan();
  __syncthreads();
  if (tile.has_span()) tile.FoldRows();
  __syncthreads();
  tile.FoldColumns();
}

std::int64_t RowsOf(const Separable& problem) {
  return problem.planes * problem.axes[0].results() * problem.axes[1].results();
}

std::int64_t Blocks(const Separable& problem, const Tiles& tiles) {
  return CeilDiv(RowsOf(problem), std::int64_t{tiles.quads} * kQuad) * tiles.column_tiles.value *
         tiles.channel_tiles.value;
}

// `room` is the elements of a quarter, and `vec` those of the widest access.
std::optional<Tiles> PlanTiles(const Separable& problem, std::int64_t room, std::int64_t vec) {
  constexpr std::int64_t kMaxChannels = 96;
  constexpr std::int64_t kBlocksPerProcessor = 12;
  const auto& [z, y, x] = problem.axes;
  const std::int64_t all_channels = problem.channels;
  const std::int64_t row_taps = std::max<std::int64_t>(z.max_taps() * y.max_taps(), 1);
  // More taps along a row would take one thread too long, and lose digits in its sum.
  if (row_taps * kQuad > kMaxTaps || x.max_taps() > kMaxTaps ||
      std::max(RowsOf(problem), problem.planes * z.sources() * y.sources()) > INT32_MAX / 2 ||
      std::max({x.sources(), x.results(), std::int64_t{x.step()}}) * all_channels > INT32_MAX / 8)
    return std::nullopt;

  // Channels that make no whole vectors stay together, so that a row's vectors can span its pixels.
  const std::int64_t most = (room - 2 * vec) / x.ReachOf(1);
  const std::int64_t cut = std::min(most, kMaxChannels) / 16 * 16;
  const bool is_cut =
      all_channels > (all_channels % vec == 0 ? std::min(most, kMaxChannels) : most);
  if (is_cut && cut == 0) return std::nullopt;
  const std::int64_t channels = is_cut ? RoundUp(EvenPart(all_channels, cut), 16) : all_channels;
  const auto pitch_of = [&](std::int64_t columns) {
    const std::int64_t skew = channels % vec == 0 ? 0 : vec - 1;
    return RoundUp(
        columns == x.results() ? x.sources() * channels : x.ReachOf(columns) * channels + skew,
        vec);
  };

  const std::int64_t results = RowsOf(problem) * x.results() * all_channels;
  const std::int64_t wanted =
      std::clamp<std::int64_t>(results / (kBlocksPerProcessor * CurrentDeviceLimits().processors),
                               2 * kQuad * kThreads, 1 << 15);
  std::int64_t columns = std::clamp<std::int64_t>(wanted / (kQuad * channels), 1, x.results());
  while (columns > 1 && pitch_of(columns) > room) columns -= CeilDiv(columns, 16);
  if (pitch_of(columns) > room) return std::nullopt;
  if (columns > 1 && columns < x.results())
    columns = std::min(RoundUp(EvenPart(x.results(), columns), 2), columns / 2 * 2);
  const std::int64_t quads =
      std::clamp<std::int64_t>(wanted / (kQuad * columns * channels), 1,
                               std::min(room / pitch_of(columns), kMaxTaps / (kQuad * row_taps)));
  const Tiles tiles{Divisor(z.results()),
                    Divisor(y.results()),
                    Divisor(CeilDiv(x.results(), columns)),
                    Divisor(CeilDiv(all_channels, channels)),
                    static_cast<int>(quads),
                    static_cast<int>(columns),
                    Divisor(channels),
                    Divisor(row_taps),
                    static_cast<int>(pitch_of(columns))};
  return Blocks(problem, tiles) <= INT32_MAX ? std::optional(tiles) : std::nullopt;
}

template <class T, class Fold>
class TiledFold final : public TabulatedKernel<ComputeType<T>> {
 public:
  TiledFold(const Separable& problem, const Tiles& tiles)
      : TabulatedKernel<ComputeType<T>>(problem),
        tiles_(tiles),
        launch_(FoldTiles<T, Fold>, Grid(Blocks(problem, tiles)), kThreads,
                sizeof(typename TileFold<T, Fold>::Shared)) {}

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    const Separable& problem = this->problem_;
    const AxisTaps& x = problem.axes[2];
    const bool is_cut = tiles_.channel_tiles.value > 1;
    const int source_width =
        Width(source, sizeof(T),
              std::gcd(problem.channels * (is_cut ? 1 : x.sources()), kVecBytes / sizeof(T)));
    const std::int64_t pairs =
        problem.channels * (is_cut ? 1 : std::gcd(x.results(), tiles_.columns));
    const std::int64_t widest = problem.channels % kLanes == 0 ? kLanes : std::gcd(pairs, 2);
    const int result_width = Width(mask, sizeof(*mask), Width(result, sizeof(T), widest));
    const std::int64_t result_threads =
        CeilDiv(tiles_.columns * tiles_.channels.value, result_width);
    launch_(context.stream(),
            {{problem, workspace, source, result, mask, planes},
             tiles_,
             Divisor(problem.axes[0].sources() * problem.axes[1].sources()),
             static_cast<unsigned>(x.sources() * problem.channels * sizeof(T)),
             source_width,
             Divisor(CeilDiv(tiles_.pitch, source_width * AccessesOf<T>(source_width))),
             result_width,
             Divisor(result_threads),
             static_cast<int>(
                 CeilDiv(tiles_.quads, std::max<std::int64_t>(kThreads / result_threads, 1))),
             x.step() * tiles_.channels.value,
             x.weight_step() * std::int64_t{sizeof(ComputeType<T>)}});
  }

 private:
  // Halves `width` until `data` is aligned to so many elements.
  static int Width(const void* data, std::size_t element_bytes, std::int64_t width) {
    while (!IsAligned(data, width * element_bytes)) width /= 2;
    return static_cast<int>(width);
  }

  Tiles tiles_;
  Launch<Params> launch_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeTiledFold(const Separable& problem, bool locates) {
  return WithFold<ComputeType>(
      problem, locates, [&]<class T, class Fold>(T, Fold) -> std::unique_ptr<const PlanesKernel> {
        const std::optional<Tiles> tiles = PlanTiles(problem, TileFold<T, Fold>::kQuarter,
                                                     std::max<int>(kVecBytes / sizeof(T), kLanes));
        return tiles ? std::make_unique<TiledFold<T, Fold>>(problem, *tiles) : nullptr;
      });
}

}  // namespace phi::inline v1::gpu
