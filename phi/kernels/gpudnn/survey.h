// Which cuDNN engines do no more than their numerical notes admit, and which are slow.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpudnn {

struct Platform {
  /// As cudnnGetVersion gives it.
  std::size_t version;
  /// Major * 10 + minor.
  int architecture;
};

struct Engine {
  ConvPass pass;
  /// It names the same code only within one release, on one kind of GPU.
  std::int64_t index;
  std::size_t workspace_bytes;
};

/// Whether random tests against a float64 reference have been run on the platform's engines.
constexpr bool IsSurveyed(const Platform& platform) {
  const std::size_t release = platform.version / 100;
  return (release == 914 || release == 919) && platform.architecture == 90;
}

constexpr bool KeepsToItsNotes(const Platform& platform, const Engine& engine, DType dtype) {
  const auto is = [&](ConvPass pass, std::int64_t index) {
    return engine.pass == pass && engine.index == index;
  };
  using enum ConvPass;
  // It stores 0 for a sum of -inf. It needs no workspace, so its number is shunned everywhere.
  if (is(kForward, 47) && IsHalf(dtype)) return false;
  // Without a workspace, an engine has nowhere to keep transformed tiles or rounded partial sums.
  if (!IsSurveyed(platform)) return engine.workspace_bytes == 0;
  const bool is_winograd = is(kFilterGrad, 17);
  // The last three call cuBLASLt, and let it round the parts of a split sum.
  const bool rounds_partial_sums =
      is(kFilterGrad, 47) || is(kForward, 58) || is(kInputGrad, 63) || is(kFilterGrad, 62);
  return !is_winograd && !(rounds_partial_sums && IsHalf(dtype));
}

/// An engine's time over that of those written for the GPU at hand, where tensor cores are wanted.
/// Engine 0 is a plain loop nest, 1 a product without them, and the next few dozen are Ampere's.
constexpr double SlowdownOf(const Platform& platform, std::int64_t index) {
  constexpr std::int64_t kFirstOfHopper = 57;
  if (index <= 1) return index == 0 ? 100 : 6;
  return IsSurveyed(platform) && index < kFirstOfHopper ? 1.35 : 1;
}

}  // namespace phi::inline v1::gpudnn
