#include "tests/support/elementwise_table.h"
#include "tests/support/finite_differences.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

using Arrays = std::map<std::string, Array>;

class ElementwiseGrad : public TargetTest {
 protected:
  // Calls an op with the arrays of its inputs' names, and gives its outputs by name.
  Arrays Run(const std::string& op, DType dtype, const Arrays& arrays,
             List<Attribute> attributes = {}, bool vary_layouts = false) {
    const OpDef& def = GlobalRegistry().FindOp(op);
    std::vector<Tensor> tensors;
    for (const InputDef& input : def.inputs) {
      const DType own = input.name == "condition" ? DType::kBool : dtype;
      const Layout layout = vary_layouts ? RandomLayout(random_) : Layout::kRowMajor;
      tensors.push_back(arrays.contains(input.name) ? Upload(own, arrays.at(input.name), layout)
                                                    : Tensor());
    }
    const std::vector<Tensor> outputs =
        Call(context_, op, std::vector<Input>(tensors.begin(), tensors.end()), attributes);
    Arrays results;
    for (std::size_t i = 0; i < outputs.size(); ++i)
      results[def.outputs[i].name] = Download(outputs[i]);
    return results;
  }

  Arrays Draw(const ElementwiseRow& row, DType dtype, const Dims& x, const Dims& y) {
    Arrays arrays = {{"x", RandomArray(random_, dtype, x, row.low, row.high)},
                     {"y", RandomArray(random_, dtype, y, row.low, row.high)},
                     {"condition", RandomArray(random_, DType::kBool, x)}};
    arrays["out"] = Run(row.op, dtype, arrays, row.attributes)["out"];
    arrays["out_grad"] =
        RandomArray(random_, row.op == "abs" ? RealDType(dtype) : dtype, arrays["out"].shape);
    return arrays;
  }

  static bool HasGrad(const ElementwiseRow& row, DType dtype) {
    const std::string name = row.op + "_grad";
    return std::ranges::count(GlobalRegistry().OpNames(), name) > 0 &&
           std::ranges::count(GlobalRegistry().Candidates(name), dtype,
                              &RegisteredCandidate::dtype) > 0;
  }
};

TEST_P(ElementwiseGrad, MatchesFiniteDifferences) {
  for (const ElementwiseRow& row : ElementwiseTable()) {
    for (const DType dtype : {DType::kFloat64, DType::kComplex128}) {
      if (!HasGrad(row, dtype)) continue;
      Arrays arrays = Draw(row, dtype, {3, 1, 4}, {2, 4});
      const auto loss = [&] {
        return Dot(arrays["out_grad"], Run(row.op, dtype, arrays, row.attributes)["out"]);
      };
      for (const auto& [name, gradient] : Run(row.op + "_grad", dtype, arrays, row.attributes)) {
        EXPECT_TRUE(
            Near(gradient,
                 FiniteDifferences(arrays[name.substr(0, 1)], dtype == DType::kComplex128, loss),
                 {1e-6, 1e-6}))
            << row.op << " " << name << " " << ToString(dtype);
      }
    }
  }
}

TEST_P(ElementwiseGrad, NarrowDTypesMatchTheWideOnes) {
  for (const ElementwiseRow& row : ElementwiseTable()) {
    for (const DType dtype :
         {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kComplex64}) {
      if (!HasGrad(row, dtype)) continue;
      const Arrays arrays = Draw(row, dtype, {3, 5, 37}, {5, 1});
      Arrays wide =
          Run(row.op + "_grad", dtype == DType::kComplex64 ? DType::kComplex128 : DType::kFloat64,
              arrays, row.attributes);
      for (const auto& [name, gradient] :
           Run(row.op + "_grad", dtype, arrays, row.attributes, true))
        EXPECT_TRUE(Near(gradient, wide[name], {std::max(Epsilon(dtype), 1e-5), 2e-5}))
            << row.op << " " << name << " " << ToString(dtype);
    }
  }
}

TEST_P(ElementwiseGrad, SumsOverAnyBroadcastExactlyAndRepeatably) {
  std::vector<std::pair<Dims, Dims>> shapes = {{{2, 1}, {2, 3}},
                                               {{6, 40, 28, 28}, {6, 40, 1, 1}},
                                               {{16, 70, 7, 7}, {70, 1, 1}},
                                               {{700, 1}, {1, 520}},
                                               {{3001, 96}, {96}},
                                               {{50001, 3}, {3}},
                                               {{200003}, {}},
                                               {{300, 1024}, {300, 1}},
                                               {{4, 3, 40, 64}, {4, 1, 1, 64}}};
  for (int trial = 0; trial < 60; ++trial) {
    auto& [x, y] = shapes.emplace_back();
    for (std::int64_t dim = Between(random_, 1, 5); dim > 0; --dim) {
      const std::int64_t size = Between(random_, 2, dim == 1 ? 40 : 7);
      const std::int64_t which = Between(random_, 0, 3);
      x.push_back(which == 0 ? 1 : size);
      y.push_back(which == 1 ? 1 : size);
    }
  }
  int turn = 0;
  for (const auto& [x_shape, y_shape] : shapes) {
    const DType dtype = std::array{DType::kFloat32, DType::kBFloat16, DType::kFloat16,
                                   DType::kFloat64, DType::kFloat32}[turn++ % 5];
    const Dims shape = InferMeta({"multiply", {{dtype, x_shape}, {dtype, y_shape}}})[0].shape;
    // Small integers make every sum exact until it is stored.
    const auto draw = [&](const Dims& dims) {
      return RandomArray(random_, DType::kInt8, dims, -3, 3);
    };
    const Arrays arrays = {{"x", draw(x_shape)}, {"y", draw(y_shape)}, {"out_grad", draw(shape)}};
    for (const bool vary_layouts : {false, true}) {
      for (const auto& [name, gradient] : Run("multiply_grad", dtype, arrays, {}, vary_layouts)) {
        Array expected = FilledArray(gradient.shape, 0);
        Array places = expected;
        for (std::size_t i = 0; i < places.values.size(); ++i)
          places.values[i] = static_cast<Real>(i);
        places = BroadcastTo(places, shape);
        const Array other = BroadcastTo(arrays.at(name == "x_grad" ? "y" : "x"), shape);
        for (std::size_t i = 0; i < places.values.size(); ++i)
          expected.values[static_cast<std::size_t>(places.values[i].real())] +=
              other.values[i].real() * arrays.at("out_grad").values[i].real();
        for (Value& value : expected.values) value = Rounded(value, dtype);
        EXPECT_TRUE(Near(gradient, expected)) << name << " " << ToString(dtype) << ToString(x_shape)
                                              << ToString(y_shape) << vary_layouts;
      }
    }
  }
  const Arrays inexact = Draw(ElementwiseTable().front(), DType::kFloat32, {64, 5, 300}, {5, 1});
  const Array first = Run("multiply_grad", DType::kFloat32, inexact)["y_grad"];
  for (int repeat = 0; repeat < 5; ++repeat)
    EXPECT_TRUE(Near(Run("multiply_grad", DType::kFloat32, inexact)["y_grad"], first));
}

TEST_P(ElementwiseGrad, DoubleGradientsMatchFiniteDifferences) {
  constexpr DType kDType = DType::kFloat64;
  for (const std::string op : {"add", "subtract", "multiply", "divide"}) {
    Arrays arrays = Draw({.op = op, .low = 1}, kDType, {3, 1, 4}, {2, 4});
    arrays["grad_out"] = arrays["out_grad"];
    arrays["grad_x_grad"] = RandomArray(random_, kDType, arrays["x"].shape);
    arrays["grad_y_grad"] = RandomArray(random_, kDType, arrays["y"].shape);
    const auto loss = [&] {
      Arrays first = Run(op + "_grad", kDType, arrays);
      return Dot(first["x_grad"], arrays["grad_x_grad"]) +
             Dot(first["y_grad"], arrays["grad_y_grad"]);
    };
    for (const auto& [name, gradient] : Run(op + "_double_grad", kDType, arrays)) {
      const std::string input =
          name == "grad_out_grad" ? "out_grad" : name.substr(0, name.find('_'));
      EXPECT_TRUE(Near(gradient, FiniteDifferences(arrays[input], false, loss), {1e-6, 1e-6}))
          << op << " " << name;
    }
    Arrays zeroed = arrays;
    zeroed["grad_x_grad"] = FilledArray(arrays["x"].shape, 0);
    arrays.erase("grad_x_grad");
    EXPECT_TRUE(Near(Run(op + "_double_grad", kDType, arrays)["grad_out_grad"],
                     Run(op + "_double_grad", kDType, zeroed)["grad_out_grad"]))
        << op;
  }
}

TEST_P(ElementwiseGrad, HoldsAtTheEdges) {
  constexpr DType kDType = DType::kFloat32;
  const auto vector = [](const std::vector<Value>& values) {
    return Array{{std::ssize(values)}, values};
  };
  Arrays got = Run("subtract_grad", kDType,
                   {{"x", FilledArray({2, 1}, 1)},
                    {"y", FilledArray({1, 3}, 1)},
                    {"out_grad", FilledArray({2, 3}, 1)}});
  EXPECT_TRUE(Near(got["x_grad"], FilledArray({2, 1}, 3)));
  EXPECT_TRUE(Near(got["y_grad"], FilledArray({1, 3}, -2)));
  got = Run("multiply_grad", kDType,
            {{"x", {{3, 0}, {}}}, {"y", vector({5})}, {"out_grad", {{3, 0}, {}}}});
  EXPECT_TRUE(Near(got["y_grad"], vector({0})));
  got = Run("elementwise_pow_grad", kDType,
            {{"x", vector({0, 3, 0})}, {"y", vector({2, 2, 0})}, {"out_grad", vector({1, 1, 1})}});
  EXPECT_TRUE(Near(got["x_grad"], vector({0, 6, 0}), {1e-6}));
  EXPECT_TRUE(Near(got["y_grad"], vector({0, 9.887511, 0}), {1e-6}));
  got = Run("divide_grad", kDType,
            {{"x", vector({0x1p-80})},
             {"y", vector({0x1p-80})},
             {"out", vector({1})},
             {"out_grad", vector({1})}});
  EXPECT_TRUE(Near(got["y_grad"], vector({-0x1p80})));
  got = Run("maximum_grad", kDType,
            {{"x", vector({1, 2})}, {"y", vector({1, 1})}, {"out_grad", vector({1, 1})}});
  EXPECT_TRUE(Near(got["x_grad"], vector({0.5, 1})));
}

TEST_P(ElementwiseGrad, ComesBackInEachInputsDTypeAndCanBeLeftOut) {
  for (const DType wide : {DType::kFloat32, DType::kFloat64}) {
    const Tensor x = Upload(DType::kBFloat16, FilledArray({4, 3}, 2));
    const Tensor y = Upload(wide, FilledArray({3}, 5));
    const Tensor grad = Upload(wide, FilledArray({4, 3}, 1));
    Tensor x_grad;
    Tensor y_grad;
    Call(context_, "multiply_grad", {x, y, grad}, {}, {&x_grad, nullptr});
    Call(context_, "multiply_grad", {x, y, grad}, {}, {nullptr, &y_grad});
    EXPECT_EQ(x_grad.dtype(), DType::kBFloat16);
    EXPECT_EQ(y_grad.dtype(), wide);
    EXPECT_TRUE(Near(Download(x_grad), FilledArray({4, 3}, 5)));
    EXPECT_TRUE(Near(Download(y_grad), FilledArray({3}, 8)));
    EXPECT_EQ(Call(context_, "cast_grad", {x, grad})[0].dtype(), DType::kBFloat16);
  }
}

PHI_TEST_ON_ALL_TARGETS(ElementwiseGrad);

}  // namespace
}  // namespace phi::testing
