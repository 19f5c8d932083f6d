// Typed functions. Each has two forms: one returns a new tensor, and one writes to `out` as Call
// does.
#pragma once

#include <string_view>

#include "phi/api/call.h"

namespace phi::inline v1 {

/// An op on two tensors, or on a tensor and a host scalar. `axis` is the dim at which the operand
/// of lower rank starts; -1 aligns the two from the right.
class BinaryFunction {
 public:
  constexpr explicit BinaryFunction(std::string_view op) : op_(op) {}

  void operator()(Context& context, const Input& x, const Input& y, Tensor* out) const {
    Call(context, op_, {x, y}, {}, {out});
  }
  void operator()(Context& context, const Input& x, const Input& y, int axis, Tensor* out) const {
    if (axis == -1) return (*this)(context, x, y, out);
    Call(context, op_, {x, y}, {{"axis", axis}}, {out});
  }
  Tensor operator()(Context& context, const Input& x, const Input& y, int axis = -1) const {
    Tensor out;
    (*this)(context, x, y, axis, &out);
    return out;
  }

 private:
  std::string_view op_;
};

class UnaryFunction {
 public:
  constexpr explicit UnaryFunction(std::string_view op) : op_(op) {}

  void operator()(Context& context, const Tensor& x, Tensor* out) const {
    Call(context, op_, {x}, {}, {out});
  }
  Tensor operator()(Context& context, const Tensor& x) const {
    Tensor out;
    (*this)(context, x, &out);
    return out;
  }

 private:
  std::string_view op_;
};

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.
inline constexpr BinaryFunction Add{"add"};
inline constexpr BinaryFunction Subtract{"subtract"};
inline constexpr BinaryFunction Multiply{"multiply"};
inline constexpr BinaryFunction Divide{"divide"};
inline constexpr BinaryFunction FloorDivide{"floor_divide"};
inline constexpr BinaryFunction Remainder{"remainder"};
inline constexpr BinaryFunction Pow{"elementwise_pow"};
inline constexpr BinaryFunction Maximum{"maximum"};
inline constexpr BinaryFunction Minimum{"minimum"};
inline constexpr BinaryFunction Fmax{"fmax"};
inline constexpr BinaryFunction Fmin{"fmin"};
inline constexpr BinaryFunction Heaviside{"heaviside"};
inline constexpr BinaryFunction Atan2{"atan2"};
inline constexpr BinaryFunction Equal{"equal"};
inline constexpr BinaryFunction NotEqual{"not_equal"};
inline constexpr BinaryFunction LessThan{"less_than"};
inline constexpr BinaryFunction LessEqual{"less_equal"};
inline constexpr BinaryFunction GreaterThan{"greater_than"};
inline constexpr BinaryFunction GreaterEqual{"greater_equal"};
inline constexpr BinaryFunction LogicalAnd{"logical_and"};
inline constexpr BinaryFunction LogicalOr{"logical_or"};
inline constexpr BinaryFunction LogicalXor{"logical_xor"};
inline constexpr BinaryFunction BitwiseAnd{"bitwise_and"};
inline constexpr BinaryFunction BitwiseOr{"bitwise_or"};
inline constexpr BinaryFunction BitwiseXor{"bitwise_xor"};
inline constexpr BinaryFunction BitwiseLeftShift{"bitwise_left_shift"};
inline constexpr BinaryFunction BitwiseRightShift{"bitwise_right_shift"};

inline constexpr UnaryFunction LogicalNot{"logical_not"};
inline constexpr UnaryFunction BitwiseNot{"bitwise_not"};
inline constexpr UnaryFunction Abs{"abs"};
inline constexpr UnaryFunction Exp{"exp"};
inline constexpr UnaryFunction Log{"log"};
inline constexpr UnaryFunction Sqrt{"sqrt"};
inline constexpr UnaryFunction Rsqrt{"rsqrt"};
inline constexpr UnaryFunction Relu{"relu"};
inline constexpr UnaryFunction Sigmoid{"sigmoid"};
inline constexpr UnaryFunction Tanh{"tanh"};
inline constexpr UnaryFunction Silu{"silu"};
inline constexpr UnaryFunction Hardswish{"hardswish"};
inline constexpr UnaryFunction Mish{"mish"};
inline constexpr UnaryFunction Relu6{"relu6"};
inline constexpr UnaryFunction Floor{"floor"};
inline constexpr UnaryFunction Ceil{"ceil"};
inline constexpr UnaryFunction Sign{"sign"};
inline constexpr UnaryFunction Square{"square"};
inline constexpr UnaryFunction Reciprocal{"reciprocal"};
inline constexpr UnaryFunction Log1p{"log1p"};
inline constexpr UnaryFunction Expm1{"expm1"};
inline constexpr UnaryFunction Erf{"erf"};
inline constexpr UnaryFunction Sin{"sin"};
inline constexpr UnaryFunction Cos{"cos"};
inline constexpr UnaryFunction Isnan{"isnan"};
inline constexpr UnaryFunction Isinf{"isinf"};
inline constexpr UnaryFunction Isfinite{"isfinite"};
// NOLINTEND(readability-identifier-naming)

PHI_API void Where(Context& context, const Tensor& condition, const Input& x, const Input& y,
                   Tensor* out);
PHI_API Tensor Where(Context& context, const Tensor& condition, const Input& x, const Input& y);

/// With the same dtype, a copy: `out` may have any strides.
PHI_API void Cast(Context& context, const Tensor& x, DType dtype, Tensor* out);
PHI_API Tensor Cast(Context& context, const Tensor& x, DType dtype);
/// Many tensors of one dtype, which on a GPU take one launch together.
PHI_API std::vector<Tensor> CastEach(Context& context, List<Tensor> x, DType dtype);

/// x * scale + bias.
PHI_API void Scale(Context& context, const Tensor& x, Scalar scale, Scalar bias, Tensor* out);
PHI_API Tensor Scale(Context& context, const Tensor& x, Scalar scale, Scalar bias);

PHI_API void Clip(Context& context, const Tensor& x, Scalar min, Scalar max, Tensor* out);
PHI_API Tensor Clip(Context& context, const Tensor& x, Scalar min, Scalar max);

PHI_API void LeakyRelu(Context& context, const Tensor& x, double negative_slope, Tensor* out);
PHI_API Tensor LeakyRelu(Context& context, const Tensor& x, double negative_slope);

/// `approximate` picks the form with tanh over the one with erf.
PHI_API void Gelu(Context& context, const Tensor& x, bool approximate, Tensor* out);
PHI_API Tensor Gelu(Context& context, const Tensor& x, bool approximate = false);
/// Without it, `out` would be taken for `approximate`.
inline void Gelu(Context& context, const Tensor& x, Tensor* out) { Gelu(context, x, false, out); }

PHI_API void Round(Context& context, const Tensor& x, int decimals, Tensor* out);
PHI_API Tensor Round(Context& context, const Tensor& x, int decimals = 0);

/// The op `pow`, whose exponent is an attribute.
PHI_API void ScalarPow(Context& context, const Tensor& x, double y, Tensor* out);
PHI_API Tensor ScalarPow(Context& context, const Tensor& x, double y);

PHI_API void Elu(Context& context, const Tensor& x, double alpha, Tensor* out);
PHI_API Tensor Elu(Context& context, const Tensor& x, double alpha = 1);

PHI_API void Softplus(Context& context, const Tensor& x, double beta, double threshold,
                      Tensor* out);
PHI_API Tensor Softplus(Context& context, const Tensor& x, double beta = 1, double threshold = 20);

PHI_API void Hardsigmoid(Context& context, const Tensor& x, double slope, double offset,
                         Tensor* out);
PHI_API Tensor Hardsigmoid(Context& context, const Tensor& x, double slope = 0.2,
                           double offset = 0.5);

/// `mode` is "all", "channel" or "element": what alpha has one element for.
PHI_API void Prelu(Context& context, const Tensor& x, const Tensor& alpha, std::string_view mode,
                   std::string_view data_format, Tensor* out);
PHI_API Tensor Prelu(Context& context, const Tensor& x, const Tensor& alpha,
                     std::string_view mode = "all", std::string_view data_format = "NCHW");

/// An `expression` such as "relu(add(x0,x1))", in one pass over memory. The result has the inputs'
/// promoted dtype, or that of a defined `out`.
PHI_API void ElementwiseChain(Context& context, List<Input> x, std::string_view expression,
                              Tensor* out);
PHI_API Tensor ElementwiseChain(Context& context, List<Input> x, std::string_view expression);
/// The same, and the result's sum over `axes`, which keep a size of 1. Either may be null.
PHI_API void SummedChain(Context& context, List<Input> x, std::string_view expression,
                         const Dims& axes, Tensor* out, Tensor* sum);
/// The same as ElementwiseChain, but it may dequantize its inputs and quantize its result.
PHI_API Tensor QuantizedChain(Context& context, List<Input> x, std::string_view expression,
                              DType dtype);

}  // namespace phi::inline v1
