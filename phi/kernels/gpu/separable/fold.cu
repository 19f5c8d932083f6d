// The fold of any windows, for tiles of the result's rows. Each row gathers its own from the
// source.
#include "phi/kernels/gpu/separable/row_tiles.cuh"

namespace phi::inline v1::gpu {
namespace {

using namespace row_tiles;

template <class T, class Fold>
class TileFold : public RowTile<T, Fold> {
  using Base = RowTile<T, Fold>;
  using Base::params_, Base::operands_, Base::problem_, Base::tiles_, Base::all_channels_,
      Base::channels_, Base::first_row_, Base::rows_, Base::begin_, Base::end_, Base::ListOf;

 public:
  using Base::kQuarter;
  using typename Base::Real, typename Base::Value;

  struct Shared {
    alignas(kVecBytes) Value quarters[kQuad * kQuarter];
    /// [row][tap]. A source is a row of the whole tensor, and is -1 past a row's last tap.
    Tap<Real> taps[kMaxTaps];
  };

  __device__ TileFold(const Params& params, Shared& shared)
      : Base(params, shared.quarters), shared_(shared) {
    first_row_ = this->index_ * tiles_.quads * kQuad;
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

 private:
  template <int kWidth>
  __device__ __forceinline__ void FoldRow(unsigned row, int place) const {
    constexpr int kAccesses = AccessesOf(sizeof(T), kWidth);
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

  Shared& shared_;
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
  tile.FoldColumns(/*quad_step=*/kQuad, /*quad_rows=*/kQuad);
}

// Of a tile: few enough to fill the GPU several times.
std::int64_t WantedResults(const Separable& problem) {
  constexpr std::int64_t kBlocksPerProcessor = 12;
  const std::int64_t results = problem.planes * problem.result_pixels() * problem.channels;
  return std::clamp<std::int64_t>(
      results / (kBlocksPerProcessor * CurrentDeviceLimits().processors), 2 * kQuad * kThreads,
      1 << 15);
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
    launch_(context.stream(),
            ParamsOf({this->problem_, workspace, source, result, mask, planes}, tiles_));
  }

 private:
  Tiles tiles_;
  Launch<Params> launch_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeTiledFold(const Separable& problem, bool locates) {
  return WithFold<ComputeType>(
      problem, locates, [&]<class T, class Fold>(T, Fold) -> std::unique_ptr<const PlanesKernel> {
        const std::optional<Tiles> tiles =
            PlanTiles(problem, TileFold<T, Fold>::kQuarter, WantedResults(problem),
                      /*lists_taps=*/true, std::max<int>(kVecBytes / sizeof(T), kLanes));
        return tiles ? std::make_unique<TiledFold<T, Fold>>(problem, *tiles) : nullptr;
      });
}

}  // namespace phi::inline v1::gpu
