// The second step of split-K: adds the parts of a filter gradient in a fixed order, with no
// atomics.
#include "phi/core/arithmetic.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/conv/split_k.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kMaxTeams = 32;
constexpr int kPartsPerThread = 8;

template <class T>
__global__ void __launch_bounds__(kThreads)
    AddParts(const __grid_constant__ SplitK::Params params) {
  using Real = ComputeType<T>;
  __shared__ Real sums[kThreads];
  const int width = kThreads / params.teams;
  const int team = threadIdx.x / width;
  int element = blockIdx.x * width + threadIdx.x % width;
  AwaitPriorKernels();
  Real sum = 0;
  if (element < params.elements) {
    const Real* from = static_cast<const Real*>(params.from) + element;
#pragma unroll kPartsPerThread
    for (std::int64_t part = team; part < params.parts; part += params.teams)
      sum += from[part * params.elements];
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (team != 0 || element >= params.elements) return;
  for (int other = 1; other < params.teams; ++other) sum += sums[other * width + threadIdx.x];
  std::int64_t offset = 0;
#pragma unroll
  for (int dim = 0; dim <= kConvAxes; ++dim)
    offset += params.sizes[dim].Split(element) * params.strides[dim];
  static_cast<T*>(params.to)[offset + element * params.strides.back()] = Convert<T>(sum);
  RaiseAlarmIf(isnan(sum), params.alarm);
}

std::int64_t PartBytes(const ConvProblem& problem) {
  return problem.filter.elements() * SizeOf(ComputeDType(problem.dtype));
}

}  // namespace

std::int64_t SplitK::MostParts(const ConvProblem& problem) {
  if (problem.filter.elements() > INT32_MAX - kThreads) return 0;
  return static_cast<std::int64_t>(
      std::min<std::size_t>(problem.workspace_limit / PartBytes(problem), INT32_MAX));
}

double SplitK::Seconds(const ConvProblem& problem, std::int64_t parts) {
  return Speeds::Current().PassSeconds(Times(parts, PartBytes(problem)));
}

SplitK::SplitK(const ConvProblem& problem, std::int64_t parts, ChannelOrder order)
    : layout_(ConvTensor::Packed(problem.filter.sizes, order)), bytes_(parts * PartBytes(problem)) {
  const auto& [sizes, strides] = problem.filter;
  params_.elements = static_cast<int>(layout_.elements());
  params_.parts = static_cast<int>(parts);
  params_.teams = static_cast<int>(std::bit_ceil<std::uint64_t>(
      std::min<std::int64_t>(CeilDiv(parts, kPartsPerThread), kMaxTeams)));
  const int channel_dim = order == ChannelOrder::kLast ? 0 : kConvAxes;
  for (int dim = 0, axis = kConvAxes; dim <= kConvAxes; ++dim) {
    if (dim != channel_dim) --axis;
    params_.sizes[dim] = Divisor(dim == channel_dim ? sizes.channel : sizes.spatial[axis]);
    params_.strides[dim] = dim == channel_dim ? strides.channel : strides.spatial[axis];
  }
  params_.strides.back() = strides.outer;
  launch_ = {
      WithFloatType(problem.dtype, []<class T>(T) { return KernelFunction<Params>{AddParts<T>}; }),
      Grid(CeilDiv(params_.elements, kThreads / params_.teams)), kThreads};
}

void SplitK::Reduce(Stream stream, const void* parts, void* filter, std::uint64_t* alarm) const {
  Params params = params_;
  params.from = parts;
  params.to = filter;
  params.alarm = alarm;
  launch_(stream, params);
}

}  // namespace phi::inline v1::gpu
