#include "phi/kernels/gpu/reduce/team.h"

#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

TeamLayout::TeamLayout(std::int64_t owner_count, std::int64_t term_count, Adjacent adjacent,
                       bool may_cut, int resident_blocks)
    : owners(owner_count), terms(term_count) {
  // A thread's terms: enough to have several loads in flight, enough to repay its setting up, and
  // as many as a float32 sum takes well.
  constexpr std::int64_t kLeastShare = 4;
  constexpr std::int64_t kAmpleShare = 32;
  constexpr std::int64_t kMostShare = 256;
  // With so many blocks for each place, it matters little that the last wave is not full.
  constexpr std::int64_t kWaves = 6;
  const std::int64_t places = std::int64_t{resident_blocks} * CurrentDeviceLimits().processors;
  const std::int64_t share =
      std::clamp(owners * terms / (places * kTeamBlockThreads), kLeastShare, kAmpleShare);
  const auto power_for = [](std::int64_t count, std::int64_t most) {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::min(count, most)));
  };
  const std::int64_t side_by_side =
      adjacent == Adjacent::kOwners ? power_for(owners, kWarpSize) : 1;
  const std::int64_t to_fill_sectors =
      adjacent == Adjacent::kTerms ? std::min<std::int64_t>(terms, 8) : 1;
  const std::int64_t members =
      power_for(std::max(CeilDiv(terms, share), to_fill_sectors), kTeamBlockThreads / side_by_side);
  const std::int64_t teams = kTeamBlockThreads / members;
  member_bits = std::countr_zero<std::uint64_t>(members);
  spread_bits = adjacent == Adjacent::kOwners ? std::countr_zero<std::uint64_t>(teams) : 0;
  owner_blocks = std::max<std::int64_t>(CeilDiv(owners, teams), 1);
  const auto parts_with = [&](std::int64_t each) { return terms / (members * each); };
  std::int64_t wanted = std::min(places / owner_blocks, parts_with(kLeastShare));
  if (places / owner_blocks < kWaves || parts_with(kMostShare) >= wanted) {
    wanted = std::max({wanted, parts_with(kMostShare) + 1,
                       std::min(kWaves * places / owner_blocks, parts_with(kAmpleShare))});
  }
  const std::int64_t most = may_cut ? wanted : 1;
  part_size =
      RoundUp(std::max<std::int64_t>(CeilDiv(terms, std::max<std::int64_t>(most, 1)), 1), members);
  parts = std::max<std::int64_t>(CeilDiv(terms, part_size), 1);
}

}  // namespace phi::inline v1::gpu
