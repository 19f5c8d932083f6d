// The fallback for products and int8 convolutions: a thread for each result, with no workspace.
#include "phi/core/arithmetic.h"
#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 128;

struct Params {
  Contraction problem;
  ContractionData data;
};

template <class T>
__global__ void __launch_bounds__(kThreads) Fallback(const __grid_constant__ Params params) {
  const std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  AwaitPriorKernels();
  if (index < params.problem.results()) ComputeResult<T>(params.problem, params.data, index);
}

class FallbackProduct final : public Kernel {
 public:
  explicit FallbackProduct(const Contraction& problem)
      : problem_(problem),
        launch_(WithFactorType(problem.dtype,
                               []<class T>(T) -> KernelFunction<Params> { return Fallback<T>; }),
                Grid(CeilDiv(problem.results(), kThreads)), kThreads) {}

  void Run(const KernelArgs& args) const override {
    launch_(args.context.stream(), {problem_, problem_.DataOf(args)});
  }

 private:
  Contraction problem_;
  Launch<Params> launch_;
};

}  // namespace

Offer OfferFallbackProduct(const Contraction& problem, Context& /*context*/) {
  return Offer::Accept(std::make_shared<FallbackProduct>(problem));
}

}  // namespace phi::inline v1::gpu
