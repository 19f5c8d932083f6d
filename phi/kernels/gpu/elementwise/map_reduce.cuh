// The general kernel of map_reduce.h, for any strides and dtypes.
#pragma once

#include "phi/kernels/gpu/elementwise/codec.cuh"
#include "phi/kernels/gpu/elementwise/map_reduce.h"

namespace phi::inline v1::gpu {

template <class T>
__device__ __forceinline__ T ShuffleXor(T value, int lanes) {
  if constexpr (kIsComplex<T>) {
    return {ShuffleXor(value.re, lanes), ShuffleXor(value.im, lanes)};
  } else {
    return __shfl_xor_sync(~0U, value, lanes);
  }
}

// One thread's part of a strip.
template <class Codec>
class MapReduceThread {
 public:
  static constexpr int kWidth = Codec::kWidth;
  using Value = typename Codec::Value;
  using Values = Pack<Value, kWidth>;

  __device__ explicit MapReduceThread(const MapReduceParams& params) : params_(params) {
    int block = blockIdx.x;
    const std::int64_t col_block = params.col_blocks.Split(block);
    const int strip = params.strips.Split(block);
    const int layer_shift = params.col_bits + params.row_bits;
    const std::int64_t layer =
        std::int64_t{block} * (kMapReduceThreads >> layer_shift) + (threadIdx.x >> layer_shift);
    col_ = ((col_block << params.col_bits) + (threadIdx.x & ((1 << params.col_bits) - 1))) * kWidth;
    row_in_block_ = (threadIdx.x >> params.col_bits) & ((1 << params.row_bits) - 1);
    count_ =
        layer < params.layers ? std::clamp<std::int64_t>(params.cols - col_, 0, int{kWidth}) : 0;
    strip_ = layer * params.strips.value + strip;
    row_ = layer * params.rows + strip * params.strip_rows + row_in_block_;
    rows_left_ = min(params.strip_rows, params.rows - strip * params.strip_rows);
  }

  // Every thread of a block takes the same number of steps, since warps shuffle on each.
  __device__ bool HasRow() const { return rows_left_ > 0; }
  __device__ void NextRow() {
    row_ += 1 << params_.row_bits;
    rows_left_ -= 1 << params_.row_bits;
  }

  template <class C>
  __device__ typename C::Raw Fetch(int index) const {
    const MapReduceOperand& operand = params_.operands[index];
    if (operand.mode <= MapReduceOperand::kConstant) return {};
    return C::Fetch(Locate(operand, row_, RowCount()));
  }

  __device__ void Deliver(const MapReduceOperand& output, Values values, Values& sums) const {
    const int count = RowCount();
    if (!output.sums_rows && !output.sums_cols)
      return Codec::Store(Locate(output, row_, count), values);
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      sums[i] = (output.sums_rows ? sums[i] : Value{}) + (i < count ? values[i] : Value{});
    if (!output.sums_rows) StoreColumnSum(output, row_, sums, count > 0);
  }

  __device__ void FinishStrip(const MapReduceOperand& output, Values sums, Values* shared) const {
    if (!output.sums_rows) return;
    for (int half = (1 << params_.row_bits) / 2; half > 0; half /= 2) {
      shared[threadIdx.x] = sums;
      __syncthreads();
      if (row_in_block_ < half) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i)
          sums[i] = sums[i] + shared[threadIdx.x + (half << params_.col_bits)][i];
      }
      __syncthreads();
    }
    const int count = row_in_block_ == 0 ? count_ : 0;
    if (output.sums_cols) return StoreColumnSum(output, strip_, sums, count > 0);
    const std::int64_t start = output.Offset(params_.terms, strip_) + col_ * output.col_stride;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (i < count) StoreSum(output, start + i * output.col_stride, sums[i]);
    }
  }

 protected:
  __device__ int RowCount() const { return row_in_block_ < rows_left_ ? count_ : 0; }

  __device__ Place<std::int64_t, kWidth> Locate(const MapReduceOperand& operand, std::int64_t row,
                                                int count) const {
    Place<std::int64_t, kWidth> place{operand.data, operand.dtype,
                                      operand.mode == MapReduceOperand::kVector && count == kWidth,
                                      count};
    const std::int64_t start = operand.Offset(params_.terms, row) + col_ * operand.col_stride;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) place.offsets[i] = start + i * operand.col_stride;
    return place;
  }

  __device__ static void StoreSum(const MapReduceOperand& output, std::int64_t offset, Value sum) {
    if constexpr (std::same_as<Value, float>) {
      if (output.dtype != DType::kFloat32) {
        static_cast<std::uint16_t*>(output.data)[offset] =
            output.dtype == DType::kFloat16 ? Float16::Narrow(sum) : BFloat16::Narrow(sum);
        return;
      }
    }
    static_cast<Value*>(output.data)[offset] = sum;
  }

  __device__ void StoreColumnSum(const MapReduceOperand& output, std::int64_t row,
                                 const Values& values, bool exists) const {
    Value sum = values[0];
#pragma unroll
    for (int i = 1; i < kWidth; ++i) sum = sum + values[i];
#pragma unroll
    for (int bit = 0; bit < 5; ++bit) {
      if (bit < params_.col_bits) sum = sum + ShuffleXor(sum, 1 << bit);
    }
    constexpr int kWarpCols = 32 * kWidth;
    if (exists && col_ % kWarpCols == 0)
      StoreSum(output, output.Offset(params_.terms, row) + col_ / kWarpCols * output.col_stride,
               sum);
  }

  const MapReduceParams& params_;
  std::int64_t col_;
  std::int64_t row_;
  std::int64_t strip_;
  std::int64_t rows_left_;
  int row_in_block_;
  int count_;
};

template <class F, class Arguments, int... kIndex>
__device__ __forceinline__ auto ApplyToArguments(const Arguments& arguments,
                                                 std::integer_sequence<int, kIndex...> /*reads*/) {
  return ApplyToPacks<F>(std::get<kIndex>(arguments)...);
}

template <class Codec, class... Functors, int... kIndex, int... kResult>
__device__ __forceinline__ void WalkMapReduce(const MapReduceParams& params,
                                              std::integer_sequence<int, kIndex...> /*arguments*/,
                                              std::integer_sequence<int, kResult...> /*results*/) {
  using Thread = MapReduceThread<Codec>;
  constexpr unsigned kReadMask = (Functors::kReadMask | ...);
  constexpr bool kHasCondition = (Functors::kHasCondition || ...);
  __shared__ typename Thread::Values shared[kMapReduceThreads];
  const MapReduceOperand* outputs = params.operands + kFirstResult;

  Thread thread(params);
  typename Thread::Values sums[sizeof...(Functors)] = {};
  AwaitPriorKernels();
#pragma unroll 1
  for (; thread.HasRow(); thread.NextRow()) {
    const std::tuple raw{
        ((kReadMask >> kIndex & 1) != 0
             ? thread.template Fetch<ArgumentCodec<Codec, kHasCondition, kIndex>>(kIndex)
             : typename ArgumentCodec<Codec, kHasCondition, kIndex>::Raw{})...};
    const std::tuple arguments{DecodeArgument<ArgumentCodec<Codec, kHasCondition, kIndex>>(
        params.operands[kIndex], std::get<kIndex>(raw))...};
    ((outputs[kResult].mode != MapReduceOperand::kUnused
          ? thread.Deliver(outputs[kResult],
                           ApplyToArguments<Functors>(arguments, typename Functors::Reads{}),
                           sums[kResult])
          : void()),
     ...);
  }
  (thread.FinishStrip(outputs[kResult], sums[kResult], shared), ...);
}

template <class Codec, class... Functors>
__global__ void __launch_bounds__(kMapReduceThreads)
    MapReduce(const __grid_constant__ MapReduceParams params) {
  WalkMapReduce<Codec, Functors...>(params, std::make_integer_sequence<int, kMaxArguments>{},
                                    std::make_integer_sequence<int, sizeof...(Functors)>{});
}

}  // namespace phi::inline v1::gpu
