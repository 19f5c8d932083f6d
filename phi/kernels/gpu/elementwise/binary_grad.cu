#include "phi/kernels/common/elementwise/binary_grad_functors.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {

MapReduceFunction SumFunction(DType dtype) {
  using Copy = functors::Copy<0>;
  if (dtype == DType::kFloat64) return MapReduceFunctionOf<PlainCodec<double>, Copy>(dtype);
  if (dtype == DType::kComplex64)
    return MapReduceFunctionOf<PlainCodec<Complex<float>>, Copy>(dtype);
  if (dtype == DType::kComplex128)
    return MapReduceFunctionOf<PlainCodec<Complex<double>>, Copy>(dtype);
  return MapReduceFunctionOf<FloatCodec, Copy>(dtype);
}

void RegisterBinaryGradKernels(Registry& registry) {
  functors::ListArithmeticGradOps(EntryRegistrar{registry});
  functors::ListOtherBinaryGradOps(EntryRegistrar{registry});
}

}  // namespace phi::inline v1::gpu
