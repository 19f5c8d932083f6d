// The arithmetic that the channel norm's kernels share: on a set, and on a thread's pack.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/norm/channel/activation.cuh"
#include "phi/kernels/gpu/norm/channel/kernels.h"

namespace phi::inline v1::gpu {

__device__ __forceinline__ int SetOf(const NormWork& work, int sample, int channel) {
  return work.group.Divide((work.norm.spans_batch ? 0 : sample) * work.channels.value + channel);
}

__device__ __forceinline__ NormSums* PartialOf(const NormWork& work, int sample, int part,
                                               int channel) {
  return work.partials + (std::int64_t{sample} * work.parts.value + part) * work.channels.value +
         channel;
}

template <class Real>
__device__ __forceinline__ SetRecord<Real>* RecordOf(const NormWork& work, int set) {
  return static_cast<SetRecord<Real>*>(work.records) + set;
}

/// The value that a forward op's gaps are taken from: the set's first. It must have one.
template <class Load>
__device__ __forceinline__ double ShiftOf(const NormWork& work, int set, const Load& load) {
  const ChannelNorm& norm = work.norm;
  int sample = set * work.group.value;
  const int channel = work.channels.Split(sample);
  const std::int64_t start =
      sample * norm.pixels * norm.channels + (norm.interleaved ? channel : channel * norm.pixels);
  const bool adds = norm.in.residual != nullptr;
  const double x = load(norm.in.x, start);
  const double other = load(adds ? norm.in.residual : norm.in.x, start);
  const double shift = adds ? x + other : x;
  return isfinite(shift) ? shift : 0;
}

/// What a channel's sums count for in those of its set.
template <class Real>
__device__ __forceinline__ NormSums Weighted(const ChannelNorm& norm, int channel, NormSums sums) {
  const double scale = norm.is_gradient && !norm.spans_batch ? norm.ScaleOf<Real>(channel) : 1;
  return {scale * sums.values, scale * sums.products};
}

template <class Real>
__device__ __forceinline__ void StoreParameterGrads(const ChannelNorm& norm, std::int64_t channel,
                                                    NormSums sums) {
  norm.parameters.Store<Real>(norm.out.scale_grad, channel, sums.products);
  norm.parameters.Store<Real>(norm.out.bias_grad, channel, sums.values);
}

/// These are read last, one after another, and have not been touched for a whole step.
template <class Real>
__device__ __forceinline__ void PrefetchRunningStatistics(const ChannelNorm& norm, int set) {
  if (norm.is_gradient || norm.in.running_mean == nullptr) return;
  PrefetchToL2(static_cast<const Real*>(norm.in.running_mean) + set);
  PrefetchToL2(static_cast<const Real*>(norm.in.running_variance) + set);
}

/// Calls publish(record), and then writes the op's outputs for the set. A batch norm's set has one
/// scale and one bias, whose gradients are its sums.
template <class Real, class Publish>
__device__ __forceinline__ void SettleSet(const ChannelNorm& norm, int set,
                                          NormStatistics statistics, NormSums sums,
                                          const Publish& publish) {
  const bool has_grads = norm.is_gradient && norm.spans_batch;
  const double scale = has_grads ? norm.ScaleOf<Real>(set) : 1;
  const auto unit =
      norm.CoefficientsOf<Real>(statistics, {scale * sums.values, scale * sums.products});
  // The terms of a lone element's gradient would cancel only roughly.
  const Real inverse = norm.is_gradient && norm.measures && norm.set_size() == 1 ? 0 : unit.inverse;
  publish(SetRecord<Real>{unit.mean, inverse,
                          norm.is_gradient ? unit.mean_grad * inverse : unit.offset,
                          copysign(sqrt(fabs(unit.tilt)) * sqrt(inverse), unit.tilt)});
  if (has_grads)
    StoreParameterGrads<Real>(
        norm, set, {sums.values, norm.set_size() > 0 ? sums.products * statistics.inverse : 0});
  if (!norm.is_gradient) norm.Record<Real>(set, statistics);
}

/// NormCoefficients, in as few registers as can be.
template <class Real>
struct LaneCoefficients {
  __device__ __forceinline__ Real Normalized(Real x) const { return fma(x - mean, factor, offset); }
  __device__ __forceinline__ Real InputGrad(Real x, Real grad) const {
    return fma(grad, factor, -fma((x - mean) * fabs(tilt_root), tilt_root, level));
  }

  Real mean;
  Real factor;
  Real offset;
  Real level;
  /// With the tilt's sign. The tilt itself, a gradient over the variance, could underflow.
  Real tilt_root;
};

/// A channel's scale and bias.
template <class Real>
struct Affine {
  __device__ __forceinline__ static Affine Of(const NormWork& work, int channel) {
    const int parameter = work.repeats.Divide(channel);
    return {work.norm.ScaleOf<Real>(parameter), work.norm.BiasOf<Real>(parameter)};
  }

  template <bool kGradient>
  __device__ __forceinline__ LaneCoefficients<Real> With(const SetRecord<Real>& record) const {
    return {record.mean, scale * record.inverse, kGradient ? bias : bias + scale * record.level,
            record.level, record.tilt_root};
  }

  Real scale;
  Real bias;
};

/// The statistics that a call was given. Loading is apart from the arithmetic, whose branches would
/// make a thread wait for each load in turn.
template <class Real>
struct GivenStatistics {
  __device__ __forceinline__ static GivenStatistics Of(const ChannelNorm& norm, int set) {
    return {static_cast<const Real*>(norm.given_means())[set],
            static_cast<const Real*>(norm.given_spreads())[set]};
  }

  __device__ __forceinline__ SetRecord<Real> Record(const ChannelNorm& norm) const {
    return {mean, static_cast<Real>(norm.InverseOf(spread))};
  }

  Real mean;
  Real spread;
};

/// A thread's packs, of neighbouring channels or of one channel's pixels. It keeps its channels
/// throughout, so their coefficients stay in registers.
template <class T, int kPackWidth, bool kIsInterleaved, bool kIsGradient>
struct NormLanes {
  static constexpr int kWidth = kPackWidth;
  static constexpr bool kInterleaved = kIsInterleaved;
  static constexpr bool kGradient = kIsGradient;
  static constexpr int kChannels = kInterleaved ? kWidth : 1;

  using Element = T;
  using Real = ComputeType<T>;
  using Values = Pack<Real, kWidth>;
  /// A pack as it was loaded. Unpacking it would wait for the load.
  using Raw = Pack<Word<kWidth * sizeof(T)>, kWidth * sizeof(T) / sizeof(Word<kWidth * sizeof(T)>)>;
  /// Of x, OtherOf and out_grad.
  using Fetched = Pack<Raw, 3>;
  using Sums = Pack<NormSums, kChannels>;

  struct Terms {
    /// With the residual added.
    Values x;
    /// Forward, z. Backward, the gradient with the activation undone.
    Values other;
    bool has_other;
  };

  __device__ __forceinline__ static Raw Fetch(const void* tensor, std::int64_t offset) {
    return LoadPack<Raw>(static_cast<const T*>(tensor) + offset);
  }
  __device__ __forceinline__ static Real LoadElement(const void* tensor, std::int64_t offset) {
    return static_cast<Real>(static_cast<const T*>(tensor)[offset]);
  }
  __device__ __forceinline__ static void Store(void* tensor, std::int64_t offset,
                                               const Values& values) {
    if (tensor != nullptr) StorePack(static_cast<T*>(tensor) + offset, Narrow<T>(values));
  }

  __device__ __forceinline__ Terms Decode(const ChannelNorm& norm, bool has_other,
                                          const Fetched& raw) const {
    Terms terms{Widened(raw[0]), has_other ? Widened(raw[1]) : Values{}, has_other};
    if (has_other && norm.in.residual != nullptr) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) terms.x[i] += terms.other[i];
      terms.other = {};
    }
    if constexpr (kGradient) {
      Values grads = Widened(raw[2]);
      if (norm.activation != Activation::kIdentity)
        ApplySlope(norm, has_other && norm.slope_from_output ? terms.other : Normalized(terms),
                   grads);
      terms.other = grads;
    }
    return terms;
  }

  /// Forward, a thread takes its gaps from a value of its own, so that little cancels.
  __device__ __forceinline__ void ShiftTo(const Values& first) {
#pragma unroll
    for (int i = 0; i < kChannels; ++i) coefficients[i].mean = isfinite(first[i]) ? first[i] : 0;
  }

  /// The sums of the Terms that for_each(visit) gives. 16-bit data is added in float32, and again
  /// in double precision, from redo(visit), if that overflows.
  template <class ForEach, class Redo>
  __device__ __forceinline__ Sums Measure(const ForEach& for_each, const Redo& redo) const {
    Sums sums = Add<std::conditional_t<kIsHalf<T>, float, double>>(for_each);
    if constexpr (kIsHalf<T>) {
      double all = 0;
#pragma unroll
      for (const NormSums& each : sums.elements) all += each.values + each.products;
      if (!isfinite(all)) sums = Add<double>(redo);
    }
    return sums;
  }

  /// A channel's forward sums over so many `packs`, about the set's `shift` and not this thread's.
  __device__ __forceinline__ NormSums Moved(NormSums sums, int i, int packs, double shift) const {
    const double move = packs > 0 ? coefficients[i].mean - shift : 0;
    const double moved = sums.values + packs * (kWidth / kChannels) * move;
    return {moved, sums.products + move * (sums.values + moved)};
  }

  __device__ __forceinline__ void Apply(const ChannelNorm& norm, std::int64_t offset,
                                        const Terms& terms) const {
    Values result;
    if constexpr (kGradient) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        result[i] = coefficients[i % kChannels].InputGrad(terms.x[i], terms.other[i]);
      if (norm.in.residual_out_grad != nullptr) {
        const Values more = Widened(Fetch(norm.in.residual_out_grad, offset));
#pragma unroll
        for (int i = 0; i < kWidth; ++i) result[i] += more[i];
      }
      Store(norm.out.z_grad, offset, terms.other);
    } else {
      result = Normalized(terms);
      Activate(norm, result);
      Store(norm.out.residual_out, offset, terms.x);
    }
    Store(norm.out.result, offset, result);
  }

  LaneCoefficients<Real> coefficients[kChannels];

 private:
  __device__ __forceinline__ static Values Widened(const Raw& raw) {
    return Widen(BitCast<Pack<T, kWidth>>(raw));
  }

  __device__ __forceinline__ Values Normalized(const Terms& terms) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values[i] = coefficients[i % kChannels].Normalized(terms.x[i]);
      if (terms.has_other) values[i] += terms.other[i];
    }
    return values;
  }

  template <class Sum, class ForEach>
  __device__ __forceinline__ Sums Add(const ForEach& for_each) const {
    Sum values[kChannels] = {};
    Sum products[kChannels] = {};
    for_each([&](const Terms& terms) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const Sum gap = static_cast<Sum>(terms.x[i]) - coefficients[i % kChannels].mean;
        const Sum value = kGradient ? terms.other[i] : gap;
        values[i % kChannels] += value;
        products[i % kChannels] += value * gap;
      }
    });
    Sums sums;
#pragma unroll
    for (int i = 0; i < kChannels; ++i) sums[i] = {values[i], products[i]};
    return sums;
  }
};

/// Returns make(lanes), for the NormLanes of the norm's layout and direction.
template <class T, int kWidth, class Make>
auto WithLanes(const ChannelNorm& norm, const Make& make) {
  if (norm.interleaved)
    return norm.is_gradient ? make(NormLanes<T, kWidth, true, true>())
                            : make(NormLanes<T, kWidth, true, false>());
  return norm.is_gradient ? make(NormLanes<T, kWidth, false, true>())
                          : make(NormLanes<T, kWidth, false, false>());
}

}  // namespace phi::inline v1::gpu
