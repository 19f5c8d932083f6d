#pragma once

#include "phi/kernels/cpu/elementwise/inner_loop.h"

namespace phi::inline v1::cpu {

Loops FloatLoops(const Recipe& recipe);
void ConvertFloats(const LoopArgs& args, std::int64_t blocks);
template <bool kTiesAway>
void QuantizeFloats(const LoopArgs& args, std::int64_t blocks);
void DequantizeToFloats(const LoopArgs& args, std::int64_t blocks);

}  // namespace phi::inline v1::cpu
