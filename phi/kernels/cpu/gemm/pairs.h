// Products of bfloat16s, two to a 32-bit word, with float32 sums.
//
// A word takes a float's place in the microkernels' operands, and holds two neighbouring terms of a
// sum. The instructions take subnormal numbers as zeros, and give zeros in their place.
#pragma once

#include "phi/kernels/cpu/gemm/microkernel.h"

namespace phi::inline v1::cpu {

/// So that an instruction set which PairsObstacle always refuses compiles no kernel for pairs.
#ifdef PHI_HAS_MATRIX_EXTENSIONS
inline constexpr Terms kPairsIfCompiled = Terms::kBFloat16Pairs;
#else
inline constexpr Terms kPairsIfCompiled = Terms::kReals;
#endif

/// Why the context cannot multiply such words, or null.
const char* PairsObstacle(DType dtype, const Context& context);

/// As Multiply, on AMX or else on vectors. It has an epilogue only if it rounds, and no row_bias.
void MultiplyPairs(const GemmArgs<float>& product);

double PairCycles(std::int64_t rows, std::int64_t columns, double words, double segments);

template <Terms kKind, class Real>
void MultiplyAs(const GemmArgs<Real>& product) {
  if constexpr (kKind == Terms::kBFloat16Pairs) {
    MultiplyPairs(product);
  } else {
    Multiply<Real, kKind>(product);
  }
}

/// `terms` counts elements of A.
template <Terms kKind, class Real>
double CyclesAs(std::int64_t rows, std::int64_t columns, double terms, double segments) {
  if constexpr (kKind == Terms::kBFloat16Pairs) return PairCycles(rows, columns, terms, segments);
  if constexpr (kKind == Terms::kInterleaved)
    return ProductCycles<Real>(rows, 2 * columns, terms / 2, segments);
  return ProductCycles<Real>(rows, columns, terms, segments);
}

}  // namespace phi::inline v1::cpu
