// Depthwise convolutions on tiles in shared memory, with a halo, in any layout and all three
// passes.
//
// It serves strided, dilated and transposed filters. Each input is read from memory once for a box.
#include "phi/kernels/gpu/conv/depthwise/tiled.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/window/shared_tile.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = DepthwiseParams;
constexpr int kQuad = Params::kQuad;
using Quad = Pack<float, kQuad>;

template <class T>
__device__ __forceinline__ Quad LoadQuad(const std::byte* from) {
  return Widen(LoadPack<Pack<T, kQuad>>(from));
}

template <class T>
__device__ __forceinline__ int QuadOffset(const SharedTile& shared_tile, int quad) {
  constexpr unsigned kQuadBytes = kQuad * sizeof(T);
  return quad * kQuadBytes / kVecBytes * shared_tile.line_bytes + quad * kQuadBytes % kVecBytes;
}

// In bytes, for a run as Params::runs splits it.
template <int kRun>
__device__ __forceinline__ int RunOffset(const IntDims& run, const IntDims& steps) {
  return run[0] * steps[0] + run[1] * steps[1] + run[3] * steps[2] + run[2] * (kRun * kVecBytes);
}

// Calls `visit` with `count`, from 1 to kMaxRowTaps, as a constant.
template <int kLow = 1, int kHigh = Params::kMaxRowTaps, class Visit>
__device__ __forceinline__ void WithTapCount(int count, const Visit& visit) {
  if constexpr (kLow == kHigh) {
    visit(std::integral_constant<int, kLow>{});
  } else if (count <= (kLow + kHigh) / 2) {
    WithTapCount<kLow, (kLow + kHigh) / 2>(count, visit);
  } else {
    WithTapCount<(kLow + kHigh) / 2 + 1, kHigh>(count, visit);
  }
}

// Calls meet(cell, tap, input) for each cell of a run and each tap of a row.
template <class T, int kRun, int kTaps, class Meet>
__device__ __forceinline__ void Slide(const std::byte* inputs, const Meet& meet) {
#pragma unroll
  for (int i = 0; i < kRun + kTaps - 1; ++i) {
    const Quad input = LoadQuad<T>(inputs + i * kVecBytes);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      if (i >= tap && i - tap < kRun) meet(i - tap, tap, input);
    }
  }
}

// As floats, [quad][tap][channel], with the bias as one more tap and an odd number of taps a quad.
template <class T>
__device__ __forceinline__ void LoadWeights(const Params& params, int first_channel,
                                            float* weights) {
  const int taps = params.tap_count.value;
  const int pitch = (taps + 1) | 1;
  const int channels = params.quads.value * kQuad;
#pragma unroll 2
  for (int index = threadIdx.x; index < channels * taps; index += blockDim.x) {
    int channel = index;
    const int tap = params.tap_count.Split(channel);
    const IntDims at = params.taps.Split(tap);
    const IntDims& strides = params.filter_strides;
    const int offset = min(first_channel + channel, params.channels - 1) * strides[0] +
                       at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
    weights[(channel / kQuad * pitch + tap) * kQuad + channel % kQuad] =
        static_cast<float>(static_cast<const T*>(params.filter)[offset]);
  }
  if (const int channel = threadIdx.x; channel < channels)
    weights[(channel / kQuad * pitch + taps) * kQuad + channel % kQuad] =
        BiasOf<T>(params.epilogue, min(first_channel + channel, params.channels - 1));
}

template <class T, int kRun>
__device__ __forceinline__ void ComputeRun(const Params& params, int item, const std::byte* patch,
                                           const Quad* weights, std::byte* tile) {
  const int quad = params.quads.Split(item);
  const IntDims run = params.runs.Split(params.run_count.Split(item));
  const int phase = item;
  patch += QuadOffset<T>(params.patch, quad) + RunOffset<kRun>(run, params.patch_steps);
  tile += QuadOffset<T>(params.tile, quad) + RunOffset<kRun>(run, params.tile_steps) +
          params.tile.Offset(params.phases.Split(phase), 0);
  weights += quad * ((params.tap_count.value + 1) | 1);

  Pack<float, kRun * kQuad> sums;
  const auto bias = LoadPack<Quad>(weights + params.tap_count.value);
#pragma unroll
  for (int i = 0; i < kRun * kQuad; ++i) sums[i] = bias[i % kQuad];
#pragma unroll 1
  for (int index = params.phase_rows[phase], end = params.phase_rows[phase + 1]; index < end;) {
    WithTapCount(params.rows[index].taps, [&](auto count) {
      constexpr int kTaps = decltype(count)::value;
#pragma unroll 1
      do {
        const Params::TapRow& row = params.rows[index];
        Quad taps[kTaps];
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap)
          taps[tap] = LoadPack<Quad>(weights + row.first_tap + tap * params.tap_step);
        Slide<T, kRun, kTaps>(patch + row.offset * kVecBytes,
                              [&](int cell, int tap, const Quad& input) {
#pragma unroll
                                for (int c = 0; c < kQuad; ++c)
                                  sums[cell * kQuad + c] += input[c] * taps[tap][c];
                              });
      } while (++index < end && params.rows[index].taps == kTaps);
    });
  }

  if (params.epilogue.residual != nullptr) {
#pragma unroll
    for (int i = 0; i < kRun * kQuad; ++i)
      sums[i] += LoadQuad<T>(tile + i / kQuad * kVecBytes)[i % kQuad];
  }
  Activate(params.epilogue, sums);
  const auto results = BitCast<Pack<Pack<T, kQuad>, kRun>>(Narrow<T>(sums));
#pragma unroll
  for (int cell = 0; cell < kRun; ++cell) StorePack(tile + cell * kVecBytes, results[cell]);
}

template <class T, int kRun>
__global__ void __launch_bounds__(Params::kMaxThreads, 3)
    Depthwise(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  std::byte* const tile = shared + params.patch.bytes();
  std::byte* const weights = tile + params.tile.bytes();
  int index = blockIdx.x;
  const int first_channel = params.jobs.Split(index) * params.quads.value * kQuad;
  const IntDims box = params.boxes.Split(index);
  const auto mover = [&](const SharedTile& shared_tile, std::byte* memory) {
    return MoverOf<T>(shared_tile, box, first_channel, params.channels - first_channel, memory,
                      {static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)});
  };
  AwaitPriorKernels();
  mover(params.patch, shared).template Load<4>();
  if (params.epilogue.residual != nullptr) mover(params.residual, tile).template Load<2>();
  LoadWeights<T>(params, first_channel, reinterpret_cast<float*>(weights));
  AwaitCopies();
  __syncthreads();
#pragma unroll 1
  for (int item = threadIdx.x; item < params.quads.value * params.runs.count * params.phases.count;
       item += blockDim.x)
    ComputeRun<T, kRun>(params, item, shared, reinterpret_cast<const Quad*>(weights), tile);
  __syncthreads();
  mover(params.tile, tile).Store();
}

// A thread keeps the sums of one tap row. The threads that have the same one share out the runs.
template <class T, int kRun>
__global__ void __launch_bounds__(Params::kMaxThreads, 2)
    DepthwiseFilterGrad(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  std::byte* const tile = shared + params.patch.bytes();
  int part = blockIdx.x;
  const int first_channel = params.jobs.Split(part) * params.quads.value * kQuad;
  int worker = threadIdx.x;
  const int quad = params.quads.Split(worker);
  const Params::TapRow row = params.rows[params.row_count.Split(worker)];
  const int owners = params.quads.value * params.row_count.value;
  const int workers = blockDim.x / owners;
  const std::byte* const inputs =
      shared + QuadOffset<T>(params.patch, quad) + row.offset * kVecBytes;
  const std::byte* const grads = tile + QuadOffset<T>(params.tile, quad);
  AwaitPriorKernels();

  Quad sums[Params::kMaxRowTaps] = {};
#pragma unroll 1
  for (int index = part; index < params.boxes.count; index += params.jobs.Divide(gridDim.x)) {
    const auto mover = [&](const SharedTile& shared_tile, std::byte* memory) {
      return MoverOf<T>(shared_tile, params.boxes.Split(index), first_channel,
                        params.channels - first_channel, memory,
                        {static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)});
    };
    mover(params.patch, shared).template Load<4>();
    mover(params.tile, tile).template Load<4>();
    AwaitCopies();
    __syncthreads();
    // A shorter row sums taps that it lacks too, which keeps a warp together.
    WithTapCount(params.longest_row, [&](auto count) {
#pragma unroll 1
      for (int next = worker < workers ? worker : params.runs.count; next < params.runs.count;
           next += workers) {
        const IntDims run = params.runs.Split(next);
        Quad cells[kRun];
#pragma unroll
        for (int cell = 0; cell < kRun; ++cell)
          cells[cell] =
              LoadQuad<T>(grads + RunOffset<kRun>(run, params.tile_steps) + cell * kVecBytes);
        Slide<T, kRun, decltype(count)::value>(inputs + RunOffset<kRun>(run, params.patch_steps),
                                               [&](int cell, int tap, const Quad& input) {
#pragma unroll
                                                 for (int c = 0; c < kQuad; ++c)
                                                   sums[tap][c] += input[c] * cells[cell][c];
                                               });
      }
    });
    __syncthreads();
  }

  auto* const all = reinterpret_cast<float*>(shared);
#pragma unroll
  for (int tap = 0; tap < Params::kMaxRowTaps; ++tap) {
    if (tap < params.longest_row)
      StorePack(all + (tap * blockDim.x + threadIdx.x) * kQuad, sums[tap]);
  }
  __syncthreads();
  for (int index = threadIdx.x; index < params.longest_row * owners * kQuad; index += blockDim.x) {
    int rest = index / kQuad;
    const int channel = first_channel + params.quads.Split(rest) * kQuad + index % kQuad;
    const Params::TapRow& owner = params.rows[params.row_count.Split(rest)];
    const int tap = rest;
    if (tap >= owner.taps || channel >= params.channels) continue;
    const float* first = all + index + tap * (blockDim.x - owners) * kQuad;
    float sum = 0;
    for (int other = 0; other < workers; ++other) sum += first[other * owners * kQuad];
    static_cast<float*>(params.workspace)[(std::int64_t{part} * params.channels + channel) *
                                              params.tap_count.value +
                                          owner.first_tap + tap * params.tap_step] = sum;
  }
}

template <class T>
KernelFunction<Params> FunctionOf(int run, bool filter_grad) {
  if (filter_grad) return run == 7 ? DepthwiseFilterGrad<T, 7> : DepthwiseFilterGrad<T, 8>;
  return run == 2 ? Depthwise<T, 2> : run == 7 ? Depthwise<T, 7> : Depthwise<T, 8>;
}

}  // namespace

KernelFunction<Params> DepthwiseFunction(DType dtype, int run, bool filter_grad) {
  if (dtype == DType::kFloat32) return FunctionOf<float>(run, filter_grad);
  return dtype == DType::kFloat16 ? FunctionOf<Float16>(run, filter_grad)
                                  : FunctionOf<BFloat16>(run, filter_grad);
}

}  // namespace phi::inline v1::gpu
