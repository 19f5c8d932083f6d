// The baseline of x86-64.
#pragma once

#include <emmintrin.h>

#include "phi/kernels/cpu/vec/generic.h"

namespace phi::inline v1::cpu::isa {

using namespace generic;

PHI_INLINE void KeepInRegister(Vec& values) { asm("" : "+v"(values)); }

PHI_INLINE void MultiplyAddPairs(BitVec a, BitVec b, BitVec& sum) {
  sum +=
      std::bit_cast<BitVec>(_mm_madd_epi16(std::bit_cast<__m128i>(a), std::bit_cast<__m128i>(b)));
}

}  // namespace phi::inline v1::cpu::isa
