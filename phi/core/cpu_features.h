// What a processor can do, as a set of features. Internal.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "phi/core/device.h"

namespace phi::inline v1 {

/// Each architecture has its own, and a processor has none of another's.
enum class CpuFeature : std::uint8_t {
  // x86-64.
  /// With FMA and F16C.
  kAvx2,
  /// F, DQ, BW and VL.
  kAvx512,
  kAvx512Vnni,
  kAvx512Vbmi,
  kAvx512Bf16,
  /// The tiles, with their products of bfloat16s and of int8s. See MayUseAmx.
  kAmx,
  /// An AMD design, whose cores read the shared cache nearly as fast as their own.
  kZen,

  // AArch64.
  kArmDotProduct,
};

class CpuFeatures {
 public:
  constexpr CpuFeatures(std::initializer_list<CpuFeature> features = {}) {
    for (const CpuFeature feature : features) Add(feature);
  }

  constexpr void Add(CpuFeature feature) { bits_ |= 1U << static_cast<int>(feature); }
  constexpr bool HasAll(CpuFeatures others) const { return (bits_ & others.bits_) == others.bits_; }
  constexpr bool Has(CpuFeature feature) const { return HasAll({feature}); }

 private:
  std::uint32_t bits_ = 0;
};

/// Of the processor that this runs on.
CpuFeatures DetectedFeatures();

/// Whether the processor has AMX and Linux lets the process use it. The first call asks for that.
bool MayUseAmx();

/// What the kernels that are compiled for `isa` take for granted. They ask for any other feature.
constexpr CpuFeatures RequiredFeatures(Isa isa) {
  if (isa == Isa::kAvx512) return {CpuFeature::kAvx2, CpuFeature::kAvx512};
  return isa == Isa::kAvx2 ? CpuFeatures{CpuFeature::kAvx2} : CpuFeatures{};
}

/// The strongest instruction set that this processor runs, and that needs nothing beyond `limit`.
Isa BestIsaWithin(Isa limit);

}  // namespace phi::inline v1
