// The GPU's two ways to run the batch, group and instance norms and their gradients.
#pragma once

#include <map>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/gpu/arch/divisor.h"

namespace phi::inline v1::gpu {

/// What the kernels need of a norm, with its arithmetic on channels and sets in 32 bits.
struct NormWork {
  ChannelNorm norm;
  Divisor channels;
  Divisor group;
  /// The channels that share a scale and a bias.
  Divisor repeats;
  Divisor parts;
  /// [samples, parts, channels].
  NormSums* partials;
  /// [sets, parts], for blocks that run at the same time.
  NormSums* mail;
  /// A SetRecord for each set.
  void* records;
};

/// A set's coefficients with no scale and no bias, so that a thread has little left to work out.
template <class Real>
struct alignas(16) SetRecord {
  Real mean;
  Real inverse;
  /// Forward, the offset that makes up for the mean's rounding. Backward, it and the root are as
  /// in LaneCoefficients.
  Real level;
  Real tilt_root;
};

/// Among `inputs`, the tensor that is read beside x and out_grad, if there is one.
template <class Operand>
PHI_INLINE Operand OtherAmong(const ChannelNorm& norm, const ChannelNormInputs<Operand>& inputs,
                              Operand absent) {
  if (inputs.residual != absent) return inputs.residual;
  if (norm.is_gradient && norm.activation == Activation::kIdentity) return absent;
  return norm.is_gradient && norm.slope_from_output ? inputs.out : inputs.z;
}
PHI_INLINE const void* OtherOf(const ChannelNorm& norm) {
  return OtherAmong<const void*>(norm, norm.in, nullptr);
}
inline bool HasOther(const ChannelNorm& norm) {
  return OtherAmong(norm, norm.input_places, -1) >= 0;
}

/// Whether the tensors that are as large as x are aligned to so many bytes.
inline bool AreImagesAligned(const ChannelNorm& norm, int bytes) {
  const auto& [in, out] = std::tie(norm.in, norm.out);
  return AreAligned({in.x, in.residual, in.z, in.out, in.out_grad, in.residual_out_grad, out.result,
                     out.residual_out, out.z_grad},
                    bytes);
}

/// Whether x is made of packs of so many elements.
inline bool HasWholePacks(const ChannelNorm& norm, int width) {
  return (norm.interleaved ? norm.channels | norm.x_pitch : norm.pixels) % width == 0;
}

/// Runs all of a norm but the sums of a group or instance norm's parameter gradients, for which it
/// leaves the partials and the records.
class NormPasses {
 public:
  virtual ~NormPasses() = default;

  virtual std::string variant() const = 0;
  /// False, with nothing done, if it cannot serve these operands.
  virtual bool Run(Stream stream, const NormWork& work) const = 0;

  /// Of NormWork::partials.
  std::int64_t samples = 0;
  Divisor parts{1};
};

/// Sums, statistics and their application are a launch each. Unless it `takes_packs` it serves any
/// operands, and if it does, it is null where x has no whole ones.
std::shared_ptr<const NormPasses> PlanThreeLaunches(const ChannelNorm& norm, bool takes_packs);

/// The fastest `count` ways to take one launch, each with its seconds over those of three launches.
std::multimap<double, std::shared_ptr<const NormPasses>> PlanOneLaunch(const ChannelNorm& norm,
                                                                       std::size_t count);

/// Of a norm whose sets do not span the batch, from what NormPasses left.
std::function<void(Stream, const NormWork&)> PlanParameterGrads(const ChannelNorm& norm,
                                                                std::int64_t parts);

}  // namespace phi::inline v1::gpu
