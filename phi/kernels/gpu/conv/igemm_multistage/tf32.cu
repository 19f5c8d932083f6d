#include "phi/kernels/gpu/conv/igemm_multistage/kernel.cuh"

namespace phi::inline v1::gpu::multistage {

template KernelFunction<Params> FunctionOf<Tf32>(std::size_t, bool, bool);

}  // namespace phi::inline v1::gpu::multistage
