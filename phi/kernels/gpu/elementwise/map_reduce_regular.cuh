// The strip kernel for the common case: one float dtype, and every operand a vector or one element.
// It decides each operand's kind once for several rows, whose loads are then in flight together.
#pragma once

#include "phi/kernels/gpu/elementwise/map_reduce.cuh"

namespace phi::inline v1::gpu {

template <class T, class Codec>
class RegularMapReduceThread : public MapReduceThread<Codec> {
 public:
  using Base = MapReduceThread<Codec>;
  using Values = typename Base::Values;
  static constexpr int kWidth = Base::kWidth;
  using Raw = RawPack<T, kWidth>;
  template <class Item>
  using Batch = Pack<Item, kMapReduceBatch>;

  __device__ explicit RegularMapReduceThread(const MapReduceParams& params)
      : Base(params), rows_(static_cast<int>(this->rows_left_)) {}

  /// Where the strip's first row has this thread's columns. An idle thread reads the first element.
  __device__ std::int64_t Start(const MapReduceOperand& operand) const {
    if (this->count_ == 0) return 0;
    const std::int64_t col = operand.sums_cols ? this->col_ / (32 * kWidth) : this->col_;
    return operand.Offset(this->params_.terms, this->row_ - this->row_in_block_) +
           col * operand.col_stride;
  }

  __device__ bool HasBatch() const { return done_ < rows_; }
  __device__ void NextBatch() { done_ += kMapReduceBatch << this->params_.row_bits; }

  __device__ __forceinline__ Batch<Raw> Fetch(const MapReduceOperand& operand,
                                              std::int64_t start) const {
    Batch<Raw> raws;
#pragma unroll
    for (int step = 0; step < kMapReduceBatch; ++step) {
      const T* from = static_cast<const T*>(operand.data) + start +
                      std::int64_t{min(Row(step), rows_ - 1)} * operand.row_stride;
      if (operand.mode == MapReduceOperand::kVector) {
        raws[step] = LoadPack<Raw>(from);
      } else if constexpr (kIsHalf<T>) {
        raws[step][0] = from->bits;
      } else {
        raws[step][0] = *from;
      }
    }
    return raws;
  }

  __device__ __forceinline__ static Values Decode(const MapReduceOperand& operand, Raw raw) {
    if (operand.mode != MapReduceOperand::kVector) {
      if constexpr (kIsHalf<T>) raw[0] = __byte_perm(raw[0], 0, 0x1010);
#pragma unroll
      for (auto& word : raw.elements) word = raw[0];
    }
    return Widen(BitCast<Pack<T, kWidth>>(raw));
  }

  /// `compute` gives the values of a step.
  template <class Compute>
  __device__ __forceinline__ void Deliver(const MapReduceOperand& output, std::int64_t start,
                                          Values& sums, const Compute& compute) const {
    const auto offset = [&](int step) {
      return start + std::int64_t{Row(step)} * output.row_stride;
    };
    const auto exists = [&](int step) { return this->count_ > 0 && Row(step) < rows_; };
    if (output.sums_rows) {
#pragma unroll
      for (int step = 0; step < kMapReduceBatch; ++step) {
        const Values values = compute(step);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums[i] += exists(step) ? values[i] : 0;
      }
    } else if (output.sums_cols) {
      Batch<float> totals;
#pragma unroll
      for (int step = 0; step < kMapReduceBatch; ++step) {
        const Values values = compute(step);
        float total = values[0];
#pragma unroll
        for (int i = 1; i < kWidth; ++i) total += values[i];
        totals[step] = exists(step) ? total : 0;
      }
#pragma unroll 1
      for (int lanes = min(16, 1 << this->params_.col_bits >> 1); lanes > 0; lanes /= 2) {
#pragma unroll
        for (float& total : totals.elements) total += ShuffleXor(total, lanes);
      }
      if (this->col_ % (32 * kWidth) != 0) return;
#pragma unroll
      for (int step = 0; step < kMapReduceBatch; ++step) {
        if (exists(step)) Base::StoreSum(output, offset(step), totals[step]);
      }
    } else if (output.mode != MapReduceOperand::kUnused) {
#pragma unroll
      for (int step = 0; step < kMapReduceBatch; ++step) {
        if (exists(step))
          StorePack(static_cast<T*>(output.data) + offset(step), Narrow<T>(compute(step)));
      }
    }
  }

 private:
  __device__ int Row(int step) const {
    return done_ + this->row_in_block_ + (step << this->params_.row_bits);
  }

  int rows_;
  int done_ = 0;
};

template <class T, class Codec, class... Functors, int... kIndex, int... kResult>
__device__ __forceinline__ void WalkRegularMapReduce(
    const MapReduceParams& params, std::integer_sequence<int, kIndex...> /*arguments*/,
    std::integer_sequence<int, kResult...> /*results*/) {
  using Thread = RegularMapReduceThread<T, Codec>;
  using Raws = typename Thread::template Batch<typename Thread::Raw>;
  __shared__ typename Thread::Values shared[kMapReduceThreads];
  const MapReduceOperand* const arguments = params.operands;
  const MapReduceOperand* const outputs = params.operands + kFirstResult;
  const auto is_read = [&](int index) {
    return ((Functors::kReadMask | ...) >> index & 1) != 0 &&
           arguments[index].mode != MapReduceOperand::kUnused;
  };

  Thread thread(params);
  const std::int64_t argument_starts[] = {
      (is_read(kIndex) ? thread.Start(arguments[kIndex]) : 0)...};
  const std::int64_t output_starts[] = {thread.Start(outputs[kResult])...};
  typename Thread::Values sums[sizeof...(Functors)] = {};
  AwaitPriorKernels();
#pragma unroll 1
  for (; thread.HasBatch(); thread.NextBatch()) {
    const Raws raws[] = {
        (is_read(kIndex) ? thread.Fetch(arguments[kIndex], argument_starts[kIndex]) : Raws{})...};
    const auto decoded = [&](int step) {
      return std::tuple{Thread::Decode(arguments[kIndex], raws[kIndex][step])...};
    };
    const auto deliver = [&]<class F>(F, int result) {
      thread.Deliver(outputs[result], output_starts[result], sums[result], [&](int step) {
        return ApplyToArguments<F>(decoded(step), typename F::Reads{});
      });
    };
    (deliver(Functors{}, kResult), ...);
  }
  (thread.FinishStrip(outputs[kResult], sums[kResult], shared), ...);
}

template <class T, class Codec, class... Functors>
__global__ void __launch_bounds__(kMapReduceThreads, 3)
    RegularMapReduce(const __grid_constant__ MapReduceParams params) {
  WalkRegularMapReduce<T, Codec, Functors...>(
      params, std::make_integer_sequence<int, kMaxArguments>{},
      std::make_integer_sequence<int, sizeof...(Functors)>{});
}

template <class Codec, class... Functors>
MapReduceFunction MapReduceFunctionOf(DType dtype) {
  MapReduceFunction function{MapReduce<Codec, Functors...>, Codec::kWidth};
  if constexpr (kHasRegularKernel<Codec, Functors...> && sizeof...(Functors) <= 2 &&
                !(Functors::kHasCondition || ...)) {
    if constexpr (Codec::kWidth * sizeof(float) == 16) {
      function.regular = RegularMapReduce<float, Codec, Functors...>;
    } else {
      function.regular = dtype == DType::kFloat16 ? RegularMapReduce<Float16, Codec, Functors...>
                                                  : RegularMapReduce<BFloat16, Codec, Functors...>;
      function.regular_dtype = dtype == DType::kFloat16 ? dtype : DType::kBFloat16;
    }
  }
  return function;
}

}  // namespace phi::inline v1::gpu
