#include "phi/kernels/common/quantize/candidate.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/gpu/elementwise/cast.h"
#include "phi/kernels/gpu/elementwise/map.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

// The dtypes of `Base`, or whole numbers that lie in memory as int8.
template <class Base>
struct Int8OrFloatCodec : Base {
  using Raw = typename Base::Raw;
  using Values = Pack<typename Base::Value, Base::kWidth>;
  using Bytes = Pack<std::int8_t, Base::kWidth>;

  template <class At>
  __device__ static Raw Fetch(const At& place) {
    return place.dtype == DType::kInt8 ? Resized<Raw>(FetchRaw<std::int8_t>(place))
                                       : Base::Fetch(place);
  }
  __device__ static Values Decode(const Raw& raw, DType dtype) {
    return dtype == DType::kInt8 ? StaticCast<typename Base::Value>(Resized<Bytes>(raw))
                                 : Base::Decode(raw, dtype);
  }
  template <class At>
  __device__ static void Store(const At& place, const Values& values) {
    if (place.dtype == DType::kInt8) return StoreRaw(place, StaticCast<std::int8_t>(values));
    Base::Store(place, values);
  }
};

template <class F>
std::shared_ptr<const Kernel> Make(const IterationSpace& space, const Problem& problem,
                                   Context& /*context*/) {
  return MakeMapKernel(space, problem.dtype == DType::kFloat64
                                  ? MapFunctionOf<F, Int8OrFloatCodec<PlainCodec<double, 4>>>()
                                  : MapFunctionOf<F, Int8OrFloatCodec<BasicFloatCodec<8>>>());
}

}  // namespace

void RegisterQuantizeKernels(Registry& registry) {
  AddQuantizeCandidates(registry, Backend::kGpu,
                        {Make<functors::Quantize<false>>, Make<functors::Quantize<true>>,
                         Make<functors::Dequantize>, MakeCast});
}

}  // namespace phi::inline v1::gpu
