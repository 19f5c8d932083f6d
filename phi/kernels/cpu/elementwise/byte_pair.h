// The sum or product of two quantized tensors, such as a network's residual.
#pragma once

#include "phi/kernels/cpu/elementwise/inner_loop.h"

namespace phi::inline v1::cpu {

/// Both arguments and the result have one type of bytes.
struct BytePair {
  struct Affine {
    float scale;
    float zero_point;
  };

  std::array<Affine, 2> arguments;
  Affine result;
  bool multiplies;
};

/// The same bits as dequantizing, combining and quantizing in turn.
void CombineBytes(const BytePair& pair, const LoopArgs& args, std::int64_t blocks);

}  // namespace phi::inline v1::cpu
