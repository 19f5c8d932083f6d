#include "tests/support/elementwise_table.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Elementwise : public TargetTest {
 protected:
  static DType InputDType(const ElementwiseRow& row, std::size_t input, DType dtype) {
    return row.def().inputs[input].role == InputRole::kFixed ? DType::kBool : dtype;
  }

  Array Draw(const ElementwiseRow& row, DType dtype, const Dims& shape) {
    if (KindOf(dtype) == DTypeKind::kInteger) return RandomArray(random_, dtype, shape, -70, 70);
    return RandomArray(random_, dtype, shape, row.low, row.high);
  }

  // Runs the op into a poisoned output, and compares it with the reference.
  void Check(const ElementwiseRow& row, DType dtype, const std::vector<Tensor>& tensors,
             Layout layout = Layout::kRowMajor) {
    const std::vector<Input> inputs(tensors.begin(), tensors.end());
    const TensorMeta result = InferMeta(SignatureOf(row.op, inputs, row.attributes)).front();
    Buffer out(context_, device(), result.dtype, result.shape, layout);
    Call(context_, row.op, inputs, row.attributes, {&out.tensor()});
    std::vector<Array> arrays;
    arrays.reserve(tensors.size());
    for (const Tensor& tensor : tensors)
      arrays.push_back(BroadcastTo(Download(tensor), result.shape));
    EXPECT_TRUE(
        Near(out.Read(), row.Evaluate(arrays, dtype, result.dtype), row.ToleranceFor(result.dtype)))
        << ToString(SignatureOf(row.op, inputs, row.attributes, {&out.tensor()}));
  }

  Dims RandomShape() {
    Dims shape;
    const std::int64_t rank = Between(random_, 0, 4);
    for (int dim = 0; dim < rank; ++dim) shape.push_back(Between(random_, 1, rank <= 2 ? 70 : 9));
    return shape;
  }

  // Some dims become 1, and some leading ones go.
  Dims RandomBroadcastOf(const Dims& shape) {
    Dims smaller;
    for (auto dim = static_cast<int>(Between(random_, 0, shape.size()) / 2); dim < shape.size();
         ++dim)
      smaller.push_back(random_() % 3 == 0 ? 1 : shape[dim]);
    return smaller;
  }

  static const ElementwiseRow& Row(std::string_view op) {
    return *std::ranges::find(ElementwiseTable(), op, &ElementwiseRow::op);
  }
};

std::vector<Value> SpecialValues(DType dtype) {
  if (KindOf(dtype) == DTypeKind::kFloat)
    return {0,   -0.0, 1,   -1, 0.5, -3,       3,         1e-7, 1e-40,
            -20, 30,   -95, 88, 6e4, INFINITY, -INFINITY, NAN};
  const Real top = std::ldexp(Real{1}, 8 * SizeOf(dtype) - 1);
  return {0, 1, -1, 2, -2, 7, 8, 63, 64, top - 1, -top, top / 2 + 1};
}

TEST_P(Elementwise, PreluPlacesItsSlopesAndRoundKeepsDecimals) {
  const Tensor x = Upload(DType::kFloat32, {{1, 2, 2}, {-4, 4, -8, -2}});
  const Tensor alpha = Upload(DType::kFloat32, {{2}, {0.5, 0.25}}, Layout::kReversed);
  EXPECT_TRUE(Near(Download(Prelu(context_, x, alpha, "channel")), {x.shape(), {-2, 4, -2, -0.5}}));
  EXPECT_TRUE(
      Near(Download(Prelu(context_, x, alpha, "channel", "NLC")), {x.shape(), {-2, 4, -4, -0.5}}));
  const Tensor y = Upload(DType::kFloat64, {{3}, {0.125, 250, 1e308}});
  EXPECT_TRUE(Near(Download(Round(context_, y, 2)), {{3}, {0.12, 250, 1e308}}));
  EXPECT_TRUE(Near(Download(Round(context_, y, -2)), {{3}, {0, 200, 1e308}}));
}

TEST_P(Elementwise, EveryOpHasARow) {
  for (const std::string& name : GlobalRegistry().OpNames()) {
    const OpDef& op = GlobalRegistry().FindOp(name);
    if (op.elementwise && op.forward_op.empty() && name != "cast" && name != "prelu" &&
        !name.ends_with("_chain")) {
      EXPECT_GT(std::ranges::count(ElementwiseTable(), name, &ElementwiseRow::op), 0) << name;
    }
  }
}

TEST_P(Elementwise, MatchesTheReferenceInAnyLayout) {
  for (const ElementwiseRow& row : ElementwiseTable()) {
    for (const DType dtype : row.DTypes()) {
      for (int trial = 0; trial < 6; ++trial) {
        const Dims shape = trial == 0 ? Dims{3, 211} : RandomShape();
        const auto layout = [&] { return trial == 0 ? Layout::kRowMajor : RandomLayout(random_); };
        std::vector<Tensor> tensors;
        for (std::size_t i = 0; i < row.def().inputs.size(); ++i) {
          const DType own = InputDType(row, i, dtype);
          tensors.push_back(
              Upload(own, Draw(row, own, trial < 3 ? shape : RandomBroadcastOf(shape)), layout()));
        }
        Check(row, dtype, tensors, layout());
      }
    }
  }
}

TEST_P(Elementwise, HandlesEveryPairOfSpecialValues) {
  for (const ElementwiseRow& row : ElementwiseTable()) {
    for (const DType dtype : row.DTypes()) {
      if (KindOf(dtype) == DTypeKind::kComplex) continue;
      const std::vector<Value> values = SpecialValues(dtype);
      std::vector<Tensor> tensors;
      Dims shape = {std::ssize(values)};
      for (std::size_t i = 0; i < row.def().inputs.size(); ++i, shape.push_back(1))
        tensors.push_back(Upload(InputDType(row, i, dtype), {shape, values}));
      Check(row, dtype, tensors);
    }
  }
}

TEST_P(Elementwise, TranscendentalsHoldTheirBoundOverTheWholeRange) {
  Array sweep{{0}, {}};
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 65521, ++sweep.shape[0])
    sweep.values.emplace_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  const Tensor x = Upload(DType::kFloat32, sweep);
  for (const ElementwiseRow& row : ElementwiseTable()) {
    if (row.ulps > 0 && row.def().inputs.size() == 1) Check(row, DType::kFloat32, {x});
  }
}

TEST_P(Elementwise, BitsDoNotDependOnPositionOrLength) {
  for (const ElementwiseRow& row : ElementwiseTable()) {
    for (const DType dtype : row.DTypes()) {
      std::vector<Tensor> whole;
      for (std::size_t i = 0; i < row.def().inputs.size(); ++i) {
        const DType own = InputDType(row, i, dtype);
        whole.push_back(Upload(own, BroadcastTo(Draw(row, own, {}), {70})));
      }
      std::optional<Value> first;
      for (const std::int64_t length : {1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 64, 70}) {
        std::vector<Tensor> views = whole;
        for (Tensor& view : views) view = view.AsStrided({length}, {1});
        const Array out = Download(Call(
            context_, row.op, std::vector<Input>(views.begin(), views.end()), row.attributes)[0]);
        first = first.value_or(out.values[0]);
        ASSERT_TRUE(Near(out, FilledArray({length}, *first))) << row.op << " " << ToString(dtype);
      }
    }
  }
}

TEST_P(Elementwise, BroadcastsAtAnAxis) {
  for (const char* op : {"add", "multiply"}) {
    for (const DType dtype : kFloatDTypes) {
      const Array x = RandomArray(random_, dtype, {8, 10, 3, 3});
      for (const auto& [shape, axis] : {std::pair<Dims, int>{{10, 1, 1}, 1},
                                        {{10}, 1},
                                        {{8, 10, 3, 3}, -1},
                                        {{8, 10, 1, 1}, -1}}) {
        Array y = RandomArray(random_, dtype, shape);
        const Tensor out = BinaryFunction(op)(context_, Upload(dtype, x), Upload(dtype, y), axis);
        if (shape.size() == 1) y.shape = {10, 1, 1};
        EXPECT_TRUE(Near(Download(out),
                         Row(op).Evaluate({x, BroadcastTo(y, x.shape)}, dtype, dtype),
                         Row(op).ToleranceFor(dtype)));
      }
    }
  }
}

TEST_P(Elementwise, LargeTensorsSplitOverThreadsAndTiles) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16, DType::kInt64}) {
    for (const auto& [x, y] : {std::pair<Dims, Dims>{{517, 389}, {517, 389}},
                               {{3, 700, 7, 7}, {700, 1, 1}},
                               {{40001, 3}, {3}},
                               {{400, 1}, {1, 512}}}) {
      for (const Layout layout : {Layout::kRowMajor, Layout::kColumnMajor, Layout::kMisaligned})
        Check(Row("subtract"), dtype,
              {Upload(dtype, Draw(Row("subtract"), dtype, x)),
               Upload(dtype, Draw(Row("subtract"), dtype, y), layout)});
    }
  }
}

TEST_P(Elementwise, WritesRowsThatMakeNoWholeVectors) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8}) {
    for (const Dims& shape :
         {Dims{3, 26, 9, 11}, Dims{5, 70, 2, 2}, Dims{2, 20, 37, 3}, Dims{2, 12, 49, 49}}) {
      for (const Layout layout : kAllLayouts) {
        const auto input = [&](const Dims& sizes) {
          return Upload(dtype, Draw(Row("add"), dtype, sizes), RandomLayout(random_));
        };
        Check(Row("add"), dtype, {input(shape), input(Flip() ? shape : RandomBroadcastOf(shape))},
              layout);
      }
    }
  }
}

TEST_P(Elementwise, MixesEveryPairOfDTypes) {
  ContextOptions options = Options();
  options.promotion = PromotionPolicy::kFull;
  Context context(options);
  for (const DType left : kAllDTypes) {
    for (const DType right : kAllDTypes) {
      const DType result = PromoteTypes(left, right, PromotionPolicy::kFull);
      const Array x = RandomArray(random_, left, {5, 37}, 0, 9);
      const Array y = RandomArray(random_, right, {37}, 0, 9);
      const Tensor out = Add(context, Upload(left, x), Upload(right, y));
      ASSERT_EQ(out.dtype(), result);
      EXPECT_TRUE(Near(Download(out),
                       Row("add").Evaluate({x, BroadcastTo(y, x.shape)}, result, result),
                       Row("add").ToleranceFor(result)))
          << ToString(left) << " + " << ToString(right);
    }
  }
}

TEST_P(Elementwise, CastsBetweenEveryPairOfDTypes) {
  for (const DType from : kAllDTypes) {
    for (const DType to : kAllDTypes) {
      Array array = RandomArray(random_, from, {9, 21}, 0, 100);
      Buffer out(context_, device(), to, array.shape, RandomLayout(random_));
      Cast(context_, Upload(from, array, RandomLayout(random_)), to, &out.tensor());
      for (Value& value : array.values) value = Rounded(value, to);
      EXPECT_TRUE(Near(out.Read(), array)) << ToString(from) << " to " << ToString(to);
    }
  }
}

TEST_P(Elementwise, CastToAnIntegerSaturates) {
  const Tensor x = Upload(DType::kFloat32, {{6}, {NAN, INFINITY, -INFINITY, -1.9, 300, 3e9}});
  EXPECT_TRUE(Near(Download(Cast(context_, x, DType::kUInt8)), {{6}, {0, 255, 0, 0, 255, 255}}));
  EXPECT_TRUE(Near(Download(Cast(context_, x, DType::kInt32)),
                   {{6}, {0, INT32_MAX, INT32_MIN, -1, 300, INT32_MAX}}));
}

TEST_P(Elementwise, DividesTheLargestComplexNumbers) {
  const Tensor z = Upload(DType::kComplex64, FilledArray({1}, {3e38F, 3e38F}));
  EXPECT_TRUE(Near(Download(Divide(context_, z, z)), FilledArray({1}, 1)));
}

TEST_P(Elementwise, ComplexSigmoidKeepsItsDigitsNearAPole) {
  for (const Value z : {Value(0x1p-10F, 3.14F), Value(-0x1p-14F, -9.425F), Value(0, 3.1416F)}) {
    const Tensor x = Upload(DType::kComplex64, FilledArray({1}, z));
    const Value exact = Real{1} / (Real{1} + std::exp(-z));
    EXPECT_TRUE(Near(Download(Sigmoid(context_, x)), FilledArray({1}, exact),
                     {0, 1e-6 * static_cast<double>(std::abs(exact))}));
  }
}

TEST_P(Elementwise, RefusesAnIntegerThatTheDTypeCannotHold) {
  const Tensor x = Upload(DType::kUInt8, {{2}, {5, 128}});
  Tensor out = Upload(DType::kUInt8, {{2}, {7, 7}});
  for (const char* op : {"add", "minimum", "remainder", "floor_divide", "bitwise_and"}) {
    EXPECT_TRUE(Refuses(
        [&] {
          Call(context_, op, {x, 256}, {}, {&out});
        },
        {"'y' is 256", "uint8"}));
    EXPECT_TRUE(Refuses([&] { Call(context_, op, {-1, x}, {}, {&out}); }, {"'x' is -1", "uint8"}));
  }
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "scale", {x}, {{"bias", 300}}, {&out});
      },
      {"'bias' is 300"}));
  EXPECT_TRUE(Near(Download(out), {{2}, {7, 7}}));
  EXPECT_TRUE(Near(Download(Minimum(context_, x, 255)), {{2}, {5, 128}}));
  const Tensor wide = Upload(DType::kInt32, {{1}, {0}});
  EXPECT_TRUE(Refuses([&] { Add(context_, wide, std::int64_t{1} << 31); }, {"int32"}));
  EXPECT_TRUE(Near(Download(Add(context_, wide, INT32_MIN)), {{1}, {INT32_MIN}}));
}

TEST_P(Elementwise, ComparesWithAScalarAsTheTensorHoldsIt) {
  const auto holds = [&](const char* op, List<Input> inputs, bool expected) {
    return Near(Download(Call(context_, op, inputs)[0]), FilledArray({3}, expected ? 1 : 0));
  };
  for (const DType dtype : kFloatDTypes) {
    const Tensor tenth = Upload(dtype, FilledArray({3}, Rounded(0.1, dtype)));
    EXPECT_TRUE(holds("equal", {tenth, 0.1}, true));
    EXPECT_TRUE(holds("less_than", {tenth, 0.1}, false));
    EXPECT_TRUE(holds("less_equal", {0.1, tenth}, true));
    EXPECT_TRUE(holds("logical_and", {tenth, 1e-60}, true));
  }
  const Tensor bytes = Upload(DType::kUInt8, {{3}, {0, 5, 255}});
  EXPECT_TRUE(holds("less_than", {bytes, 256}, true));
  EXPECT_TRUE(holds("less_than", {-1, bytes}, true));
  EXPECT_TRUE(holds("greater_equal", {bytes, 261}, false));
  EXPECT_TRUE(holds("equal", {bytes, -1}, false));
  EXPECT_TRUE(holds("not_equal", {256, bytes}, true));
  EXPECT_TRUE(holds("logical_or", {bytes, 256}, true));
}

TEST_P(Elementwise, TakesAScalarOnEitherSideWithoutRoundingIt) {
  const Tensor x = Upload(DType::kFloat16, {{2}, {0.25, -0.5}});
  EXPECT_TRUE(Near(Download(Multiply(context_, x, 65536 * 1.5)), {{2}, {24576, -49152}}));
  EXPECT_TRUE(Near(Download(Subtract(context_, 2, x)), {{2}, {1.75, 2.5}}));
  const Tensor big = Upload(DType::kInt64, {{1}, {1}});
  EXPECT_TRUE(Near(Download(Add(context_, big, std::int64_t{1} << 60)), {{1}, {0x1p60L + 1}}));
  EXPECT_TRUE(Near(Download(Divide(context_, big, 4)), {{1}, {0.25}}));
}

TEST_P(Elementwise, DividesComplexNumbersWhoseSquaresUnderflow) {
  const Tensor out = Divide(context_, Upload(DType::kComplex64, {{1}, {{3e-30, 4e-30}}}),
                            Upload(DType::kComplex64, {{1}, {{0, 1e-30}}}));
  EXPECT_TRUE(Near(Download(out), {{1}, {{4, -3}}}, {1e-6}));
}

TEST_P(Elementwise, RunsInPlace) {
  for (const Layout layout : kAllLayouts) {
    const Array x = RandomArray(random_, DType::kFloat32, {3, 5, 77});
    const Array y = RandomArray(random_, DType::kFloat32, {5, 1});
    Buffer buffer(context_, device(), DType::kFloat32, x, layout);
    Add(context_, buffer.tensor(), Upload(DType::kFloat32, y), &buffer.tensor());
    EXPECT_TRUE(Near(buffer.Read(), Row("add").Evaluate({x, BroadcastTo(y, x.shape)},
                                                        DType::kFloat32, DType::kFloat32)));
  }
}

TEST_P(Elementwise, RefusesPartialOverlapsAndTakesDisjointSlices) {
  const Array values{{3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}};
  Tensor a = Upload(DType::kFloat32, values);
  EXPECT_TRUE(Refuses(
      [&] {
        Add(context_, a, a.AsStrided({3, 3}, {1, 3}), &a);
      },
      {"overlaps input 'y'"}));
  Tensor tail = a.AsStrided({8}, {1}, 1);
  EXPECT_TRUE(Refuses([&] { Subtract(context_, tail, a.AsStrided({8}, {1}), &tail); },
                      {"overlaps input 'y'"}));
  EXPECT_TRUE(Near(Download(a), values));
  Tensor column = a.AsStrided({3}, {3}, 2);
  Multiply(context_, a.AsStrided({3}, {3}), a.AsStrided({3}, {3}, 1), &column);
  EXPECT_TRUE(Near(Download(a), {{3, 3}, {1, 2, 2, 4, 5, 20, 7, 8, 56}}));
}

TEST_P(Elementwise, TakesEmptyTensorsAndZeroStrides) {
  const Tensor one = Upload(DType::kFloat32, {{1}, {3}});
  EXPECT_EQ(Add(context_, Upload(DType::kFloat32, {{3, 0}, {}}), one).shape(), (Dims{3, 0}));
  EXPECT_TRUE(
      Near(Download(Add(context_, one.AsStrided({4, 19}, {0, 0}), one)), FilledArray({4, 19}, 6)));
}

// These have vector forms that serve most lanes, and leave the rest to the scalar form.
TEST_P(Elementwise, HardQuotientsAnglesAndPowersAreRight) {
  constexpr std::int64_t kCount = 40000;
  Array x = RandomArray(random_, DType::kFloat32, {kCount});
  Array y = RandomArray(random_, DType::kFloat32, {kCount});
  Array exponents = y;
  for (std::int64_t i = 0; i < kCount; ++i) {
    const auto divisor =
        static_cast<float>(std::ldexp(y.values[i].real(), OneOf({0, 0, 0, -140, -30, 9, 100})));
    const auto multiple =
        static_cast<float>(Between(random_, -5, 5) * OneOf({1, 1, 999, 1 << 18, 1 << 21})) *
        divisor;
    y.values[i] = divisor;
    if (i % 2 == 0)
      x.values[i] = i % 3 == 0 ? multiple : std::nextafter(multiple, Flip() ? -INFINITY : INFINITY);
    exponents.values[i] = OneOf({-1.0, -0.5, 0.5, 1.0, 2.0, 3.0, 0.75});
  }
  const auto expect = [&](const char* op, const Array& second, double ulps, const auto& reference) {
    Array expected = x;
    for (std::int64_t i = 0; i < kCount; ++i)
      expected.values[i] =
          Rounded(reference(x.values[i].real(), second.values[i].real()), DType::kFloat32);
    const Tensor result =
        Call(context_, op, {Upload(DType::kFloat32, x), Upload(DType::kFloat32, second)})[0];
    EXPECT_TRUE(
        Near(Download(result), expected, {ulps * Epsilon(DType::kFloat32), ulps * 0x1p-149}))
        << op;
  };
  const auto remainder = [](Real a, Real b) {
    const Real rest = std::fmod(a, b);
    return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
  };
  expect("remainder", y, 0, remainder);
  expect("floor_divide", y, 2,
         [&](Real a, Real b) { return b == 0 ? a / b : std::round((a - remainder(a, b)) / b); });
  expect("atan2", y, 4, [](Real a, Real b) { return std::atan2(a, b); });
  expect("elementwise_pow", exponents, 4, [](Real a, Real b) { return std::pow(a, b); });
}

TEST_P(Elementwise, PowersAreRightFromUnderflowToOverflow) {
  constexpr std::int64_t kCount = 40000;
  const std::vector<Real> edges = {0.0,      -0.0,   1,        -1,        -3,
                                   0x1p-140, 0x1p40, INFINITY, -INFINITY, NAN};
  std::uniform_real_distribution<Real> fraction(-1, 1);
  Array x = FilledArray({kCount}, 0);
  Array y = x;
  Array expected = x;
  for (std::int64_t i = 0; i < kCount; ++i) {
    auto base = static_cast<float>(std::exp2(fraction(random_) * OneOf({1e-4, 0.6, 8.0, 140.0})));
    auto exponent = static_cast<float>(fraction(random_) * 160 / std::log2(base));
    if (Flip()) exponent = std::round(exponent);
    if (Flip()) base = -base;
    if (i % 7 == 0) base = static_cast<float>(edges[i / 7 % edges.size()]);
    if (i % 11 == 0)
      exponent = static_cast<float>(edges[Between(random_, 0, std::ssize(edges) - 1)]);
    x.values[i] = base;
    y.values[i] = exponent;
    expected.values[i] = Rounded(std::pow(Real{base}, Real{exponent}), DType::kFloat32);
  }
  const Array powers = Download(Call(context_, "elementwise_pow",
                                     {Upload(DType::kFloat32, x), Upload(DType::kFloat32, y)})[0]);
  EXPECT_TRUE(Near(powers, expected, {4 * Epsilon(DType::kFloat32), 4 * 0x1p-149}));
  EXPECT_TRUE(std::ranges::equal(powers.values, expected.values, [](Value a, Value b) {
    return std::isnan(b.real()) || std::signbit(a.real()) == std::signbit(b.real());
  }));
}

PHI_TEST_ON_ALL_TARGETS(Elementwise);

}  // namespace
}  // namespace phi::testing
