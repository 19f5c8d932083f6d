// Padding, concat, split and the pixel shuffles, and their gradients.
#include <numeric>

#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

// Where position `i` of a padded axis reads, or -1 for the constant.
std::int64_t PaddedSource(std::int64_t i, std::int64_t size, std::string_view mode) {
  if (i >= 0 && i < size) return i;
  if (mode == "reflect") return i < 0 ? -i : 2 * (size - 1) - i;
  if (mode == "replicate") return i < 0 ? 0 : size - 1;
  return mode == "circular" ? (i + size) % size : -1;
}

class Copies : public LayerTest {
 protected:
  Dims DrawShape(std::int64_t rank) {
    Dims shape;
    for (; rank > 0; --rank) shape.push_back(Between(random_, 1, 6));
    return shape;
  }

  // Whole numbers, so that the gradient's sums are exact in any order.
  Array Integers(const Dims& shape) { return RandomArray(random_, DType::kInt8, shape, -2, 2); }

  // `source_of` gives the position in x that one in the output reads, with -1 in it for a 7.
  template <class SourceOf>
  void ExpectGather(const std::string& op, const Dims& shape, const Dims& out_shape,
                    List<Attribute> attributes, const SourceOf& source_of) {
    const Array x = Draw(shape);
    const Array out_grad = Integers(out_shape);
    Array out = FilledArray(out_shape, 7);
    Array x_grad = FilledArray(shape, 0);
    const std::vector<Dims> positions = Positions(out_shape);
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Dims source = source_of(positions[i]);
      if (std::ranges::count(source, -1) > 0) continue;
      out.values[i] = x.values[IndexOf(source, shape)];
      x_grad.values[IndexOf(source, shape)] += out_grad.values[i];
    }
    ExpectFromEveryKernel(op, {Given(Formatted(x))}, attributes,
                          {ExpectedOutput{dtype_, Formatted(out)}}, NextLayout());
    std::vector<Tensor> inputs = {Given(Formatted(out_grad))};
    if (op.starts_with("pad")) inputs.insert(inputs.begin(), Given(Formatted(x)));
    ExpectFromEveryKernel(op + "_grad", inputs, attributes,
                          {ExpectedOutput{dtype_, Formatted(x_grad)}}, NextLayout());
  }
};

TEST_P(Copies, PaddingMatchesTheReference) {
  ForEachTrial(120, [&] {
    const bool pads_image = random_() % 3 != 0;
    is_last_format_ &= pads_image;
    const std::string mode =
        pads_image ? OneOf({"constant", "reflect", "replicate", "circular"}) : "constant";
    const Dims shape = DrawShape(pads_image ? Between(random_, 3, 5) : Between(random_, 1, 5));
    Dims out_shape = shape;
    Dims before = Dims::Filled(shape.size(), 0);
    std::vector<std::int64_t> paddings;
    for (int dim = pads_image ? 2 : 0; dim < shape.size(); ++dim) {
      const std::int64_t least = mode == "constant" ? -shape[dim] / 2 : 0;
      const std::int64_t most =
          mode == "reflect" ? shape[dim] - 1 : (mode == "circular" ? shape[dim] : 3);
      before[dim] = Between(random_, least, most);
      const std::int64_t after = Between(random_, least, most);
      out_shape[dim] += before[dim] + after;
      paddings.insert(pads_image ? paddings.begin() : paddings.end(), {before[dim], after});
    }
    std::vector<Attribute> attributes = {{"paddings", paddings}, {"pad_value", 7}};
    if (pads_image)
      attributes.insert(attributes.end(), {{"mode", mode}, {"data_format", format()}});
    ExpectGather(pads_image ? "pad3d" : "pad", shape, out_shape, attributes, [&](Dims position) {
      for (int dim = 0; dim < shape.size(); ++dim)
        position[dim] = PaddedSource(position[dim] - before[dim], shape[dim], mode);
      return position;
    });
  });
}

TEST_P(Copies, PixelShufflesMatchTheReference) {
  ForEachTrial(24, [&] {
    const std::int64_t side = Between(random_, 1, 4);
    const Dims base = {2, Between(random_, 1, 20), Between(random_, 1, 5), Between(random_, 1, 40)};
    const Dims deep = {2, base[1] * side * side, base[2], base[3]};
    const Dims wide = {2, base[1], base[2] * side, base[3] * side};
    ExpectGather("pixel_shuffle", deep, wide, {{"upscale_factor", side}, {"data_format", format()}},
                 [&](const Dims& at) {
                   return Dims{at[0], (at[1] * side + at[2] % side) * side + at[3] % side,
                               at[2] / side, at[3] / side};
                 });
    ExpectGather("pixel_unshuffle", wide, deep,
                 {{"downscale_factor", side}, {"data_format", format()}}, [&](const Dims& at) {
                   return Dims{at[0], at[1] / side / side, at[2] * side + at[1] / side % side,
                               at[3] * side + at[1] % side};
                 });
  });
}

TEST_P(Copies, ConcatAndSplitUndoEachOther) {
  ForEachTrial(40, [&] {
    if (Flip()) dtype_ = kAllDTypes[random_() % kAllDTypes.size()];
    Dims shape = DrawShape(Between(random_, 1, 4));
    const auto axis = static_cast<int>(Between(random_, 0, shape.size() - 1));
    std::vector<std::int64_t> sections(Between(random_, 1, 12));
    for (std::int64_t& size : sections) size = Between(random_, 0, 4);
    shape[axis] = std::reduce(sections.begin(), sections.end());
    const Array whole = Draw(shape, 0, 9);
    std::vector<Tensor> parts;
    std::vector<std::optional<ExpectedOutput>> expected;
    for (std::int64_t first = 0; const std::int64_t size : sections) {
      Array part{shape};
      part.shape[axis] = size;
      for (Dims position : Positions(part.shape)) {
        position[axis] += first;
        part.values.push_back(whole.values[IndexOf(position, shape)]);
      }
      parts.push_back(Given(part));
      expected.emplace_back(ExpectedOutput{dtype_, part});
      first += size;
    }
    const Attribute along = {"axis", Flip() ? axis : axis - shape.size()};
    for (const char* op : {"concat", "split_grad"})
      ExpectFromEveryKernel(op, parts, {along}, {ExpectedOutput{dtype_, whole}}, NextLayout());
    expected[random_() % expected.size()].reset();
    sections[random_() % sections.size()] = -1;
    ExpectFromEveryKernel("split", {Given(whole)}, {along, {"sections", sections}}, expected,
                          NextLayout());
    parts.push_back(Given(whole));
    ExpectFromEveryKernel("concat_grad", parts, {along}, expected, NextLayout());
  });
}

// Each is checked against the same call on tensors that no kernel takes a line at a time.
TEST_P(Copies, LongLinesGiveWhatStridedCopiesDo) {
  ForEachTrial(48, [&] {
    const Layout layout = OneOf({Layout::kRowMajor, Layout::kChannelsLast});
    const auto expect = [&](const char* op, const std::vector<Array>& arrays,
                            List<Attribute> attributes) {
      std::vector<Tensor> packed;
      std::vector<Tensor> held;
      for (const Array& array : arrays) {
        packed.push_back(Upload(dtype_, array, layout));
        held.push_back(Upload(dtype_, array, Layout::kReversed));
      }
      std::vector<std::optional<ExpectedOutput>> expected;
      for (const Tensor& each :
           Call(context_, op, std::vector<Input>(held.begin(), held.end()), attributes))
        expected.emplace_back(ExpectedOutput{dtype_, Download(each)});
      ExpectFromEveryKernel(op, packed, attributes, expected, layout);
      return expected[0]->values;
    };
    const Dims shape = {OneOf({1, 3}), OneOf({1, 2, 33}), OneOf({4, 35}), 36};
    const std::int64_t axis = Between(random_, 1, 3);
    Dims other = shape;
    other[static_cast<int>(axis)] = OneOf({1, 40});
    const Array x = Draw(shape);
    const Array whole = expect("concat", {x, Draw(other), x}, {{"axis", axis}});
    expect("split", {whole}, {{"axis", axis}, {"sections", Dims{1, -1}}});
    const auto width = [&] { return Between(random_, 0, 3); };
    expect("pad3d", {x},
           {{"paddings", Dims{width(), width(), width(), width()}},
            {"mode", OneOf({"reflect", "replicate", "circular"})}});
    Dims sides;
    for (int i = 0; i < 8; ++i) sides.push_back(Flip() ? 0 : width());
    expect("pad", {x}, {{"paddings", sides}, {"pad_value", OneOf({0, 7})}});
  });
}

TEST_P(Copies, PermuteShortDims) {
  for (int trial = 0; trial < Scaled(200) && !HasFailure(); ++trial) {
    const DType dtype = OneOf(
        {DType::kUInt8, DType::kBFloat16, DType::kFloat32, DType::kInt64, DType::kComplex128});
    Dims shape;
    while (shape.size() < 6 && NumElements(shape) < 2000)
      shape.push_back(OneOf({2, 2, 3, 4, 8, 21, 70}));
    Array x = FilledArray(shape, 0);
    for (Value& value : x.values) value = static_cast<double>(random_() % 128);
    Dims order = shape;
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end() - (Flip() ? 1 : 0), random_);
    const auto permuted = [&](const Dims& dims) {
      Dims result;
      for (const std::int64_t dim : order) result.push_back(dims[static_cast<int>(dim)]);
      return result;
    };
    const Tensor given = Upload(dtype, x, NextLayout());
    const Tensor view = given.AsStrided(permuted(shape), permuted(given.strides()));
    Array expected = FilledArray(view.shape(), 0);
    const Dims steps = permuted(RowMajorStrides(shape));
    for (std::int64_t i = 0; i < NumElements(shape); ++i) {
      std::int64_t source = 0;
      std::int64_t rest = i;
      for (int dim = shape.size() - 1; dim >= 0; rest /= view.shape()[dim--])
        source += rest % view.shape()[dim] * steps[dim];
      expected.values[i] = x.values[source];
    }
    ExpectFromEveryKernel("cast", {view}, {{"dtype", dtype}}, {ExpectedOutput{dtype, expected}},
                          NextLayout());
  }
}

TEST_P(Copies, ConcatTakesEmptyInputsInAnyPlace) {
  for (const Dims& shape : {Dims{2, 0}, Dims{0}}) {
    for (int place = 0; place <= 2; ++place) {
      std::vector<Tensor> x = {Floats({{2, 1}, {1, 2}}), Floats({{2, 2}, {3, 4, 5, 6}})};
      x.insert(x.begin() + place, Floats({shape, {}}));
      x.push_back(Concat(context_, {x[0], x[1], x[2]}, 1));
      EXPECT_TRUE(Holds(x.back(), {1, 3, 4, 2, 5, 6}));
      const std::vector<Tensor> grads =
          Call(context_, "concat_grad", {x[0], x[1], x[2], x[3]}, {{"axis", 1}});
      for (int i = 0; i < 3; ++i) EXPECT_TRUE(Near(Download(grads[i]), Download(x[i])));
    }
  }
}

TEST_P(Copies, PadsOneSideAndRefusesTooWideABorder) {
  const Tensor x = Floats({{1, 1, 4}, {1, 2, 3, 4}});
  EXPECT_TRUE(Holds(Pad3d(context_, x, {{3, 0}, "circular"}), {2, 3, 4, 1, 2, 3, 4}));
  EXPECT_TRUE(Holds(Pad3d(context_, x, {{0, 2}, "circular"}), {1, 2, 3, 4, 1, 2}));
  Tensor x_grad;
  Pad3dGrad(context_, x, Floats(FilledArray({1, 1, 7}, 1)), {{3, 0}, "circular"}, &x_grad);
  EXPECT_TRUE(Holds(x_grad, {1, 2, 2, 2}));
  EXPECT_TRUE(Refuses([&] { Pad3d(context_, x, {{4, 4}, "reflect"}); }, {"size 4", "at most 3"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Pad3dGrad(context_, x, Floats(FilledArray({1, 1, 12}, 1)), {{4, 4}, "reflect"}, &x_grad);
      },
      {"at most 3"}));
  EXPECT_TRUE(Holds(Pad(context_, Floats({{0}, {}}), {1, 1}, 5), {5, 5}));
  EXPECT_TRUE(Refuses(
      [&] {
        Pad(context_, Upload(DType::kInt8, {{1}, {1}}), {1, 1}, 300);
      },
      {"pad_value", "int8"}));
}

TEST_P(Copies, CastEachTensorOfALongList) {
  ForEachTrial(8, [&] {
    const DType to = OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kInt8});
    std::vector<Tensor> tensors;
    std::vector<std::optional<ExpectedOutput>> expected;
    for (int left = OneOf({3, 128, 300}); left > 0; --left) {
      const Array x = Integers({OneOf({0, 1, 3, 8, 8}), OneOf({1, 4, 5, 520})});
      tensors.push_back(Given(x));
      expected.emplace_back(ExpectedOutput{to, x});
    }
    ExpectFromEveryKernel("cast_each", tensors, {{"dtype", to}}, expected);
  });
}

TEST_P(Copies, KeepChannelsLastInMemory) {
  const Tensor x = Floats(FilledArray({1, 4, 3, 3}, 1), Layout::kChannelsLast);
  EXPECT_EQ(Concat(context_, {Floats(FilledArray({1, 1, 3, 3}, 1)), x}, 1).strides()[1], 1);
  EXPECT_EQ(Call(context_, "split_with_num", {x}, {{"num", 2}, {"axis", 1}})[1].strides()[1], 1);
  EXPECT_EQ(Pad(context_, x, {0, 0, 0, 0, 1, 1, 1, 1}).strides()[1], 1);
  EXPECT_EQ(PixelUnshuffle(context_, x, {3}).shape(), Dims({1, 36, 1, 1}));
}

PHI_TEST_ON_BOTH_DEVICES(Copies);

}  // namespace
}  // namespace phi::testing
