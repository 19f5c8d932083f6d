#include "phi/kernels/gpu/reduce/team.h"

#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

// How many neighbouring owners a block takes, so that the fewest threads idle.
std::int64_t OwnersSideBySide(std::int64_t owners) {
  constexpr std::int64_t kMost = 2 * kWarpSize;
  // So many packs fill whole sectors.
  constexpr std::int64_t kStep = 4;
  if (owners <= kMost) return std::max<std::int64_t>(owners, 1);
  const auto usage = [&](std::int64_t side) {
    return Times(kTeamBlockThreads / side) / Times(CeilDiv(owners, side));
  };
  std::int64_t best = kWarpSize;
  for (std::int64_t side = kWarpSize / 2; side <= kMost; side += kStep) {
    if (usage(side) > 1.02 * usage(best)) best = side;
  }
  return best;
}

}  // namespace

TeamLayout::TeamLayout(std::int64_t owner_count, std::int64_t term_count, Adjacent neighbours,
                       bool may_cut, int resident_blocks)
    : owners(owner_count), terms(term_count), adjacent(neighbours) {
  // A thread's terms: enough to have several loads in flight, enough to repay a second launch and
  // its own setting up, and as many as a float32 sum takes well.
  constexpr std::int64_t kLeastShare = 4;
  constexpr std::int64_t kUncutShare = 12;
  constexpr std::int64_t kAmpleShare = 32;
  constexpr std::int64_t kMostShare = 256;
  // With so many blocks for each place, it matters little that the last wave is not full.
  constexpr std::int64_t kWaves = 6;
  const std::int64_t places = std::int64_t{resident_blocks} * CurrentDeviceLimits().processors;
  const std::int64_t share =
      std::clamp(owners * terms / (places * kTeamBlockThreads), kLeastShare, kAmpleShare);
  const std::int64_t sharers =
      std::clamp<std::int64_t>(CeilDiv(terms, share), 1, kTeamBlockThreads);
  if (adjacent == Adjacent::kTerms) {
    const std::int64_t to_fill_sectors = std::min<std::int64_t>(terms, 8);
    members = Divisor(std::bit_ceil(static_cast<unsigned>(std::max(sharers, to_fill_sectors))));
    teams = Divisor(kTeamBlockThreads / members.value);
  } else {
    const std::int64_t side = OwnersSideBySide(owners);
    teams = Divisor(kTeamBlockThreads / (side * sharers) > 1
                        ? kTeamBlockThreads / (side * sharers) * side
                        : side);
    members = Divisor(kTeamBlockThreads / teams.value);
  }
  owner_blocks = Divisor(Grid(std::max<std::int64_t>(CeilDiv(owners, teams.value), 1)).x);

  const auto parts_with = [&](std::int64_t each) { return terms / (members.value * each); };
  const std::int64_t at_once = std::max<std::int64_t>(places / owner_blocks.value, 1);
  parts = std::min(at_once, parts_with(kLeastShare));
  if (at_once < kWaves)
    parts =
        std::max(parts, std::min(kWaves * places / owner_blocks.value, parts_with(kAmpleShare)));
  parts = may_cut && parts_with(kUncutShare) > 0 ? std::max(parts, parts_with(kMostShare) + 1) : 1;
  wave = Divisor(std::min(at_once, parts));
  parts = RoundUp(parts, wave.value);
  part_size = RoundUp(std::max<std::int64_t>(CeilDiv(terms, parts), 1), members.value);
}

}  // namespace phi::inline v1::gpu
