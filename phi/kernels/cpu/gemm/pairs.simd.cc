#include "phi/kernels/cpu/gemm/pairs.h"

#include "phi/kernels/cpu/gemm/tile_microkernel.h"

namespace phi::inline v1::cpu {

#ifdef PHI_HAS_MATRIX_EXTENSIONS

using OnTiles = TileMicrokernel<isa::Amx<float>, Vec>;

const char* PairsObstacle(DType dtype, const Context& context) {
  if (dtype != DType::kBFloat16) return "it takes only bfloat16";
  if (!DetectedFeatures().Has(CpuFeature::kAvx512Bf16)) return "it needs AVX-512 with BF16";
  return context.options().strict ? "it flushes subnormal numbers, and the context is strict"
                                  : nullptr;
}

void MultiplyPairs(const GemmArgs<float>& product) {
  MayUseAmx() ? OnTiles::Multiply(product) : Multiply<float, Terms::kBFloat16Pairs>(product);
}

double PairCycles(std::int64_t rows, std::int64_t columns, double words, double segments) {
  return (MayUseAmx() ? OnTiles::Cycles : ProductCycles<float>)(rows, columns, words, segments);
}

#else

const char* PairsObstacle(DType /*dtype*/, const Context& /*context*/) {
  return "it needs AVX-512 with BF16";
}

#endif

void PairRows(const float* from, std::int64_t rows, std::int64_t length, float* to) {
  for (std::int64_t row = 0; row < rows; row += 2, from += 2 * length, to += length) {
    const bool has_second = row + 1 < rows;
    for (std::int64_t i = 0; i < length; i += kLanes) {
      const auto first = std::bit_cast<BitVec>(LoadFirst(from + i, length - i));
      const Vec second = has_second ? LoadFirst(from + length + i, length - i) : Vec{};
      StoreFirst(to + i, std::bit_cast<Vec>(std::bit_cast<BitVec>(second) | first >> 16),
                 length - i);
    }
  }
}

void PairNeighbours(float* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes)
    StoreFirst(reinterpret_cast<BFloat16*>(values) + i, LoadFirst(values + i, count - i),
               count - i);
}

}  // namespace phi::inline v1::cpu
