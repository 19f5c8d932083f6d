// Pooling, resampling and their gradients, one axis after another, for tiles of the result's rows.
//
// A block first folds whole rows of the source into shared memory, which takes wide loads in either
// layout. It then folds along those rows, and each tap that a thread looks up serves four of them.
#pragma once

#include <numeric>

#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/separable/fold.cuh"

namespace phi::inline v1::gpu::row_tiles {

inline constexpr int kThreads = 256;
/// Shared memory has a quarter for each of a quad's rows, so one address reaches all four.
inline constexpr int kQuad = 4;
inline constexpr int kQuarterBytes = 8 << 10;
inline constexpr int kLanes = 4;
/// The most taps that a tile's rows have together.
inline constexpr int kMaxTaps = 2 * kThreads;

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
constexpr int AccessesOf(int element_bytes, int width) {
  return std::min(kVecBytes / element_bytes / width, 4);
}

/// A tile's columns and channels, and the fold along its rows. Its user places and fills the rows.
template <class T, class Fold>
class RowTile {
 public:
  using Real = ComputeType<T>;
  using Value = typename Fold::Value;
  static constexpr int kQuarter = kQuarterBytes / sizeof(Value);

  __device__ RowTile(const Params& params, Value* quarters)
      : params_(params),
        operands_(params.operands),
        problem_(params.operands.problem),
        tiles_(params.tiles),
        quarters_(quarters),
        index_(blockIdx.x),
        all_channels_(static_cast<int>(problem_.channels)) {
    first_channel_ = tiles_.channel_tiles.Split(index_) * tiles_.channels.value;
    first_column_ = tiles_.column_tiles.Split(index_) * tiles_.columns;
    channels_ = min(tiles_.channels.value, all_channels_ - first_channel_);
    columns_ = min(tiles_.columns, static_cast<int>(problem_.axes[2].results()) - first_column_);
  }

  /// Finds the part of a source row that the tile's columns read.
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

  /// Each quad has up to `quad_rows`, and starts `quad_step` of the result's rows after the last.
  __device__ __forceinline__ void FoldColumns(int quad_step, int quad_rows) const {
    if (params_.result_width == kLanes) return FoldColumns<1, kLanes>(quad_step, quad_rows);
    params_.result_width == 2 ? FoldColumns<2, 1>(quad_step, quad_rows)
                              : FoldColumns<1, 1>(quad_step, quad_rows);
  }

 protected:
  __device__ TapList<Real> ListOf(int axis, int result) const {
    return problem_.template ListOf<Real>(operands_.tables, axis, result);
  }

  const Params& params_;
  const FoldOperands& operands_;
  const Separable& problem_;
  const Tiles& tiles_;
  Value* quarters_;
  /// Of the block, among those that have its columns and channels.
  int index_;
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

 private:
  // A thread has `kLists` neighbours that each have their own taps, or `kShared` that share them.
  template <int kLists, int kShared>
  __device__ __forceinline__ void FoldColumns(int quad_step, int quad_rows) const {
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
        starts[list] = quarters_ + (quad * tiles_.pitch + origin_ + (wraps ? 0 : channel + list) +
                                    lists[list].first * tiles_.channels.value);
      }
      const std::int64_t offset = (first_row_ + quad * quad_step) * row_size +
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
          if (row < min(left, quad_rows) && (!Fold::kLocates || operands_.result != nullptr))
            StorePack(result, narrow);
          StepBy(result, row_size * sizeof(T));
          if constexpr (Fold::kLocates) {
            if (row < min(left, quad_rows)) StorePack(mask, places);
            StepBy(mask, row_size * sizeof(*mask));
          }
        }
        result += (quad_step - kQuad) * row_size;
        mask += (quad_step - kQuad) * row_size;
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
};

inline std::int64_t RowsOf(const Separable& problem) {
  return problem.planes * problem.axes[0].results() * problem.axes[1].results();
}

inline std::int64_t Blocks(const Separable& problem, const Tiles& tiles) {
  return CeilDiv(RowsOf(problem), std::int64_t{tiles.quads} * kQuad) * tiles.column_tiles.value *
         tiles.channel_tiles.value;
}

/// `room` is the elements of a quarter, `wanted` the results of a tile, and `vec` those of the
/// widest access.
inline std::optional<Tiles> PlanTiles(const Separable& problem, std::int64_t room,
                                      std::int64_t wanted, bool lists_taps, std::int64_t vec) {
  constexpr std::int64_t kMaxChannels = 96;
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

  std::int64_t columns = std::clamp<std::int64_t>(wanted / (kQuad * channels), 1, x.results());
  while (columns > 1 && pitch_of(columns) > room) columns -= CeilDiv(columns, 16);
  if (pitch_of(columns) > room) return std::nullopt;
  if (columns > 1 && columns < x.results())
    columns = std::min(RoundUp(EvenPart(x.results(), columns), 2), columns / 2 * 2);
  std::int64_t quads =
      std::clamp<std::int64_t>(wanted / (kQuad * columns * channels), 1, room / pitch_of(columns));
  if (lists_taps) quads = std::min(quads, kMaxTaps / (kQuad * row_taps));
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

/// Halves `width` until `data` is aligned to so many elements.
inline int Width(const void* data, std::size_t element_bytes, std::int64_t width) {
  while (!IsAligned(data, width * element_bytes)) width /= 2;
  return static_cast<int>(width);
}

inline Params ParamsOf(const FoldOperands& operands, const Tiles& tiles) {
  const Separable& problem = operands.problem;
  const int size = SizeOf(problem.dtype);
  const AxisTaps& x = problem.axes[2];
  const bool is_cut = tiles.channel_tiles.value > 1;
  const int source_width =
      Width(operands.source, size,
            std::gcd(problem.channels * (is_cut ? 1 : x.sources()), kVecBytes / size));
  const std::int64_t pairs = problem.channels * (is_cut ? 1 : std::gcd(x.results(), tiles.columns));
  const std::int64_t widest = problem.channels % kLanes == 0 ? kLanes : std::gcd(pairs, 2);
  const int result_width =
      Width(operands.mask, sizeof(std::int32_t), Width(operands.result, size, widest));
  const std::int64_t result_threads = CeilDiv(tiles.columns * tiles.channels.value, result_width);
  return {
      operands,
      tiles,
      Divisor(problem.axes[0].sources() * problem.axes[1].sources()),
      static_cast<unsigned>(x.sources() * problem.channels * size),
      source_width,
      Divisor(CeilDiv(tiles.pitch, source_width * AccessesOf(size, source_width))),
      result_width,
      Divisor(result_threads),
      static_cast<int>(CeilDiv(tiles.quads, std::max<std::int64_t>(kThreads / result_threads, 1))),
      x.step() * tiles.channels.value,
      x.weight_step() * std::int64_t{SizeOf(ComputeDType(problem.dtype))}};
}

}  // namespace phi::inline v1::gpu::row_tiles
