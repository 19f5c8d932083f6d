// The batch, group and instance norms and their gradients, with a residual and an activation.
//
// One launch takes each channel's sums, a small one turns them into statistics, and a third applies
// those. A thread keeps its channels throughout, so their coefficients stay in registers.
#include "phi/kernels/common/norm/channel_norm.h"

#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/quick_sigmoid.cuh"
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

using Adjacent = TeamLayout::Adjacent;

/// A set's coefficients with no scale and no bias, so that a thread has little left to work out.
template <class Real>
struct alignas(kVecBytes) SetRecord {
  NormCoefficients<Real> coefficients;
};

/// ChannelNorm's arithmetic on channels and sets, without its 64-bit divisions.
struct NormWork {
  __device__ int SetOf(int sample, int channel) const {
    return group.Divide((norm.spans_batch ? 0 : sample) * channels.value + channel);
  }
  __device__ int ParameterOf(int channel) const { return repeats.Divide(channel); }

  template <class Real>
  __device__ SetRecord<Real>& RecordOf(int set) const {
    return static_cast<SetRecord<Real>*>(records)[set];
  }

  /// The value that a forward op's gaps are taken from: the set's first. It must have one.
  template <class Load>
  __device__ __forceinline__ double ShiftOf(int set, const Load& load) const {
    int sample = set * group.value;
    const int channel = channels.Split(sample);
    const std::int64_t start =
        sample * norm.pixels * norm.channels + (norm.interleaved ? channel : channel * norm.pixels);
    const bool adds = norm.in.residual != nullptr;
    const double x = load(norm.in.x, start);
    const double other = load(adds ? norm.in.residual : norm.in.x, start);
    const double shift = adds ? x + other : x;
    return isfinite(shift) ? shift : 0;
  }

  ChannelNorm norm;
  Divisor channels;
  Divisor group;
  /// The channels that share a scale and a bias.
  Divisor repeats;
  Divisor parts;
  /// [samples, parts, channels].
  NormSums* partials;
  void* records;
};

// Only the commonest activations are inlined, since each kernel holds those many times.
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

template <class Real, int kWidth>
__device__ __forceinline__ void Activate(const ChannelNorm& norm, Pack<Real, kWidth>& values) {
  const auto each = [&](auto activate) {
#pragma unroll
    for (Real& value : values.elements) value = activate(value);
  };
  if (norm.activation == Activation::kIdentity) return;
  if (norm.activation == Activation::kRelu)
    return each([](Real x) { return functors::Relu::Apply(x); });
  if constexpr (std::same_as<Real, float> && kWidth > 1) {
    if (norm.activation == Activation::kRelu6)
      return each([](Real x) { return functors::Relu6::Apply(x); });
    if (norm.activation == Activation::kSilu)
      return each([](float x) { return QuickSigmoid(x, x); });
  }
  values = Activated(norm.activation, norm.leaky_slope, values);
}

template <class Real, int kWidth>
__device__ __forceinline__ void ApplySlope(const ChannelNorm& norm, const Pack<Real, kWidth>& at,
                                           Pack<Real, kWidth>& grads) {
  const auto each = [&](auto differentiate) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) grads[i] = differentiate(at[i], grads[i]);
  };
  if (norm.activation == Activation::kRelu)
    return each([](Real x, Real grad) { return functors::ReluGrad::Apply(x, grad); });
  if constexpr (std::same_as<Real, float> && kWidth > 1) {
    if (norm.activation == Activation::kRelu6)
      return each([](Real x, Real grad) { return functors::Relu6Grad::Apply(x, grad); });
    if (norm.activation == Activation::kSilu) {
      return each([](float x, float grad) {
        const float gate = QuickSigmoid(1, x);
        return grad * (gate + gate * (1 - gate) * x);
      });
    }
  }
  grads = ThroughActivation(norm.activation, norm.leaky_slope, norm.slope_from_output, at, grads);
}

/// One thread's walk over its packs. An owner is a channel of a sample, or a pack of its channels.
template <class T, int kWidth, bool kInterleaved, bool kGradient>
class Walk {
 public:
  using Real = ComputeType<T>;
  using Values = Pack<Real, kWidth>;
  static constexpr int kChannels = kInterleaved ? kWidth : 1;
  static constexpr int kPack = kWidth;
  static constexpr bool kHasHalves = kIsHalf<T>;
  static constexpr int kResidentBlocks = sizeof(T) == sizeof(double) ? 2 : 3;

  __device__ Walk(const Team& team, const NormWork& work)
      : team_(team),
        work_(work),
        norm_(work.norm),
        sample_(static_cast<int>(team.owner()) * kChannels),
        channel_(work.channels.Split(sample_)),
        start_(kInterleaved ? sample_ * norm_.pixels * norm_.channels + channel_
                            : team.owner() * norm_.pixels) {}

  __device__ int sample() const { return sample_; }
  __device__ int channel(int i) const { return channel_ + i; }
  __device__ int set(int i) const { return work_.SetOf(sample_, channel_ + i); }

  /// From the records, or else from the statistics that the call was given. Every load comes
  /// before the first branch on a value, so that they all take the time of one.
  __device__ __forceinline__ void Prepare(bool has_records) {
    const auto of_channels = [&](const void* vector, Real absent, auto index_of) {
      Pack<Real, kChannels> values;
#pragma unroll
      for (int i = 0; i < kChannels; ++i)
        values[i] = vector != nullptr ? static_cast<const Real*>(vector)[index_of(i)] : absent;
      return values;
    };
    const auto parameter = [&](int i) { return work_.ParameterOf(channel(i)); };
    const auto scales = of_channels(norm_.in.scale, 1, parameter);
    const auto biases = of_channels(norm_.in.bias, 0, parameter);
    if (has_records) {
#pragma unroll
      for (int i = 0; i < kChannels; ++i)
        coefficients_[i] = LoadPack<SetRecord<Real>>(&work_.RecordOf<Real>(set(i))).coefficients;
    } else {
      const auto own_set = [&](int i) { return set(i); };
      const auto means = of_channels(norm_.given_means(), 0, own_set);
      const auto spreads = of_channels(norm_.given_spreads(), 0, own_set);
#pragma unroll
      for (int i = 0; i < kChannels; ++i) {
        const Real inverse =
            norm_.is_given_inverses() ? spreads[i] : rsqrt(spreads[i] + norm_.epsilon);
        coefficients_[i] = {.mean = means[i], .inverse = inverse};
      }
    }
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      NormCoefficients<Real>& each = coefficients_[i];
      each.scale = scales[i];
      each.factor = scales[i] * each.inverse;
      each.offset = has_records ? biases[i] + scales[i] * each.offset : biases[i];
    }
  }
  __device__ const NormCoefficients<Real>& coefficients(int lane) const {
    return coefficients_[lane % kChannels];
  }

  /// Calls visit(offset, x, grads), with the residual added and the activation undone. Unless it
  /// `kHurries`, it takes the least code and registers.
  template <bool kHurries = true, class Visit>
  __device__ __forceinline__ void ForEach(const Visit& visit) const {
    const auto& in = norm_.in;
    const void* other = in.residual != nullptr
                            ? in.residual
                            : (kGradient && norm_.slope_from_output ? in.out : in.z);
    if constexpr (kHurries && kWidth > 1 && sizeof(T) < sizeof(double)) {
      if (other == nullptr) return ForEachOf<BatchOf(kGradient ? 2 : 1)>(nullptr, visit);
    }
    ForEachOf<kHurries ? BatchOf(kGradient ? 3 : 2) : 1>(other, visit);
  }

  /// This thread's first pack, with the residual added.
  __device__ __forceinline__ Values First() const {
    if (team_.count() == 0) return {};
    Values x = Load(norm_.in.x, start_ + team_.first() * x_stride());
    const Values residual = Load(norm_.in.residual, start_ + team_.first() * stride());
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x[i] += residual[i];
    return x;
  }

  __device__ __forceinline__ Values Normalized(const Values& x, const Values& z) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = coefficients(i).Normalized(x[i]) + z[i];
    return values;
  }

  __device__ __forceinline__ static Values Load(const void* tensor, std::int64_t offset) {
    return tensor != nullptr ? Decode(Fetch(tensor, offset)) : Values{};
  }
  __device__ __forceinline__ static Real LoadElement(const void* tensor, std::int64_t offset) {
    return static_cast<Real>(static_cast<const T*>(tensor)[offset]);
  }
  __device__ __forceinline__ static void Store(void* tensor, std::int64_t offset,
                                               const Values& values) {
    if (tensor != nullptr) StorePack(static_cast<T*>(tensor) + offset, Narrow<T>(values));
  }

 private:
  /// A pack as it was loaded. Unpacking it would wait for the load.
  using Raw = Pack<Word<kWidth * sizeof(T)>, kWidth * sizeof(T) / sizeof(Word<kWidth * sizeof(T)>)>;

  static constexpr bool kMayBeSlice = kInterleaved && !kGradient;

  // The terms of so many tensors that keep memory busy.
  __device__ static constexpr int BatchOf(int tensors) {
    constexpr int kBytesInFlight = 64;
    return std::clamp<int>(kBytesInFlight / (tensors * sizeof(Raw)), 1, kWidth > 1 ? 8 : 4);
  }

  template <int kBatch, class Visit>
  __device__ __forceinline__ void ForEachOf(const void* other, const Visit& visit) const {
    const auto& in = norm_.in;
    const std::int64_t x_step = team_.step() * x_stride();
    std::int64_t x_offset = start_ + team_.first() * x_stride() - x_step;
    team_.template ForEach<kBatch>(
        [&](std::int64_t offset) {
          x_offset += x_step;
          return Pack<Raw, 3>{{Fetch(in.x, kMayBeSlice ? x_offset : offset),
                               other != nullptr ? Fetch(other, offset) : Raw{},
                               kGradient ? Fetch(in.out_grad, offset) : Raw{}}};
        },
        [&](std::int64_t offset, const Pack<Raw, 3>& raw) {
          Values x = Decode(raw[0]);
          Values z = Decode(raw[1]);
          if (other != nullptr && in.residual != nullptr) {
#pragma unroll
            for (int i = 0; i < kWidth; ++i) x[i] += z[i];
            z = {};
          }
          visit(offset, x, kGradient ? Undone(x, z, Decode(raw[2])) : z);
        },
        start_, stride());
  }

  __device__ std::int64_t stride() const { return kInterleaved ? norm_.channels : kWidth; }
  __device__ std::int64_t x_stride() const { return kMayBeSlice ? norm_.x_pitch : stride(); }
  __device__ __forceinline__ static Raw Fetch(const void* tensor, std::int64_t offset) {
    return LoadPack<Raw>(static_cast<const T*>(tensor) + offset);
  }
  __device__ __forceinline__ static Values Decode(const Raw& raw) {
    return Widen(BitCast<Pack<T, kWidth>>(raw));
  }

  __device__ __forceinline__ Values Undone(const Values& x, const Values& other,
                                           Values grads) const {
    if (norm_.activation != Activation::kIdentity)
      ApplySlope(norm_, norm_.slope_from_output ? other : Normalized(x, other), grads);
    return grads;
  }

  const Team& team_;
  const NormWork& work_;
  const ChannelNorm& norm_;
  int sample_;
  int channel_;
  std::int64_t start_;
  NormCoefficients<Real> coefficients_[kChannels];
};

/// A thread adds 16-bit data in float32, about a value of its own so that little cancels. It starts
/// again in double precision if that overflows.
template <class W, bool kGradient>
struct Measure {
  static constexpr int kResidentBlocks = W::kResidentBlocks;
  using Real = typename W::Real;
  using Shifts = Pack<Real, W::kChannels>;
  using Sums = Pack<NormSums, W::kChannels>;

  template <class Sum, bool kHurries>
  __device__ __forceinline__ static Sums Add(const W& walk, const Shifts& shifts, void* z_grad) {
    using Values = typename W::Values;
    Sum values[W::kChannels] = {};
    Sum products[W::kChannels] = {};
    walk.template ForEach<kHurries>([&](std::int64_t offset, const Values& x, const Values& grads) {
      if constexpr (kGradient) W::Store(z_grad, offset, grads);
#pragma unroll
      for (int i = 0; i < W::kPack; ++i) {
        const Sum gap = static_cast<Sum>(x[i]) - shifts[i % W::kChannels];
        const Sum value = kGradient ? grads[i] : gap;
        values[i % W::kChannels] += value;
        products[i % W::kChannels] += value * gap;
      }
    });
    Sums sums;
#pragma unroll
    for (int i = 0; i < W::kChannels; ++i) sums[i] = {values[i], products[i]};
    return sums;
  }

  __device__ static void Run(const Team& team, const TeamLayout& layout, const NormWork& work) {
    const ChannelNorm& norm = work.norm;
    W walk(team, work);
    const typename W::Values first = kGradient ? typename W::Values{} : walk.First();
    Shifts shifts;
    if constexpr (kGradient) walk.Prepare(/*has_records=*/false);
#pragma unroll
    for (int i = 0; i < W::kChannels; ++i)
      shifts[i] = kGradient ? walk.coefficients(i).mean : isfinite(first[i]) ? first[i] : 0;
    Sums sums =
        Add<std::conditional_t<W::kHasHalves, float, double>, true>(walk, shifts, norm.out.z_grad);
    if constexpr (W::kHasHalves) {
      double all = 0;
#pragma unroll
      for (const NormSums& each : sums.elements) all += each.values + each.products;
      if (!isfinite(all)) sums = Add<double, false>(walk, shifts, nullptr);
    }
    if (!kGradient && team.count() > 0) {
      const double count = team.count() * (W::kPack / W::kChannels);
#pragma unroll
      for (int i = 0; i < W::kChannels; ++i) {
        const double move = shifts[i] - work.ShiftOf(walk.set(i), &W::LoadElement);
        const double moved = sums[i].values + count * move;
        sums[i] = {moved, sums[i].products + move * (sums[i].values + moved)};
      }
    }
    sums = team.CombineEach(sums, std::plus());
    if (team.leads())
      StorePack(work.partials + (walk.sample() * layout.parts + team.part()) * norm.channels +
                    walk.channel(0),
                sums);
  }
};

template <class W, bool kGradient>
struct Apply {
  static constexpr int kResidentBlocks = W::kResidentBlocks;

  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    using Real = typename W::Real;
    using Values = typename W::Values;
    if (team.count() == 0) return;
    const ChannelNorm& norm = work.norm;
    W walk(team, work);
    walk.Prepare(/*has_records=*/norm.measures);
    walk.ForEach([&](std::int64_t offset, const Values& x, const Values& other) {
      Values result;
      if constexpr (kGradient) {
        result = walk.Load(norm.in.residual_out_grad, offset);
#pragma unroll
        for (int i = 0; i < W::kPack; ++i) {
          const NormCoefficients<Real>& each = walk.coefficients(i);
          result[i] += each.InputGrad(norm.measures ? x[i] : each.mean, other[i]);
        }
        W::Store(norm.out.z_grad, offset, other);
      } else {
        result = walk.Normalized(x, other);
        Activate(norm, result);
        W::Store(norm.out.residual_out, offset, x);
      }
      W::Store(norm.out.result, offset, result);
    });
  }
};

template <class Real>
__device__ __forceinline__ void StoreParameterGrads(const ChannelNorm& norm, std::int64_t channel,
                                                    NormSums sums) {
  if (auto* to = static_cast<Real*>(norm.out.scale_grad)) to[channel] = sums.products;
  if (auto* to = static_cast<Real*>(norm.out.bias_grad)) to[channel] = sums.values;
}

/// An owner is a set, and its terms are the partial sums of its channels. A batch norm's set has
/// one scale and one bias, whose gradients are its sums.
template <class Real>
struct Settle {
  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const NormWork& work) {
    const ChannelNorm& norm = work.norm;
    const auto set = static_cast<int>(team.owner());
    int sample = set * work.group.value;
    const int first = work.channels.Split(sample);
    const bool is_new = norm.measures && !norm.is_gradient;
    // These are read last, one after another, and have not been touched for a whole step.
    if (team.leads() && is_new && norm.in.running_mean != nullptr) {
      PrefetchToL2(static_cast<const Real*>(norm.in.running_mean) + set);
      PrefetchToL2(static_cast<const Real*>(norm.in.running_variance) + set);
    }
    const auto load = [&](const void* tensor, std::int64_t at) {
      return LoadReal(norm.dtype, tensor, at);
    };
    const double shift = is_new && norm.set_size() > 0 ? work.ShiftOf(set, load) : 0;
    NormSums sums = {};
    team.ForEach(
        [&](std::int64_t term) {
          auto part = static_cast<int>(term);
          const int channel = first + work.group.Split(part);
          const NormSums more = LoadPack<NormSums>(
              work.partials + (std::int64_t{sample} * work.parts.value + part) * norm.channels +
              channel);
          const double scale =
              norm.is_gradient && !norm.spans_batch ? norm.ScaleOf<Real>(channel) : 1;
          return NormSums{scale * more.values, scale * more.products};
        },
        [&](std::int64_t /*term*/, NormSums more) { sums = sums + more; });
    sums = team.Combine(sums, std::plus());
    if (!team.leads()) return;
    const NormStatistics statistics = is_new ? norm.Measured(shift, sums) : norm.Given<Real>(set);
    if (norm.is_gradient && norm.spans_batch) {
      const double scale = norm.ScaleOf<Real>(set);
      StoreParameterGrads<Real>(
          norm, set, {sums.values, norm.set_size() > 0 ? sums.products * statistics.inverse : 0});
      sums = {scale * sums.values, scale * sums.products};
    }
    work.RecordOf<Real>(set) = {norm.CoefficientsOf<Real>(statistics, sums)};
    if (!norm.is_gradient) norm.Record<Real>(set, statistics);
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
          const int set = work.SetOf(work.parts.Divide(static_cast<int>(term)), channel);
          return NormSums{more.values,
                          more.products * work.RecordOf<Real>(set).coefficients.inverse};
        },
        [&](std::int64_t /*term*/, NormSums more) { sums = sums + more; });
    sums = team.Combine(sums, std::plus());
    if (team.leads()) StoreParameterGrads<Real>(norm, channel, sums);
  }
};

// A batch norm's small planes would each give a team too little to do. So every pixel of a sample
// counts as a channel, and the samples as its pixels.
NormWork WorkOf(ChannelNorm norm) {
  constexpr std::int64_t kLeastSamples = 16;
  constexpr std::int64_t kMostPixels = 256;
  std::int64_t repeats = 1;
  if (norm.spans_batch && !norm.interleaved && norm.samples >= kLeastSamples && norm.pixels > 0 &&
      norm.pixels <= kMostPixels && norm.channels * norm.pixels <= INT32_MAX) {
    norm.group = repeats = norm.pixels;
    norm.x_pitch = norm.channels *= repeats;
    norm.pixels = std::exchange(norm.samples, 1);
    norm.interleaved = true;
  }
  if (norm.samples * norm.channels > INT32_MAX)
    Reject("a norm on the GPU takes at most ", INT32_MAX, " channels in all its samples, not ",
           norm.samples * norm.channels);
  const auto divisor = [](std::int64_t size) { return Divisor(std::max<std::int64_t>(size, 1)); };
  return {norm, divisor(norm.channels), divisor(norm.group), Divisor(repeats)};
}

class ChannelNormKernel final : public Kernel {
 public:
  template <class T>
  ChannelNormKernel(const NormWork& work, T /*element*/) : work_(work), scalar_(Plan<T, 1>()) {
    const ChannelNorm& norm = work.norm;
    if ((norm.interleaved ? norm.channels | norm.x_pitch : norm.pixels) % kWidth == 0)
      vector_ = Plan<T, kWidth>();
    const std::int64_t parts = std::max(scalar_.parts(), vector_ ? vector_->parts() : 0);
    workspace_.Reserve(norm.samples * parts * norm.channels * sizeof(NormSums));
    records_ = workspace_.Reserve(norm.sets() * sizeof(SetRecord<ComputeType<T>>));
  }

  std::size_t workspace_bytes() const override { return workspace_.size(); }

  void Run(const KernelArgs& args) const override {
    NormWork work = work_;
    const ChannelNorm& norm = work.norm = work_.norm.Bound(args);
    const auto& [in, out] = std::tie(norm.in, norm.out);
    const bool is_aligned =
        AreAligned({in.x, in.residual, in.z, in.out, in.out_grad, in.residual_out_grad, out.result,
                    out.residual_out, out.z_grad},
                   std::min(kWidth * SizeOf(norm.dtype), 16));
    const Planned& planned = vector_ && is_aligned ? *vector_ : scalar_;
    work.parts = Divisor(planned.parts());
    work.partials = static_cast<NormSums*>(args.workspace);
    work.records = Advance(args.workspace, records_);
    const Stream stream = args.context.stream();
    if (norm.needs_sums()) {
      NormWork measured = work;
      // z joins only after the statistics.
      if (!norm.is_gradient) measured.norm.in.z = nullptr;
      planned.measure(stream, measured);
    }
    if (norm.needs_sums() || out.mean_out || out.variance_out || out.saved_mean ||
        out.saved_variance)
      planned.settle(stream, work);
    if (norm.needs_sums() && out.z_grad) TakeSlopedGradient(work.norm);
    if (out.result || out.residual_out || out.z_grad) planned.apply(stream, work);
    if ((out.scale_grad || out.bias_grad) && !norm.spans_batch)
      planned.parameter_grads(stream, work);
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

  // The first launch has written z_grad. Where that took no rounding, the last launch reads it in
  // the place of both out_grad and what gave the activation's slope.
  static void TakeSlopedGradient(ChannelNorm& norm) {
    const void* const sloped = std::exchange(norm.out.z_grad, nullptr);
    if (IsHalf(norm.dtype) && norm.activation != Activation::kRelu &&
        norm.activation != Activation::kRelu6)
      return;
    norm.in.out_grad = sloped;
    norm.in.z = norm.in.out = nullptr;
    norm.activation = Activation::kIdentity;
  }

  template <class T, int kPack>
  Planned Plan() const {
    if (work_.norm.interleaved)
      return work_.norm.is_gradient ? PlanWalk<T, kPack, true, true>()
                                    : PlanWalk<T, kPack, true, false>();
    return work_.norm.is_gradient ? PlanWalk<T, kPack, false, true>()
                                  : PlanWalk<T, kPack, false, false>();
  }

  template <class T, int kPack, bool kInterleaved, bool kGradient>
  Planned PlanWalk() const {
    using W = Walk<T, kPack, kInterleaved, kGradient>;
    using Real = ComputeType<T>;
    const ChannelNorm& norm = work_.norm;
    const TeamLayout images(
        norm.samples * norm.channels / W::kChannels, norm.pixels / (kInterleaved ? 1 : kPack),
        kInterleaved ? Adjacent::kOwners : Adjacent::kTerms, /*may_cut=*/true, W::kResidentBlocks);
    const std::int64_t set_terms =
        norm.measures || kGradient
            ? (norm.spans_batch ? norm.samples : 1) * images.parts * norm.group
            : 0;
    return {{Measure<W, kGradient>(), images},
            {Settle<Real>(), {norm.sets(), set_terms, Adjacent::kTerms, /*may_cut=*/false}},
            {Apply<W, kGradient>(), images.Reversed()},
            {SumParameterGrads<Real>(),
             {norm.channels, norm.samples * images.parts, Adjacent::kTerms, /*may_cut=*/false}}};
  }

  NormWork work_;
  Planned scalar_;
  std::optional<Planned> vector_;
  WorkspaceLayout workspace_;
  std::int64_t records_;
};

}  // namespace

void RegisterChannelNormKernels(Registry& registry) {
  AddCandidates(
      registry, Backend::kGpu, "teams", kChannelNormOps, kFloatDTypes,
      [](const Problem& problem, Context& /*context*/) {
        return WithFloatType(problem.dtype, [&](auto element) -> std::shared_ptr<const Kernel> {
          return std::make_shared<ChannelNormKernel>(WorkOf(ChannelNorm(problem)), element);
        });
      });
}

}  // namespace phi::inline v1::gpu
