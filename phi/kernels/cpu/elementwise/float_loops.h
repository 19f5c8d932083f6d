#pragma once

#include <string_view>

#include "phi/kernels/cpu/elementwise/inner_loop.h"

namespace phi::inline v1::cpu {

Loops FloatLoops(const Recipe& recipe);
void ConvertFloats(const LoopArgs& args, std::int64_t blocks);
template <bool kTiesAway>
void QuantizeFloats(const LoopArgs& args, std::int64_t blocks);
/// Of quantize_affine or dequantize_affine. Any operand but the scale may be bytes.
Loop AffineLoopOf(std::string_view op);
void DequantizeToFloats(const LoopArgs& args, std::int64_t blocks);
void LookUpBytes(const std::uint8_t* table, const LoopArgs& args, std::int64_t blocks);

}  // namespace phi::inline v1::cpu
