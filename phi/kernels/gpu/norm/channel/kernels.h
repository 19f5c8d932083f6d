// The GPU's two ways to run the batch, group and instance norms and their gradients.
#pragma once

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

/// The tensor that is read beside x and out_grad, or null.
PHI_INLINE const void* OtherOf(const ChannelNorm& norm) {
  if (norm.in.residual != nullptr) return norm.in.residual;
  if (norm.is_gradient && norm.activation == Activation::kIdentity) return nullptr;
  return norm.is_gradient && norm.slope_from_output ? norm.in.out : norm.in.z;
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
  std::int64_t parts = 0;
};

/// Sums, statistics and their application are a launch each. Unless it `takes_packs` it serves any
/// operands, and if it does, it is null where x has no whole ones.
std::shared_ptr<const NormPasses> PlanThreeLaunches(const ChannelNorm& norm, bool takes_packs);

/// Ways to take one launch, fastest first, with a null where three would rank. It gives only the
/// first unless it is for `tuning`. The norm's operands say only which of them a run has.
std::vector<std::shared_ptr<const NormPasses>> RankOneLaunch(const ChannelNorm& norm, bool tuning);

/// Of a norm whose sets do not span the batch, from what NormPasses left.
std::function<void(Stream, const NormWork&)> PlanParameterGrads(const ChannelNorm& norm,
                                                                std::int64_t parts);

}  // namespace phi::inline v1::gpu
