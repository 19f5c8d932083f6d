// The batch, group and instance norms and their gradients, with a residual and an activation.
//
// One launch takes each channel's sums, a small one turns them into statistics, and a third applies
// those. A thread keeps its channels throughout, so their coefficients stay in registers.
#include "phi/kernels/common/norm/channel_norm.h"

#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

using Adjacent = TeamLayout::Adjacent;

struct SetRecord {
  NormStatistics statistics;
  NormSums weighted;
};

struct NormWork {
  /// The value that a forward op's gaps are taken from.
  __device__ double ShiftOf(std::int64_t set) const {
    if (norm.set_size() == 0) return 0;
    double shift = LoadReal(norm.dtype, norm.in.x, norm.StartOf(set));
    if (norm.in.residual != nullptr)
      shift += LoadReal(norm.dtype, norm.in.residual, norm.StartOf(set));
    return shift - shift == 0 ? shift : 0;
  }

  ChannelNorm norm;
  /// [samples, parts, channels].
  NormSums* partials;
  std::int64_t parts;
  SetRecord* records;
};

__device__ __forceinline__ NormSums Total(const Team& team, NormSums sums) {
  return team.Combine(sums, [](NormSums a, NormSums b) { return a + b; });
}

// Only the relu is inlined, since each kernel would otherwise hold every activation many times.
template <class Values>
__device__ __noinline__ Values Activated(Activation activation, double slope, Values values) {
  using Real = std::remove_cvref_t<decltype(values[0])>;
  functors::VisitActivation(activation, static_cast<Real>(slope), [&](auto activate) {
#pragma unroll
    for (Real& value : values.elements) value = activate(value);
  });
  return values;
}

template <class Real, int kWidth>
__device__ __noinline__ Pack<Real, kWidth> ThroughActivation(Activation activation, double slope,
                                                             bool from_output,
                                                             Pack<Real, kWidth> at,
                                                             Pack<Real, kWidth> grads) {
  functors::VisitActivationGrad(activation, static_cast<Real>(slope), from_output,
                                [&](auto differentiate) {
#pragma unroll
                                  for (int i = 0; i < kWidth; ++i)
                                    grads[i] = differentiate(at[i], grads[i]);
                                });
  return grads;
}

/// One thread's walk over its packs. An owner is a channel of a sample, or a pack of its channels.
template <class T, int kWidth, bool kInterleaved, bool kGradient>
class Walk {
 public:
  using Real = ComputeType<T>;
  using Values = Pack<Real, kWidth>;
  static constexpr int kChannels = kInterleaved ? kWidth : 1;

  __device__ Walk(const Team& team, const ChannelNorm& norm)
      : team_(team),
        norm_(norm),
        sample_(team.owner() / (norm.channels / kChannels)),
        channel_(team.owner() * kChannels - sample_ * norm.channels),
        start_(kInterleaved ? sample_ * norm.pixels * norm.channels + channel_
                            : team.owner() * norm.pixels) {}

  __device__ std::int64_t sample() const { return sample_; }
  __device__ std::int64_t channel(int i) const { return channel_ + i; }
  __device__ std::int64_t set(int i) const { return norm_.SetOf(sample_, channel_ + i); }

  __device__ __forceinline__ void Prepare(int i, const SetRecord& record) {
    coefficients_[i] = norm_.CoefficientsOf<Real>(channel(i), record.statistics, record.weighted);
  }
  __device__ const NormCoefficients<Real>& coefficients(int lane) const {
    return coefficients_[lane % kChannels];
  }

  /// Calls visit(offset, x, grads), with the residual added and the activation undone.
  template <class Visit>
  __device__ __forceinline__ void ForEach(const Visit& visit) const {
    const auto& in = norm_.in;
    const void* other = in.residual != nullptr
                            ? in.residual
                            : (kGradient && norm_.slope_from_output ? in.out : in.z);
    team_.template ForEach<kGradient ? 2 : 4>(
        [&](std::int64_t term) {
          const std::int64_t offset = OffsetOf(term);
          return Pack<Raw, 3>{{Fetch(in.x, offset), Fetch(other, offset),
                               kGradient ? Fetch(in.out_grad, offset) : Raw{}}};
        },
        [&](std::int64_t term, const Pack<Raw, 3>& raw) {
          Values x = Decode(raw[0]);
          Values z = Decode(raw[1]);
          if (in.residual != nullptr) {
#pragma unroll
            for (int i = 0; i < kWidth; ++i) x[i] += z[i];
            z = {};
          }
          visit(OffsetOf(term), x, kGradient ? Undone(x, z, Decode(raw[2])) : z);
        });
  }

  __device__ __forceinline__ Values Normalized(const Values& x, const Values& z) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = coefficients(i).Normalized(x[i]) + z[i];
    return values;
  }

  __device__ __forceinline__ static Values Load(const void* tensor, std::int64_t offset) {
    return Decode(Fetch(tensor, offset));
  }
  __device__ __forceinline__ static void Store(void* tensor, std::int64_t offset,
                                               const Values& values) {
    if (tensor != nullptr) StorePack(static_cast<T*>(tensor) + offset, Narrow<T>(values));
  }

 private:
  using Raw = Pack<T, kWidth>;

  __device__ std::int64_t OffsetOf(std::int64_t term) const {
    return start_ + term * (kInterleaved ? norm_.channels : kWidth);
  }
  __device__ __forceinline__ static Raw Fetch(const void* tensor, std::int64_t offset) {
    return tensor != nullptr ? LoadPack<Raw>(static_cast<const T*>(tensor) + offset) : Raw{};
  }
  __device__ __forceinline__ static Values Decode(const Raw& raw) { return Widen(raw); }

  __device__ __forceinline__ Values Undone(const Values& x, const Values& other,
                                           Values grads) const {
    if (norm_.activation == Activation::kIdentity) return grads;
    const Values at = norm_.slope_from_output ? other : Normalized(x, other);
    if (norm_.activation != Activation::kRelu)
      return ThroughActivation(norm_.activation, norm_.leaky_slope, norm_.slope_from_output, at,
                               grads);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) grads[i] = functors::ReluGrad::Apply(at[i], grads[i]);
    return grads;
  }

  const Team& team_;
  const ChannelNorm& norm_;
  std::int64_t sample_;
  std::int64_t channel_;
  std::int64_t start_;
  NormCoefficients<Real> coefficients_[kChannels];
};

template <class W, bool kGradient>
struct Measure {
  __device__ static void Run(const Team& team, const TeamLayout& layout, const NormWork& work) {
    using Values = typename W::Values;
    const ChannelNorm& norm = work.norm;
    W walk(team, norm);
    double shifts[W::kChannels];
    NormSums sums[W::kChannels] = {};
#pragma unroll
    for (int i = 0; i < W::kChannels; ++i) {
      if constexpr (kGradient) {
        const NormStatistics statistics = norm.Given<typename W::Real>(walk.set(i));
        walk.Prepare(i, {statistics, {}});
        shifts[i] = statistics.mean;
      } else {
        shifts[i] = work.ShiftOf(walk.set(i));
      }
    }
    walk.ForEach([&](std::int64_t /*offset*/, const Values& x, const Values& grads) {
#pragma unroll
      for (int i = 0; i < static_cast<int>(std::size(x.elements)); ++i) {
        const double gap = x[i] - shifts[i % W::kChannels];
        const double value = kGradient ? grads[i] : gap;
        sums[i % W::kChannels] = sums[i % W::kChannels] + NormSums{value, value * gap};
      }
    });
#pragma unroll
    for (int i = 0; i < W::kChannels; ++i) {
      const NormSums total = Total(team, sums[i]);
      if (team.leads())
        work.partials[(walk.sample() * layout.parts + team.part()) * norm.channels +
                      walk.channel(i)] = total;
    }
  }
};

template <class W, bool kGradient>
struct Apply {
  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    using Real = typename W::Real;
    using Values = typename W::Values;
    if (!team.has_terms()) return;
    const ChannelNorm& norm = work.norm;
    W walk(team, norm);
#pragma unroll
    for (int i = 0; i < W::kChannels; ++i)
      walk.Prepare(i, norm.measures ? work.records[walk.set(i)]
                                    : SetRecord{norm.Given<Real>(walk.set(i)), {}});
    walk.ForEach([&](std::int64_t offset, const Values& x, const Values& other) {
      Values result;
      if constexpr (kGradient) {
        result = W::Load(norm.in.residual_out_grad, offset);
#pragma unroll
        for (int i = 0; i < static_cast<int>(std::size(x.elements)); ++i) {
          const NormCoefficients<Real>& each = walk.coefficients(i);
          result[i] += each.InputGrad(norm.measures ? x[i] : each.mean, other[i]);
        }
        W::Store(norm.out.z_grad, offset, other);
      } else {
        result = walk.Normalized(x, other);
        if (norm.activation == Activation::kRelu) {
#pragma unroll
          for (Real& value : result.elements) value = functors::Relu::Apply(value);
        } else if (norm.activation != Activation::kIdentity) {
          result = Activated(norm.activation, norm.leaky_slope, result);
        }
        W::Store(norm.out.residual_out, offset, x);
      }
      W::Store(norm.out.result, offset, result);
    });
  }
};

/// An owner is a set, and its terms are the partial sums of its channels.
template <class Real>
struct Settle {
  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    const ChannelNorm& norm = work.norm;
    const std::int64_t set = team.owner();
    const std::int64_t sample = set * norm.group / norm.channels;
    const std::int64_t first = set * norm.group - sample * norm.channels;
    NormSums sums = {};
    team.ForEach(
        [&](std::int64_t term) {
          const std::int64_t channel = first + term % norm.group;
          const NormSums part =
              work.partials[(sample * work.parts + term / norm.group) * norm.channels + channel];
          const double scale = norm.is_gradient ? norm.ScaleOf<Real>(channel) : 1;
          return NormSums{scale * part.values, scale * part.products};
        },
        [&](std::int64_t /*term*/, NormSums more) { sums = sums + more; });
    sums = Total(team, sums);
    if (!team.leads()) return;
    const bool is_new = norm.measures && !norm.is_gradient;
    const NormStatistics statistics =
        is_new ? norm.Measured(work.ShiftOf(set), sums) : norm.Given<Real>(set);
    work.records[set] = {statistics, sums};
    if (!norm.is_gradient) norm.Record<Real>(set, statistics);
  }
};

/// An owner is a channel, and its terms are its partial sums in every sample.
template <class Real>
struct SumParameterGrads {
  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    const ChannelNorm& norm = work.norm;
    const std::int64_t channel = team.owner();
    NormSums sums = {};
    team.ForEach([&](std::int64_t term) { return work.partials[term * norm.channels + channel]; },
                 [&](std::int64_t term, NormSums more) {
                   more.products *=
                       norm.Given<Real>(norm.SetOf(term / work.parts, channel)).inverse;
                   sums = sums + more;
                 });
    sums = Total(team, sums);
    if (!team.leads()) return;
    if (auto* to = static_cast<Real*>(norm.out.scale_grad)) to[channel] = sums.products;
    if (auto* to = static_cast<Real*>(norm.out.bias_grad)) to[channel] = sums.values;
  }
};

class ChannelNormKernel final : public Kernel {
 public:
  template <class T>
  ChannelNormKernel(const ChannelNorm& norm, T /*element*/) : norm_(norm), scalar_(Plan<T, 1>()) {
    if ((norm.interleaved ? norm.channels : norm.pixels) % kWidth == 0) vector_ = Plan<T, kWidth>();
    const std::int64_t parts = std::max(scalar_.parts(), vector_ ? vector_->parts() : 0);
    workspace_.Reserve(norm.samples * parts * norm.channels * sizeof(NormSums));
    records_ = workspace_.Reserve(norm.sets() * sizeof(SetRecord));
  }

  std::size_t workspace_bytes() const override { return workspace_.size(); }

  void Run(const KernelArgs& args) const override {
    const ChannelNorm norm = norm_.Bound(args);
    const auto& [in, out] = std::tie(norm.in, norm.out);
    const bool is_aligned =
        AreAligned({in.x, in.residual, in.z, in.out, in.out_grad, in.residual_out_grad, out.result,
                    out.residual_out, out.z_grad},
                   std::min(kWidth * SizeOf(norm.dtype), 16));
    const Planned& planned = vector_ && is_aligned ? *vector_ : scalar_;
    const NormWork work{norm, static_cast<NormSums*>(args.workspace), planned.parts(),
                        reinterpret_cast<SetRecord*>(Advance(args.workspace, records_))};
    const Stream stream = args.context.stream();
    if (norm.needs_sums()) planned.measure(stream, work);
    if (norm.measures || out.mean_out || out.variance_out || out.saved_mean || out.saved_variance)
      planned.settle(stream, work);
    if (out.result || out.residual_out || out.z_grad) planned.apply(stream, work);
    if (out.scale_grad || out.bias_grad) planned.parameter_grads(stream, work);
  }

 private:
  static constexpr int kWidth = 4;

  struct Planned {
    std::int64_t parts() const { return measure.layout().parts; }

    TeamLaunch<NormWork> measure;
    TeamLaunch<NormWork> settle;
    TeamLaunch<NormWork> apply;
    TeamLaunch<NormWork> parameter_grads;
  };

  template <class T, int kPack>
  Planned Plan() const {
    if (norm_.interleaved)
      return norm_.is_gradient ? PlanWalk<T, kPack, true, true>()
                               : PlanWalk<T, kPack, true, false>();
    return norm_.is_gradient ? PlanWalk<T, kPack, false, true>()
                             : PlanWalk<T, kPack, false, false>();
  }

  template <class T, int kPack, bool kInterleaved, bool kGradient>
  Planned PlanWalk() const {
    using W = Walk<T, kPack, kInterleaved, kGradient>;
    using Real = ComputeType<T>;
    const TeamLayout images(norm_.samples * norm_.channels / W::kChannels,
                            norm_.pixels / (kInterleaved ? 1 : kPack),
                            kInterleaved ? Adjacent::kOwners : Adjacent::kTerms, /*may_cut=*/true);
    const std::int64_t set_terms =
        norm_.measures ? (norm_.spans_batch ? norm_.samples : 1) * images.parts * norm_.group : 0;
    return {{Measure<W, kGradient>(), images},
            {Settle<Real>(), {norm_.sets(), set_terms, Adjacent::kTerms, /*may_cut=*/false}},
            {Apply<W, kGradient>(), images},
            {SumParameterGrads<Real>(),
             {norm_.channels, norm_.samples * images.parts, Adjacent::kTerms, /*may_cut=*/false}}};
  }

  ChannelNorm norm_;
  Planned scalar_;
  std::optional<Planned> vector_;
  WorkspaceLayout workspace_;
  std::int64_t records_;
};

}  // namespace

void RegisterChannelNormKernels(Registry& registry) {
  AddCandidates(registry, Backend::kGpu, "teams", kChannelNormOps, kFloatDTypes,
                [](const Problem& problem, Context& /*context*/) {
                  return WithFloatType(
                      problem.dtype, [&](auto element) -> std::shared_ptr<const Kernel> {
                        return std::make_shared<ChannelNormKernel>(ChannelNorm(problem), element);
                      });
                });
}

}  // namespace phi::inline v1::gpu
