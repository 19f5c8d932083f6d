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
struct ChainParams : BasicMapParams<kMaxChainInputs, kMaxChainInputs> {
  int inputs;
  int steps;
  ChainInstruction program[kMaxChainSteps];
};

}  // namespace phi::inline v1::gpu
