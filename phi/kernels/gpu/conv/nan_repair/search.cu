// Reads a packed result for NaN, after a library's kernel that cannot raise the alarm.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;

struct Params {
  const void* result;
  int elements;
  std::uint64_t* alarm;
};

template <class T>
__global__ void __launch_bounds__(kThreads) FindNan(const __grid_constant__ Params params) {
  constexpr int kWidth = kVecBytes / sizeof(T);
  const int first = (blockIdx.x * kThreads + threadIdx.x) * kWidth;
  const T* const from = static_cast<const T*>(params.result) + first;
  AwaitPriorKernels();
  bool found = false;
  if (first + kWidth <= params.elements) {
#pragma unroll
    for (const auto value : Widen(LoadPack<Pack<T, kWidth>>(from)).elements) found |= isnan(value);
  } else {
    for (int i = 0; first + i < params.elements; ++i)
      found |= isnan(static_cast<ComputeType<T>>(from[i]));
  }
  RaiseAlarmIf(found, params.alarm);
}

class NanSearchKernel final : public ConvKernel {
 public:
  explicit NanSearchKernel(const ConvProblem& problem)
      : elements_(static_cast<int>(problem.result().elements())),
        launch_(WithFloatType(problem.dtype,
                              []<class T>(T) { return KernelFunction<Params>{FindNan<T>}; }),
                Grid(CeilDiv(elements_, kThreads * kVecBytes / SizeOf(problem.dtype))), kThreads) {}

  void Run(const ConvArgs& args) const override {
    launch_(args.context.stream(), {args.result, elements_, args.alarm});
  }

 private:
  int elements_;
  Launch<Params> launch_;
};

}  // namespace

std::shared_ptr<const ConvKernel> MakeNanSearch(const ConvProblem& problem) {
  return std::make_shared<NanSearchKernel>(problem);
}

}  // namespace phi::inline v1::gpu
