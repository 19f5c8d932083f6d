// The program that the GPU's interpreter of elementwise_chain runs.
#pragma once

#include "phi/infermeta/chain.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/elementwise/map.h"

namespace phi::inline v1::gpu {

/// accumulator = function(accumulator, operands 1 and 2). Its fields are words, which instructions
/// take from constant memory as they are.
struct ChainInstruction {
  /// Sources that are not slots of shared memory.
  static constexpr int kAccumulator = -1;
  static constexpr int kNumber = -2;
  static constexpr int kNotKept = -1;
  /// From `add` to `clip`, choosing where each element comes from would cost as much as the op.
  static constexpr int kShortFunctions = 8;

  int function;
  /// A short function of two takes the accumulator second.
  int is_reversed;
  /// The accumulator is first loaded from sources[0].
  int sources[kMaxChainArity];
  float numbers[kMaxChainArity];
  /// The slot in which later steps find the result.
  int kept;
};

/// The first input starts in the accumulator.
struct ChainProgram {
  ChainProgram() = default;
  ChainProgram(std::vector<ChainStep> calls, int input_count);

  /// Whether vectors of 8 elements leave enough threads resident to keep memory busy.
  bool may_be_wide() const { return slots <= 6; }
  /// An odd number of vecs, so that neighbouring threads' accesses have no bank conflict.
  constexpr int SharedBytesOfThread(int width) const {
    return slots > 0 ? slots * width * static_cast<int>(sizeof(float)) | kVecBytes : 0;
  }

  int inputs;
  int steps;
  int slots;
  /// A factor that the compiler cannot drop.
  float one = 1;
  int input_slots[kMaxChainInputs];
  ChainInstruction instructions[kMaxChainSteps];
};

struct ChainParams : BasicMapParams<kMaxChainInputs, kMaxChainInputs> {
  ChainProgram program;
};

}  // namespace phi::inline v1::gpu
