// How the threads of a kernel are shared out among results that each have many terms.
#pragma once

#include <cstdint>

#include "phi/kernels/gpu/arch/divisor.h"

namespace phi::inline v1::gpu {

inline constexpr int kTeamBlockThreads = 256;
/// The blocks that a multiprocessor holds, unless an op needs more registers than that leaves.
inline constexpr int kTeamBlocks = 4;

/// Each owner's terms are cut into parts, and a team of threads takes each part. The parts that run
/// at one time take turns at the terms, so the GPU sweeps memory in order.
struct TeamLayout {
  /// Which lie next to one another in memory, and so go to neighbouring threads.
  enum class Adjacent : std::uint8_t { kTerms, kOwners };

  TeamLayout() = default;
  /// If it `may_cut`, it has as many parts as it takes to fill the GPU, and no thread has more than
  /// a few hundred terms.
  TeamLayout(std::int64_t owner_count, std::int64_t term_count, Adjacent neighbours, bool may_cut,
             int resident_blocks = kTeamBlocks);

  /// The same, walked from its end, which is what a pass before it has left in L2.
  TeamLayout Reversed() const {
    TeamLayout reversed = *this;
    reversed.is_reversed = true;
    return reversed;
  }

  std::int64_t blocks() const { return owner_blocks.value * parts; }

  std::int64_t owners;
  std::int64_t terms;
  std::int64_t parts;
  std::int64_t part_size;
  /// The parts that run at one time.
  Divisor wave;
  Divisor owner_blocks;
  /// Of a block, and of a team. Threads that make no whole team idle.
  Divisor teams;
  Divisor members;
  Adjacent adjacent;
  bool is_reversed = false;
};

}  // namespace phi::inline v1::gpu
