#include "phi/kernels/cpu/gemm/pairs.h"

#include "phi/kernels/cpu/gemm/tile_microkernel.h"

namespace phi::inline v1::cpu {

#ifdef PHI_HAS_MATRIX_EXTENSIONS

namespace {

template <bool kIsPlain>
struct RoundingWriter {
  explicit RoundingWriter(const GemmArgs<float>& product)
      : c(reinterpret_cast<BFloat16*>(product.c)),
        residual(reinterpret_cast<const BFloat16*>(product.residual)),
        bias(reinterpret_cast<const BFloat16*>(product.bias)),
        activate(product.activate) {}

  PHI_INLINE void Write(const float* sums, std::int64_t place, std::int64_t column,
                        std::int64_t count) const {
    const auto finished = [&](int first) __attribute__((always_inline)) {
      Vec values = Load(sums + first);
      if (kIsPlain || first >= count) return values;
      if (residual != nullptr) values += LoadFirst(residual + place + first, count - first);
      if (bias != nullptr) values += LoadFirst(bias + column + first, count - first);
      return activate(values);
    };
    isa::StoreBFloat16s(c + place, finished(0), finished(kLanes), count);
  }

  BFloat16* c;
  const BFloat16* residual;
  const BFloat16* bias;
  QuickActivation activate;
};

template <class Writer>
void MultiplyOnTiles(const GemmArgs<float>& product, const Writer& writer) {
  TileMicrokernel<isa::Amx<float>, Writer>::Multiply(product, writer);
}

}  // namespace

const char* PairsObstacle(DType dtype, const Context& context) {
  if (dtype != DType::kBFloat16) return "it takes only bfloat16";
  if (!DetectedFeatures().Has(CpuFeature::kAvx512Bf16)) return "it needs AVX-512 with BF16";
  return context.options().strict ? "it flushes subnormal numbers, and the context is strict"
                                  : nullptr;
}

void MultiplyPairs(const GemmArgs<float>& product) {
  if (!MayUseAmx()) return Multiply<float, Terms::kBFloat16Pairs>(product);
  if (!product.rounds) return MultiplyOnTiles(product, TileSumWriter<Vec>(product));
  const bool is_plain =
      product.residual == nullptr && product.bias == nullptr && !product.activate.is_active();
  is_plain ? MultiplyOnTiles(product, RoundingWriter<true>(product))
           : MultiplyOnTiles(product, RoundingWriter<false>(product));
}

double PairCycles(std::int64_t rows, std::int64_t columns, double words, double segments) {
  return (MayUseAmx() ? TileProductCycles : ProductCycles<float>)(rows, columns, words, segments);
}

#else

const char* PairsObstacle(DType /*dtype*/, const Context& /*context*/) {
  return "it needs AVX-512 with BF16";
}

#endif

}  // namespace phi::inline v1::cpu
