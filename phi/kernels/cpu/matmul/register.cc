#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/matmul/candidate.h"
#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
namespace {

#ifdef __aarch64__
constexpr const char* kQuadsName = "int8_sdot";
#else
constexpr const char* kQuadsName = "int8_vnni";
#endif

template <class T>
class Fallback final : public Kernel {
 public:
  Fallback(const Contraction& problem, int tasks) : problem_(problem), tasks_(tasks) {}

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    ParallelRanges(args.context, tasks_, problem_.results(), [&](int /*task*/, Range range) {
      for (std::int64_t index = range.begin; index < range.end; ++index)
        ComputeResult<T>(problem_, data, index);
    });
  }

 private:
  Contraction problem_;
  int tasks_;
};

Offer OfferFallback(const Contraction& problem, Context& context) {
  return WithFactorType(problem.dtype, [&]<class T>(T) {
    return Offer::Accept(
        std::make_shared<Fallback<T>>(problem, TasksFor(problem, context.options().threads)));
  });
}

}  // namespace

void RegisterMatmulKernels(Registry& registry) {
  const ContractionCandidate fallback{"fallback", OfferFallback, 0, /*last_resort=*/true};
  AddFloatContractions(registry, Backend::kCpu,
                       {{"gemm", CallForIsa<&Routines::float_gemm>, 10},
                        {"gemm_bf16", CallForIsa<&Routines::gemm_bf16>, 10},
                        {"dot", CallForIsa<&Routines::dot>, 10},
                        fallback});
  AddInt8Contractions(registry, Backend::kCpu,
                      {{"int8_depthwise", CallForIsa<&Routines::int8_depthwise>, 30},
                       {"int8_amx", CallForIsa<&Routines::int8_amx>, 25},
                       {kQuadsName, CallForIsa<&Routines::int8_quads>, 20},
                       {"int8_madd", CallForIsa<&Routines::int8_madd>, 10},
                       {"int8_winograd", CallForIsa<&Routines::int8_winograd>, 10},
                       fallback});
  registry.AddCandidate({"attention", Backend::kCpu, DType::kFloat32},
                        {"flash", CallForIsa<&Routines::flash_attention, Problem>, 10});
}

}  // namespace phi::inline v1::cpu
