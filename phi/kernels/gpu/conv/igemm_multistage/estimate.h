#pragma once

#include "phi/kernels/gpu/conv/igemm_multistage/kernel.h"

namespace phi::inline v1::gpu::multistage {

/// Whether its Loader has to realign what it copies.
inline bool IsShifted(const Operand& factor, DType dtype) {
  return IsHalf(dtype) && factor.width < 4;
}

/// Of the busiest multiprocessor, in a launch of so many `blocks`, of which it holds `resident`.
double Cycles(const Params& params, const Tile& tile, DType dtype, bool allow_tf32,
              std::int64_t blocks, int resident);

}  // namespace phi::inline v1::gpu::multistage
