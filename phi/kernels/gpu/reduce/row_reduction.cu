#include "phi/kernels/gpu/reduce/row_reduction.h"

#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/pack.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = RowReduction::Params;

constexpr int kThreads = 128;
constexpr int kResidentBlocks = 12;
/// The loads that a thread has in flight.
constexpr int kBatch = 4;

template <class Reducer, class T, class Lane>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    ReduceRows(const __grid_constant__ Params params) {
  constexpr int kWidth = kVecBytes / sizeof(T);
  const int lanes = 1 << params.lanes_log2;
  const int lane = threadIdx.x & (lanes - 1);
  const int row = blockIdx.x * (kThreads >> params.lanes_log2) + (threadIdx.x >> params.lanes_log2);
  const int columns = row < params.rows ? params.columns : 0;
  const T* const first = static_cast<const T*>(params.x) + std::int64_t{row} * params.row_stride;
  // The row is a few elements, then whole vecs, and then a few more.
  const int head = min(
      columns, static_cast<int>(-reinterpret_cast<std::uintptr_t>(first) % kVecBytes / sizeof(T)));
  const int vecs = (columns - head) / kWidth;
  const int loose = columns - vecs * kWidth;
  AwaitPriorKernels();

  struct Total {
    Lane value = Reducer::template kIdentity<Lane>;
  };
  Total chains[2];
  const auto add = [&](int chain, float value) {
    chains[chain] = Reducer::Combine(chains[chain], Total{value});
  };
#pragma unroll 1
  for (int vec = lane; vec < vecs; vec += kBatch * lanes) {
    uint4 loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (vec + i * lanes < vecs)
        loaded[i] = LoadPack<uint4>(first + head + (vec + i * lanes) * kWidth);
    }
#pragma unroll
    for (int i = 0; i < kBatch && vec + i * lanes < vecs; ++i) {
      const auto values = Widen(BitCast<Pack<T, kWidth>>(loaded[i]));
#pragma unroll
      for (int k = 0; k < kWidth; ++k) add(k % 2, values[k]);
    }
  }
#pragma unroll 4
  for (int i = lane; i < loose; i += lanes)
    add(0, static_cast<float>(first[i < head ? i : i + vecs * kWidth]));
  Total total = Reducer::Combine(chains[0], chains[1]);
#pragma unroll 1
  for (int half = lanes / 2; half > 0; half /= 2)
    total = Reducer::Combine(total, Total{__shfl_xor_sync(~0U, total.value, half)});
  if (lane > 0 || row >= params.rows) return;
  const double result = total.value / params.divisor;
  if (params.gives_floats) {
    static_cast<float*>(params.out)[row * params.out_stride] = Convert<float>(result);
  } else {
    static_cast<T*>(params.out)[row * params.out_stride] = Convert<T>(result);
  }
}

template <class T>
KernelFunction<Params> FunctionOf(Reduction::Kind kind) {
  if (kind == Reduction::Kind::kSum) return ReduceRows<reducers::Sum, T, double>;
  return kind == Reduction::Kind::kMax ? ReduceRows<reducers::Extreme<true>, T, float>
                                       : ReduceRows<reducers::Extreme<false>, T, float>;
}

}  // namespace

std::optional<RowReduction> RowReduction::Of(const Reduction& reduction) {
  // With more for a thread, the engine is faster, since it shares a row out more widely.
  constexpr std::int64_t kMostLoads = 32;
  const DType dtype = reduction.input_dtype;
  const ReduceDims::Dim& columns = reduction.reduced.dims[0];
  const ReduceDims::Dim& rows = reduction.kept.dims[0];
  if (!reduction.has_narrow_floats() || reduction.kind == Reduction::Kind::kAbsMax ||
      reduction.reduced.rank > 1 || reduction.kept.rank > 1 || columns.stride != 1 ||
      std::max(Times(std::abs(rows.stride)),
               Times(rows.size, std::max<std::int64_t>(std::abs(rows.step), 1))) > INT32_MAX / 2)
    return std::nullopt;
  const std::int64_t vecs = CeilDiv(columns.size, kVecBytes / SizeOf(dtype));
  const std::int64_t places =
      std::int64_t{CurrentDeviceLimits().processors} * kResidentBlocks * kThreads;
  const std::int64_t waves = CeilDiv(rows.size * kWarpSize, places);
  if (vecs > kWarpSize * std::min(kMostLoads, 2 * kBatch * waves)) return std::nullopt;
  const std::int64_t lanes = std::clamp<std::int64_t>(
      std::bit_floor<std::uint64_t>(vecs / (rows.size * vecs > places ? kBatch : 1)), 2, kWarpSize);
  const Params params{static_cast<int>(rows.size),
                      static_cast<int>(columns.size),
                      static_cast<int>(rows.stride),
                      static_cast<int>(rows.step),
                      std::countr_zero<std::uint64_t>(lanes),
                      reduction.divisor,
                      reduction.output_dtype == DType::kFloat32};
  const KernelFunction<Params> function =
      WithNarrowFloatType(dtype, [&]<class T>(T) { return FunctionOf<T>(reduction.kind); });
  return RowReduction(params, {function, Grid(CeilDiv(rows.size * lanes, kThreads)), kThreads});
}

void RowReduction::Run(Stream stream, const void* x, void* out) const {
  Params params = params_;
  params.x = x;
  params.out = out;
  launch_(stream, params);
}

}  // namespace phi::inline v1::gpu
