// The kernels of map.h: a general one for any strides, and one for vectors and single elements.
#pragma once

#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/elementwise/codec.cuh"
#include "phi/kernels/gpu/elementwise/map.h"

namespace phi::inline v1::gpu {

/// The index of this thread's first element.
template <int kWidth, bool kRegular, class Params>
__device__ __forceinline__ std::uint32_t FirstIndex(const Params& params) {
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t lane = kRegular ? 0 : thread & (params.spacing - 1);
  return (thread - lane) * kWidth + lane;
}

template <int kWidth, class Params>
__device__ __forceinline__ Place<std::int32_t, kWidth> Locate(
    const Params& params, const DeviceOperand<std::uint32_t>& operand, std::uint32_t first) {
  using Operand = DeviceOperand<std::uint32_t>;
  Place<std::int32_t, kWidth> place;
  place.data = operand.data;
  place.dtype = operand.dtype;
  const std::uint32_t spacing = params.spacing;
  const std::uint32_t left = params.count - first;
  place.count = min(spacing == 1 ? left : (left + kWarpSize - 1) / kWarpSize, kWidth);
  place.is_vector = operand.mode == Operand::kVector && place.count == kWidth;
  const std::uint32_t step = spacing * operand.stride;
  if (operand.mode != Operand::kScattered) {
    const std::uint32_t start = operand.Offset(params.terms, first);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) place.offsets[i] = start + i * step;
    return place;
  }
#pragma unroll
  for (int i = 0; i < kWidth; ++i) place.offsets[i] = first * operand.stride + i * step;
#pragma unroll 1
  for (int k = operand.first_term; k < operand.end_term; ++k) {
    const IndexTerm<std::uint32_t> term = params.terms[k];
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      place.offsets[i] += term.reciprocal.Divide(first + i * spacing) * term.factor;
  }
  return place;
}

template <class Codec, bool kRegular, class Params>
__device__ __forceinline__ typename Codec::Raw FetchArgument(const Params& params, int index,
                                                             std::uint32_t first) {
  const DeviceOperand<std::uint32_t>& operand = params.arguments[index];
  if (operand.mode == DeviceOperand<std::uint32_t>::kConstant) return {};
  if constexpr (kRegular) {
    std::uint32_t offset = first * operand.stride;
#pragma unroll
    for (const IndexTerm<std::uint32_t>& term : params.regular_terms[index])
      offset += term.reciprocal.Divide(first) * term.factor;
    return Codec::Fetch(RegularPlace<Codec::kWidth>{
        operand.data, operand.dtype, operand.stride == 0, static_cast<std::int32_t>(offset)});
  } else {
    return Codec::Fetch(Locate<Codec::kWidth>(params, operand, first));
  }
}

template <int kWidth, bool kRegular, class Params>
__device__ __forceinline__ auto LocateResult(const Params& params, std::uint32_t first) {
  if constexpr (kRegular) {
    return RegularPlace<kWidth>{params.result.data, params.result.dtype, false, first};
  } else {
    return Locate<kWidth>(params, params.result, first);
  }
}

template <class F, class Codec, bool kRegular, int... kIndex>
__device__ __forceinline__ auto MapElements(const MapParams& params, std::uint32_t first,
                                            std::integer_sequence<int, kIndex...> /*reads*/) {
  static_assert(((kIndex < sizeof(params.arguments) / sizeof(params.result)) && ...));
  // The braces keep the fetches in order, and ahead of every use.
  const std::tuple raw{FetchArgument<ArgumentCodec<Codec, F::kHasCondition, kIndex>, kRegular>(
      params, kIndex, first)...};
  return std::apply(
      [&](const auto&... each) {
        return ApplyToPacks<F>(DecodeArgument<ArgumentCodec<Codec, F::kHasCondition, kIndex>>(
            params.arguments[kIndex], each)...);
      },
      raw);
}

/// A result that is not of the op's type, such as a comparison's, is stored as it is.
template <class F, class Codec, bool kRegular>
__global__ void __launch_bounds__(kMapThreads) Map(const __grid_constant__ MapParams params) {
  constexpr int kWidth = Codec::kWidth;
  const std::uint32_t first = FirstIndex<kWidth, kRegular>(params);
  AwaitPriorKernels();
  if (first >= params.count) return;
  const auto results = MapElements<F, Codec, kRegular>(params, first, typename F::Reads{});
  const auto place = LocateResult<kWidth, kRegular>(params, first);
  if constexpr (std::same_as<decltype(results), const Pack<typename Codec::Value, kWidth>>) {
    Codec::Store(place, results);
  } else {
    StoreRaw(place, results);
  }
}

template <class F, class Codec>
MapFunction<MapParams> MapFunctionOf() {
  MapFunction<MapParams> function{Codec::kWidth, {Map<F, Codec, false>}};
  if constexpr (kHasRegularKernel<Codec, F>) function.regular.kernel = Map<F, Codec, true>;
  return function;
}

}  // namespace phi::inline v1::gpu
