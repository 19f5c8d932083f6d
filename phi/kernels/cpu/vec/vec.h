// Vectors of floats for the instruction set that a file is compiled for, to and from any dtype.
//
// Every intrinsic is in the folder of its architecture, behind the operations of generic.h.
#pragma once

#if defined(__AVX512F__)
#include "phi/kernels/cpu/vec/x86/avx512.h"
#elif defined(__AVX2__)
#include "phi/kernels/cpu/vec/x86/avx2.h"
#elif defined(__SSE2__)
#include "phi/kernels/cpu/vec/x86/sse2.h"
#elif defined(__aarch64__)
#include "phi/kernels/cpu/vec/arm/neon.h"
#else
#include "phi/kernels/cpu/vec/generic.h"
namespace phi::inline v1::cpu {
namespace isa = generic;
}
#endif

namespace phi::inline v1::cpu {

inline constexpr const char* kIsaName = isa::kName;
inline constexpr int kRegisters = isa::kRegisters;

PHI_INLINE Vec Load(const float* from) { return packet::ploadu<Packet>(from); }

/// Widens kLanes elements to floats.
template <class T>
PHI_INLINE Vec Load(const T* from) {
  if constexpr (Byte<T>) {
    return __builtin_convertvector(isa::WidenBytes(from), Vec);
  } else {
    return isa::Widen(from);
  }
}

/// Whether floats of a dtype load as a Vec in a few instructions.
constexpr bool IsVectorType(DType dtype) {
#ifdef PHI_CONVERTS_VECTORS
  if (IsHalf(dtype)) return true;
#endif
  return dtype == DType::kFloat32;
}

/// Returns `make(T{})`, where T is the type of such a dtype.
template <class Make>
auto WithVectorType([[maybe_unused]] DType dtype, const Make& make) {
#ifdef PHI_CONVERTS_VECTORS
  if (dtype == DType::kFloat16) return make(Float16{});
  if (dtype == DType::kBFloat16) return make(BFloat16{});
#endif
  return make(float{});
}

template <class T>
PHI_INLINE auto Narrowed(Vec values) {
  if constexpr (std::same_as<T, float>) {
    return values;
  } else if constexpr (Byte<T>) {
    return isa::NarrowWords<T>(__builtin_convertvector(values, IntVec));
  } else {
    return isa::Narrow<T>(values);
  }
}

template <class Bits>
PHI_INLINE void StoreBits(void* to, Bits bits) {
  std::memcpy(to, &bits, sizeof(bits));
}

/// To a bool or a byte, the values must be whole numbers that it holds.
template <class T>
PHI_INLINE void Store(T* to, Vec values) {
  StoreBits(to, Narrowed<T>(values));
}

/// Store, around the cache where the processor can. `to` is aligned to the bytes written.
template <class T>
PHI_INLINE void Stream(T* to, Vec values) {
  isa::Stream(to, Narrowed<T>(values));
}

}  // namespace phi::inline v1::cpu
