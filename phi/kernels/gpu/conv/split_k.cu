// The second step of split-K: adds the parts of a filter gradient in a fixed order, with no
// atomics.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/conv/split_k.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kMaxTeams = 32;
constexpr int kPartsPerThread = 8;
constexpr int kWide = 4;
constexpr std::int64_t kLeastWideThreads = 1 << 17;

// A thread takes `kWidth` elements that are neighbours in the parts and in the filter.
template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads)
    AddParts(const __grid_constant__ SplitK::Params params) {
  using Real = ComputeType<T>;
  using Sums = Pack<Real, kWidth>;
  __shared__ Word<sizeof(Sums)> shared[kThreads][sizeof(Sums) / sizeof(Word<sizeof(Sums)>)];
  const int lanes = kThreads / params.teams;
  const int team = threadIdx.x / lanes;
  const int first = (blockIdx.x * lanes + threadIdx.x % lanes) * kWidth;
  int rest = first;
  std::int64_t offset = 0;
#pragma unroll
  for (int dim = 0; dim <= kConvAxes; ++dim)
    offset += params.sizes[dim].Split(rest) * params.strides[dim];
  T* const to = static_cast<T*>(params.to) + offset + rest * params.strides.back();
  AwaitPriorKernels();
  Sums sums = {};
  const auto add = [&](const void* from) {
    const auto more = LoadPack<Sums>(from);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] += more[i];
  };
  if (first < params.elements) {
#pragma unroll kPartsPerThread
    for (std::int64_t part = team; part < params.parts; part += params.teams)
      add(static_cast<const Real*>(params.from) + part * params.elements + first);
  }
  if (params.teams > 1) {
    StorePack(shared[threadIdx.x], sums);
    __syncthreads();
  }
  if (team != 0 || first >= params.elements) return;
  for (int other = 1; other < params.teams; ++other) add(shared[other * lanes + threadIdx.x]);
  const Pack<T, kWidth> results = Narrow<T>(sums);
  const bool is_vector = reinterpret_cast<std::uintptr_t>(to) % sizeof(results) == 0;
  if (is_vector) StorePack(to, results);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (!is_vector) to[i] = results[i];
    RaiseAlarmIf(isnan(sums[i]), params.alarm);
  }
}

std::int64_t PartBytes(const ConvProblem& problem) {
  return problem.filter.elements() * SizeOf(ComputeDType(problem.dtype));
}

}  // namespace

std::int64_t SplitK::MostParts(const ConvProblem& problem) {
  if (problem.filter.elements() > INT32_MAX - kThreads * kWide) return 0;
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
  // Few threads would wait as long for vectors as for single elements.
  const bool is_wide = params_.sizes[0].value % kWide == 0 && params_.strides[0] == 1 &&
                       layout_.elements() * params_.teams >= kLeastWideThreads;
  const auto function = WithFloatType(problem.dtype, [&]<class T>(T) {
    return is_wide ? KernelFunction<Params>{AddParts<T, kWide>} : AddParts<T, 1>;
  });
  launch_ = {function,
             Grid(CeilDiv(params_.elements / (is_wide ? kWide : 1), kThreads / params_.teams)),
             kThreads};
}

void SplitK::Reduce(Stream stream, const void* parts, void* filter, std::uint64_t* alarm) const {
  Params params = params_;
  params.from = parts;
  params.to = filter;
  params.alarm = alarm;
  launch_(stream, params);
}

}  // namespace phi::inline v1::gpu
