#include "phi/kernels/gpu/reduce/team.h"

#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

TeamLayout::TeamLayout(std::int64_t owner_count, std::int64_t term_count, Adjacent adjacent,
                       bool may_cut)
    : owners(owner_count), terms(term_count) {
  // Enough for a thread to have several loads in flight, and to repay combining its team's results.
  constexpr std::int64_t kTermsPerThread = 8;
  constexpr std::int64_t kBlocksPerProcessor = 8;
  const auto power_for = [](std::int64_t count, std::int64_t most) {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::min(count, most)));
  };
  const std::int64_t side_by_side =
      adjacent == Adjacent::kOwners ? power_for(owners, kWarpSize) : 1;
  const std::int64_t to_fill_sectors =
      adjacent == Adjacent::kTerms ? std::min<std::int64_t>(terms, 8) : 1;
  const std::int64_t members = power_for(std::max(CeilDiv(terms, kTermsPerThread), to_fill_sectors),
                                         kTeamBlockThreads / side_by_side);
  const std::int64_t teams = kTeamBlockThreads / members;
  member_bits = std::countr_zero<std::uint64_t>(members);
  spread_bits = adjacent == Adjacent::kOwners ? std::countr_zero<std::uint64_t>(teams) : 0;
  owner_blocks = std::max<std::int64_t>(CeilDiv(owners, teams), 1);
  const std::int64_t wanted = kBlocksPerProcessor * CurrentDeviceLimits().processors / owner_blocks;
  const std::int64_t most = may_cut ? std::min(wanted, terms / (members * kTermsPerThread)) : 1;
  part_size =
      RoundUp(std::max<std::int64_t>(CeilDiv(terms, std::max<std::int64_t>(most, 1)), 1), members);
  parts = std::max<std::int64_t>(CeilDiv(terms, part_size), 1);
}

}  // namespace phi::inline v1::gpu
