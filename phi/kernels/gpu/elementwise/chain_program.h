// The program that the GPU's interpreter of elementwise_chain runs.
#pragma once

#include "phi/infermeta/chain.h"
#include "phi/kernels/gpu/elementwise/map.h"

namespace phi::inline v1::gpu {

struct ChainInstruction {
  /// Sources that are not slots of shared memory.
  static constexpr std::int8_t kAccumulator = -1;
  static constexpr std::int8_t kNumber = -2;
  static constexpr std::int8_t kNotKept = -1;

  std::int8_t function;
  std::int8_t sources[kMaxChainArity];
  /// The slot in which later steps find the result.
  std::int8_t kept;
  float numbers[kMaxChainArity];
};

/// Input i is decoded into slot i, and the first into the accumulator too.
struct ChainProgram {
  ChainProgram() = default;
  ChainProgram(const std::vector<ChainStep>& calls, int input_count);

  /// Whether 8 elements for each thread leave enough threads resident to keep memory busy.
  bool may_be_wide() const { return slots <= 8; }
  int SharedBytesOfThread(int width) const {
    return slots * width * static_cast<int>(sizeof(float));
  }

  int inputs;
  int steps;
  int slots;
  ChainInstruction instructions[kMaxChainSteps];
};

struct ChainParams : BasicMapParams<kMaxChainInputs, kMaxChainInputs> {
  ChainProgram program;
};

}  // namespace phi::inline v1::gpu
