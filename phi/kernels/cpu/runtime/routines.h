// The code that is compiled once for each instruction set.
//
// The *.simd.cc files are linked into one object for each set, in which every symbol but its table
// of routines is made local. So a template that they instantiate can never stand in for the copy
// that the rest of the library uses.
#pragma once

#include "phi/core/device.h"
#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/cpu/elementwise/byte_pair.h"
#include "phi/kernels/cpu/elementwise/inner_loop.h"

namespace phi::inline v1::cpu {

using ConvRoutine = ConvOffer (*)(const ConvProblem& problem, Context& context);

using ContractionRoutine = Offer (*)(const Contraction& problem, Context& context);

struct Routines {
  /// An op's loops in float32. Each operand may be float32, float16, bfloat16 or bool.
  Loops (*float_loops)(const Recipe& recipe);
  /// Copies argument 0 between any two of those dtypes.
  Loop convert_floats;
  AccumulateFunction accumulate_floats;
  Loop quantize_ties_to_even;
  Loop quantize_ties_away;
  Loop dequantize;
  /// Gives the entry of each byte of argument 0 in a table of 256.
  void (*look_up_bytes)(const std::uint8_t* table, const LoopArgs& args, std::int64_t blocks);
  decltype(CombineBytes)* combine_bytes;

  ConvRoutine depthwise_nhwc;
  ConvRoutine depthwise_unipass;
  ConvRoutine direct;
  ConvRoutine direct_bf16;
  ConvRoutine depthwise_packed;
  ConvRoutine dot_conv;
  ConvRoutine scatter;
  ConvRoutine planar;
  ConvRoutine pointwise;
  ConvRoutine gemm_col2im;
  ConvRoutine im2col_filter_grad;
  ConvRoutine grouped_filter_grad;
  ConvRoutine winograd;
  ConvRoutine winograd_1d;

  ContractionRoutine float_gemm;
  ContractionRoutine gemm_bf16;
  ContractionRoutine dot;
  ContractionRoutine int8_depthwise;
  ContractionRoutine int8_amx;
  ContractionRoutine int8_quads;
  ContractionRoutine int8_madd;
  ContractionRoutine int8_winograd;
  Offer (*flash_attention)(const Problem& problem, Context& context);

  KernelFactory softmax;
  KernelFactory layer_norm;
  KernelFactory row_norm;
  KernelFactory channel_norm;
  KernelFactory reduction;
  KernelFactory separable;
};

const Routines& RoutinesFor(Isa isa);

/// Calls a routine of the context's instruction set.
template <auto kRoutine, class Description>
auto CallForIsa(const Description& problem, Context& context) {
  return (RoutinesFor(context.options().max_isa).*kRoutine)(problem, context);
}

}  // namespace phi::inline v1::cpu
