// A channel norm in one persistent launch, which holds x in shared memory between its two passes.
//
// The tensors are cut into slabs that share no statistics: a strip of channels, of one sample
// unless the sets span the batch. A slab's parts go to blocks that run at the same time.
#pragma once

#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/norm/channel/kernels.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu::one_launch {

inline constexpr int kThreads = 256;
inline constexpr int kResidentBlocks = 2;
/// The channels of a strip.
inline constexpr int kMaxColumns = 2 * kThreads;
/// The packs that a thread holds, of all its tensors.
inline constexpr int kMaxSlots = 20;
inline constexpr int kSlotBytes = kThreads * kVecBytes;
/// For the sums of each thread's channels, which the columns' coefficients then replace.
inline constexpr int kSumsPitch = kThreads + 1;
inline constexpr int kExchangeBytes = kVecBytes / 2 * kSumsPitch * sizeof(NormSums);
/// A block that has whole sets, and no more than these, settles them with no trip to L2.
inline constexpr int kMaxLocalSets = 32;

struct Geometry {
  /// A block takes so many owners side by side, each a channel or a pack of them, with a team of
  /// `members` for each.
  Divisor side;
  Divisor members;
  Divisor strips;
  /// Parts of slabs.
  int items;
  /// An owner's packs, of which each thread takes one in a step.
  int terms;
  int steps;
  /// The steps that are held.
  int depth;
  /// If the channels lie first: the packs of one plane, and the elements from its end to the next.
  Divisor run;
  int gap;
  /// The steps that a block asks for at its start. More would queue up, and keep it from adding.
  int lead;
  /// Of the lanes that add up a column, a set's columns, and a set's parts.
  int column_lanes_log2;
  int group_lanes_log2;
  int set_lanes_log2;
  bool settles_locally;
  /// The cycles by which the later half of the slabs start late.
  int stagger;
};

struct Params {
  NormWork work;
  Geometry geometry;
};

KernelFunction<Params> FunctionFor(const ChannelNorm& norm);

}  // namespace phi::inline v1::gpu::one_launch
