// Every op has a typed function, which reaches it with valid arguments.
#include <set>

#include "tests/support/buffer.h"

namespace phi::testing {
namespace {

class TypedFunctions : public ::testing::Test {
 protected:
  Tensor Ones(const Dims& shape, DType dtype = DType::kFloat32) {
    return Upload(context_, {}, dtype, FilledArray(shape, 1));
  }

  void CallElementwiseOps() {
    const Tensor x = Ones({2, 2});
    const Tensor n = Ones({2, 2}, DType::kInt32);
    for (const BinaryFunction& function :
         {Add,          Subtract,   Multiply,  Divide,    FloorDivide, Remainder,
          Pow,          Maximum,    Minimum,   Fmax,      Fmin,        Heaviside,
          Atan2,        Equal,      NotEqual,  LessThan,  LessEqual,   GreaterThan,
          GreaterEqual, LogicalAnd, LogicalOr, LogicalXor})
      function(context_, x, x);
    for (const BinaryFunction& function :
         {BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseLeftShift, BitwiseRightShift})
      function(context_, n, n);
    for (const UnaryFunction& function :
         {LogicalNot, Abs, Exp, Log, Sqrt, Rsqrt, Relu, Sigmoid, Tanh, Silu, Hardswish})
      function(context_, x);
    BitwiseNot(context_, n);
    Where(context_, Ones({2, 2}, DType::kBool), x, x);
    Cast(context_, x, DType::kInt8);
    Scale(context_, x, 2, 1);
    Clip(context_, x, 0, 1);
    LeakyRelu(context_, x, 0.5);
    Gelu(context_, x);
  }

  void CallElementwiseGradients() {
    const Tensor x = Ones({2, 2});
    Tensor a;
    Tensor b;
    Tensor c;
    for (const auto& function :
         {AddGrad, SubtractGrad, MultiplyGrad, RemainderGrad, PowGrad, MaximumGrad, MinimumGrad,
          FmaxGrad, FminGrad, HeavisideGrad, Atan2Grad})
      function(context_, x, x, x, &a, &b);
    for (const auto& function :
         {AbsGrad, CastGrad, ClipGrad, GeluGrad, HardswishGrad, LeakyReluGrad, LogGrad, ExpGrad,
          ReluGrad, RsqrtGrad, SigmoidGrad, SqrtGrad, TanhGrad})
      function(context_, x, x, &a);
    DivideGrad(context_, x, x, x, x, &a, &b);
    WhereGrad(context_, Ones({2, 2}, DType::kBool), x, x, x, &a, &b);
    SiluGrad(context_, x, x, x, &a);
    ScaleGrad(context_, x, &a, {{"scale", 3}});
    EXPECT_EQ(a.data<float>()[0], 3);
    AddDoubleGrad(context_, x, x, x, x, &a);
    SubtractDoubleGrad(context_, x, x, x, x, &a);
    MultiplyDoubleGrad(context_, x, x, x, x, x, &a, &b, &c);
    DivideDoubleGrad(context_, x, x, x, x, x, x, &a, &b, &c);
  }

  void CallConvolutions() {
    for (const auto& [function, rank] : {std::pair{Conv1d, 3},
                                         {Conv2d, 4},
                                         {Conv3d, 5},
                                         {DepthwiseConv2d, 4},
                                         {Conv1dTranspose, 3},
                                         {Conv2dTranspose, 4},
                                         {Conv3dTranspose, 5},
                                         {DepthwiseConv2dTranspose, 4}}) {
      const Tensor x = Ones(Dims::Filled(rank, 1));
      Tensor a;
      Tensor b;
      Tensor c;
      function(context_, x, x);
      function.Fused(context_, x, x, {});
      function.Grad(context_, x, x, x, {}, &a, &b);
      function.DoubleGrad(context_, x, x, x, x, x, {}, &a, &b, &c);
      EXPECT_EQ(c.data<float>()[0], 2);
    }
  }

  void CallTheRest() {
    const Tensor x = Ones({2, 2});
    const Tensor scale = Ones({});
    const Tensor image = Ones({1, 1, 1, 1}, DType::kInt8);
    Tensor a;
    EXPECT_EQ(FusedMatmul(context_, x, x, {.bias = Ones({2}), .residual = x}).data<float>()[0], 4);
    MatmulGrad(context_, x, x, x, {}, &a, nullptr);
    Softmax(context_, x);
    FusedBiasResidualLayerNorm(context_, x);
    AbsMax(context_, x);
    DequantizeLinear(context_, QuantizeLinear(context_, x, scale), scale);
    QuantizedMatmul(context_, image, image, {scale, scale});
    QuantizedConv2d(context_, image, image, {scale, scale});
  }

  std::set<std::string> called_;
  Context context_{{.trace = [this](const TraceEvent& event) {
    called_.emplace(event.problem.substr(0, event.problem.find(' ')));
  }}};
};

TEST_F(TypedFunctions, CoverEveryOp) {
  CallElementwiseOps();
  CallElementwiseGradients();
  CallConvolutions();
  CallTheRest();
  for (const std::string& op : GlobalRegistry().OpNames()) EXPECT_TRUE(called_.contains(op)) << op;
}

TEST(EveryOp, HasASummaryAndASample) {
  for (const std::string& name : GlobalRegistry().OpNames()) {
    EXPECT_TRUE(GlobalRegistry().FindOp(name).summary.ends_with('.')) << name;
    EXPECT_FALSE(GlobalRegistry().FindOp(name).samples.empty()) << name;
  }
}

}  // namespace
}  // namespace phi::testing
