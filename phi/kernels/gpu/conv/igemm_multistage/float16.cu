#include "phi/kernels/gpu/conv/igemm_multistage/kernel.cuh"

namespace phi::inline v1::gpu::multistage {

template KernelFunction<Params> FunctionOf<Float16>(std::size_t, bool, bool);

}  // namespace phi::inline v1::gpu::multistage
