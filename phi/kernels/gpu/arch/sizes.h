// Sizes that every GPU shares.
#pragma once

namespace phi::inline v1::gpu {

inline constexpr int kWarpSize = 32;
/// A vec is the most that a thread moves in one access.
inline constexpr int kVecBytes = 16;
/// The blocks of a cluster, on any GPU that has those.
inline constexpr int kMaxCluster = 8;

}  // namespace phi::inline v1::gpu
