#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/relayout.h"

namespace phi::inline v1::gpu {
namespace {

using Params = Relayout::Params;
using Side = Relayout::Side;

constexpr int kThreads = 256;
constexpr int kTileLog2 = 12;
constexpr int kTileElements = 1 << kTileLog2;
constexpr int kVectorBytes = 16;
// A tile has at least 8 channels and 8 pixels, so that it holds whole vectors either way.
constexpr int kLeastSideLog2 = 3;

struct Spot {
  int channel;
  int pixel;
};

// The tile of channels by pixels that a block moves.
struct Tile {
  __device__ explicit Tile(const Params& given)
      : params(given), pixels_log2(kTileLog2 - given.tile_channels_log2) {
    outer = blockIdx.x;
    origin.channel = params.channel_tiles.Split(outer) << params.tile_channels_log2;
    origin.pixel = params.pixel_tiles.Split(outer) << pixels_log2;
  }

  // The element that comes `index`th in the order of `side`.
  __device__ Spot At(const Side& side, int index) const {
    const int log2 = side.along_channels ? params.tile_channels_log2 : pixels_log2;
    const int inner = index & ((1 << log2) - 1);
    return side.along_channels ? Spot{inner, index >> log2} : Spot{index >> log2, inner};
  }

  __device__ bool Holds(Spot spot) const {
    return spot.channel < params.channels - origin.channel &&
           spot.pixel < params.pixels - origin.pixel;
  }

  __device__ std::int64_t Offset(const Side& side, Spot spot) const {
    const ConvDims& strides = side.strides;
    const std::int64_t plane =
        outer * strides.outer + (origin.channel + spot.channel) * strides.channel;
    int pixel = origin.pixel + spot.pixel;
    if (side.is_flat) return plane + pixel * strides.spatial[2];
    const int x = params.width.Split(pixel);
    const int y = params.height.Split(pixel);
    return plane + pixel * strides.spatial[0] + y * strides.spatial[1] + x * strides.spatial[2];
  }

  const Params& params;
  int pixels_log2;
  int outer;
  Spot origin;
};

template <class T, int kWidth>
__device__ __forceinline__ void FinishAndStore(const Tile& tile, Spot spot, Pack<T, kWidth> pack) {
  const Params& params = tile.params;
  const Epilogue& epilogue = params.epilogue;
  if (!epilogue.empty()) {
    auto values = Widen(pack);
    const int channel_step = params.to_side.along_channels ? 1 : 0;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      values[i] += BiasOf<T>(epilogue, tile.origin.channel + spot.channel + i * channel_step);
    if (epilogue.residual != nullptr) {
      const auto residual = Widen(LoadPack<Pack<T, kWidth>>(
          static_cast<const T*>(epilogue.residual) + tile.Offset(params.residual_side, spot)));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[i] += residual[i];
    }
    Activate(epilogue, values);
    pack = Narrow<T>(values);
  }
  StorePack(static_cast<T*>(params.to) + tile.Offset(params.to_side, spot), pack);
}

template <class T, int kFromWidth, int kToWidth>
__global__ void __launch_bounds__(kThreads) MoveTile(const __grid_constant__ Params params) {
  // Each channel's row is padded by a bank.
  constexpr int kPad = sizeof(T) < 4 ? 2 : 1;
  __shared__ T shared[kTileElements + (kTileElements >> kLeastSideLog2) * kPad];
  constexpr int kLoads = kTileElements / kThreads / kFromWidth;
  const Tile tile(params);
  const int pitch = (1 << tile.pixels_log2) + kPad;
  const auto spot_of = [&](const Side& side, int turn, int width) {
    return tile.At(side, (turn * kThreads + threadIdx.x) * width);
  };
  AwaitPriorKernels();

  Pack<T, kFromWidth> packs[kLoads] = {};
#pragma unroll
  for (int turn = 0; turn < kLoads; ++turn) {
    const Spot spot = spot_of(params.from_side, turn, kFromWidth);
    if (tile.Holds(spot))
      packs[turn] = LoadPack<Pack<T, kFromWidth>>(static_cast<const T*>(params.from) +
                                                  tile.Offset(params.from_side, spot));
  }
  if constexpr (kFromWidth == kToWidth && kToWidth > 1) {
    if (params.from_side.along_channels == params.to_side.along_channels) {
#pragma unroll
      for (int turn = 0; turn < kLoads; ++turn) {
        const Spot spot = spot_of(params.to_side, turn, kToWidth);
        if (tile.Holds(spot)) FinishAndStore(tile, spot, packs[turn]);
      }
      return;
    }
  }
#pragma unroll
  for (int turn = 0; turn < kLoads; ++turn) {
    const Spot spot = spot_of(params.from_side, turn, kFromWidth);
#pragma unroll
    for (int i = 0; i < kFromWidth; ++i)
      shared[spot.channel * pitch + spot.pixel +
             i * (params.from_side.along_channels ? pitch : 1)] = packs[turn][i];
  }
  __syncthreads();
#pragma unroll 4
  for (int turn = 0; turn < kTileElements / kThreads / kToWidth; ++turn) {
    const Spot spot = spot_of(params.to_side, turn, kToWidth);
    if (!tile.Holds(spot)) continue;
    Pack<T, kToWidth> pack;
#pragma unroll
    for (int i = 0; i < kToWidth; ++i)
      pack[i] = shared[spot.channel * pitch + spot.pixel +
                       i * (params.to_side.along_channels ? pitch : 1)];
    FinishAndStore(tile, spot, pack);
  }
}

int Log2Above(std::int64_t size) {
  return std::max(kLeastSideLog2, static_cast<int>(std::bit_width<std::uint64_t>(size - 1)));
}

// Square, unless one side of the tensor is short.
int TileChannelsLog2(const ConvDims& sizes) {
  return std::min(Log2Above(sizes.channel),
                  std::max(kTileLog2 / 2, kTileLog2 - Log2Above(sizes.pixels())));
}

}  // namespace

Relayout::Side::Side(const ConvTensor& tensor, int width)
    : strides(tensor.strides), along_channels(tensor.order() == ChannelOrder::kLast) {
  const auto& [sizes, _] = tensor;
  is_flat = true;
  std::int64_t next = strides.spatial[2];
  for (int axis = kConvAxes - 1; axis >= 0; next *= sizes.spatial[axis--])
    is_flat &= sizes.spatial[axis] == 1 || strides.spatial[axis] == next;
  const auto whole = [&](std::int64_t value) { return value % width == 0; };
  has_vectors = whole(strides.outer) &&
                (along_channels ? strides.channel == 1 && whole(sizes.channel) &&
                                      std::ranges::all_of(strides.spatial, whole)
                                : is_flat && strides.spatial[2] == 1 && whole(sizes.pixels()) &&
                                      whole(strides.channel));
}

bool Relayout::Serves(const ConvDims& sizes) {
  const int log2 = TileChannelsLog2(sizes);
  return std::max({sizes.channel, sizes.pixels(),
                   sizes.outer * CeilDiv(sizes.channel, 1 << log2) *
                       CeilDiv(sizes.pixels(), kTileElements >> log2)}) <= INT32_MAX;
}

Relayout::Relayout(DType dtype, const ConvTensor& from, const ConvTensor& to,
                   const ConvEpilogue& epilogue) {
  const ConvDims& sizes = to.sizes;
  const int width = kVectorBytes / SizeOf(dtype);
  const int log2 = TileChannelsLog2(sizes);
  params_ = {static_cast<int>(sizes.channel),
             static_cast<int>(sizes.pixels()),
             Divisor(sizes.spatial[2]),
             Divisor(sizes.spatial[1]),
             log2,
             Divisor(CeilDiv(sizes.channel, 1 << log2)),
             Divisor(CeilDiv(sizes.pixels(), kTileElements >> log2)),
             Side(from, width),
             Side(to, width),
             Side(epilogue.residual.value_or(to), width)};
  params_.to_side.has_vectors &=
      params_.residual_side.has_vectors &&
      params_.residual_side.along_channels == params_.to_side.along_channels;
  const dim3 grid = Grid(sizes.outer * params_.channel_tiles.value * params_.pixel_tiles.value);
  const auto functions = WithFloatType(dtype, []<class T>(T) {
    constexpr int kWidth = kVectorBytes / sizeof(T);
    return std::array<KernelFunction<Params>, 4>{MoveTile<T, 1, 1>, MoveTile<T, 1, kWidth>,
                                                 MoveTile<T, kWidth, 1>,
                                                 MoveTile<T, kWidth, kWidth>};
  });
  for (int i = 0; i < 4; ++i) launches_[i / 2][i % 2] = {functions[i], grid, kThreads};
}

void Relayout::Run(Stream stream, const void* from, void* to, const Epilogue& epilogue) const {
  Params params = params_;
  params.from = from;
  params.to = to;
  params.epilogue = epilogue;
  const bool loads_vectors = params.from_side.has_vectors && IsAligned(from, kVectorBytes);
  const bool stores_vectors = params.to_side.has_vectors && IsAligned(to, kVectorBytes) &&
                              IsAligned(epilogue.residual, kVectorBytes);
  launches_[loads_vectors][stores_vectors](stream, params);
}

}  // namespace phi::inline v1::gpu
