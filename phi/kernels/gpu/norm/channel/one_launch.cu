#include "phi/kernels/gpu/norm/channel/one_launch.h"

#include <cooperative_groups.h>

#include "phi/kernels/gpu/arch/mailbox.cuh"
#include "phi/kernels/gpu/norm/channel/lanes.cuh"

namespace phi::inline v1::gpu::one_launch {
namespace {

using Record = SetRecord<float>;

/// Until no more than so many of this thread's commits are pending, or somewhat fewer.
template <int kMost = kMaxSlots - 1>
__device__ __forceinline__ void AwaitCopiesBut(int pending) {
  if constexpr (kMost > 0) {
    if (pending < kMost) return AwaitCopiesBut<kMost / 2>(pending);
  }
  AwaitCommittedCopies<kMost>();
}

/// Calls use(index, sum_share(index, lane, lanes)) for each index below `count`, once the shares of
/// a few lanes of one warp are added up. Neighbouring lanes have neighbouring indices.
template <class SumShare, class Use>
__device__ __forceinline__ void SumEach(int count, int lanes_log2, const SumShare& sum_share,
                                        const Use& use) {
  const int side = kWarpSize >> lanes_log2;
  const int lane = threadIdx.x % kWarpSize >> (5 - lanes_log2);
#pragma unroll 1
  for (int first = threadIdx.x / kWarpSize * side; first < count;
       first += kThreads / kWarpSize * side) {
    const int index = first + (threadIdx.x & (side - 1));
    NormSums sums = index < count ? sum_share(index, lane, 1 << lanes_log2) : NormSums{};
#pragma unroll 1
    for (int half = kWarpSize / 2; half >= side; half /= 2)
      sums = sums + NormSums{__shfl_xor_sync(~0U, sums.values, half),
                             __shfl_xor_sync(~0U, sums.products, half)};
    if (index < count && lane == 0) use(index, sums);
  }
}

/// A block's part of a slab, and this thread's share of that.
template <class Lanes>
struct Item {
  __device__ __forceinline__ Item(const Params& params, int index) {
    const auto& [work, geometry] = params;
    const int channels = work.channels.value;
    const auto pixels = static_cast<int>(work.norm.pixels);
    sample = index;
    part = work.parts.Split(sample);
    first_channel = geometry.strips.Split(sample) * geometry.side.value * Lanes::kChannels;
    columns = min(geometry.side.value * Lanes::kChannels, channels - first_channel);
    int member = threadIdx.x;
    int team = threadIdx.x;
    if constexpr (Lanes::kInterleaved) {
      team = geometry.side.Split(member);
    } else {
      member = geometry.members.Split(team);
    }
    const bool exists = index < geometry.items && member < geometry.members.value &&
                        team * Lanes::kChannels < columns;
    column = exists ? team * Lanes::kChannels : 0;
    first_term = exists ? part * geometry.members.value + member : geometry.terms;
    start =
        sample * pixels * channels + (first_channel + column) * (Lanes::kInterleaved ? 1 : pixels);
  }

  int sample;
  int part;
  int first_channel;
  int columns;
  /// This thread's first.
  int column;
  int first_term;
  int start;
};

template <class Lanes, bool kHasOther>
class Block {
 public:
  __device__ __forceinline__ Block(const Params& params, std::byte* shared)
      : params_(params),
        work_(params.work),
        norm_(params.work.norm),
        geometry_(params.geometry),
        other_(OtherOf(norm_)),
        exchange_(shared),
        ring_(shared + kExchangeBytes + threadIdx.x * kVecBytes),
        item_(params, blockIdx.x) {}

  __device__ __forceinline__ void Run() {
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    cooperative_groups::grid_group::arrival_token cleared{};
    const bool shares_slabs = work_.parts.value > 1;
    AwaitPriorKernels();
    // Arriving takes a fence, which would wait for any copies before it.
    if (shares_slabs) {
      ClearMail();
      cleared = grid.barrier_arrive();
    }
    if (geometry_.stagger > 0 &&
        2 * work_.parts.Divide(blockIdx.x) >= work_.parts.Divide(gridDim.x)) {
      for (const auto start = clock64(); clock64() - start < geometry_.stagger;) __nanosleep(200);
    }
#pragma unroll 1
    for (int step = 0; step < geometry_.lead; ++step) {
      Fetch(item_, step, step * kStepBytes, /*measures=*/true);
      CommitCopies();
    }
#pragma unroll 1
    for (int index = blockIdx.x; index < geometry_.items; index += gridDim.x) {
      const bool is_first = index == blockIdx.x;
      if (!kGradient) PrefetchParameters();
      PostSums(Measure(is_first ? geometry_.lead : geometry_.depth));
      if (shares_slabs && is_first) grid.barrier_wait(std::move(cleared));
      if (!geometry_.settles_locally) SettleSets();
      Spread([&](int set) {
        if (geometry_.settles_locally) return local_records()[set - SetAt(0)];
        Mail<Record> mail;
        do mail = Mail<Record>::Check(RecordOf<float>(work_, set));
        while (!mail.has_come());
        return mail.value();
      });
      const Item<Lanes> next(params_, index + gridDim.x);
      Apply(next);
      item_ = next;
    }
  }

 private:
  using T = typename Lanes::Element;
  using Fetched = typename Lanes::Fetched;
  static constexpr int kChannels = Lanes::kChannels;
  static constexpr bool kGradient = Lanes::kGradient;

  struct alignas(kVecBytes) Column {
    LaneCoefficients<float> coefficients;
  };
  static_assert(kMaxColumns * sizeof(Column) <= kExchangeBytes);

  __device__ static Record* local_records() {
    __shared__ Record records[kMaxLocalSets];
    return records;
  }

  // They are read once the sets are settled, when every thread would wait for them.
  __device__ __forceinline__ void PrefetchParameters() const {
    if (threadIdx.x * kChannels >= item_.columns) return;
    const int first = work_.repeats.Divide(item_.first_channel + threadIdx.x * kChannels);
    for (const void* data : {norm_.in.scale, norm_.in.bias}) {
      if (data != nullptr)
        PrefetchToL2(static_cast<const std::byte*>(data) +
                     first * (norm_.parameters.are_narrow() ? 2 : 4));
    }
  }

  // A block clears what it will post, so only reading has to wait for the others' clearing.
  __device__ __forceinline__ void ClearMail() const {
#pragma unroll 1
    for (int index = blockIdx.x; index < geometry_.items; index += gridDim.x) {
      const Item<Lanes> item(params_, index);
      const int first = SetOf(work_, item.sample, item.first_channel);
#pragma unroll 1
      for (int i = threadIdx.x; i < work_.group.Divide(item.columns); i += kThreads) {
        Mail<NormSums>::Clear(work_.mail + (first + i) * work_.parts.value + item.part);
        if (int turn = i; work_.parts.Split(turn) == item.part)
          Mail<Record>::Clear(RecordOf<float>(work_, first + i));
      }
    }
  }

  // The parts take turns at the terms, so the GPU sweeps memory in order.
  __device__ int TermOf(const Item<Lanes>& item, int step) const {
    return item.first_term + step * (work_.parts.value * geometry_.members.value);
  }
  __device__ int OffsetOf(const Item<Lanes>& item, int term) const {
    if (Lanes::kInterleaved) return item.start + term * work_.channels.value;
    return item.start + term * Lanes::kWidth + geometry_.run.Divide(term) * geometry_.gap;
  }
  __device__ int OffsetInX(const Item<Lanes>& item, int term) const {
    if (Lanes::kInterleaved && !kGradient)
      return item.start + term * static_cast<int>(norm_.x_pitch);
    return OffsetOf(item, term);
  }
  __device__ int SetAt(int column) const {
    return SetOf(work_, item_.sample, item_.first_channel + column);
  }

  // The ring holds up to `depth` steps of both passes, item after item. Only this thread reads what
  // it copies, so there is no barrier. A step that is held for the second pass keeps its slot.
  __device__ __forceinline__ Fetched Front(int lead) const {
    AwaitCopiesBut(lead - 1);
    using Raw = typename Lanes::Raw;
    const std::byte* const slot = ring_ + cursor_;
    return {{LoadPack<Raw>(slot), kHasOther ? LoadPack<Raw>(slot + kOtherSlot) : Raw{},
             kGradient ? LoadPack<Raw>(slot + kSlotBytes) : Raw{}}};
  }
  __device__ __forceinline__ int After(int cursor, int steps) const {
    cursor += steps * kStepBytes;
    return cursor < geometry_.depth * kStepBytes ? cursor : cursor - geometry_.depth * kStepBytes;
  }
  __device__ __forceinline__ void Advance() {
    CommitCopies();
    cursor_ = After(cursor_, 1);
  }
  __device__ __forceinline__ void Fetch(const Item<Lanes>& item, int step, int cursor,
                                        bool measures) const {
    if (const int term = TermOf(item, step); term < geometry_.terms) {
      std::byte* const slot = ring_ + cursor;
      const int offset = OffsetOf(item, term);
      CopyVecAsync(slot, static_cast<const T*>(norm_.in.x) + OffsetInX(item, term));
      if (kGradient)
        CopyVecAsync(slot + kSlotBytes, static_cast<const T*>(norm_.in.out_grad) + offset);
      // A forward op's z joins only in the second pass.
      if (kHasOther && (kGradient || !measures || norm_.in.residual != nullptr ||
                        step >= geometry_.steps - geometry_.depth))
        CopyVecAsync(slot + kOtherSlot, static_cast<const T*>(other_) + offset);
    }
  }

  __device__ __forceinline__ typename Lanes::Terms Decode(const Fetched& raw) const {
    return lanes_.Decode(norm_, kHasOther, raw);
  }

  // The first `lead` steps are on their way.
  __device__ __forceinline__ typename Lanes::Sums Measure(int lead) {
    [[maybe_unused]] double shifts[kChannels];
    if constexpr (kGradient) {
      Spread([&](int set) { return GivenStatistics<float>::Of(norm_, set).Record(norm_); });
    } else {
#pragma unroll
      for (int i = 0; i < kChannels; ++i)
        shifts[i] = ShiftOf(work_, SetAt(item_.column + i), &Lanes::LoadElement);
      lanes_.ShiftTo(Decode(Front(lead)).x);
    }
    int packs = 0;
    auto sums = lanes_.Measure(
        [&](const auto& add) {
#pragma unroll 1
          for (int step = 0; step < geometry_.steps; ++step) {
            if (const Fetched raw = Front(lead); TermOf(item_, step) < geometry_.terms) {
              add(Decode(raw));
              ++packs;
            }
            Fetch(item_, step + lead, After(cursor_, lead), /*measures=*/true);
            Advance();
          }
        },
        [&](const auto& add) {
#pragma unroll 1
          for (int step = 0; step < packs; ++step) {
            const int term = TermOf(item_, step);
            const int offset = OffsetOf(item_, term);
            Fetched raw = {{Lanes::Fetch(norm_.in.x, OffsetInX(item_, term))}};
            if (kHasOther) raw[1] = Lanes::Fetch(other_, offset);
            if (kGradient) raw[2] = Lanes::Fetch(norm_.in.out_grad, offset);
            add(Decode(raw));
          }
        });
    if constexpr (!kGradient) {
#pragma unroll
      for (int i = 0; i < kChannels; ++i) sums[i] = lanes_.Moved(sums[i], i, packs, shifts[i]);
    }
    return sums;
  }

  /// What a set's statistics take beside its sums.
  using Prior = std::conditional_t<kGradient, NormStatistics, double>;

  // Until its record is posted, no block can overwrite the set's first element.
  __device__ __forceinline__ Prior PriorOf(int set) const {
    if constexpr (kGradient) {
      return norm_.Given<float>(set);
    } else {
      PrefetchRunningStatistics<float>(norm_, set);
      return ShiftOf(work_, set, &Lanes::LoadElement);
    }
  }

  __device__ __forceinline__ void Settle(int set, const Prior& prior, NormSums sums,
                                         Record* local = nullptr) const {
    NormStatistics statistics;
    if constexpr (kGradient) {
      statistics = prior;
    } else {
      statistics = norm_.Measured(prior, sums);
    }
    SettleSet<float>(norm_, set, statistics, sums, [&](const Record& record) {
      if (local != nullptr) *local = record;
      Mail<Record>::Post(RecordOf<float>(work_, set), record);
    });
  }

  // Adds up the block's sums for each channel, and those for each set.
  __device__ __forceinline__ void PostSums(const typename Lanes::Sums& own) const {
    auto* const all = reinterpret_cast<NormSums*>(exchange_);
    const int members = geometry_.members.value;
    const auto first_of = [&](int column) {
      return all + (Lanes::kInterleaved ? column % kChannels * kSumsPitch + column / kChannels
                                        : column * members);
    };
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kChannels; ++i) StorePack(all + i * kSumsPitch + threadIdx.x, own[i]);
    __syncthreads();
    SumEach(
        item_.columns, geometry_.column_lanes_log2,
        [&](int column, int lane, int lanes) {
          const int step = Lanes::kInterleaved ? geometry_.side.value : 1;
          NormSums sums = {};
#pragma unroll 4
          for (int member = lane; member < members; member += lanes)
            sums = sums + LoadPack<NormSums>(first_of(column) + member * step);
          return sums;
        },
        [&](int column, NormSums sums) {
          const int channel = item_.first_channel + column;
          if (kGradient && !norm_.spans_batch)
            StorePack(PartialOf(work_, item_.sample, item_.part, channel), sums);
          StorePack(first_of(column), kGradient ? Weighted<float>(norm_, channel, sums) : sums);
        });
    __syncthreads();
    const int group = work_.group.value;
    Prior prior = {};
    SumEach(
        work_.group.Divide(item_.columns), geometry_.group_lanes_log2,
        [&](int index, int lane, int lanes) {
          if (geometry_.settles_locally) prior = PriorOf(SetAt(0) + index);
          NormSums sums = {};
#pragma unroll 1
          for (int i = lane; i < group; i += lanes)
            sums = sums + LoadPack<NormSums>(first_of(index * group + i));
          return sums;
        },
        [&](int index, NormSums sums) {
          const int set = SetAt(0) + index;
          if (!geometry_.settles_locally)
            return Mail<NormSums>::Post(work_.mail + set * work_.parts.value + item_.part, sums);
          Settle(set, prior, sums, local_records() + index);
        });
    __syncthreads();
  }

  // The slab's sets are dealt out to its parts, each of which gathers the sums for its own.
  __device__ __forceinline__ void SettleSets() const {
    constexpr int kBatch = 9;
    const int parts = work_.parts.value;
    const int first_set = SetAt(0) + item_.part;
    Prior prior = {};
    SumEach(
        work_.parts.Divide(work_.group.Divide(item_.columns) - item_.part + parts - 1),
        geometry_.set_lanes_log2,
        [&](int index, int lane, int lanes) {
          const int set = first_set + index * parts;
          prior = PriorOf(set);
          const NormSums* const boxes = work_.mail + set * parts;
          NormSums sums = {};
#pragma unroll 1
          for (int first = lane; first < parts;) {
            Mail<NormSums> mail[kBatch] = {};
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
              if (first + i * lanes < parts)
                mail[i] = Mail<NormSums>::Check(boxes + first + i * lanes);
            }
            bool have_come = true;
#pragma unroll
            for (const auto& each : mail) have_come &= each.has_come();
            if (!have_come) continue;
#pragma unroll
            for (const auto& each : mail) sums = sums + each.value();
            first += kBatch * lanes;
          }
          return sums;
        },
        [&](int index, NormSums sums) { Settle(first_set + index * parts, prior, sums); });
  }

  // Gives each thread its channels' coefficients, with one thread working out each.
  template <class RecordOfSet>
  __device__ __forceinline__ void Spread(const RecordOfSet& record_of) {
    auto* const columns = reinterpret_cast<Column*>(exchange_);
    __syncthreads();
#pragma unroll 1
    for (int column = threadIdx.x; column < item_.columns; column += kThreads) {
      const auto affine = Affine<float>::Of(work_, item_.first_channel + column);
      // Transposed, so that neighbouring threads read neighbouring records.
      columns[column % kChannels * geometry_.side.value + column / kChannels] = {
          affine.template With<kGradient>(record_of(SetAt(column)))};
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kChannels; ++i)
      lanes_.coefficients[i] =
          columns[i * geometry_.side.value + item_.column / kChannels].coefficients;
  }

  // The held steps come first, and then the others from the last, which L2 is likeliest to have.
  __device__ __forceinline__ void Apply(const Item<Lanes>& next) {
    const int steps = geometry_.steps;
    const int depth = geometry_.depth;
#pragma unroll 1
    for (int turn = 0; turn < steps; ++turn) {
      const int term = TermOf(item_, turn < depth ? steps - depth + turn : steps - 1 - turn);
      if (const Fetched raw = Front(depth); term < geometry_.terms)
        lanes_.Apply(norm_, OffsetOf(item_, term), Decode(raw));
      const int ahead = turn + depth - steps;
      Fetch(ahead < 0 ? Item<Lanes>(item_) : Item<Lanes>(next), ahead < 0 ? -1 - ahead : ahead,
            cursor_, /*measures=*/ahead >= 0);
      Advance();
    }
  }

  static constexpr int kOtherSlot = (kGradient ? 2 : 1) * kSlotBytes;
  static constexpr int kStepBytes = kOtherSlot + (kHasOther ? kSlotBytes : 0);

  const Params& params_;
  const NormWork& work_;
  const ChannelNorm& norm_;
  const Geometry& geometry_;
  const void* other_;
  std::byte* exchange_;
  std::byte* ring_;
  int cursor_ = 0;
  Item<Lanes> item_;
  Lanes lanes_;
};

template <class Lanes, bool kHasOther>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    NormalizeSlabs(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  Block<Lanes, kHasOther>(params, shared).Run();
}

template <class T>
KernelFunction<Params> FunctionOf(const ChannelNorm& norm) {
  return WithLanes<T, kVecBytes / sizeof(T)>(
      norm, [&]<class Lanes>(Lanes) -> KernelFunction<Params> {
        return HasOther(norm) ? NormalizeSlabs<Lanes, true> : NormalizeSlabs<Lanes, false>;
      });
}

}  // namespace

KernelFunction<Params> FunctionFor(const ChannelNorm& norm) {
  return WithNarrowFloatType(norm.dtype, [&]<class T>(T) { return FunctionOf<T>(norm); });
}

}  // namespace phi::inline v1::gpu::one_launch
