#include "phi/kernels/gpu/conv/igemm_sm90/axis.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1::gpu {
namespace {

template <class Visit>
void ForEachTap(const Sm90Axis& axis, const Visit& visit) {
  for (const Sm90Axis::Phase& phase : axis.phases) std::ranges::for_each(phase.taps, visit);
}

}  // namespace

Sm90Axis Sm90Axis::Phased(const TiledAxis& axis, bool share_patches) {
  Sm90Axis result{.cells = axis.cells(), .stride = axis.stride, .result_step = axis.period};
  for (const std::vector<TiledAxis::Tap>& taps : axis.phases) {
    Phase phase{std::ssize(result.phases), {}};
    for (const TiledAxis::Tap& tap : taps) {
      // The offsets ascend, so this is the earliest tap that the patch can serve.
      const auto opener = std::ranges::find_if(taps, [&](const TiledAxis::Tap& other) {
        return share_patches ? (tap.offset - other.offset) % axis.stride == 0 : &other == &tap;
      });
      phase.taps.push_back(
          {tap.index, opener->offset, (tap.offset - opener->offset) / axis.stride});
    }
    result.phases.push_back(std::move(phase));
  }
  return result;
}

Sm90Axis Sm90Axis::Folded(const ConvAxis& axis) {
  const std::int64_t early = axis.padding % axis.stride;
  const std::int64_t taps = CeilDiv(axis.taps, axis.stride);
  Phase phase{-early, {}};
  for (std::int64_t shift = 0; shift < taps; ++shift)
    phase.taps.push_back(
        {(taps - 1 - shift) * axis.stride, axis.padding / axis.stride - (taps - 1), shift});
  return {
      .cells = CeilDiv(axis.input + early, axis.stride), .fold = axis.stride, .phases = {phase}};
}

std::int64_t Sm90Axis::Margin() const {
  std::int64_t margin = 0;
  ForEachTap(*this, [&](const Tap& tap) { margin = std::max(margin, tap.shift); });
  return margin;
}

std::int64_t Sm90Axis::Taps() const {
  std::int64_t taps = 0;
  ForEachTap(*this, [&](const Tap&) { ++taps; });
  return taps;
}

std::int64_t Sm90Axis::Patches() const {
  std::int64_t patches = 0;
  ForEachTap(*this, [&](const Tap& tap) { patches += tap.shift == 0 ? 1 : 0; });
  return patches;
}

}  // namespace phi::inline v1::gpu
