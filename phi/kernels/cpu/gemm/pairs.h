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

/// As Multiply, on AMX or else on vectors. It only writes or adds to C.
void MultiplyPairs(const GemmArgs<float>& product);
double PairCycles(std::int64_t rows, std::int64_t columns, double words, double segments);

template <Terms kKind, class Real>
void MultiplyAs(const GemmArgs<Real>& product) {
  if constexpr (kKind == Terms::kBFloat16Pairs) return MultiplyPairs(product);
  Multiply(product);
}

/// `terms` counts elements of A.
template <Terms kKind, class Real>
double CyclesAs(std::int64_t rows, std::int64_t columns, double terms, double segments) {
  if constexpr (kKind == Terms::kBFloat16Pairs) return PairCycles(rows, columns, terms, segments);
  return ProductCycles<Real>(rows, columns, terms, segments);
}

/// Row i of `to` gets rows 2i and 2i + 1 of `from`, which are widened bfloat16s, with zeros after
/// an odd last row. The two may be the same.
void PairRows(const float* from, std::int64_t rows, std::int64_t length, float* to);

/// Narrows widened bfloat16s in place, so that neighbours share a word.
void PairNeighbours(float* values, std::int64_t count);

}  // namespace phi::inline v1::cpu
