#include "phi/core/cpu_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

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
  if (__builtin_cpu_supports("avx512bf16")) features.Add(CpuFeature::kAvx512Bf16);
  if (__builtin_cpu_is("amd")) features.Add(CpuFeature::kZen);
  constexpr unsigned kAmxBf16TileInt8 = 1U << 22 | 1U << 24 | 1U << 25;
  if (unsigned a, b, c, d;
      __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (d & kAmxBf16TileInt8) == kAmxBf16TileInt8)
    features.Add(CpuFeature::kAmx);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) features.Add(CpuFeature::kArmDotProduct);
#endif
  return features;
}

// Linux refuses if it is too old, or if a thread's signal stack could not hold the tiles.
bool RequestTileState() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace

CpuFeatures DetectedFeatures() {
  static const CpuFeatures kFeatures = Detect();
  return kFeatures;
}

bool MayUseAmx() {
  static const bool kIsGranted = DetectedFeatures().Has(CpuFeature::kAmx) && RequestTileState();
  return kIsGranted;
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
