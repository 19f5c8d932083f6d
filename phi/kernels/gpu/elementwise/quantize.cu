#include "phi/kernels/common/quantize/candidate.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/gpu/elementwise/byte_codec.cuh"
#include "phi/kernels/gpu/elementwise/cast.h"
#include "phi/kernels/gpu/elementwise/map.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class F>
std::shared_ptr<const Kernel> Make(const IterationSpace& space, const Problem& problem,
                                   Context& /*context*/) {
  return MakeMapKernel(space, problem.dtype == DType::kFloat64
                                  ? MapFunctionOf<F, ByteOrFloatCodec<PlainCodec<double, 4>>>()
                                  : MapFunctionOf<F, ByteOrFloatCodec<BasicFloatCodec<8>>>());
}

}  // namespace

void RegisterQuantizeKernels(Registry& registry) {
  AddQuantizeCandidates(
      registry, Backend::kGpu,
      {Make<functors::Quantize<false>>, Make<functors::Quantize<true>>, Make<functors::Dequantize>,
       MakeCast, Make<functors::QuantizeAffine>, Make<functors::DequantizeAffine>});
}

}  // namespace phi::inline v1::gpu
