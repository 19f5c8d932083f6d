// One loop for each functor serves every mix of float dtypes: it branches on an operand's dtype
// once for several vectors, and the branches never miss.
#include "phi/kernels/cpu/elementwise/float_loops.h"

#include <string_view>

#include "phi/kernels/common/elementwise/op_list.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/cpu/elementwise/vector_forms.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kGroup = 4;

struct Group {
  Vec vectors[kGroup];
};

template <class T>
PHI_INLINE Group LoadGroup(const std::byte* block, int first) {
  const T* from = reinterpret_cast<const T*>(block) + first;
  return {{Load(from), Load(from + kLanes), Load(from + 2 * kLanes), Load(from + 3 * kLanes)}};
}

template <class T>
PHI_INLINE void StoreGroup(std::byte* block, int first, const Group& group, bool streaming) {
  T* to = reinterpret_cast<T*>(block) + first;
  if (streaming) {
    for (int i = 0; i < kGroup; ++i) Stream(to + i * kLanes, group.vectors[i]);
  } else {
    for (int i = 0; i < kGroup; ++i) Store(to + i * kLanes, group.vectors[i]);
  }
}

// Without vector conversions, inlining these into every loop would gain nothing.
#ifdef PHI_CONVERTS_VECTORS
#define PHI_HALF_ACCESS PHI_INLINE
#else
#define PHI_HALF_ACCESS [[gnu::noinline]]
#endif

PHI_HALF_ACCESS Group LoadHalves(DType dtype, const std::byte* block, int first) {
  return dtype == DType::kFloat16 ? LoadGroup<Float16>(block, first)
                                  : LoadGroup<BFloat16>(block, first);
}

PHI_HALF_ACCESS void StoreHalves(DType dtype, std::byte* block, int first, const Group& group,
                                 bool streaming) {
  if (dtype == DType::kFloat16) return StoreGroup<Float16>(block, first, group, streaming);
  StoreGroup<BFloat16>(block, first, group, streaming);
}

template <class T>
PHI_INLINE Group LoadArgument(const LoopOperand& operand, std::int64_t block, int first) {
  const std::byte* data = operand.data + block * operand.step;
  if constexpr (!std::same_as<T, float>) return LoadGroup<T>(data, first);
  return operand.dtype == DType::kFloat32 ? LoadGroup<float>(data, first)
                                          : LoadHalves(operand.dtype, data, first);
}

template <class F, class... Vecs>
PHI_INLINE Vec ApplyToVectors(Vecs... arguments) {
  if constexpr (F::kScalarOnly) {
    return ApplyScalarFunctor(F(), arguments...);
  } else if constexpr (std::same_as<decltype(F::Apply(arguments...)), Vec>) {
    return F::Apply(arguments...);
  } else {
    return F::Apply(arguments...) ? Broadcast(1) : Vec{};
  }
}

template <class F, class... Groups>
PHI_INLINE Group ApplyToGroups(const Groups&... arguments) {
  return {{ApplyToVectors<F>(arguments.vectors[0]...), ApplyToVectors<F>(arguments.vectors[1]...),
           ApplyToVectors<F>(arguments.vectors[2]...), ApplyToVectors<F>(arguments.vectors[3]...)}};
}

template <class F, int... kIndex>
PHI_INLINE void RunBlocks(const LoopArgs& args, std::int64_t blocks,
                          std::integer_sequence<int, kIndex...> /*reads*/) {
  using Result = StoredType<F, decltype(F::Apply(static_cast<float>(kIndex)...))>;
  // Copies, which the stores below cannot be taken to change.
  std::array<LoopOperand, kMaxArguments> in;
  ((in[kIndex] = args.arguments[kIndex]), ...);
  const LoopOperand out = args.result;
  const bool streaming = args.streaming;
  for (std::int64_t block = 0; block < blocks; ++block) {
    std::byte* to = out.data + block * out.step;
#pragma GCC unroll 1
    for (int first = 0; first < kBlock; first += kGroup * kLanes) {
      const Group result = ApplyToGroups<F>(
          LoadArgument<ArgumentType<F, float, kIndex>>(in[kIndex], block, first)...);
      if constexpr (!std::same_as<Result, float>) {
        StoreGroup<Result>(to, first, result, streaming);
      } else if (out.dtype == DType::kFloat32) {
        StoreGroup<float>(to, first, result, streaming);
      } else {
        StoreHalves(out.dtype, to, first, result, streaming);
      }
    }
  }
}

template <class F>
void FloatLoop(const LoopArgs& args, std::int64_t blocks) {
  RunBlocks<F>(args, blocks, typename F::Reads{});
}

}  // namespace

Loops FloatLoops(const Recipe& recipe) {
  if (std::string_view(recipe.op).ends_with("quantize_affine")) return {AffineLoopOf(recipe.op)};
  Loops loops = {};
  functors::ListElementwiseOps([&]<class... Functors>(const Entry<Functors...>& entry) {
    if constexpr (Contains(Entry<Functors...>::kDTypes, DType::kFloat32)) {
      if (std::string_view(entry.recipe.op) == recipe.op && entry.recipe.when == recipe.when)
        loops = {FloatLoop<Functors>...};
    }
  });
  return loops;
}

void ConvertFloats(const LoopArgs& args, std::int64_t blocks) {
  FloatLoop<functors::Copy<0>>(args, blocks);
}

template <bool kTiesAway>
void QuantizeFloats(const LoopArgs& args, std::int64_t blocks) {
  FloatLoop<functors::Quantize<kTiesAway>>(args, blocks);
}
template void QuantizeFloats<false>(const LoopArgs&, std::int64_t);
template void QuantizeFloats<true>(const LoopArgs&, std::int64_t);

void DequantizeToFloats(const LoopArgs& args, std::int64_t blocks) {
  FloatLoop<functors::Dequantize>(args, blocks);
}

}  // namespace phi::inline v1::cpu
