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
         {LogicalNot, Abs,       Exp,  Log,   Sqrt,  Rsqrt, Relu,  Sigmoid, Tanh,
          Silu,       Hardswish, Mish, Relu6, Floor, Ceil,  Sign,  Square,  Reciprocal,
          Log1p,      Expm1,     Erf,  Sin,   Cos,   Isnan, Isinf, Isfinite})
      function(context_, x);
    BitwiseNot(context_, n);
    Where(context_, Ones({2, 2}, DType::kBool), x, x);
    Cast(context_, x, DType::kInt8);
    Scale(context_, x, 2, 1);
    Clip(context_, x, 0, 1);
    LeakyRelu(context_, x, 0.5);
    Gelu(context_, x);
    Round(context_, x);
    ScalarPow(context_, x, 2);
    Elu(context_, x);
    Softplus(context_, x);
    Hardsigmoid(context_, x);
    Prelu(context_, x, Ones({2}), "channel");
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
         {AbsGrad,        CastGrad,     ClipGrad,   GeluGrad,      HardswishGrad, LeakyReluGrad,
          LogGrad,        ExpGrad,      ReluGrad,   RsqrtGrad,     SigmoidGrad,   SqrtGrad,
          TanhGrad,       CosGrad,      ErfGrad,    Log1pGrad,     MishGrad,      SignGrad,
          SinGrad,        SoftplusGrad, SquareGrad, ScalarPowGrad, Expm1Grad,     HardsigmoidGrad,
          ReciprocalGrad, Relu6Grad})
      function(context_, x, x, &a);
    DivideGrad(context_, x, x, x, x, &a, &b);
    WhereGrad(context_, Ones({2, 2}, DType::kBool), x, x, x, &a, &b);
    SiluGrad(context_, x, x, x, &a);
    EluGrad(context_, x, x, x, &a);
    PreluGrad(context_, x, Ones({1}), x, &a, nullptr);
    for (const auto& function : {CeilGrad, FloorGrad, RoundGrad}) function(context_, x, &a);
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

  void CallImageOps() {
    for (const int rank : {3, 4, 5}) {
      const Tensor x = Ones(Dims::Filled(rank, 1));
      Tensor a;
      Tensor mask;
      AveragePool.Grad(context_, x, MaxPool(context_, x, {{1}}), {{1}}, &a);
      MaxPoolWithIndex(context_, x, {{1}}, &a, &mask);
      MaxPoolWithIndexGrad(context_, x, mask, x, {{1}}, &a);
      SqueezeExcite(context_, x, Ones({2, 1}), Ones({1, 2}), {.gate = "hardsigmoid"}, &a);
      EXPECT_FLOAT_EQ(a.data<float>()[0], 0.9F);
      const InterpFunction linear =
          std::array{LinearInterp, BilinearInterp, TrilinearInterp}[rank - 3];
      for (const InterpFunction& function : {linear, rank == 4 ? BicubicInterp : NearestInterp})
        function.Grad(context_, x, function(context_, x, {.scale = {2}}), {.scale = {2}}, &a);
      EXPECT_EQ(a.data<float>()[0], 1 << (rank - 2));
      Pad3dGrad(context_, x, Pad3d(context_, x, {{1}}), {{1}}, &a);
      if (rank != 4) continue;
      for (const ShuffleFunction& function : {PixelShuffle, PixelUnshuffle})
        function.Grad(context_, function(context_, x, {}), {}, &a);
    }
  }

  void CallNorms() {
    const Tensor x = Ones({2, 2});
    const auto both_ways = [&]<class Options>(Tensor (*forward)(Context&, const Tensor&,
                                                                const Options&, SavedStatistics*),
                                              auto backward, const Options& options) {
      SavedStatistics saved;
      Tensor x_grad;
      const Tensor out = forward(context_, x, options, &saved);
      backward(context_, x, saved, out, options, NormGradients{&x_grad});
    };
    both_ways(BatchNorm, BatchNormGrad, BatchNormOptions{});
    both_ways(BatchNorm, BatchNormGrad, BatchNormOptions{.activation = Activation::kRelu});
    both_ways(BatchNorm, BatchNormGrad, BatchNormOptions{.residual = x});
    both_ways(GroupNorm, GroupNormGrad, GroupNormOptions{});
    both_ways(GroupNorm, GroupNormGrad, GroupNormOptions{.residual = x});
    both_ways(InstanceNorm, InstanceNormGrad, InstanceNormOptions{});
    both_ways(LayerNorm, LayerNormGrad, RowNormOptions{});
    both_ways(RmsNorm, RmsNormGrad, RowNormOptions{});
    Tensor a;
    Tensor loss;
    SoftmaxGrad(context_, Softmax(context_, x), x, -1, &a);
    LogSoftmaxGrad(context_, LogSoftmax(context_, x), x, -1, &a);
    CrossEntropyWithSoftmax(context_, x, x, {.soft_label = true}, &a, &loss);
    CrossEntropyWithSoftmaxGrad(context_, x, x, loss, {.soft_label = true}, &a);
  }

  void CallReductionsAndCopies() {
    const Tensor x = Ones({2, 2});
    Tensor a;
    Tensor b;
    for (const ReduceFunction& function : {Sum, Mean, Max, Min, Amax, Amin}) {
      const Tensor out = function(context_, x);
      function.Grad(context_, x, out, out, {}, &a);
    }
    Argmax(context_, x);
    Argmin(context_, x);
    PadGrad(context_, x, Pad(context_, x, {1}), {1}, &a);
    Tensor whole = Concat(context_, {x, x}, 0);
    ConcatGrad(context_, {x, x, whole}, 0, {&a, &b});
    Split(context_, whole, {2, -1}, 0, {&a, &b});
    SplitWithNum(context_, whole, 0, {&a, &b});
    SplitGrad(context_, {a, b}, 0, &whole);
    SplitWithNumGrad(context_, {a, b}, 0, &whole);
  }

  void CallTheRest() {
    const Tensor x = Ones({2, 2});
    const Tensor scale = Ones({});
    const Tensor image = Ones({1, 1, 1, 1}, DType::kInt8);
    Tensor a;
    EXPECT_EQ(FusedMatmul(context_, x, x, {.bias = Ones({2}), .residual = x}).data<float>()[0], 4);
    MatmulGrad(context_, x, x, x, {}, &a, nullptr);
    EXPECT_EQ(Attention(context_, x, x, x).data<float>()[0], 1);
    FusedBiasResidualLayerNorm(context_, x);
    SavedStatistics saved;
    Tensor halves, stream_grad;
    MixedLayerNorm(context_, x, {}, DType::kFloat16, {}, &halves, nullptr, &saved);
    MixedLayerNormGrad(context_, x, saved, halves, x, {}, {&stream_grad});
    EXPECT_EQ(ElementwiseChain(context_, {x, 2}, "square(add(x0, x1))").data<float>()[0], 9);
    AbsMax(context_, x);
    Tensor rows, row_scales;
    QuantizeRows(context_, x, &rows, &row_scales);
    DequantizeLinear(context_, QuantizeLinear(context_, x, scale), scale);
    QuantizedMatmul(context_, image, image, {scale, scale});
    QuantizedConv2d(context_, image, image, {scale, scale});
    DequantizeAffine(context_, QuantizeAffine(context_, x, {scale}), {scale});
    QLinearMatmul(context_, image, image, {{scale}, {scale}});
    for (const Tensor& each : {image, image.AsStrided({1, 1, 1}, {0, 0, 0})})
      QLinearConv(context_, each, each, {.out_dtype = DType::kInt32});
    QuantizedChain(context_, {image}, "dequantize_affine(x0,1,0)", DType::kFloat32);
    Tensor sum;
    SummedChain(context_, {x}, "relu(x0)", {}, nullptr, &sum);
    CastEach(context_, {x, x}, DType::kFloat16);
    FoldBatchNorms(context_, std::vector(5, x.AsStrided({1}, {1})), DType::kFloat16);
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
  CallImageOps();
  CallNorms();
  CallReductionsAndCopies();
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
