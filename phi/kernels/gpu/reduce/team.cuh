// A team of threads that walks one part of one owner's terms, and combines them in a fixed order.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/reduce/team.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class Team {
 public:
  __device__ explicit Team(const TeamLayout& layout) : layout_(layout) {
    const int members = layout.members.value;
    int team = member_ = threadIdx.x;
    if (shares_warps()) {
      member_ = layout.members.Split(team);
    } else {
      team = layout.teams.Split(member_);
    }
    part_ = layout.is_reversed ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    owner_ = std::int64_t{layout.owner_blocks.Split(part_)} * layout.teams.value + team;
    // A team past the last owner has no terms, but still takes part in Combine.
    has_owner_ = owner_ < layout.owners && member_ < members;
    int wave = part_;
    const int turn = layout.wave.Split(wave);
    const std::int64_t wave_size = layout.wave.value * layout.part_size;
    step_ = layout.wave.value * members;
    first_ = wave * wave_size + turn * members + member_;
    const std::int64_t left = std::min((wave + 1) * wave_size, layout.terms) - first_;
    count_ = has_owner_ && left > 0 ? static_cast<int>((left - 1) / step_) + 1 : 0;
    if (layout.is_reversed) {
      first_ += std::int64_t{count_ - 1} * step_;
      step_ = -step_;
    }
    if (!has_owner_) owner_ = 0;
  }

  __device__ std::int64_t owner() const { return owner_; }
  __device__ std::int64_t part() const { return part_; }
  /// True for one thread of each team that has an owner.
  __device__ bool leads() const { return member_ == 0 && has_owner_; }
  /// Of this thread's terms.
  __device__ int count() const { return count_; }
  __device__ std::int64_t first() const { return first_; }
  __device__ int step() const { return step_; }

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
    constexpr int kWords = sizeof(Value) / 4;
    using Words = Pack<unsigned, kWords>;
    __shared__ unsigned shared[kWords][kTeamBlockThreads];
    const int members = layout_.members.value;
    const int spread = shares_warps() ? 1 : layout_.teams.value;
    const int in_warp = shares_warps() ? min(members, kWarpSize) : 1;
    if (members > in_warp) __syncthreads();
    // Each step folds the upper half of the members onto the lower.
    int half = 1 << (32 - __clz(members - 1)) >> 1;
#pragma unroll 1
    for (; half >= in_warp; half /= 2) {
      auto words = BitCast<Words>(value);
      if (member_ >= half && member_ < 2 * half) {
#pragma unroll
        for (int i = 0; i < kWords; ++i) shared[i][threadIdx.x] = words[i];
      }
      __syncthreads();
      if (member_ >= half || member_ + half >= members) continue;
#pragma unroll
      for (int i = 0; i < kWords; ++i) words[i] = shared[i][threadIdx.x + half * spread];
      value = join(value, BitCast<Value>(words));
    }
#pragma unroll 1
    for (; half > 0; half /= 2) {
      auto words = BitCast<Words>(value);
#pragma unroll
      for (unsigned& word : words.elements) word = __shfl_xor_sync(~0U, word, half);
      value = join(value, BitCast<Value>(words));
    }
    return value;
  }

  /// The same for each element of a pack, in one go.
  template <class Value, int kSize, class Join>
  __device__ __forceinline__ auto CombineEach(const Pack<Value, kSize>& values,
                                              const Join& join) const {
    return Combine(values, [&](Pack<Value, kSize> a, const Pack<Value, kSize>& b) {
#pragma unroll
      for (int i = 0; i < kSize; ++i) a[i] = join(a[i], b[i]);
      return a;
    });
  }

 private:
  /// Whether the members are neighbouring threads, in which case their number is a power of two.
  __device__ bool shares_warps() const { return layout_.adjacent == TeamLayout::Adjacent::kTerms; }

  const TeamLayout& layout_;
  int member_;
  bool has_owner_;
  std::int64_t owner_;
  int part_;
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
  TeamLaunch(Op /*op*/, const TeamLayout& layout, int shared_bytes = 0)
      : layout_(layout),
        launch_(ForEachTeam<Op, Data>, Grid(layout.blocks()), kTeamBlockThreads, shared_bytes) {}

  const TeamLayout& layout() const { return layout_; }
  void operator()(Stream stream, const Data& data) const {
    if (layout_.owners > 0) launch_(stream, {layout_, data});
  }

 private:
  TeamLayout layout_ = {};
  Launch<TeamParams<Data>> launch_;
};

}  // namespace phi::inline v1::gpu
