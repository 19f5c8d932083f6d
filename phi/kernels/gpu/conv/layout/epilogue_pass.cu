// Bias, residual and activation as one vectorised pass, after a library's kernel that has none.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/layout/epilogue_pass.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;

template <class T>
__global__ void __launch_bounds__(kThreads)
    FinishVectors(const __grid_constant__ EpiloguePass::Params params) {
  constexpr int kWidth = kVecBytes / sizeof(T);
  using Vector = Pack<T, kWidth>;
  const Epilogue& epilogue = params.epilogue;
  const int index = blockIdx.x * kThreads + threadIdx.x;
  int place = params.inner.Divide(index);
  place = params.outer.Split(place);
  AwaitPriorKernels();
  if (index >= params.vectors) return;
  const auto sums = LoadPack<Vector>(static_cast<const Vector*>(params.from) + index);
  const Vector residual =
      epilogue.residual != nullptr
          ? LoadPack<Vector>(static_cast<const Vector*>(epilogue.residual) + index)
          : Vector{};
  const Vector bias = epilogue.bias != nullptr && params.channels_last
                          ? LoadPack<Vector>(static_cast<const Vector*>(epilogue.bias) + place)
                          : Vector{};
  const ComputeType<T> plane_bias = params.channels_last ? 0 : BiasOf<T>(epilogue, place);
  auto values = Widen(sums);
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    values[i] = values[i] + (Widen(bias)[i] + plane_bias) + Widen(residual)[i];
  Activate(epilogue, values);
  StorePack(static_cast<Vector*>(params.to) + index, Narrow<T>(values));
}

}  // namespace

std::optional<EpiloguePass> EpiloguePass::For(DType dtype, const ConvTensor& from,
                                              const ConvTensor& to, const Epilogue& epilogue,
                                              const ConvTensor& residual) {
  const ChannelOrder order = to.order();
  const bool last = order == ChannelOrder::kLast;
  const std::int64_t width = kVecBytes / SizeOf(dtype);
  const std::int64_t innermost = last ? to.sizes.channel : to.sizes.pixels();
  if (from.sizes != to.sizes || !from.IsPacked(order) || !to.IsPacked(order) ||
      !residual.IsPacked(order) || innermost % width != 0 ||
      (epilogue.has_bias && epilogue.bias_stride != 1))
    return std::nullopt;
  EpiloguePass pass;
  pass.params_ = {static_cast<int>(to.elements() / width), Divisor(last ? 1 : innermost / width),
                  Divisor(to.sizes.channel / (last ? width : 1)), last};
  pass.launch_ = {
      WithFloatType(dtype, []<class T>(T) { return KernelFunction<Params>{FinishVectors<T>}; }),
      Grid(CeilDiv(pass.params_.vectors, kThreads)), kThreads};
  return pass;
}

bool EpiloguePass::TryRun(Stream stream, const void* from, void* to,
                          const Epilogue& epilogue) const {
  for (const void* pointer :
       {from, static_cast<const void*>(to), epilogue.bias, epilogue.residual}) {
    if (!IsAligned(pointer, kVecBytes)) return false;
  }
  Params params = params_;
  params.from = from;
  params.to = to;
  params.epilogue = epilogue;
  launch_(stream, params);
  return true;
}

}  // namespace phi::inline v1::gpu
