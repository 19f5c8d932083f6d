// From an op's functors to its registered kernels.
#pragma once

#include "phi/kernels/gpu/elementwise/map.cuh"
#include "phi/kernels/gpu/elementwise/map_reduce_regular.cuh"

namespace phi::inline v1::gpu {

/// Whether every tensor that is moved in vectors is 16 bits wide, apart from conditions and results
/// of comparisons.
inline bool IsAllHalves(const IterationSpace& space) {
  for (int operand = 0; operand < kSpaceOperands; ++operand) {
    const bool is_sum = operand >= kFirstResult && space.IsSummed(operand);
    if (space.operands[operand].is_tensor() && space.operands[operand].dtype == DType::kFloat32 &&
        !is_sum)
      return false;
  }
  return true;
}

template <class Codec, class First, class... Rest>
std::shared_ptr<const Kernel> MakeKernel(const IterationSpace& space, const Recipe& recipe,
                                         const Problem& problem) {
  if constexpr (sizeof...(Rest) == 0) {
    return MakeMapKernel(space, MapFunctionOf<First, Codec>());
  } else {
    return MakeMapReduceKernel(space, recipe,
                               MapReduceFunctionOf<Codec, First, Rest...>(problem.dtype),
                               problem.workspace_limit);
  }
}

using KernelMaker = std::shared_ptr<const Kernel> (*)(const IterationSpace&, const Recipe&,
                                                      const Problem&);

template <class... Functors>
std::shared_ptr<const Kernel> MakeFloatKernel(const IterationSpace& space, const Recipe& recipe,
                                              const Problem& problem) {
  // A functor that is called out of line is far from the speed of memory at any width.
  if constexpr (!(Functors::kScalarOnly || ...)) {
    if (IsAllHalves(space)) return MakeKernel<HalfCodec<>, Functors...>(space, recipe, problem);
  }
  return MakeKernel<FloatCodec, Functors...>(space, recipe, problem);
}

inline void AddMaker(Registry& registry, const Recipe& recipe, DType dtype, KernelMaker make) {
  AddElementwiseCandidate(registry, Backend::kGpu, dtype, recipe,
                          [recipe, make](const IterationSpace& space, const Problem& problem,
                                         Context&) { return make(space, recipe, problem); });
}

template <DType kDType, class... Functors>
void AddEntryFor(Registry& registry, const Entry<Functors...>& entry) {
  if constexpr (!Contains(Entry<Functors...>::kDTypes, kDType)) {
    return;
  } else if constexpr (ComputeDType(kDType) == DType::kFloat32) {
    AddMaker(registry, entry.recipe, kDType, MakeFloatKernel<Functors...>);
  } else if constexpr (KindOf(kDType) == DTypeKind::kComplex) {
    AddMaker(registry, entry.recipe, kDType,
             MakeKernel<PlainCodec<TypeOf<kDType>, 1>, Functors...>);
  } else {
    AddMaker(registry, entry.recipe, kDType, MakeKernel<PlainCodec<TypeOf<kDType>>, Functors...>);
  }
}

/// A visitor for the lists of ops.
struct EntryRegistrar {
  template <class E>
  void operator()(const E& entry) const {
    AddEach(entry, std::make_index_sequence<kAllDTypes.size()>{});
  }

  template <class E, std::size_t... kIndex>
  void AddEach(const E& entry, std::index_sequence<kIndex...> /*dtypes*/) const {
    (AddEntryFor<static_cast<DType>(kIndex)>(registry, entry), ...);
  }

  Registry& registry;
};

}  // namespace phi::inline v1::gpu
