// The program that the GPU's interpreter of elementwise_chain runs.
#pragma once

#include "phi/infermeta/chain.h"
#include "phi/kernels/gpu/elementwise/map.h"

namespace phi::inline v1::gpu {

/// accumulator = function(accumulator, operands 1 and 2).
struct ChainInstruction {
  /// Sources that are not slots of shared memory. Only operand 0 can be in the accumulator already.
  static constexpr std::int8_t kAccumulator = -1;
  static constexpr std::int8_t kNumber = -2;
  static constexpr std::int8_t kNotKept = -1;

  std::int8_t function;
  std::int8_t sources[kMaxChainArity];
  /// The slot in which later steps find the result.
  std::int8_t kept;
  /// No operand but the first is in a slot.
  bool takes_numbers;
  float numbers[kMaxChainArity];
};

/// The first input starts in the accumulator.
struct ChainProgram {
  ChainProgram() = default;
  ChainProgram(std::vector<ChainStep> calls, int input_count);

  /// Whether vectors of 8 elements leave enough threads resident to keep memory busy.
  bool may_be_wide() const { return slots <= 6; }
  int SharedBytesOfThread(int width) const {
    return slots * width * static_cast<int>(sizeof(float));
  }

  int inputs;
  int steps;
  int slots;
  std::int8_t input_slots[kMaxChainInputs];
  ChainInstruction instructions[kMaxChainSteps];
};

struct ChainParams : BasicMapParams<kMaxChainInputs, kMaxChainInputs> {
  ChainProgram program;
};

}  // namespace phi::inline v1::gpu
