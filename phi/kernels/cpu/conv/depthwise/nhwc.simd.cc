// Small depthwise filters on channels-last images, read where they lie.
//
// With so few taps for each input, a copy would take as long as the arithmetic. So a band of a few
// rows is walked from left to right, in the order of memory. The taps down a column share
// their inputs.
#include <numeric>

#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kBandRows = 7;
constexpr int kMaxColumnTaps = 7;
constexpr std::int64_t kWindowBytes = 40 << 10;
/// The processor's prefetcher follows only so many rows at once.
constexpr std::int64_t kMaxRowsAtOnce = 20;
/// How far ahead of the walk a row that it writes is fetched. The processor fetches those that it
/// reads.
constexpr std::int64_t kLeadBytes = 1024;

struct TapColumn {
  /// Its first tap's source position, from the cell's, and the same as an offset.
  std::array<std::int64_t, kConvAxes> at;
  std::int64_t source;
  std::int64_t weights;

  /// Bit i is set if the band's input row i lies in the image.
  std::uint32_t inside;
};

// A walk along one band.
struct Walk {
  /// At the first cell. A filter gradient reads the tile and adds to the weights.
  const void* source;
  void* tile;
  float* weights;
  /// For each phase along the width.
  std::span<const std::span<const TapColumn>> phases;
  std::int64_t pixels;
  int rows;
  /// The vectors of channels that this walk takes.
  Range vectors;
  std::int64_t channels;
  std::int64_t vector_size;
  /// The first cell's source position, the step from cell to cell, and the width.
  std::int64_t x;
  std::int64_t x_step;
  std::int64_t width;
  // In elements.
  std::int64_t source_cell_step;
  std::int64_t source_row_step;
  std::int64_t tile_pixel_step;
  std::int64_t tile_row_step;
  std::int64_t weight_step;
  /// The tile holds 16-bit floats if its elements are of that size, and else float32.
  std::int64_t tile_bytes;
  bool streams;
  /// An earlier walk has left its sums in the tile.
  bool adds;
  /// Null, or a value for each channel. It and the activation come last.
  const void* bias;
  QuickActivation activate;
};

// From one row of a band to the next, a column's taps move down by `stride` of their own spacing.
struct ColumnShape {
  int taps;
  int stride = 1;

  constexpr int inputs() const { return (kBandRows - 1) * stride + taps; }
  bool operator==(const ColumnShape&) const = default;
};

constexpr auto kColumnShapes =
    std::to_array<ColumnShape>({{1}, {2}, {3}, {4}, {5}, {6}, {7}, {3, 2}, {5, 2}, {7, 2}});

// Calls meet(row, tap, input) for each row of the band and each tap of a column.
template <ColumnShape kShape, bool kAtEdge, class T, class Meet>
PHI_INLINE void SlideDown(const TapColumn& column, const T* from, std::int64_t row_step,
                          const Meet& meet) {
  const std::uint32_t inside = column.inside;
  constexpr int kInputs = kShape.inputs();
#pragma GCC unroll 20
  for (int i = 0; i < kInputs; ++i, from += row_step) {
    KeepStepping(from);
    if (kAtEdge && (inside >> i & 1) == 0) continue;
    const Vec input = LoadOnce(from);
#pragma GCC unroll 8
    for (int tap = 0; tap < kShape.taps; ++tap) {
      const int row = (i - tap) / kShape.stride;
      if (i >= tap && row * kShape.stride + tap == i && row < kBandRows) meet(row, tap, input);
    }
  }
}

// Calls visit(for_each_column, source, tile, weights, channel, repeated) for each vector of each
// pixel. The last vector starts early, so as not to reach past the channels, and so repeats some.
template <class T, class Visit>
PHI_INLINE void ForEachVector(const Walk walk, const Visit& visit) {
  const auto* source = static_cast<const T*>(walk.source);
  auto* tile = static_cast<std::byte*>(walk.tile);
  const std::int64_t tile_bytes = kIsHalf<T> ? walk.tile_bytes : kFloatBytes;
  std::int64_t x = walk.x;
  std::size_t phase = 0;
  for (std::int64_t pixel = 0; pixel < walk.pixels;
       ++pixel, tile += walk.tile_pixel_step * tile_bytes) {
    const auto for_each_column =
        [ columns = walk.phases[phase], x, width = walk.width ](const auto& add)
            __attribute__((always_inline)) {
      for (const TapColumn& column : columns) {
        if (static_cast<std::uint64_t>(x + column.at[2]) < static_cast<std::uint64_t>(width))
          add(column);
      }
    };
    float* weights = walk.weights + walk.vectors.begin * walk.vector_size;
    for (std::int64_t vector = walk.vectors.begin; vector < walk.vectors.end;
         ++vector, weights += walk.vector_size) {
      const std::int64_t channel = std::min(vector * kLanes, walk.channels - kLanes);
      visit(for_each_column, source + channel, tile + channel * tile_bytes, weights, channel,
            vector * kLanes - channel);
    }
    if (++phase < walk.phases.size()) continue;
    phase = 0;
    source += walk.source_cell_step;
    x += walk.x_step;
  }
}

template <class T, ColumnShape kShape, bool kAtEdge>
struct SumBand {
  static void Run(const Walk& walk) {
    // Copies, since a vector store may alias anything.
    const auto source_step = walk.source_row_step;
    const auto tile_step = walk.tile_row_step;
    const auto weight_step = walk.weight_step;
    const auto rows = walk.rows;
    const bool streams = walk.streams;
    const bool adds = walk.adds;
    const bool rounds = kIsHalf<T> && walk.tile_bytes == sizeof(T);
    const auto* const bias = static_cast<const T*>(walk.bias);
    const QuickActivation activate = walk.activate;
    ForEachVector<T>(
        walk, [=](const auto& for_each_column, const T* source, void* place, const float* weights,
                  std::int64_t channel, std::int64_t repeated) __attribute__((always_inline)) {
          Vec sums[kBandRows] = {};
          for_each_column([&](const TapColumn& column) __attribute__((always_inline)) {
            Vec taps[kShape.taps];
            Unroll<kShape.taps>(
                [&](auto tap) { taps[tap] = Load(weights + column.weights + tap * weight_step); });
            SlideDown<kShape, kAtEdge>(column, source + column.source, source_step,
                                       [&](int row, int tap, Vec input) {
                                         sums[row] = MultiplyAdd(input, taps[tap], sums[row]);
                                       });
          });
          const auto for_each_row = [&](auto* tile, const auto& put)
              __attribute__((always_inline)) {
#pragma GCC unroll 8
            for (int row = 0; row < kBandRows; ++row, tile += tile_step) {
              if (!kAtEdge || row < rows) put(tile, sums[row]);
            }
          };
          auto* const floats = static_cast<float*>(place);
          if (bias != nullptr)
            Unroll<kBandRows>([&](auto row) { sums[row] += Load(bias + channel); });
          if (!kIsHalf<T> && adds) {
            // The last vector's first lanes already have this walk's sums.
            const auto is_new = LaneNumbers() >= static_cast<int>(repeated);
            return for_each_row(floats, [&](float* tile, Vec sum) {
              const Vec earlier = Load(tile);
              Store(tile, is_new ? activate(earlier + sum) : earlier);
            });
          }
          if (activate.is_active())
            Unroll<kBandRows>([&](auto row) { sums[row] = activate(sums[row]); });
          if (!kIsHalf<T> && streams)
            return for_each_row(floats, [](float* tile, Vec sum) { Stream(tile, sum); });
          const auto store = [](auto* tile, Vec sum) {
            Prefetch(Advance(tile, kLeadBytes));
            Store(tile, sum);
          };
          rounds ? for_each_row(static_cast<T*>(place), store) : for_each_row(floats, store);
        });
  }
};

template <class T, ColumnShape kShape, bool kAtEdge>
struct SumBandGradient {
  static void Run(const Walk& walk) {
    const auto source_step = walk.source_row_step;
    const auto tile_step = walk.tile_row_step;
    const auto weight_step = walk.weight_step;
    const auto rows = walk.rows;
    ForEachVector<T>(
        walk, [=](const auto& for_each_column, const T* source, const void* place, float* totals,
                  std::int64_t /*channel*/,
                  std::int64_t /*repeated*/) __attribute__((always_inline)) {
          const auto* tile = static_cast<const T*>(place);
          Vec grads[kBandRows] = {};
#pragma GCC unroll 8
          for (int row = 0; row < kBandRows; ++row, tile += tile_step) {
            if (!kAtEdge || row < rows) grads[row] = Load(tile);
          }
          for_each_column([&](const TapColumn& column) __attribute__((always_inline)) {
            Vec sums[kShape.taps] = {};
            SlideDown<kShape, kAtEdge>(column, source + column.source, source_step,
                                       [&](int row, int tap, Vec input) {
                                         if (!kAtEdge || row < rows)
                                           sums[tap] = MultiplyAdd(input, grads[row], sums[tap]);
                                       });
            Unroll<kShape.taps>([&](auto tap) {
              float* const total = totals + column.weights + tap * weight_step;
              Store(total, Load(total) + sums[tap]);
            });
          });
        });
  }
};

// The tap columns of a tiling, and the bands of its boxes.
class Bands {
 public:
  Bands(const ConvProblem& problem, const Tiling& tiling)
      : tiling_(tiling),
        dtype_(problem.dtype),
        strides_(PixelDims(problem.source().strides)),
        channels_(problem.shape.in_channels),
        vector_size_(problem.shape.taps() * kLanes),
        shape_(ShapeOf(tiling[2])) {
    // What one pixel of a band reads should still be in the first cache for the next.
    const std::int64_t window = problem.shape.taps() / shape_.taps *
                                    (shape_.inputs() + shape_.taps) / Volume(tiling.phases()) +
                                1;
    walk_vectors_ =
        EvenPart(CeilDiv(channels_, kLanes),
                 std::max<std::int64_t>(kWindowBytes / (window * std::int64_t{sizeof(Vec)}),
                                        256 / sizeof(Vec)));
    // With a large stride, each row of tap columns reads source rows of its own. But a 16-bit
    // result cannot hold part of a sum.
    if (!IsHalf(dtype_) && tiling[2].stride * kBandRows > kMaxRowsAtOnce && tiling[3].period == 1)
      walk_columns_ = tiling[3].phases[0].size() * (kMaxRowsAtOnce / shape_.inputs());
    const auto& filter = problem.filter.sizes.spatial;
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      std::vector<TapColumn>& columns = columns_.emplace_back();
      for (const TiledAxis::Tap& z : tiling[1].phases[phase[1]]) {
        for (const auto& ys : ColumnsOf(phase[2])) {
          if (shape_.taps > 1) weight_step_ = (ys[1].index - ys[0].index) * filter[2] * kLanes;
          for (const TiledAxis::Tap& x : tiling[3].phases[phase[3]]) {
            columns.push_back({{z.offset, ys[0].offset, x.offset},
                               Dot({0, z.offset, ys[0].offset, x.offset}, strides_),
                               ((z.index * filter[1] + ys[0].index) * filter[2] + x.index) * kLanes,
                               0});
          }
        }
      }
    });
  }

  std::int64_t vector_size() const { return vector_size_; }
  std::int64_t scratch_bytes() const {
    return vector_size_ / kLanes * std::int64_t{sizeof(TapColumn)} +
           tiling_[3].period * std::int64_t{sizeof(std::span<TapColumn>)};
  }

  double BoxCycles(std::int64_t channels) const {
    const BoxDims extents = tiling_.extents();
    const double steps = Times(Volume(extents) / extents[2], CeilDiv(extents[2], kBandRows),
                               CeilDiv(channels, kLanes));
    const double columns = Times(vector_size_ / kLanes / shape_.taps, ShareInside(tiling_[2]),
                                 ShareInside(tiling_[3]));
    const double each_column =
        std::max(0.5 * kBandRows * shape_.taps, shape_.inputs() + shape_.taps + 1.0) +
        (shape_.taps > 1 ? 3 : 0);
    // Walks that take part of each pixel, or of the rows, defeat the processor's prefetcher.
    // Pixels half a page apart, or rows a page apart, crowd into a few of the first cache's sets.
    const std::int64_t pixel_bytes = strides_[3] * SizeOf(dtype_);
    const bool aliases =
        pixel_bytes % 2048 == 0 ||
        tiling_.CellSteps(strides_)[2] / shape_.stride * SizeOf(dtype_) % 4096 == 0;
    return steps * (columns * each_column + Times(Volume(tiling_.phases()), 3 * kBandRows)) *
           (walk_columns_ != SIZE_MAX            ? 2
            : walk_vectors_ * kLanes < channels_ ? 1.3
                                                 : 1) *
           (aliases ? 1.5 : 1) * (pixel_bytes % 4096 == 0 ? shape_.stride : 1);
  }

  /// `patch` is where the box's patch would start, if it lay all in the image.
  template <template <class, ColumnShape, bool> class Sum>
  void WalkBox(const Box& box, std::int64_t channels, const void* patch, void* tile,
               DType tile_dtype, const BoxDims& tile_strides, float* weights, bool streams,
               void* scratch, const Epilogue& epilogue = {}) const {
    const auto* const sums = WithVectorType(dtype_, []<class T>(T) {
      static constexpr auto kSums = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
        return std::array{Sum<T, kColumnShapes[kIndex / 2], kIndex % 2 == 1>::Run...};
      }
      (std::make_integer_sequence<int, 2 * kColumnShapes.size()>{});
      return kSums.data();
    });
    const auto kind = std::ranges::find(kColumnShapes, shape_) - kColumnShapes.begin();
    std::int64_t origin = 0;
    for (int dim = 1; dim < kBoxDims; ++dim) origin -= tiling_[dim].offsets.front() * strides_[dim];
    const BoxDims periods = tiling_.phases();
    const BoxDims steps = tiling_.CellSteps(strides_);
    const std::span phases(static_cast<std::span<const TapColumn>*>(scratch), periods[3]);
    Walk walk{.weights = weights,
              .phases = phases,
              .pixels = box.sizes[3],
              .channels = channels,
              .vector_size = vector_size_,
              .x = box.first_cell[3] * tiling_[3].stride,
              .x_step = tiling_[3].stride,
              .width = tiling_[3].source_size,
              .source_cell_step = steps[3],
              .source_row_step = steps[2] / shape_.stride,
              .tile_pixel_step = tile_strides[3],
              .tile_row_step = periods[2] * tile_strides[2],
              .weight_step = weight_step_,
              .tile_bytes = SizeOf(tile_dtype),
              .streams = streams,
              .bias = epilogue.bias,
              .activate = QuickActivation::Of(epilogue.activation)};
    const BoxDims bands = {box.sizes[0], box.sizes[1], CeilDiv(box.cells[2], kBandRows),
                           periods[2]};
    ForEachIndex(bands, [&](const BoxDims& band) {
      const BoxDims cell = {band[0], band[1] / periods[1], band[2] * kBandRows, 0};
      const std::int64_t y = cell[2] * periods[2] + band[3];
      if (y >= box.sizes[2]) return;
      walk.rows = static_cast<int>(
          std::min<std::int64_t>(kBandRows, CeilDiv(box.sizes[2] - y, periods[2])));
      walk.source = Advance(patch, (origin + Dot(cell, steps)) * SizeOf(dtype_));
      walk.tile = Advance(tile, Dot({band[0], band[1], y, 0}, tile_strides) * walk.tile_bytes);
      const bool is_cut =
          Clip(box, cell, (band[1] % periods[1] * periods[2] + band[3]) * periods[3], phases);
      WalkInParts(walk, phases[0], sums[kind * 2 + (is_cut || walk.rows < kBandRows ? 1 : 0)]);
    });
  }

 private:
  // Every column has the same shape, so that one loop serves them all.
  static ColumnShape ShapeOf(const TiledAxis& axis) {
    const auto taps = static_cast<int>(axis.phases[0].size());
    if (axis.stride == 2 && axis.phases.size() == 1 &&
        axis.offsets.back() - axis.offsets.front() == taps - 1 &&
        std::ranges::count(kColumnShapes, ColumnShape{taps, 2}) > 0)
      return {taps, 2};
    std::size_t common = 0;
    for (std::int64_t phase = 0; phase < std::ssize(axis.phases); ++phase) {
      for (const auto& chain : axis.TapRows(phase, INT32_MAX))
        common = std::gcd(common, chain.size());
    }
    ColumnShape shape{kMaxColumnTaps};
    while (common % shape.taps != 0) --shape.taps;
    return shape;
  }

  // A strided shape takes all of the taps as one column.
  std::vector<std::vector<TiledAxis::Tap>> ColumnsOf(std::int64_t phase) const {
    if (shape_.stride > 1) return {tiling_[2].phases[phase]};
    return tiling_[2].TapRows(phase, shape_.taps);
  }

  // `columns` are those of the walk's first phase.
  void WalkInParts(Walk walk, std::span<const TapColumn>& columns, void (*sum)(const Walk&)) const {
    const std::int64_t vectors = CeilDiv(walk.channels, kLanes);
    std::span<const TapColumn> rest = columns;
    walk.streams = walk.streams && rest.size() <= walk_columns_;
    const auto [bias, activate] = std::pair(walk.bias, walk.activate);
    do {
      columns = rest.first(std::min(rest.size(), walk_columns_));
      rest = rest.subspan(columns.size());
      walk.bias = rest.empty() ? bias : nullptr;
      walk.activate = rest.empty() ? activate : QuickActivation();
      for (std::int64_t first = 0; first < vectors; first += walk_vectors_) {
        walk.vectors = {first, std::min(first + walk_vectors_, vectors)};
        sum(walk);
      }
      walk.adds = true;
    } while (!rest.empty());
  }

  // Lists the columns of a band's phases after `phases`. Returns whether the image's height cuts
  // any short.
  bool Clip(const Box& box, const BoxDims& cell, std::int64_t first_phase,
            std::span<std::span<const TapColumn>> phases) const {
    const auto inside = [&](int dim, std::int64_t offset, std::int64_t step, int count) {
      const TiledAxis& axis = tiling_[dim];
      const Range range = Inside((box.first_cell[dim] + cell[dim]) * axis.stride + offset, step,
                                 count, axis.source_size);
      return (1U << range.end) - (1U << range.begin);
    };
    const int inputs = shape_.inputs();
    auto* next = reinterpret_cast<TapColumn*>(phases.data() + phases.size());
    bool is_cut = false;
    for (std::size_t phase = 0; phase < phases.size(); ++phase) {
      const TapColumn* const first = next;
      for (TapColumn column : columns_[first_phase + phase]) {
        column.inside = inside(1, column.at[0], 1, 1) *
                        inside(2, column.at[1], tiling_[2].stride / shape_.stride, inputs);
        if (column.inside == 0) continue;
        is_cut = is_cut || column.inside != (1U << inputs) - 1;
        *next++ = column;
      }
      std::construct_at(&phases[phase], first, next);
    }
    return is_cut;
  }

  const Tiling& tiling_;
  DType dtype_;
  BoxDims strides_;
  std::int64_t channels_;
  /// The packed weights of one vector of channels.
  std::int64_t vector_size_;
  ColumnShape shape_;
  /// The most that one walk takes.
  std::int64_t walk_vectors_;
  std::size_t walk_columns_ = SIZE_MAX;
  std::int64_t weight_step_ = 0;
  /// For each phase.
  std::vector<std::vector<TapColumn>> columns_;
};

// One vector of channels, as [tap][lane], and its offset in the filter, in bytes.
BlockLayout WeightsOf(const ConvProblem& problem) {
  const ConvDims& strides = problem.filter.strides;
  const BoxDims taps = PixelDims({1, 0, problem.filter.sizes.spatial});
  return {
      problem.dtype, kLanes, strides.outer, taps, PixelDims(strides), PackedStrides(taps, kLanes)};
}

std::int64_t FirstWeightOf(const ConvProblem& problem, std::int64_t vector) {
  return std::min(vector * kLanes, problem.shape.in_channels - kLanes) *
         problem.filter.strides.outer * SizeOf(problem.dtype);
}

class DepthwiseNhwc final : public TiledConv {
 public:
  DepthwiseNhwc(const ConvProblem& given, int threads)
      : TiledConv(given, threads), bands_(given, tiling) {
    // With too few bands for every task, they share the channels too, in whole lines.
    constexpr std::int64_t kLine = kLineBytes / kFloatBytes;
    const std::int64_t channels = given.shape.in_channels;
    const BoxDims cells = tiling.cells();
    const std::int64_t slabs =
        channels % kLanes != 0 ? 1
                               : CeilDiv(tasks, cells[0] * cells[1] * CeilDiv(cells[2], kBandRows));
    slab_sources = slab_results = block_results =
        std::min(RoundUp(std::max(CeilDiv(channels, slabs), 4 * kLine), kLine), channels);
    tile_pitch = RoundUp(slab_results, kLanes);
    reads_in_place = true;
    if (!given.epilogue.has_residual) FuseIfPossible(/*rounds=*/true);
    filter_parts = CeilDiv(channels, kLanes);
    filter_bytes = filter_parts * bands_.vector_size() * std::int64_t{sizeof(float)};
    scratch_bytes = bands_.scratch_bytes();
    tiling.CutInSteps(2, kBandRows);
    // A tile that nothing reads back can be of any size.
    const std::int64_t room =
        CoreCacheBytes() * (fuses_epilogue && IsQuick(given.epilogue.activation) ? 8 : 1) / 2;
    Cut([&] {
      return Volume(tiling.tile_sizes()) * tile_pitch * std::int64_t{sizeof(float)} <= room;
    });
    needs_sites = false;
  }

  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    float* const to = static_cast<float*>(packed) + part * bands_.vector_size();
    PackBlock(WeightsOf(problem), Advance(filter, FirstWeightOf(problem, part)), to,
              ChannelTail::kExact);
  }

  void Compute(const Work& work) const override {
    bands_.WalkBox<SumBand>(work.box, work.channels.end, work.patch, work.tile,
                            writes_in_place ? problem.dtype : DType::kFloat32, tile_strides,
                            const_cast<float*>(static_cast<const float*>(work.filter)) +
                                work.slab * slab_results / kLanes * bands_.vector_size(),
                            work.streams, work.scratch,
                            fuses_epilogue ? work.epilogue : Epilogue());
  }

  double BoxCycles() const override { return bands_.BoxCycles(slab_results); }
  double PackingCycles() const override {
    return Times(filter_parts) * MoveCycles(WeightsOf(problem));
  }

 private:
  Bands bands_;
};

class DepthwiseNhwcFilterGrad final : public TiledFilterGrad {
 public:
  DepthwiseNhwcFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads), bands_(given, tiling) {
    // Tasks that share the pixels must add their sums afterwards, so a few are shared by channels.
    constexpr std::int64_t kFewCellsPerTask = 256;
    constexpr std::int64_t kLeastBlockVectors = 4;
    const std::int64_t channels = given.shape.in_channels;
    blocks = Volume(tiling.cells()) <= kFewCellsPerTask * tasks
                 ? std::clamp<std::int64_t>(channels / kLanes / kLeastBlockVectors, 1, tasks)
                 : 1;
    panel_width = CeilDiv(channels / kLanes, blocks) * kLanes + channels % kLanes;
    reads_patch_in_place = reads_tile_in_place = true;
    sums_size = CeilDiv(panel_width, kLanes) * bands_.vector_size();
    scratch_bytes = sums_size * std::int64_t{sizeof(float)} + bands_.scratch_bytes();
    tiling.CutInSteps(2, kBandRows);
    Cut([&] { return Volume(tiling.extents()) <= 4096; });
  }

  // Whole vectors, but the last has the odd channels too.
  Block BlockAt(std::int64_t index) const override {
    const std::int64_t channels = problem.shape.in_channels;
    const Range vectors = Share(channels / kLanes, blocks, index);
    const Range own = {vectors.begin * kLanes,
                       index + 1 < blocks ? vectors.end * kLanes : channels};
    return {own, own};
  }

  double BoxCycles() const override { return bands_.BoxCycles(panel_width); }

  void Accumulate(const Work& work) const override {
    // A box is summed apart, which keeps the rounding error of a long sum small.
    auto* const box_sums = static_cast<float*>(work.scratch);
    std::fill_n(box_sums, sums_size, 0.0F);
    bands_.WalkBox<SumBandGradient>(work.box, work.block.inputs.end - work.block.inputs.begin,
                                    work.patch, const_cast<void*>(work.tile), problem.dtype,
                                    PixelDims(problem.output.strides), box_sums, false,
                                    box_sums + sums_size);
    auto* const sums = static_cast<float*>(work.sums);
    std::transform(box_sums, box_sums + sums_size, sums, sums, std::plus());
  }

  void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const override {
    auto* from = static_cast<float*>(sums);
    for (std::int64_t vector = block.inputs.begin / kLanes; vector * kLanes < block.inputs.end;
         ++vector, from += bands_.vector_size())
      UnpackBlock(WeightsOf(problem), from, Advance(args.result, FirstWeightOf(problem, vector)));
  }

 private:
  Bands bands_;
};

}  // namespace

const char* InPlaceDepthwiseObstacle(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  if (shape.groups != shape.in_channels || shape.groups != shape.out_channels ||
      shape.groups < kLanes)
    return "it takes depthwise filters with a vector of channels or more";
  if (!IsVectorType(problem.dtype)) return "it cannot load vectors of this dtype";
  if (problem.source().strides.channel != 1 ||
      (problem.pass == ConvPass::kFilterGrad && problem.output.strides.channel != 1))
    return "it reads channels-last images";
  if (!SuitsDensePatch(shape)) return "a window spans too many pixels";
  return shape.taps() > 4096 ? "a window has over 4096 taps" : nullptr;
}

ConvOffer OfferDepthwiseNhwc(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = InPlaceDepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (problem.pass == ConvPass::kFilterGrad)
    return OfferFilterGrad(
        std::make_shared<DepthwiseNhwcFilterGrad>(problem, context.options().threads));
  if (const char* obstacle = TiledConvObstacle(problem)) return ConvOffer::Decline(obstacle);
  return OfferTiledConv(std::make_shared<DepthwiseNhwc>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
