// Moving a thread's elements between memory and registers.
//
// Fetch only issues loads, and Decode first uses them, so that all of a thread's operands are in
// flight together. The float codecs take the dtype at run time: one kernel serves every mix.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/elementwise/indexing.h"

namespace phi::inline v1::gpu {

/// Where a thread's elements of one operand lie.
template <class Offset, int kWidth>
struct Place {
  void* data;
  DType dtype;
  bool is_vector;
  /// How many of the elements exist.
  int count;
  /// Of a vector, only the first is set.
  Offset offsets[kWidth];
};

/// The common case, which needs far fewer instructions: one aligned vector, or one element
/// repeated.
template <int kWidth>
struct RegularPlace {
  void* data;
  DType dtype;
  bool is_repeated;
  std::int64_t offset;
};

/// Elements that are narrower than a register stay packed until they are used.
template <class T, int kWidth>
inline constexpr bool kSharesWords = sizeof(T) < 4 && sizeof(T) * kWidth >= 4;

template <class T, int kWidth>
using RawPack =
    std::conditional_t<kSharesWords<T, kWidth>, Pack<std::uint32_t, (sizeof(T) * kWidth + 3) / 4>,
                       Pack<T, kWidth>>;

template <class T, class Offset, int kWidth>
__device__ __forceinline__ RawPack<T, kWidth> FetchRaw(const Place<Offset, kWidth>& place) {
  const T* data = static_cast<const T*>(place.data);
  if (place.is_vector) return LoadPack<RawPack<T, kWidth>>(data + place.offsets[0]);
  Pack<T, kWidth> elements = {};
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (i < place.count) elements[i] = data[place.offsets[i]];
  }
  return BitCast<RawPack<T, kWidth>>(elements);
}

template <class T, class Offset, int kWidth>
__device__ __forceinline__ void StoreRaw(const Place<Offset, kWidth>& place,
                                         const Pack<T, kWidth>& elements) {
  T* data = static_cast<T*>(place.data);
  if (place.is_vector) return StorePack(data + place.offsets[0], elements);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (i < place.count) data[place.offsets[i]] = elements[i];
  }
}

template <class T, int kWidth>
__device__ __forceinline__ RawPack<T, kWidth> FetchRaw(const RegularPlace<kWidth>& place) {
  const T* data = static_cast<const T*>(place.data) + place.offset;
  if (!place.is_repeated) return LoadPack<RawPack<T, kWidth>>(data);
  const T element = *data;
  Pack<T, kWidth> elements;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) elements[i] = element;
  return BitCast<RawPack<T, kWidth>>(elements);
}

template <class T, int kWidth>
__device__ __forceinline__ void StoreRaw(const RegularPlace<kWidth>& place,
                                         const Pack<T, kWidth>& elements) {
  StorePack(static_cast<T*>(place.data) + place.offset, elements);
}

/// The first bytes of `from`, followed by zeros.
template <class To, class From>
__device__ __forceinline__ To Resized(const From& from) {
  To to = {};
  memcpy(&to, &from, std::min(sizeof(To), sizeof(From)));
  return to;
}

/// Elements that are computed in their own type.
template <class T, int kElements = std::clamp<int>(16 / sizeof(T), 1, 8)>
struct PlainCodec {
  static constexpr int kWidth = kElements;
  using Value = T;
  using Raw = RawPack<T, kWidth>;

  template <class At>
  __device__ static Raw Fetch(const At& place) {
    return FetchRaw<T>(place);
  }
  __device__ static Pack<T, kWidth> Decode(const Raw& raw, DType /*dtype*/) {
    return BitCast<Pack<T, kWidth>>(raw);
  }
  template <class At>
  __device__ static void Store(const At& place, const Pack<T, kWidth>& values) {
    StoreRaw(place, values);
  }
};

/// float16 or bfloat16.
template <int kElements = 8>
struct HalfCodec {
  static constexpr int kWidth = kElements;
  using Value = float;
  using Raw = Pack<std::uint32_t, kWidth / 2>;

  template <class At>
  __device__ static Raw Fetch(const At& place) {
    return FetchRaw<std::uint16_t>(place);
  }
  __device__ static Pack<float, kWidth> Decode(const Raw& raw, DType dtype) {
    if (dtype == DType::kFloat16) return Widen(BitCast<Pack<Float16, kWidth>>(raw));
    return Widen(BitCast<Pack<BFloat16, kWidth>>(raw));
  }
  __device__ static Raw Encode(const Pack<float, kWidth>& values, DType dtype) {
    return dtype == DType::kFloat16 ? BitCast<Raw>(Narrow<Float16>(values))
                                    : BitCast<Raw>(Narrow<BFloat16>(values));
  }
  template <class At>
  __device__ static void Store(const At& place, const Pack<float, kWidth>& values) {
    StoreRaw(place, BitCast<Pack<std::uint16_t, kWidth>>(Encode(values, place.dtype)));
  }
};

/// float32, float16 or bfloat16.
template <int kElements>
struct BasicFloatCodec {
  static constexpr int kWidth = kElements;
  using Value = float;
  using Raw = Pack<std::uint32_t, kWidth>;
  using Halves = HalfCodec<kWidth>;

  template <class At>
  __device__ static Raw Fetch(const At& place) {
    if (place.dtype == DType::kFloat32) return FetchRaw<std::uint32_t>(place);
    return Resized<Raw>(Halves::Fetch(place));
  }
  __device__ static Pack<float, kWidth> Decode(const Raw& raw, DType dtype) {
    return dtype == DType::kFloat32 ? BitCast<Pack<float, kWidth>>(raw)
                                    : Halves::Decode(Resized<typename Halves::Raw>(raw), dtype);
  }
  template <class At>
  __device__ static void Store(const At& place, const Pack<float, kWidth>& values) {
    if (place.dtype == DType::kFloat32) return StoreRaw(place, values);
    Halves::Store(place, values);
  }
};

using FloatCodec = BasicFloatCodec<4>;

/// Whether an op is worth a second kernel, for regular places.
template <class Codec, class... Functors>
inline constexpr bool kHasRegularKernel =
    std::same_as<typename Codec::Value, float> && !(Functors::kScalarOnly || ...);

/// The codec of argument `kIndex`, when the op's dtype has `Codec`.
template <class Codec, bool kHasCondition, int kIndex>
using ArgumentCodec =
    std::conditional_t<kHasCondition && kIndex == 0, PlainCodec<bool, Codec::kWidth>, Codec>;

template <class Codec, class Index>
__device__ __forceinline__ auto DecodeArgument(const DeviceOperand<Index>& operand,
                                               const typename Codec::Raw& raw) {
  using Value = typename Codec::Value;
  if (operand.mode != DeviceOperand<Index>::kConstant) return Codec::Decode(raw, operand.dtype);
  Pack<Value, Codec::kWidth> values;
#pragma unroll
  for (int i = 0; i < Codec::kWidth; ++i) memcpy(&values[i], operand.constant, sizeof(Value));
  return values;
}

template <class F, class... T>
__device__ __noinline__ auto ApplyOutOfLine(T... arguments) {
  return F::Apply(arguments...);
}

/// A long functor is not worth repeating for each element.
template <class F, class... T, int kWidth>
__device__ __forceinline__ auto ApplyToPacks(const Pack<T, kWidth>&... arguments) {
  Pack<decltype(F::Apply(T{}...)), kWidth> results;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if constexpr (F::kScalarOnly) {
      results[i] = ApplyOutOfLine<F>(arguments[i]...);
    } else {
      results[i] = F::Apply(arguments[i]...);
    }
  }
  return results;
}

}  // namespace phi::inline v1::gpu
