#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/gpu/elementwise/cast.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

// Reads as `Base` does, and stores in any dtype.
template <class Base>
struct ConvertingCodec : Base {
  using Values = Pack<typename Base::Value, Base::kWidth>;

  template <int kDType = 0, class At>
  __device__ static void Store(const At& place, const Values& values) {
    if (place.dtype == static_cast<DType>(kDType))
      return StoreRaw(place, Narrow<TypeOf<static_cast<DType>(kDType)>>(values));
    if constexpr (kDType + 1 < kAllDTypes.size()) Store<kDType + 1>(place, values);
  }
};

template <int kDType = 0>
MapFunction<MapParams> ConvertingFunction(DType from) {
  constexpr auto kFrom = static_cast<DType>(kDType);
  if constexpr (kDType + 1 < kAllDTypes.size()) {
    if (from != kFrom) return ConvertingFunction<kDType + 1>(from);
  }
  using Base =
      std::conditional_t<ComputeDType(kFrom) == DType::kFloat32, FloatCodec,
                         PlainCodec<TypeOf<kFrom>, (SizeOf(kFrom) <= 4 ? 4 : 16 / SizeOf(kFrom))>>;
  return MapFunctionOf<functors::Copy<0>, ConvertingCodec<Base>>();
}

}  // namespace

std::shared_ptr<const Kernel> MakeCast(const IterationSpace& space, const Problem& problem,
                                       Context& /*context*/) {
  const DType from = space.operands[0].dtype;
  if (ComputeDType(from) == DType::kFloat32 &&
      ComputeDType(space.operands[kFirstResult].dtype) == DType::kFloat32) {
    return MakeFloatKernel<functors::Copy<0>>(space, kCastRecipe, problem);
  }
  return MakeMapKernel(space, ConvertingFunction(from));
}

void RegisterCastKernels(Registry& registry) {
  AddCastCandidates(registry, Backend::kGpu, MakeCast);
}

}  // namespace phi::inline v1::gpu
