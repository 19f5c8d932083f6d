// A team of threads that walks one part of one owner's terms, and combines them in a fixed order.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/reduce/team.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class Team {
 public:
  __device__ explicit Team(const TeamLayout& layout)
      : members_(1 << layout.member_bits), spread_(1 << layout.spread_bits) {
    const int thread = threadIdx.x;
    const int team = (thread >> layout.member_bits & ~(spread_ - 1)) + (thread & (spread_ - 1));
    const auto owner_blocks = static_cast<unsigned>(layout.owner_blocks);
    member_ = thread >> layout.spread_bits & (members_ - 1);
    const unsigned block = layout.is_reversed ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    part_ = block / owner_blocks;
    owner_ = std::int64_t{block % owner_blocks} * (kTeamBlockThreads >> layout.member_bits) + team;
    // A team past the last owner has no terms, but still takes part in Combine.
    has_owner_ = owner_ < layout.owners;
    first_ = part_ * layout.part_size + member_;
    const std::int64_t end = std::min((part_ + 1) * layout.part_size, layout.terms);
    count_ = has_owner_ ? static_cast<int>((end - first_ + members_ - 1) >> layout.member_bits) : 0;
    step_ = layout.is_reversed ? -members_ : members_;
    if (layout.is_reversed) first_ += std::int64_t{count_ - 1} * members_;
    if (!has_owner_) owner_ = 0;
  }

  __device__ std::int64_t owner() const { return owner_; }
  __device__ std::int64_t part() const { return part_; }
  /// True for one thread of each team that has an owner.
  __device__ bool leads() const { return member_ == 0 && has_owner_; }
  /// Of this thread's terms.
  __device__ int count() const { return count_; }
  __device__ std::int64_t first() const { return first_; }

  /// Calls use(at, fetch(at)) for this thread's terms, with `kBatch` fetches in flight. `at` is
  /// start + term * stride.
  template <int kBatch = 4, class Fetch, class Use>
  __device__ __forceinline__ void ForEach(const Fetch& fetch, const Use& use,
                                          std::int64_t start = 0, std::int64_t stride = 1) const {
    const std::int64_t step = step_ * stride;
    std::int64_t next = start + first_ * stride;
#pragma unroll 1
    for (int left = count_; left > 0; left -= kBatch) {
      decltype(fetch(next)) fetched[kBatch] = {};
      std::int64_t at = next;
#pragma unroll
      for (int i = 0; i < kBatch; ++i, next += step) {
        if (i < left) fetched[i] = fetch(next);
      }
#pragma unroll
      for (int i = 0; i < kBatch && i < left; ++i, at += step) use(at, fetched[i]);
    }
  }

  /// Gives the leader the members' values, joined. The whole block must call it.
  template <class Value, class Join>
  __device__ __forceinline__ Value Combine(Value value, const Join& join) const {
    const int span = spread_ * members_;
    for (int distance = spread_; distance < span && distance < kWarpSize; distance *= 2) {
      auto words = BitCast<Pack<unsigned, sizeof(Value) / 4>>(value);
#pragma unroll
      for (unsigned& word : words.elements) word = __shfl_xor_sync(~0U, word, distance);
      value = join(value, BitCast<Value>(words));
    }
    const int step = spread_ > kWarpSize ? spread_ : kWarpSize;
    if (span <= step) return value;
    __shared__ Value values[kTeamBlockThreads];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    for (int other = step; member_ == 0 && other < span; other += step)
      value = join(value, values[threadIdx.x + other]);
    return value;
  }

 private:
  int members_;
  int spread_;
  int member_;
  bool has_owner_;
  std::int64_t owner_;
  std::int64_t part_;
  std::int64_t first_;
  int count_;
  int step_;
};

template <class Data>
struct TeamParams {
  TeamLayout layout;
  Data data;
};

template <class Op>
inline constexpr int kResidentBlocksOf = kTeamBlocks;
template <class Op>
requires requires { Op::kResidentBlocks; }
inline constexpr int kResidentBlocksOf<Op> = Op::kResidentBlocks;

template <class Op, class Data>
__global__ void __launch_bounds__(kTeamBlockThreads, kResidentBlocksOf<Op>)
    ForEachTeam(const __grid_constant__ TeamParams<Data> params) {
  const Team team(params.layout);
  AwaitPriorKernels();
  Op::Run(team, params.layout, params.data);
}

/// Runs the static `Op::Run(team, layout, data)`.
template <class Data>
class TeamLaunch {
 public:
  TeamLaunch() = default;
  template <class Op>
  TeamLaunch(Op /*op*/, const TeamLayout& layout)
      : layout_(layout), launch_(ForEachTeam<Op, Data>, Grid(layout.blocks()), kTeamBlockThreads) {}

  const TeamLayout& layout() const { return layout_; }
  void operator()(Stream stream, const Data& data) const {
    if (layout_.owners > 0) launch_(stream, {layout_, data});
  }

 private:
  TeamLayout layout_ = {};
  Launch<TeamParams<Data>> launch_;
};

}  // namespace phi::inline v1::gpu
