#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {

extern "C" const Routines phi_kernels_baseline_routines;
extern "C" const Routines phi_kernels_avx2_routines;
extern "C" const Routines phi_kernels_avx512_routines;

const Routines& RoutinesFor([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
#if PHI_WITH_AVX512
  if (isa == Isa::kAvx512) return phi_kernels_avx512_routines;
#endif
  if (isa == Isa::kAvx2) return phi_kernels_avx2_routines;
#endif
  return phi_kernels_baseline_routines;
}

}  // namespace phi::inline v1::cpu
