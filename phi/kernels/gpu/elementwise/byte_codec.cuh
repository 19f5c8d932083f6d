// How the ops that quantize read and write their operands.
#pragma once

#include "phi/kernels/gpu/elementwise/codec.cuh"

namespace phi::inline v1::gpu {

/// The dtypes of `Base`, or whole numbers that lie in memory as int8 or uint8. Stores saturate.
template <class Base>
struct ByteOrFloatCodec : Base {
  using Raw = typename Base::Raw;
  using Value = typename Base::Value;
  using Values = Pack<Value, Base::kWidth>;
  using Bytes = Pack<std::uint8_t, Base::kWidth>;

  template <class At>
  __device__ static Raw Fetch(const At& place) {
    return HoldsBytes(place.dtype) ? Resized<Raw>(FetchRaw<std::uint8_t>(place))
                                   : Base::Fetch(place);
  }
  __device__ static Values Decode(const Raw& raw, DType dtype) {
    if (dtype == DType::kInt8)
      return StaticCast<Value>(Resized<Pack<std::int8_t, Base::kWidth>>(raw));
    return dtype == DType::kUInt8 ? StaticCast<Value>(Resized<Bytes>(raw))
                                  : Base::Decode(raw, dtype);
  }
  template <class At>
  __device__ static void Store(const At& place, const Values& values) {
    if (!HoldsBytes(place.dtype)) return Base::Store(place, values);
    const int low = place.dtype == DType::kInt8 ? INT8_MIN : 0;
    Bytes bytes;
#pragma unroll
    for (int i = 0; i < Base::kWidth; ++i)
      bytes[i] = min(max(static_cast<int>(values[i]), low), low + UINT8_MAX);
    StoreRaw(place, bytes);
  }

 private:
  __device__ static bool HoldsBytes(DType dtype) {
    return dtype == DType::kInt8 || dtype == DType::kUInt8;
  }
};

}  // namespace phi::inline v1::gpu
