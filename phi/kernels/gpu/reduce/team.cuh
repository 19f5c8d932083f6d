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
    part_ = blockIdx.x / owner_blocks;
    owner_ =
        std::int64_t{blockIdx.x % owner_blocks} * (kTeamBlockThreads >> layout.member_bits) + team;
    // A team past the last owner has no terms, but still takes part in Combine.
    has_owner_ = owner_ < layout.owners;
    begin_ = part_ * layout.part_size;
    end_ = has_owner_ ? std::min(begin_ + layout.part_size, layout.terms) : 0;
    if (!has_owner_) owner_ = 0;
  }

  __device__ std::int64_t owner() const { return owner_; }
  __device__ std::int64_t part() const { return part_; }
  /// True for one thread of each team that has an owner.
  __device__ bool leads() const { return member_ == 0 && has_owner_; }
  __device__ bool has_terms() const { return begin_ + member_ < end_; }

  /// Calls use(term, fetch(term)) for this thread's terms, with `kBatch` fetches in flight.
  template <int kBatch = 4, class Fetch, class Use>
  __device__ __forceinline__ void ForEach(const Fetch& fetch, const Use& use) const {
    for (std::int64_t first = begin_ + member_; first < end_; first += kBatch * members_) {
      decltype(fetch(first)) fetched[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * members_ < end_) fetched[i] = fetch(first + i * members_);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * members_ < end_) use(first + i * members_, fetched[i]);
      }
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
  std::int64_t begin_;
  std::int64_t end_;
};

template <class Data>
struct TeamParams {
  TeamLayout layout;
  Data data;
};

template <class Op, class Data>
__global__ void __launch_bounds__(kTeamBlockThreads)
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
