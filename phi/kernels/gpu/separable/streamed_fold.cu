// The weighted sums of windows that shrink a volume and overlap in pairs, as in the gradient of a
// trilinear upsampling, where a gather would load each element four times.
//
// A thread keeps one vector of a tile's span, and goes down the source. It folds each row along the
// depth once, and adds it to both rows of results that may hold it. Each quad has a slice of its
// own.
#include "phi/kernels/gpu/separable/row_tiles.cuh"

namespace phi::inline v1::gpu {
namespace {

using namespace row_tiles;

constexpr int kBandRows = 2 * kQuad;

struct BandParams {
  Params tile;
  Divisor bands;
};

template <class T>
class Band : public RowTile<T, WeightedSum<float>> {
  using Base = RowTile<T, WeightedSum<float>>;
  using Base::params_, Base::problem_, Base::tiles_, Base::ListOf;

 public:
  __device__ Band(const BandParams& params, float* quarters) : Base(params.tile, quarters) {
    top_ = params.bands.Split(this->index_) * kBandRows;
    first_slice_ = this->index_ * tiles_.quads;
    const int slices = static_cast<int>(this->operands_.planes) * tiles_.depth.value;
    this->rows_ = kQuad * min(tiles_.quads, slices - first_slice_);
  }

  __device__ __forceinline__ void Run() {
    this->FindSpan();
    int quad = threadIdx.x;
    const int element = params_.source_threads.Split(quad) * kWidth;
    int column = element;
    const int channel = tiles_.channels.Split(column);
    const int offset = this->begin_ + column * this->all_channels_ + channel;
    const bool loads =
        quad * kQuad < this->rows_ && offset < this->end_ && channel < this->channels_;
    int plane = first_slice_ + quad;
    deep_ = ListOf(0, tiles_.depth.Split(plane));
    source_ = static_cast<const std::byte*>(this->operands_.source) + offset * sizeof(T) +
              (plane * problem_.axes[0].sources() + deep_.first) * slice_bytes();
    float* const place = this->quarters_ + quad * tiles_.pitch + element;

    const int bottom = min(top_ + kBandRows, tiles_.height.value);
    TapList<float> own = ListOf(1, top_);
    Values next = {};
    int row = 0;
#pragma unroll 1
    for (int first = top_; first < bottom; first += kQuad) {
#pragma unroll 1
      for (int y = first; y < min(first + kQuad, bottom); ++y) {
        const TapList<float> later = y + 1 < bottom ? ListOf(1, y + 1) : TapList<float>{};
        Values totals = std::exchange(next, {});
#pragma unroll 1
        for (row = max(row, own.first); loads && row < own.first + own.count; ++row) {
          const Values folded = FoldDepth(row);
          Add(totals, folded, own[row - own.first].weight);
          if (static_cast<unsigned>(row - later.first) < later.count)
            Add(next, folded, later[row - later.first].weight);
        }
        own = later;
        if (y == first && y > top_) __syncthreads();
        if (loads) StoreShared(SharedAddress(place + (y - first) * Base::kQuarter), totals);
      }
      __syncthreads();
      this->first_row_ = first_slice_ * tiles_.height.value + first;
      this->FoldColumns(tiles_.height.value, bottom - first);
    }
  }

 private:
  static constexpr int kWidth = kVecBytes / sizeof(T);
  using Values = Pack<float, kWidth>;

  __device__ static void Add(Values& totals, const Values& terms, float weight) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] += weight * terms[i];
  }

  __device__ std::int64_t slice_bytes() const {
    return problem_.axes[1].sources() * params_.source_row_bytes;
  }

  __device__ __forceinline__ Values FoldDepth(unsigned row) const {
    constexpr int kBatch = 4;
    const std::byte* from = source_ + std::uint64_t{row} * params_.source_row_bytes;
    Values folded = {};
#pragma unroll 1
    for (int first = 0; first < deep_.count; first += kBatch) {
      uint4 loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i, StepBy(from, slice_bytes())) {
        if (first + i < deep_.count) loaded[i] = LoadPack<uint4>(from);
      }
#pragma unroll
      for (int i = 0; i < kBatch && first + i < deep_.count; ++i)
        Add(folded, Widen(BitCast<Pack<T, kWidth>>(loaded[i])), deep_[first + i].weight);
    }
    return folded;
  }

  int top_;
  int first_slice_;
  TapList<float> deep_;
  const std::byte* source_;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 3)
    FoldBands(const __grid_constant__ BandParams params) {
  __shared__ __align__(kVecBytes) float quarters[kQuad * kQuarterBytes / sizeof(float)];
  Band<T> band(params, quarters);
  AwaitPriorKernels();
  band.Run();
}

// Whether every result has taps, in order, of which none serves more than it and the next.
bool OverlapsInPairs(const AxisTaps& axis) {
  const std::vector<TapSpan> table = TableOf(axis);
  const auto end_of = [&](std::int64_t result) {
    return result < 0 ? 0 : table[result].first + table[result].count;
  };
  for (std::int64_t result = 0; result < axis.results(); ++result) {
    const auto [first, count] = table[result];
    if (count == 0 || first < end_of(result - 2) || end_of(result) < end_of(result - 1) ||
        (result > 0 && first < table[result - 1].first))
      return false;
  }
  return true;
}

class StreamedFold final : public TabulatedKernel<float> {
 public:
  StreamedFold(const Separable& problem, const Tiles& tiles,
               std::unique_ptr<const PlanesKernel> misaligned)
      : TabulatedKernel(problem),
        tiles_(tiles),
        bands_(CeilDiv(problem.axes[1].results(), kBandRows)),
        launch_(
            WithNarrowFloatType(
                problem.dtype, []<class T>(T) { return KernelFunction<BandParams>{FoldBands<T>}; }),
            Grid(CeilDiv(problem.planes * tiles.depth.value, tiles.quads) * bands_.value *
                 tiles.column_tiles.value * tiles.channel_tiles.value),
            kThreads),
        misaligned_(std::move(misaligned)) {}

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    if (!IsAligned(source, kVecBytes))
      return misaligned_->Run(context, workspace, planes, source, result, mask);
    launch_(context.stream(),
            {ParamsOf({problem_, workspace, source, result, nullptr, planes}, tiles_), bands_});
  }

 private:
  Tiles tiles_;
  Divisor bands_;
  Launch<BandParams> launch_;
  std::unique_ptr<const PlanesKernel> misaligned_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeStreamedFold(const Separable& problem) {
  const auto shrinks_and_overlaps = [](const AxisTaps& axis) {
    return axis.step() == 1 && 2 * axis.sources() >= 3 * axis.results() &&
           axis.MeanTaps() * Times(axis.results()) > 1.4 * Times(axis.sources());
  };
  const auto& [z, y, x] = problem.axes;
  const std::int64_t vec = kVecBytes / SizeOf(problem.dtype);
  if (problem.takes_max || problem.dtype == DType::kFloat64 || problem.source_pixels() == 0 ||
      !shrinks_and_overlaps(z) || !shrinks_and_overlaps(y) ||
      x.sources() * problem.channels % vec != 0 || y.entries() > kLongestListedAxis ||
      !OverlapsInPairs(y))
    return nullptr;
  const std::optional<Tiles> tiles =
      PlanTiles(problem, kThreads * vec, /*wanted=*/INT32_MAX, /*lists_taps=*/false, vec);
  std::unique_ptr<const PlanesKernel> misaligned = MakeTiledFold(problem, /*locates=*/false);
  if (!tiles || !misaligned || (tiles->channel_tiles.value > 1 && problem.channels % vec != 0))
    return nullptr;
  return std::make_unique<StreamedFold>(problem, *tiles, std::move(misaligned));
}

}  // namespace phi::inline v1::gpu
