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

/// Where RoundProduct puts a product's results, at the offsets that its sites have for C.
struct RoundedResult {
  BFloat16* c;
  /// As in GemmArgs.
  const BFloat16* residual = nullptr;
  const BFloat16* bias = nullptr;
  QuickActivation activate = {};
};

/// MultiplyPairs, with each sum finished and rounded on its way out. It needs MayUseAmx.
void RoundProduct(const GemmArgs<float>& product, const RoundedResult& result);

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
