#include "phi/core/cpu_features.h"

namespace phi::inline v1 {
namespace {

CpuFeatures Detect() {
  CpuFeatures features;
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C too.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    features.Add(CpuFeature::kAvx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    features.Add(CpuFeature::kAvx512);
  if (__builtin_cpu_supports("avx512vnni")) features.Add(CpuFeature::kAvx512Vnni);
  if (__builtin_cpu_supports("avx512vbmi")) features.Add(CpuFeature::kAvx512Vbmi);
#endif
  return features;
}

}  // namespace

CpuFeatures DetectedFeatures() {
  static const CpuFeatures kFeatures = Detect();
  return kFeatures;
}

Isa BestIsaWithin(Isa limit) {
  for (const Isa isa : {Isa::kAvx512, Isa::kAvx2}) {
    if (isa == Isa::kAvx512 && PHI_WITH_AVX512 == 0) continue;
    if (DetectedFeatures().HasAll(RequiredFeatures(isa)) &&
        RequiredFeatures(limit).HasAll(RequiredFeatures(isa)))
      return isa;
  }
  return Isa::kBaseline;
}

Isa BestIsa() { return BestIsaWithin(Isa::kAvx512); }

}  // namespace phi::inline v1
