// Typed functions for the gradients of elementwise ops. Each takes the op's inputs in order, and
// then a pointer for each output, as Call does. A convolution's are members of its ConvFunction.
#pragma once

#include <string_view>
#include <utility>

#include "phi/api/call.h"

namespace phi::inline v1 {

template <class Inputs, class Outputs>
class BasicGradFunction;

template <std::size_t... kInput, std::size_t... kOutput>
class BasicGradFunction<std::index_sequence<kInput...>, std::index_sequence<kOutput...>> {
  template <class T, std::size_t>
  using Each = T;

 public:
  constexpr explicit BasicGradFunction(std::string_view op) : op_(op) {}

  /// `attributes` are those of the forward op.
  void operator()(Context& context, Each<const Input&, kInput>... inputs,
                  Each<Tensor*, kOutput>... outputs, List<Attribute> attributes = {}) const {
    Call(context, op_, {inputs...}, attributes, {outputs...});
  }

 private:
  std::string_view op_;
};

template <std::size_t kInputs, std::size_t kOutputs>
using GradFunction =
    BasicGradFunction<std::make_index_sequence<kInputs>, std::make_index_sequence<kOutputs>>;

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.

// (x, y, out_grad) to (x_grad, y_grad).
inline constexpr GradFunction<3, 2> AddGrad{"add_grad"};
inline constexpr GradFunction<3, 2> SubtractGrad{"subtract_grad"};
inline constexpr GradFunction<3, 2> MultiplyGrad{"multiply_grad"};
inline constexpr GradFunction<3, 2> RemainderGrad{"remainder_grad"};
inline constexpr GradFunction<3, 2> PowGrad{"elementwise_pow_grad"};
inline constexpr GradFunction<3, 2> MaximumGrad{"maximum_grad"};
inline constexpr GradFunction<3, 2> MinimumGrad{"minimum_grad"};
inline constexpr GradFunction<3, 2> FmaxGrad{"fmax_grad"};
inline constexpr GradFunction<3, 2> FminGrad{"fmin_grad"};
inline constexpr GradFunction<3, 2> HeavisideGrad{"heaviside_grad"};
inline constexpr GradFunction<3, 2> Atan2Grad{"atan2_grad"};

// (x, alpha, out_grad) to (x_grad, alpha_grad).
inline constexpr GradFunction<3, 2> PreluGrad{"prelu_grad"};

// (x, y, out, out_grad) to (x_grad, y_grad).
inline constexpr GradFunction<4, 2> DivideGrad{"divide_grad"};

// (condition, x, y, out_grad) to (x_grad, y_grad).
inline constexpr GradFunction<4, 2> WhereGrad{"where_grad"};

// (x, out_grad) to x_grad.
inline constexpr GradFunction<2, 1> AbsGrad{"abs_grad"};
inline constexpr GradFunction<2, 1> CastGrad{"cast_grad"};
inline constexpr GradFunction<2, 1> ClipGrad{"clip_grad"};
inline constexpr GradFunction<2, 1> GeluGrad{"gelu_grad"};
inline constexpr GradFunction<2, 1> HardswishGrad{"hardswish_grad"};
inline constexpr GradFunction<2, 1> LeakyReluGrad{"leaky_relu_grad"};
inline constexpr GradFunction<2, 1> LogGrad{"log_grad"};
inline constexpr GradFunction<2, 1> CosGrad{"cos_grad"};
inline constexpr GradFunction<2, 1> ErfGrad{"erf_grad"};
inline constexpr GradFunction<2, 1> Log1pGrad{"log1p_grad"};
inline constexpr GradFunction<2, 1> MishGrad{"mish_grad"};
inline constexpr GradFunction<2, 1> SignGrad{"sign_grad"};
inline constexpr GradFunction<2, 1> SinGrad{"sin_grad"};
inline constexpr GradFunction<2, 1> SoftplusGrad{"softplus_grad"};
inline constexpr GradFunction<2, 1> SquareGrad{"square_grad"};
inline constexpr GradFunction<2, 1> ScalarPowGrad{"pow_grad"};

// (out, out_grad) to x_grad.
inline constexpr GradFunction<2, 1> ExpGrad{"exp_grad"};
inline constexpr GradFunction<2, 1> ReluGrad{"relu_grad"};
inline constexpr GradFunction<2, 1> RsqrtGrad{"rsqrt_grad"};
inline constexpr GradFunction<2, 1> SigmoidGrad{"sigmoid_grad"};
inline constexpr GradFunction<2, 1> SqrtGrad{"sqrt_grad"};
inline constexpr GradFunction<2, 1> TanhGrad{"tanh_grad"};
inline constexpr GradFunction<2, 1> Expm1Grad{"expm1_grad"};
inline constexpr GradFunction<2, 1> HardsigmoidGrad{"hardsigmoid_grad"};
inline constexpr GradFunction<2, 1> ReciprocalGrad{"reciprocal_grad"};
inline constexpr GradFunction<2, 1> Relu6Grad{"relu6_grad"};

// (x, out, out_grad) to x_grad.
inline constexpr GradFunction<3, 1> SiluGrad{"silu_grad"};
inline constexpr GradFunction<3, 1> EluGrad{"elu_grad"};

// out_grad to x_grad.
inline constexpr GradFunction<1, 1> ScaleGrad{"scale_grad"};
inline constexpr GradFunction<1, 1> CeilGrad{"ceil_grad"};
inline constexpr GradFunction<1, 1> FloorGrad{"floor_grad"};
inline constexpr GradFunction<1, 1> RoundGrad{"round_grad"};

// (y, grad_out, grad_x_grad, grad_y_grad) to grad_out_grad.
inline constexpr GradFunction<4, 1> AddDoubleGrad{"add_double_grad"};
inline constexpr GradFunction<4, 1> SubtractDoubleGrad{"subtract_double_grad"};

// (x, y, grad_out, grad_x_grad, grad_y_grad) to (x_grad, y_grad, grad_out_grad).
inline constexpr GradFunction<5, 3> MultiplyDoubleGrad{"multiply_double_grad"};

// (y, out, grad_out, grad_x, grad_x_grad, grad_y_grad) to (y_grad, out_grad, grad_out_grad).
inline constexpr GradFunction<6, 3> DivideDoubleGrad{"divide_double_grad"};

// NOLINTEND(readability-identifier-naming)

}  // namespace phi::inline v1
