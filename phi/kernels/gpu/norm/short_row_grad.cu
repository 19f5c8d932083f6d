// A thread keeps its columns from row to row, so their sums stay in its registers.
#include "phi/kernels/gpu/norm/short_row_grad.h"

#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = ShortRowGrad::Params;

constexpr int kThreads = 384;
constexpr int kWidth = 8;
constexpr int kPacks = 4;
constexpr int kMaxColumns = kWarpSize * kPacks * kWidth;

using Values = Pack<float, kWidth>;

/// A pack as it was loaded. Unpacking it would wait for the load.
template <class T>
using Raw = Pack<uint4, kWidth * sizeof(T) / kVecBytes>;

template <class T>
__device__ __forceinline__ Raw<T> Fetch(const void* tensor, std::int64_t offset) {
  return LoadPack<Raw<T>>(static_cast<const T*>(tensor) + offset);
}

// The compiler is kept from sharing this between the passes, for which there are too few registers.
template <class T>
__device__ __forceinline__ Values Decode(Raw<T>& raw) {
#pragma unroll
  for (uint4& vec : raw.elements)
    asm volatile("" : "+r"(vec.x), "+r"(vec.y), "+r"(vec.z), "+r"(vec.w));
  return Widen(BitCast<Pack<T, kWidth>>(raw));
}

template <class T, class Grad>
__global__ void __launch_bounds__(kThreads, 1)
    DifferentiateRows(const __grid_constant__ Params params) {
  __shared__ __align__(kVecBytes) float scales[kMaxColumns];
  __shared__ float2 totals[kWidth][kMaxColumns / kWidth];
  const auto& [norm, members_log2, data, partials] = params;
  const auto columns = static_cast<int>(norm.columns);
  const int members = 1 << members_log2;
  const int teams = kThreads >> members_log2;
  const auto for_each_pack = [&](const auto& visit) {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      const int column = ((pack << params.members_log2) + (threadIdx.x & (members - 1))) * kWidth;
      if (column < columns) visit(pack, column);
    }
  };
  AwaitPriorKernels();
  for (int column = threadIdx.x; column < columns; column += kThreads) {
    scales[column] = norm.parameters.Load(data.scale, column, 1.0F);
    totals[column % kWidth][column / kWidth] = {};
  }
  __syncthreads();

  Values bias_grads[kPacks] = {};
  Values scale_grads[kPacks] = {};
  const float per_column = 1.0F / static_cast<float>(columns);
  const std::int64_t step = std::int64_t{gridDim.x} * teams;
#pragma unroll 1
  for (std::int64_t row = std::int64_t{blockIdx.x} * teams + (threadIdx.x >> members_log2);
       row < norm.rows; row += step) {
    const std::int64_t start = row * columns;
    // The block's next rows, since its loads alone would leave memory idle while it computes.
    if (const std::int64_t next = row + step; threadIdx.x == 0 && next < norm.rows) {
      const int elements = static_cast<int>(min(norm.rows - next, std::int64_t{teams})) * columns;
      PrefetchRunToL2(static_cast<const T*>(data.x) + next * columns, elements * sizeof(T));
      PrefetchRunToL2(static_cast<const Grad*>(data.out_grad) + next * columns,
                      elements * sizeof(Grad));
    }
    Raw<T> x[kPacks];
    Raw<Grad> grads[kPacks];
    for_each_pack([&](int pack, int column) {
      x[pack] = Fetch<T>(params.data.x, start + column);
      grads[pack] = Fetch<Grad>(params.data.out_grad, start + column);
      if (!std::same_as<T, Grad> && params.data.residual_out_grad != nullptr)
        PrefetchToL2(static_cast<const T*>(params.data.residual_out_grad) + start + column);
    });
    const float mean = data.MeanOf(row);
    const float inverse = data.InverseOf(row, norm.epsilon);
    float mean_grad = 0;
    float tilt = 0;
    for_each_pack([&](int pack, int column) {
      const Values values = Decode<T>(x[pack]);
      const Values own = Decode<Grad>(grads[pack]);
      const auto scale = LoadPack<Values>(scales + column);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const float product = own[i] * ((values[i] - mean) * inverse);
        bias_grads[pack][i] += own[i];
        scale_grads[pack][i] += product;
        mean_grad += own[i] * scale[i];
        tilt += product * scale[i];
      }
    });
    // Only this team's lanes are sure to have a row.
    const unsigned team = ~0U >> (kWarpSize - members) << (threadIdx.x % kWarpSize & -members);
    for (int half = members / 2; half > 0; half /= 2) {
      mean_grad += __shfl_xor_sync(team, mean_grad, half);
      tilt += __shfl_xor_sync(team, tilt, half);
    }
    mean_grad = norm.centres ? mean_grad * per_column : 0;
    tilt *= per_column;
    for_each_pack([&](int pack, int column) {
      Values values = Decode<T>(x[pack]);
      const Values own = Decode<Grad>(grads[pack]);
      const auto scale = LoadPack<Values>(scales + column);
      Values more = {};
      if (!std::same_as<T, Grad> && params.data.residual_out_grad != nullptr)
        more =
            LoadPack<Values>(static_cast<const T*>(params.data.residual_out_grad) + start + column);
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        values[i] =
            (own[i] * scale[i] - mean_grad - (values[i] - mean) * inverse * tilt) * inverse +
            more[i];
      StorePack(static_cast<T*>(params.data.x_grad) + start + column, Narrow<T>(values));
    });
  }

  // The teams of a warp add their sums, and then the warps take turns.
#pragma unroll 1
  for (int half = kWarpSize / 2; half >= members; half /= 2) {
#pragma unroll
    for (int i = 0; i < kPacks * kWidth; ++i) {
      for (float* sum : {&bias_grads[i / kWidth][i % kWidth], &scale_grads[i / kWidth][i % kWidth]})
        *sum += __shfl_xor_sync(~0U, *sum, half);
    }
  }
#pragma unroll 1
  for (int warp = 0; warp < kThreads / kWarpSize; ++warp) {
    if (threadIdx.x - warp * kWarpSize < members) {
      for_each_pack([&](int pack, int column) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          float2& total = totals[i][column / kWidth];
          total = {total.x + bias_grads[pack][i], total.y + scale_grads[pack][i]};
        }
      });
    }
    __syncthreads();
  }
  for (int column = threadIdx.x; column < columns; column += kThreads) {
    const float2 total = totals[column % kWidth][column / kWidth];
    partials[std::int64_t{blockIdx.x} * columns + column] = {total.x, total.y};
  }
}

template <class Grad>
KernelFunction<Params> FunctionFor(DType x_dtype) {
  return x_dtype == DType::kFloat32 ? DifferentiateRows<float, Grad>
                                    : DifferentiateRows<Grad, Grad>;
}

}  // namespace

std::optional<ShortRowGrad> ShortRowGrad::Of(const RowNorm& norm, DType x_dtype, DType grad_dtype) {
  // As many as a float32 sum takes well.
  constexpr std::int64_t kMostRows = 256;
  if (grad_dtype == DType::kFloat64 || norm.rows == 0 || norm.columns == 0 ||
      norm.columns % kWidth != 0 || norm.columns > kMaxColumns)
    return std::nullopt;
  const std::uint64_t members =
      std::bit_ceil<std::uint64_t>(CeilDiv(norm.columns, kPacks * kWidth));
  const std::int64_t turns = CeilDiv(norm.rows, kThreads / members);
  const std::int64_t processors = CurrentDeviceLimits().processors;
  const std::int64_t parts = std::min(turns, RoundUp(CeilDiv(turns, kMostRows), processors));
  return ShortRowGrad(
      {norm, std::countr_zero(members)}, parts,
      {WithNarrowFloatType(grad_dtype,
                           [&]<class Grad>(Grad) { return FunctionFor<Grad>(x_dtype); }),
       Grid(parts), kThreads});
}

}  // namespace phi::inline v1::gpu
