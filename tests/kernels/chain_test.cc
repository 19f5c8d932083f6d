// elementwise_chain, beside the ops that it calls.
#include "phi/infermeta/chain.h"

#include <set>

#include "phi/core/text.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Chains : public TargetTest {
 protected:
  struct Operand {
    std::string text;
    Tensor reference;
  };

  /// All but the two affine ones, which take bytes.
  static constexpr auto kFunctions = std::span(kChainFunctions).first<kChainFunctions.size() - 2>();

  // Calls the op on its own, with random attributes.
  Operand Apply(const ChainFunction& function, const std::vector<Operand>& operands) {
    std::string text = std::string(function.op) + "(";
    std::vector<Input> inputs;
    for (int i = 0; i < function.inputs; ++i) {
      text += (i > 0 ? "," : "") + operands[i].text;
      inputs.emplace_back(operands[i].reference);
    }
    std::vector<Attribute> attributes;
    double number = 0;
    for (const char* name : function.attributes) {
      if (name == nullptr) continue;
      attributes.push_back({name, number += OneOf({0.25, 0.5})});
      text += "," + std::to_string(number);
    }
    return {text + ")", Call(context_, function.op, inputs, attributes)[0]};
  }
};

TEST_P(Chains, GiveEachFunctionTheBitsOfItsOp) {
  const Tensor x = Upload(DType::kFloat32, RandomArray(random_, DType::kFloat32, {1000}, -8, 8));
  const Tensor y = Upload(DType::kFloat32, RandomArray(random_, DType::kFloat32, {1000}));
  for (const ChainFunction& function : kFunctions) {
    const Operand call = Apply(function, {{"x0", x}, {"x1", y}, {"x1", y}});
    EXPECT_TRUE(
        Near(Download(ElementwiseChain(context_, {x, y}, call.text)), Download(call.reference)))
        << call.text;
  }
}

TEST_P(Chains, MatchTheirOpsOnAnyLayoutsAndDtypes) {
  constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  for (int trial = 0; trial < Scaled(120) && !HasFailure(); ++trial) {
    const Dims shape = {Between(random_, 1, 3), Between(random_, 1, 20), Between(random_, 1, 9),
                        OneOf({1, 7, 8, 64})};
    const DType dtype = kDTypes[trial % 3];
    const bool is_plain = Flip();
    std::vector<Input> inputs;
    std::vector<Operand> operands;
    for (std::int64_t left = Between(random_, 1, kMaxChainInputs); left > 0; --left) {
      Dims own = shape;
      for (std::int64_t& size : own) size = !inputs.empty() && random_() % 4 == 0 ? 1 : size;
      const DType own_dtype = is_plain ? dtype : kDTypes[random_() % 3];
      const Array array = RandomArray(random_, own_dtype, own);
      operands.push_back({"x" + std::to_string(inputs.size()),
                          Upload(DType::kFloat32, BroadcastTo(array, shape))});
      inputs.emplace_back(
          Upload(own_dtype, array, is_plain ? Layout::kRowMajor : RandomLayout(random_)));
    }
    std::string expression;
    for (std::int64_t step = 0, steps = Between(random_, 1, kMaxChainSteps); step < steps; ++step) {
      const auto pick = [&] {
        return Flip() ? operands.back() : operands[random_() % operands.size()];
      };
      const Operand call =
          Apply(kFunctions[random_() % (Flip() ? 6 : kFunctions.size())], {pick(), pick(), pick()});
      expression += (step > 0 ? "; " : "") + call.text;
      operands.push_back({"t" + std::to_string(step), call.reference});
    }
    Buffer out(context_, device(), dtype, shape,
               is_plain ? Layout::kRowMajor : RandomLayout(random_));
    ElementwiseChain(context_, inputs, expression, &out.tensor());
    EXPECT_TRUE(Near(out.Read(), Download(Cast(context_, operands.back().reference, dtype))))
        << expression;
  }
}

// Each run of operands has its own exponents, so that some packs are moderate and some extreme.
TEST_P(Chains, RoundQuotientsAndRootsAtAnyMagnitude) {
  const auto draw = [&] {
    Array array = RandomArray(random_, DType::kFloat32, {Scaled(1 << 12), 64}, -2, 2);
    int exponent = 0;
    for (std::size_t i = 0; i < array.values.size(); ++i) {
      if (i % 64 == 0)
        exponent =
            static_cast<int>(Flip() ? Between(random_, -52, 52) : Between(random_, -152, 128));
      array.values[i] = std::ldexp(static_cast<float>(array.values[i].real()), exponent);
    }
    for (std::size_t i = 0; i < array.values.size(); i += 1000)
      array.values[i] = Flip() ? 0.0 : -0.0;
    std::ranges::rotate(array.values, array.values.begin() + 64 * Between(random_, 1, 9));
    return Upload(DType::kFloat32, array);
  };
  const Tensor x = draw();
  const Tensor y = draw();
  for (const ChainFunction& function : kFunctions) {
    if (!std::set<std::string_view>{"divide", "reciprocal", "sqrt", "rsqrt"}.contains(function.op))
      continue;
    const Operand call = Apply(function, {{"x0", x}, {"x1", y}});
    EXPECT_TRUE(
        Near(Download(ElementwiseChain(context_, {x, y}, call.text)), Download(call.reference)))
        << call.text;
  }
  // Its infinities show the signs of the zeros.
  EXPECT_TRUE(Near(Download(ElementwiseChain(context_, {x, y}, "reciprocal(divide(x0,x1))")),
                   Download(Call(context_, "reciprocal", {Divide(context_, x, y)})[0])));
}

// Large 16-bit tensors have a GPU kernel of their own. These end within a thread's last pack.
TEST_P(Chains, TakeLargeHalves) {
  if (!device().is_cuda()) GTEST_SKIP() << "The CPU has one kernel for all sizes";
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const auto draw = [&](const Dims& shape) {
      return Upload(dtype, RandomArray(random_, dtype, shape));
    };
    const Tensor x = Multiply(context_, draw({8195, 1}), draw({1, 1032}));
    const Tensor exact = Cast(context_, x, DType::kFloat32);
    for (const Dims& shape : {Dims{1032}, Dims{8195, 1}}) {
      const Tensor y = draw(shape);
      const char* const expression = "subtract(x1,x0);divide(x2,t0);maximum(t1,tanh(t0))";
      const Tensor expected = ElementwiseChain(context_, {exact, y, x}, expression);
      const Tensor differs = NotEqual(context_, ElementwiseChain(context_, {x, y, x}, expression),
                                      Cast(context_, expected, dtype));
      EXPECT_EQ(
          Download(Call(context_, "sum", {differs})[0]).values[0],
          Download(Call(context_, "sum", {Call(context_, "isnan", {expected})[0]})[0]).values[0]);
    }
  }
}

// Small integers, so that every product and every sum is exact.
TEST_P(Chains, SumTheirResultOverAnyAxes) {
  constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  for (int trial = 0; trial < Scaled(100) && !HasFailure(); ++trial) {
    const Dims shape = {OneOf({1, 3, 9}), OneOf({1, 5, 49, 130}), OneOf({1, 7, 24, 96, 272})};
    const Dims axes = OneOf<Dims>({{0, 1}, {0, 1}, {1}, {1}, {0}, {2}, {0, 2}, {0, 1, 2}});
    const bool is_plain = random_() % 4 != 0;
    const auto layout = [&] { return is_plain ? Layout::kRowMajor : RandomLayout(random_); };
    std::vector<Input> inputs;
    std::vector<Array> arrays;
    for (int i = 0; i < 3; ++i) {
      Dims own = shape;
      for (std::int64_t& size : own) size = i > 0 && random_() % 3 == 0 ? 1 : size;
      const Array array = RandomArray(random_, DType::kInt8, own, -4, 4);
      arrays.push_back(BroadcastTo(array, shape));
      inputs.emplace_back(
          Upload(kDTypes[(trial + (i == 2 ? trial / 3 % 2 : 0)) % 3], array, layout()));
    }
    Dims kept = shape;
    for (const std::int64_t axis : axes) kept[static_cast<int>(axis)] = 1;
    Array terms = arrays[0];
    Array sums = FilledArray(kept, 0);
    for (std::int64_t i = 0; i < std::ssize(terms.values); ++i) {
      terms.values[i] = arrays[0].values[i] * arrays[1].values[i] + arrays[2].values[i];
      const std::int64_t row = i / shape[2];
      sums.values[(row / shape[1] % kept[0] * kept[1] + row % kept[1]) * kept[2] + i % kept[2]] +=
          terms.values[i];
    }
    Buffer out(context_, device(), kDTypes[trial % 3], shape, layout());
    Buffer sum(context_, device(), DType::kFloat32, kept, layout());
    const bool keeps_terms = Flip();
    SummedChain(context_, inputs, "add(multiply(x0,x1),x2)", axes,
                keeps_terms ? &out.tensor() : nullptr, &sum.tensor());
    EXPECT_TRUE(Near(sum.Read(), sums)) << StrCat(shape, axes);
    if (keeps_terms) {
      EXPECT_TRUE(Near(out.Read(), terms)) << StrCat(shape, axes);
    }
  }
}

TEST_P(Chains, RunInPlaceWithHostScalars) {
  Tensor x = Upload(DType::kFloat32, FilledArray({70000}, 3));
  ElementwiseChain(context_, {x, 2}, "subtract(multiply(add(x0, x1), x0), 1e1)", &x);
  EXPECT_TRUE(Near(Download(x), FilledArray({70000}, 5)));
}

TEST_P(Chains, TakeAndGiveBytes) {
  const Array a = RandomArray(random_, DType::kUInt8, {37, 300}, 0, 255);
  const Array b = RandomArray(random_, DType::kInt8, {300}, -128, 127);
  Array sum = a;
  for (std::size_t i = 0; i < sum.values.size(); ++i) {
    const Real real = (a.values[i].real() - 131) / 2 + (b.values[i % 300].real() + 5) / 4;
    sum.values[i] = std::clamp<Real>(std::nearbyint(real * 2) - 7, -128, 127);
  }
  ExpectFromEveryKernel("quantized_chain", {Upload(DType::kUInt8, a), Upload(DType::kInt8, b)},
                        {{"expression",
                          "add(dequantize_affine(x0,0.5,131),dequantize_affine(x1,0.25,-5));"
                          "quantize_affine(t0,0.5,-7)"},
                         {"dtype", DType::kInt8}},
                        {ExpectedOutput{DType::kInt8, sum}});
}

TEST_P(Chains, AddOrMultiplyEveryPairOfBytes) {
  for (const auto& [dtype, least] : {std::pair(DType::kUInt8, 0), {DType::kInt8, -128}}) {
    Array column = FilledArray({256, 1}, 0);
    for (int i = 0; i < 256; ++i) column.values[i] = least + i;
    Array row = column;
    row.shape = {256};
    for (const bool multiplies : {false, true}) {
      Array result = FilledArray({256, 256}, 0);
      for (int i = 0; i < 256 * 256; ++i) {
        const Real a = (column.values[i / 256].real() - 100) / 2;
        const Real b = (row.values[i % 256].real() - 3) / 8;
        result.values[i] = std::clamp<Real>(std::nearbyint((multiplies ? a * b : a + b) * 2) + 9,
                                            least, least + 255);
      }
      const std::string expression =
          StrCat("dequantize_affine(x0,0.5,100);dequantize_affine(x1,0.125,3);quantize_affine(",
                 multiplies ? "multiply(t1,t0)" : "add(t0,t1)", ",0.5,9)");
      ExpectFromEveryKernel("quantized_chain", {Upload(dtype, column), Upload(dtype, row)},
                            {{"expression", expression}, {"dtype", dtype}},
                            {ExpectedOutput{dtype, result}});
    }
  }
}

TEST_P(Chains, MapEveryByte) {
  Array x = FilledArray({3 * 256 + 5}, 0);
  Array y = x;
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    const int q = static_cast<int>(i * 7 % 256) - 128;
    x.values[i] = q;
    y.values[i] = std::min(std::abs(q + 20) * 2 + 1, 255);
  }
  ExpectFromEveryKernel("quantized_chain", {Upload(DType::kInt8, x)},
                        {{"expression", "quantize_affine(abs(dequantize_affine(x0,1,-20)),0.5,1)"},
                         {"dtype", DType::kUInt8}},
                        {ExpectedOutput{DType::kUInt8, y}});
}

PHI_TEST_ON_ALL_TARGETS(Chains);

TEST(ChainExpressions, KeepBytesAtTheirEnds) {
  const auto parse = [](const char* expression, DType dtype) {
    return [=] {
      InferMeta({"quantized_chain",
                 {{DType::kUInt8, {2}}},
                 {{"expression", expression}, {"dtype", dtype}}});
    };
  };
  EXPECT_TRUE(Refuses(parse("exp(x0)", DType::kFloat32), {"x0 holds bytes"}));
  EXPECT_TRUE(Refuses(parse("dequantize_affine(x0,1,0)", DType::kInt8), {"must be the last call"}));
}

TEST(ChainExpressions, AreRefusedWithTheirFault) {
  const auto parse = [](const std::string& expression, std::size_t inputs = 2) {
    return [=] {
      InferMeta(
          {"elementwise_chain", std::vector<TensorMeta>(inputs), {{"expression", expression}}});
    };
  };
  EXPECT_TRUE(Refuses(parse(""), {"needs a call"}));
  EXPECT_TRUE(Refuses(parse("rellu(x0)"), {"did you mean 'relu'"}));
  EXPECT_TRUE(Refuses(parse("add(x0)"), {"2 arguments of add"}));
  EXPECT_TRUE(Refuses(parse("add(x0,x2)"), {"reads x2, but there are 2 inputs"}));
  EXPECT_TRUE(Refuses(parse("add(x0,t0)"), {"t0 before it is set"}));
  EXPECT_TRUE(Refuses(parse("add(x0,y)"), {"where it has 'y'"}));
  EXPECT_TRUE(Refuses(parse("exp(x0))"), {"';' or the end"}));
  EXPECT_TRUE(Refuses(parse("exp(x0)", 7), {"at most 6 inputs"}));
  std::string nested;
  for (int i = 0; i < 100000; ++i) nested += "exp(";
  EXPECT_TRUE(Refuses(parse(nested), {"at most 16 calls"}));
}

}  // namespace
}  // namespace phi::testing
