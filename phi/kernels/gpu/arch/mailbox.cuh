// Sixteen bytes that one block writes and others wait for, within one cooperative launch.
//
// The value is its own flag, so that passing it takes one trip to L2 and no fence: all ones in
// either half mean that it has not come.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"

namespace phi::inline v1::gpu {

/// `Value` is made of floating-point numbers, in which all ones are just one NaN of many.
template <class Value>
struct Mail {
  __device__ __forceinline__ static void Clear(Value* box) { Write(box, {{kNone, kNone}}); }

  __device__ __forceinline__ static void Post(Value* box, const Value& value) {
    auto halves = BitCast<Halves>(value);
#pragma unroll
    for (std::uint64_t& half : halves.elements) half -= half == kNone ? 1 : 0;
    Write(box, halves);
  }

  __device__ __forceinline__ static Mail Check(const Value* box) {
    Mail mail;
    asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                 : "=l"(mail.halves[0]), "=l"(mail.halves[1])
                 : "l"(box));
    return mail;
  }

  __device__ bool has_come() const { return halves[0] != kNone && halves[1] != kNone; }
  __device__ Value value() const { return BitCast<Value>(halves); }

  using Halves = Pack<std::uint64_t, 2>;
  Halves halves;

 private:
  static constexpr std::uint64_t kNone = ~std::uint64_t{0};

  __device__ __forceinline__ static void Write(Value* box, const Halves& halves) {
    asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(box), "l"(halves[0]),
                 "l"(halves[1])
                 : "memory");
  }
};

}  // namespace phi::inline v1::gpu
