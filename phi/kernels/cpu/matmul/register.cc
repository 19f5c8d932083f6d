#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/matmul/candidate.h"
#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
namespace {

template <class T>
class LoopNest final : public Kernel {
 public:
  LoopNest(const Contraction& problem, int tasks) : problem_(problem), tasks_(tasks) {}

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

Offer OfferLoopNest(const Contraction& problem, Context& context) {
  return WithFactorType(problem.dtype, [&]<class T>(T) {
    return Offer::Accept(
        std::make_shared<LoopNest<T>>(problem, TasksFor(problem, context.options().threads)));
  });
}

}  // namespace

void RegisterMatmulKernels(Registry& registry) {
  const ContractionCandidate loop_nest{"loop_nest", OfferLoopNest, 0, /*last_resort=*/true};
  AddFloatContractions(registry, Backend::kCpu,
                       {{"blocked", CallForIsa<&Routines::float_product>, 10}, loop_nest});
  AddInt8Contractions(registry, Backend::kCpu,
                      {{"depthwise", CallForIsa<&Routines::int8_depthwise>, 30},
                       {"vnni", CallForIsa<&Routines::int8_quads>, 20},
                       {"pairs", CallForIsa<&Routines::int8_pairs>, 10},
                       loop_nest});
}

}  // namespace phi::inline v1::cpu
