// Any channel norm, in up to three launches: one takes each channel's sums, a small one turns them
// into statistics, and a third applies those.
#include "phi/kernels/gpu/norm/channel/lanes.cuh"
#include "phi/kernels/gpu/reduce/team.cuh"

namespace phi::inline v1::gpu {
namespace {

using Adjacent = TeamLayout::Adjacent;

template <class Lanes>
constexpr int kBlocksOf = std::same_as<typename Lanes::Real, double> ? 2 : 3;

/// One thread's walk over its packs. An owner is a channel of a sample, or a pack of its channels.
template <class Lanes>
class Walk : public Lanes {
 public:
  using Lanes::kChannels, Lanes::kGradient, Lanes::kInterleaved, Lanes::kWidth;
  using typename Lanes::Fetched, typename Lanes::Raw, typename Lanes::Real;

  __device__ Walk(const Team& team, const NormWork& work)
      : team_(team),
        work_(work),
        norm_(work.norm),
        sample_(static_cast<int>(team.owner()) * kChannels),
        channel_(work.channels.Split(sample_)),
        start_(kInterleaved ? sample_ * norm_.pixels * norm_.channels + channel_
                            : team.owner() * norm_.pixels) {}

  __device__ int set(int i) const { return SetOf(work_, sample_, channel_ + i); }
  __device__ NormSums* partials() const {
    return PartialOf(work_, sample_, static_cast<int>(team_.part()), channel_);
  }

  /// From the records, or else from the statistics that the call was given.
  __device__ __forceinline__ void Prepare(bool has_records) {
    Affine<Real> affine[kChannels];
    SetRecord<Real> records[kChannels];
#pragma unroll
    for (int i = 0; i < kChannels; ++i) affine[i] = Affine<Real>::Of(work_, channel_ + i);
    if (has_records) {
#pragma unroll
      for (int i = 0; i < kChannels; ++i) records[i] = *RecordOf<Real>(work_, set(i));
    } else {
      GivenStatistics<Real> given[kChannels];
#pragma unroll
      for (int i = 0; i < kChannels; ++i) given[i] = GivenStatistics<Real>::Of(norm_, set(i));
#pragma unroll
      for (int i = 0; i < kChannels; ++i) records[i] = given[i].Record(norm_);
    }
#pragma unroll
    for (int i = 0; i < kChannels; ++i)
      this->coefficients[i] = affine[i].template With<kGradient>(records[i]);
  }

  /// Calls visit(offset, terms). Unless it `kHurries`, it takes the least code and registers.
  template <bool kHurries = true, class Visit>
  __device__ __forceinline__ void ForEach(const Visit& visit) const {
    const void* other = OtherOf(norm_);
    if constexpr (kHurries && kWidth > 1 && sizeof(Real) < sizeof(double)) {
      if (other == nullptr) return ForEachOf<BatchOf(kGradient ? 2 : 1)>(nullptr, visit);
    }
    ForEachOf<kHurries ? BatchOf(kGradient ? 3 : 2) : 1>(other, visit);
  }

  /// Of a forward op: this thread's first pack, with the residual added.
  __device__ __forceinline__ typename Lanes::Values First() const {
    if (team_.count() == 0) return {};
    const void* const residual = norm_.in.residual;
    const Fetched raw = {
        {Lanes::Fetch(norm_.in.x, start_ + team_.first() * x_stride()),
         residual != nullptr ? Lanes::Fetch(residual, start_ + team_.first() * stride()) : Raw{}}};
    return this->Decode(norm_, residual != nullptr, raw).x;
  }

 private:
  static constexpr bool kMayBeSlice = kInterleaved && !kGradient;

  // The terms of so many tensors that keep memory busy.
  __device__ static constexpr int BatchOf(int tensors) {
    constexpr int kBytesInFlight = 64;
    return std::clamp<int>(kBytesInFlight / (tensors * sizeof(Raw)), 1, kWidth > 1 ? 8 : 4);
  }

  template <int kBatch, class Visit>
  __device__ __forceinline__ void ForEachOf(const void* other, const Visit& visit) const {
    const std::int64_t x_step = team_.step() * x_stride();
    std::int64_t x_offset = start_ + team_.first() * x_stride() - x_step;
    team_.template ForEach<kBatch>(
        [&](std::int64_t offset) {
          x_offset += x_step;
          return Fetched{{Lanes::Fetch(norm_.in.x, kMayBeSlice ? x_offset : offset),
                          other != nullptr ? Lanes::Fetch(other, offset) : Raw{},
                          kGradient ? Lanes::Fetch(norm_.in.out_grad, offset) : Raw{}}};
        },
        [&](std::int64_t offset, const Fetched& raw) {
          visit(offset, this->Decode(norm_, other != nullptr, raw));
        },
        start_, stride());
  }

  __device__ std::int64_t stride() const { return kInterleaved ? norm_.channels : kWidth; }
  __device__ std::int64_t x_stride() const { return kMayBeSlice ? norm_.x_pitch : stride(); }

  const Team& team_;
  const NormWork& work_;
  const ChannelNorm& norm_;
  int sample_;
  int channel_;
  std::int64_t start_;
};

template <class Lanes>
struct Measure {
  static constexpr int kResidentBlocks = kBlocksOf<Lanes>;

  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    Walk<Lanes> walk(team, work);
    if constexpr (Lanes::kGradient) {
      walk.Prepare(/*has_records=*/false);
    } else {
      walk.ShiftTo(walk.First());
    }
    auto sums = walk.Measure(
        [&](const auto& add) {
          walk.ForEach([&](std::int64_t offset, const auto& terms) {
            if constexpr (Lanes::kGradient) Lanes::Store(work.norm.out.z_grad, offset, terms.other);
            add(terms);
          });
        },
        [&](const auto& add) {
          walk.template ForEach<false>([&](std::int64_t, const auto& terms) { add(terms); });
        });
    if (!Lanes::kGradient && team.count() > 0) {
#pragma unroll
      for (int i = 0; i < Lanes::kChannels; ++i)
        sums[i] =
            walk.Moved(sums[i], i, team.count(), ShiftOf(work, walk.set(i), &Lanes::LoadElement));
    }
    sums = team.CombineEach(sums, std::plus());
    if (team.leads()) StorePack(walk.partials(), sums);
  }
};

template <class Lanes>
struct Apply {
  static constexpr int kResidentBlocks = kBlocksOf<Lanes>;

  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    if (team.count() == 0) return;
    Walk<Lanes> walk(team, work);
    walk.Prepare(/*has_records=*/work.norm.measures);
    walk.ForEach([&](std::int64_t offset, auto terms) {
      // With statistics that are not of x, even a NaN there has no part in its gradient.
      if (Lanes::kGradient && !work.norm.measures) terms.x = {};
      walk.Apply(work.norm, offset, terms);
    });
  }
};

/// An owner is a set, and its terms are the partial sums of its channels.
template <class Real>
struct Settle {
  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    const ChannelNorm& norm = work.norm;
    const auto set = static_cast<int>(team.owner());
    int sample = set * work.group.value;
    const int first = work.channels.Split(sample);
    const bool is_new = norm.measures && !norm.is_gradient;
    if (team.leads() && is_new) PrefetchRunningStatistics<Real>(norm, set);
    const auto load = [&](const void* tensor, std::int64_t at) {
      return LoadReal(norm.dtype, tensor, at);
    };
    const double shift = is_new && norm.set_size() > 0 ? ShiftOf(work, set, load) : 0;
    NormSums sums = {};
    team.ForEach(
        [&](std::int64_t term) {
          auto part = static_cast<int>(term);
          const int channel = first + work.group.Split(part);
          return Weighted<Real>(norm, channel,
                                LoadPack<NormSums>(PartialOf(work, sample, part, channel)));
        },
        [&](std::int64_t /*term*/, NormSums more) { sums = sums + more; });
    sums = team.Combine(sums, std::plus());
    if (!team.leads()) return;
    SettleSet<Real>(norm, set, is_new ? norm.Measured(shift, sums) : norm.Given<Real>(set), sums,
                    [&](const SetRecord<Real>& record) { *RecordOf<Real>(work, set) = record; });
  }
};

/// An owner is a channel, and its terms are its partial sums in every sample.
template <class Real>
struct SumParameterGrads {
  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    const ChannelNorm& norm = work.norm;
    const auto channel = static_cast<int>(team.owner());
    NormSums sums = {};
    team.ForEach(
        [&](std::int64_t term) {
          const NormSums more = LoadPack<NormSums>(work.partials + term * norm.channels + channel);
          const int set = SetOf(work, work.parts.Divide(static_cast<int>(term)), channel);
          return NormSums{more.values, more.products * RecordOf<Real>(work, set)->inverse};
        },
        [&](std::int64_t /*term*/, NormSums more) { sums = sums + more; });
    sums = team.Combine(sums, std::plus());
    if (team.leads()) StoreParameterGrads<Real>(norm, channel, sums);
  }
};

class ThreeLaunches final : public NormPasses {
 public:
  template <class Lanes>
  ThreeLaunches(const ChannelNorm& norm, Lanes /*lanes*/)
      : alignment_(Lanes::kWidth > 1 ? std::min<int>(sizeof(typename Lanes::Raw), kVecBytes) : 1),
        measure_(Measure<Lanes>(), {norm.samples * norm.channels / Lanes::kChannels,
                                    norm.pixels / (Lanes::kWidth / Lanes::kChannels),
                                    norm.interleaved ? Adjacent::kOwners : Adjacent::kTerms,
                                    /*may_cut=*/true, kBlocksOf<Lanes>}),
        settle_(Settle<typename Lanes::Real>(),
                {norm.sets(),
                 norm.measures || norm.is_gradient
                     ? (norm.spans_batch ? norm.samples : 1) * measure_.layout().parts * norm.group
                     : 0,
                 Adjacent::kTerms, /*may_cut=*/false}),
        apply_(Apply<Lanes>(), measure_.layout().Reversed()) {
    samples = norm.samples;
    parts = Divisor(measure_.layout().parts);
  }

  std::string variant() const override { return "three_launches"; }

  bool Run(Stream stream, const NormWork& given) const override {
    NormWork work = given;
    const ChannelNorm& norm = work.norm;
    const auto& out = norm.out;
    if (!AreImagesAligned(norm, alignment_)) return false;
    if (norm.needs_sums()) {
      NormWork measured = work;
      // z joins only after the statistics.
      if (!norm.is_gradient) measured.norm.in.z = nullptr;
      measure_(stream, measured);
    }
    if (norm.needs_sums() || out.mean_out || out.variance_out || out.saved_mean ||
        out.saved_variance)
      settle_(stream, work);
    if (norm.needs_sums() && out.z_grad) TakeSlopedGradient(work.norm);
    if (out.result || out.residual_out || out.z_grad) apply_(stream, work);
    return true;
  }

 private:
  // The first launch has written z_grad. Where that took no rounding, the last launch reads it in
  // the place of both out_grad and what gave the activation's slope.
  static void TakeSlopedGradient(ChannelNorm& norm) {
    const void* const sloped = std::exchange(norm.out.z_grad, nullptr);
    if (IsHalf(norm.dtype) && norm.activation != Activation::kRelu &&
        norm.activation != Activation::kRelu6)
      return;
    norm.in.out_grad = sloped;
    norm.activation = Activation::kIdentity;
  }

  int alignment_;
  TeamLaunch<NormWork> measure_;
  TeamLaunch<NormWork> settle_;
  TeamLaunch<NormWork> apply_;
};

template <int kWidth>
std::shared_ptr<const NormPasses> Plan(const ChannelNorm& norm) {
  if (!HasWholePacks(norm, kWidth)) return nullptr;
  return WithFloatType(norm.dtype, [&]<class T>(T) {
    return WithLanes<T, kWidth>(norm, [&](auto lanes) -> std::shared_ptr<const NormPasses> {
      return std::make_shared<ThreeLaunches>(norm, lanes);
    });
  });
}

}  // namespace

std::shared_ptr<const NormPasses> PlanThreeLaunches(const ChannelNorm& norm, bool takes_packs) {
  return takes_packs ? Plan<4>(norm) : Plan<1>(norm);
}

std::function<void(Stream, const NormWork&)> PlanParameterGrads(const ChannelNorm& norm,
                                                                std::int64_t parts) {
  const TeamLayout layout(norm.channels, norm.samples * parts, Adjacent::kTerms, /*may_cut=*/false);
  if (norm.dtype == DType::kFloat64)
    return TeamLaunch<NormWork>(SumParameterGrads<double>(), layout);
  return TeamLaunch<NormWork>(SumParameterGrads<float>(), layout);
}

}  // namespace phi::inline v1::gpu
