// im2col, and then cuBLASLt, for float32 convolutions of one group.
//
// Without tensor cores the product is slow enough to pay for copying each window out as a row.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/via_gemm/lowering.h"
#include "phi/kernels/gpu/window/window_axis.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;

// The input is channels-last, and the windows are [output pixel][tap][channel].
struct Params {
  int threads;
  Divisor vectors;
  Divisor tap_count;
  BoxDivisor taps;
  BoxDivisor pixels;
  std::array<WindowAxis, kConvAxes> axes;

  const float* from;
  float* to;
  Epilogue epilogue;
};

template <int kVector>
__global__ void __launch_bounds__(kThreads) Im2col(const __grid_constant__ Params params) {
  using Vector = Pack<float, kVector>;
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  int index = thread;
  const int vector = params.vectors.Split(index);
  const IntDims tap = params.taps.Split(params.tap_count.Split(index));
  const IntDims output = params.pixels.Split(index);
  bool exists = true;
  unsigned pixel = output[0];
#pragma unroll
  for (int dim = 1; dim < kBoxDims; ++dim) {
    const WindowAxis& axis = params.axes[dim - 1];
    const unsigned at = axis.InputOf(output[dim], tap[dim]);
    exists = exists && at < axis.input;
    pixel = pixel * axis.input + at;
  }
  AwaitPriorKernels();
  if (thread >= params.threads) return;
  StorePack(params.to + thread * kVector,
            exists
                ? LoadPack<Vector>(params.from + (pixel * params.vectors.value + vector) * kVector)
                : Vector{});
}

template <int kVector>
__global__ void __launch_bounds__(kThreads) Fold(const __grid_constant__ Params params) {
  using Vector = Pack<float, kVector>;
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  int index = thread;
  const int vector = params.vectors.Split(index);
  const IntDims at = params.pixels.Split(index);
  const auto& axes = params.axes;
  AwaitPriorKernels();
  if (thread >= params.threads) return;
  Vector sum = {};
  const auto add = [&](const void* from, int offset) {
    const auto term = LoadPack<Vector>(static_cast<const float*>(from) + offset * kVector);
#pragma unroll
    for (int i = 0; i < kVector; ++i) sum[i] += term[i];
  };
  axes[0].ForEachWindow(at[1], [&](int z, int z_tap) {
    axes[1].ForEachWindow(at[2], [&](int y, int y_tap) {
      axes[2].ForEachWindow(at[3], [&](int x, int x_tap) {
        const int window = ((at[0] * axes[0].output + z) * axes[1].output + y) * axes[2].output + x;
        const int tap = (z_tap * axes[1].taps + y_tap) * axes[2].taps + x_tap;
        add(params.from, (window * params.tap_count.value + tap) * params.vectors.value + vector);
      });
    });
  });
#pragma unroll
  for (int i = 0; i < kVector; ++i) sum[i] += BiasOf<float>(params.epilogue, vector * kVector + i);
  if (params.epilogue.residual != nullptr) add(params.epilogue.residual, thread);
  Activate(params.epilogue, sum);
  StorePack(params.to + thread * kVector, sum);
}

Lowering::Pass PlanPass(const ConvProblem& problem, std::int64_t elements) {
  const ConvShape& shape = problem.shape;
  const bool folds = problem.pass == ConvPass::kInputGrad;
  const int vector = shape.in_channels % 4 == 0 ? 4 : 1;
  const Params params{
      .threads = static_cast<int>((folds ? problem.input.elements() : elements) / vector),
      .vectors = Divisor(shape.in_channels / vector),
      .tap_count = Divisor(shape.taps()),
      .taps = BoxDivisor(PixelDims(problem.filter.sizes)),
      .pixels = BoxDivisor(PixelDims((folds ? problem.input : problem.output).sizes)),
      .axes = WindowAxis::AllOf(shape)};
  const KernelFunction<Params> function =
      folds ? (vector == 4 ? Fold<4> : Fold<1>) : (vector == 4 ? Im2col<4> : Im2col<1>);
  return Lowering::Pass::Of(
      elements * sizeof(float),
      Launch<Params>(function, Grid(CeilDiv(params.threads, kThreads)), kThreads), params);
}

ConvOffer Offer(const ConvProblem& problem, Context& context) {
  const ConvShape& shape = problem.shape;
  const std::int64_t elements =
      shape.batch * shape.output_pixels() * shape.taps() * shape.in_channels;
  if (elements > INT32_MAX / 2)
    return ConvOffer::Decline("its windows are too large for 32-bit offsets");
  Lowering lowering{ProductOfWindows(problem)};
  (problem.pass == ConvPass::kForward      ? lowering.a
   : problem.pass == ConvPass::kFilterGrad ? lowering.b
                                           : lowering.c) = PlanPass(problem, elements);
  return OfferLowered(problem, context, lowering);
}

}  // namespace

ConvOffer OfferIm2colGemm(const ConvProblem& problem, Context& context) {
  if (problem.dtype != DType::kFloat32 || problem.shape.groups > 1)
    return ConvOffer::Decline("it takes one group, in float32");
  if (const char* obstacle = SharedTileObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (problem.shape.is_pointwise()) return ConvOffer::Decline("its windows are the input itself");
  const Demands demands{ChannelOrder::kLast, ChannelOrder::kLast, ChannelOrder::kLast,
                        /*fuses_epilogue=*/problem.pass == ConvPass::kInputGrad};
  return OfferStaged(problem, context, demands,
                     [&](const ConvProblem& staged) { return Offer(staged, context); });
}

}  // namespace phi::inline v1::gpu
