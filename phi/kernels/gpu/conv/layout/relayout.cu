// A change of layout through shared memory, so that both sides are coalesced, with an epilogue on
// the way.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/pdl.cuh"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/layout/relayout.h"
#include "phi/kernels/gpu/window/shared_tile.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = Relayout::Params;

constexpr int kThreads = 128;
constexpr std::int64_t kBoxVecs = 1024;

// A thread keeps one vector's channels, and so its bias.
template <class T>
__device__ __forceinline__ void ApplyEpilogue(const Params& params, int first_channel,
                                              std::byte* shared) {
  using Vec = Pack<T, kVecBytes / sizeof(T)>;
  constexpr int kChannels = sizeof(Vec) / sizeof(T);
  const SharedTile& shared_tile = params.to;
  int first = threadIdx.x;
  const int vec = shared_tile.vecs.Split(first);
  const int step = shared_tile.vecs.Divide(kThreads);
  if (first >= step) return;
  Pack<ComputeType<T>, kChannels> bias;
#pragma unroll
  for (int c = 0; c < kChannels; ++c)
    bias[c] =
        BiasOf<T>(params.epilogue, min(first_channel + vec * kChannels + c, params.channels - 1));
#pragma unroll 1
  for (int pixel = first; pixel < shared_tile.rows.count * params.line_vecs.value; pixel += step) {
    int row = pixel;
    const int x = params.line_vecs.Split(row);
    std::byte* place =
        shared + row * shared_tile.pitches[2] + vec * shared_tile.line_bytes + x * kVecBytes;
    auto values = Widen(LoadPack<Vec>(place));
    const auto residual = Widen(
        params.epilogue.residual != nullptr ? LoadPack<Vec>(place + shared_tile.bytes()) : Vec{});
#pragma unroll
    for (int c = 0; c < kChannels; ++c) values[c] = values[c] + bias[c] + residual[c];
    Activate(params.epilogue, values);
    StorePack(place, Narrow<T>(values));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 8) MoveBox(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  int index = blockIdx.x;
  const int first_channel =
      params.jobs.Split(index) * params.to.vecs.value * static_cast<int>(kVecBytes / sizeof(T));
  const auto mover = [&](const SharedTile& shared_tile, int channels, std::byte* memory) {
    return MoverOf<T>(shared_tile, params.boxes.Split(index), first_channel,
                      channels - first_channel, memory, {static_cast<int>(threadIdx.x), kThreads});
  };
  AwaitPriorKernelsUnless(params.runs_alongside);
  mover(params.from, params.from_channels, shared).template Load<sizeof(T) == 2 ? 4 : 2>();
  if (params.epilogue.residual != nullptr)
    mover(params.residual, params.channels, shared + params.to.bytes()).template Load<2>();
  AwaitCopies();
  __syncthreads();
  if (!params.epilogue.empty()) {
    ApplyEpilogue<T>(params, first_channel, shared);
    __syncthreads();
  }
  mover(params.to, params.channels, shared).Store();
  OutlastPriorKernelIf(params.runs_alongside);
}

bool IsFlat(const ConvTensor& tensor) {
  std::int64_t next = tensor.strides.spatial[2];
  for (int axis = kConvAxes - 1; axis >= 0; next *= tensor.sizes.spatial[axis--]) {
    if (tensor.sizes.spatial[axis] > 1 && tensor.strides.spatial[axis] != next) return false;
  }
  return true;
}

// Cuts one long row of pixels into rows of `width`, since a thread is fastest going down several.
void Refold(ConvTensor& tensor, std::int64_t width) {
  const std::int64_t stride = tensor.strides.spatial[2];
  tensor.sizes.spatial = {1, tensor.sizes.pixels() / width, width};
  tensor.strides.spatial = {0, width * stride, stride};
}

// A divisor of `pixels` near the width of a warp's pairs, and even if it can be.
std::int64_t FoldedWidth(std::int64_t pixels) {
  for (std::int64_t width = 64; width >= 14; --width) {
    if (pixels % width == 0 && width % 2 == pixels % 2) return width;
  }
  return pixels;
}

}  // namespace

Relayout::Relayout(DType dtype, ConvTensor from, ConvTensor to, const Epilogue& epilogue,
                   const ConvTensor& residual_layout) {
  ConvTensor residual = epilogue.has_residual ? residual_layout : to;
  in_one_layout_ = EpiloguePass::For(dtype, from, to, epilogue, residual);
  if (IsFlat(from) && IsFlat(to) && IsFlat(residual)) {
    const std::int64_t width = FoldedWidth(to.sizes.pixels());
    for (ConvTensor* tensor : {&from, &to, &residual}) Refold(*tensor, width);
  }
  const int vec_channels = kVecBytes / SizeOf(dtype);
  const BoxDims sizes = PixelDims(to.sizes);
  const std::int64_t all_vecs = CeilDiv(to.sizes.channel, vec_channels);
  const auto vecs =
      static_cast<int>(std::min<std::int64_t>(all_vecs, to.sizes.pixels() < 32 ? 16 : 4));
  // A small tensor gets small boxes, so that it still fills the GPU.
  const std::int64_t box_vecs = std::clamp<std::int64_t>(
      Volume(sizes) * all_vecs / (8 * CurrentDeviceLimits().processors), kBoxVecs / 4, kBoxVecs);
  BoxDims extents;
  BoxDims counts;
  std::int64_t room = box_vecs / vecs;
  for (int dim = kBoxDims - 1; dim >= 0; --dim) {
    counts[dim] = CeilDiv(sizes[dim], std::max<std::int64_t>(room, 1));
    extents[dim] =
        RoundUp(CeilDiv(sizes[dim], counts[dim]), dim == kBoxDims - 1 && counts[dim] > 1 ? 2 : 1);
    counts[dim] = CeilDiv(sizes[dim], extents[dim]);
    room /= extents[dim];
  }
  const SharedTile shared_tile = SharedTile::Plain(extents, vecs);
  params_ = {shared_tile.Over(from, dtype, vec_channels),
             shared_tile.Over(to, dtype, vec_channels),
             shared_tile.Over(residual, dtype, vec_channels),
             BoxDivisor(counts),
             Divisor(CeilDiv(all_vecs, vecs)),
             Divisor(extents[3]),
             static_cast<int>(from.sizes.channel),
             static_cast<int>(to.sizes.channel)};
  launch_ = {WithFloatType(dtype, []<class T>(T) { return KernelFunction<Params>{MoveBox<T>}; }),
             Grid(Volume(counts) * params_.jobs.value), kThreads,
             shared_tile.bytes() * (epilogue.has_residual ? 2 : 1)};
}

Params Relayout::Bound(const void* from, void* to, const Epilogue& epilogue) const {
  Params params = params_;
  params.from.Bind(from);
  params.to.Bind(to);
  params.residual.Bind(epilogue.residual);
  params.epilogue = epilogue;
  return params;
}

void Relayout::Run(Stream stream, const void* from, void* to, const Epilogue& epilogue) const {
  if (!in_one_layout_ || !in_one_layout_->TryRun(stream, from, to, epilogue))
    launch_(stream, Bound(from, to, epilogue));
}

void Relayout::RunAlongside(Stream stream, const void* from, void* to) const {
  Params params = Bound(from, to, {});
  params.runs_alongside = true;
  launch_(stream, params);
}

}  // namespace phi::inline v1::gpu
