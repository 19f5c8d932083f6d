#include "tests/support/conv_case.h"

namespace phi::testing {
namespace {

// An input pixel, a tap and an output pixel that meet.
struct Meeting {
  std::int64_t input;
  std::int64_t tap;
  std::int64_t output;
};

std::vector<Meeting> MeetingsOf(const ConvCase& c) {
  const Dims output = c.output_shape();
  std::vector<Meeting> meetings = {{0, 0, 0}};
  for (int axis = 0; axis < c.size.size(); ++axis) {
    const std::int64_t outputs = output[2 + axis];
    std::vector<Meeting> next;
    for (const Meeting& outer : meetings) {
      for (std::int64_t window = 0; window < (c.transposed ? c.size[axis] : outputs); ++window) {
        for (std::int64_t tap = 0; tap < c.taps[axis]; ++tap) {
          const std::int64_t at =
              window * c.strides[axis] + tap * c.dilations[axis] - c.paddings[2 * axis];
          if (at < 0 || at >= (c.transposed ? outputs : c.size[axis])) continue;
          next.push_back({outer.input * c.size[axis] + (c.transposed ? window : at),
                          outer.tap * c.taps[axis] + tap,
                          outer.output * outputs + (c.transposed ? at : window)});
        }
      }
    }
    meetings = std::move(next);
  }
  return meetings;
}

// Tensor `result` of input, filter and output becomes the sum of the products of the other two.
Array Contract(const ConvCase& c, int result, const Array& first, const Array& second) {
  const std::array shapes = {c.input_shape(), c.filter_shape(), c.output_shape()};
  const int a = result == 0 ? 1 : 0;
  const int b = result == 2 ? 1 : 2;
  const auto to_doubles = [](const Array& array) {
    std::vector<double> doubles(array.values.size());
    std::ranges::transform(array.values, doubles.begin(),
                           [](Value value) { return static_cast<double>(value.real()); });
    return doubles;
  };
  const std::vector<double> firsts = to_doubles(first);
  const std::vector<double> seconds = to_doubles(second);
  std::vector<double> sums(NumElements(shapes[result]));
  const std::vector<Meeting> meetings = MeetingsOf(c);
  const std::array planes = {RowMajorStrides(shapes[0])[1], NumElements(c.taps),
                             RowMajorStrides(shapes[2])[1]};
  const std::array<std::int64_t Meeting::*, 3> part = {&Meeting::input, &Meeting::tap,
                                                       &Meeting::output};
  for (std::int64_t image = 0; image < c.batch * c.groups; ++image) {
    const std::int64_t group = image % c.groups;
    for (std::int64_t in = 0; in < c.in_channels; ++in) {
      for (std::int64_t out = 0; out < c.out_channels; ++out) {
        const std::int64_t pair =
            c.transposed ? in * c.out_channels + out : out * c.in_channels + in;
        const std::array starts = {(image * c.in_channels + in) * planes[0],
                                   (group * c.in_channels * c.out_channels + pair) * planes[1],
                                   (image * c.out_channels + out) * planes[2]};
        for (const Meeting& m : meetings)
          sums[starts[result] + m.*part[result]] +=
              firsts[starts[a] + m.*part[a]] * seconds[starts[b] + m.*part[b]];
      }
    }
  }
  return {shapes[result], {sums.begin(), sums.end()}};
}

Dims Joined(Dims front, const Dims& back) {
  for (const std::int64_t value : back) front.push_back(value);
  return front;
}

std::int64_t OneOf(Random& random, std::initializer_list<std::int64_t> values) {
  return values.begin()[random() % values.size()];
}

void DrawChannels(Random& random, ConvClass kind, ConvCase& c) {
  const auto wide = [&] {
    return OneOf(random, {8, 16, 24, 32, 33, 47, 64, 64, 72, 96, 128, 136, 192, 256});
  };
  c.in_channels = wide();
  c.out_channels = wide();
  if (kind == ConvClass::kAny) {
    c.groups = Between(random, 1, 3);
    c.in_channels = Between(random, 1, 19);
    c.out_channels = Between(random, 1, 19);
  }
  if (kind == ConvClass::kDense || kind == ConvClass::kThreeByThree)
    c.groups = OneOf(random, {1, 1, 1, 2});
  if (kind == ConvClass::kFewInputs || kind == ConvClass::kPatch)
    c.in_channels = Between(random, 1, 4);
  if (kind == ConvClass::kFewOutputs) c.out_channels = Between(random, 1, 4);
  if (kind == ConvClass::kNarrowGroups) {
    c.groups = OneOf(random, {2, 4, 5, 8, 16, 32});
    c.in_channels = c.out_channels = OneOf(random, {2, 3, 4, 4, 6, 8, 16, 32});
    if (random() % 3 == 0) (random() % 2 == 0 ? c.in_channels : c.out_channels) *= 2;
  }
  if (kind == ConvClass::kDepthwise) {
    c.groups = random() % 2 == 0 ? wide() : Between(random, 1, 40);
    c.in_channels = 1;
    c.out_channels = OneOf(random, {1, 1, 1, 1, 1, 1, 2, 3});
  }
  if (kind == ConvClass::kSquareDepthwise || kind == ConvClass::kResampling) {
    c.groups = wide();
    c.in_channels = c.out_channels = 1;
  }
}

void DrawSquareAxes(Random& random, ConvClass kind, ConvCase& c) {
  const bool resamples = kind == ConvClass::kResampling;
  const std::int64_t stride = resamples ? OneOf(random, {4, 8}) : OneOf(random, {1, 1, 2});
  const std::int64_t taps = resamples ? 2 * stride : OneOf(random, {3, 3, 5, 7});
  const std::int64_t step = resamples && !c.transposed ? stride : 1;
  c.size = {step * Between(random, 1, 40 / step), step * Between(random, 1, 40 / step)};
  c.taps = {taps, taps};
  c.strides = {stride, stride};
  c.dilations = {1, 1};
  c.paddings = Dims::Filled(4, resamples ? stride / 2 : taps / 2);
  c.output_padding = {0, 0};
}

void DrawAxes(Random& random, ConvClass kind, ConvCase& c) {
  if (kind == ConvClass::kSquareDepthwise || kind == ConvClass::kResampling)
    return DrawSquareAxes(random, kind, c);
  const std::int64_t rank = OneOf(random, {1, 2, 2, 2, 2, 2, 3});
  const bool regular = kind != ConvClass::kAny && random() % 4 != 0;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis == 0 || !regular) {
      taps = kind == ConvClass::kDepthwise ? OneOf(random, {2, 3, 3, 3, 4, 5, 5, 7, 7, 9, 16, 31})
                                           : OneOf(random, {1, 2, 3, 3, 4, 5, 7});
      stride = regular ? OneOf(random, {1, 1, 1, 2, 2}) : OneOf(random, {1, 1, 2, 3, 4, 8});
      dilation = regular ? OneOf(random, {1, 1, 1, 1, 1, 2}) : Between(random, 1, 3);
      if (kind == ConvClass::kThreeByThree) taps = 3, stride = 1;
      if (kind == ConvClass::kPointwise) taps = 1;
      if (kind == ConvClass::kPatch) taps = stride = OneOf(random, {2, 4, 8, 14, 16}), dilation = 1;
    }
    const std::int64_t centered = kind == ConvClass::kPatch ? 0 : (taps - 1) * dilation / 2;
    c.size.push_back(random() % 3 == 0 ? 8 * Between(random, 1, rank == 1 ? 80 : 9)
                                       : Between(random, 1,
                                                 rank == 1   ? 600
                                                 : rank == 2 ? 70
                                                             : 12));
    if (kind == ConvClass::kPatch && regular)
      c.size[axis] = Between(random, 1, 6) * (c.transposed ? 1 : taps);
    c.taps.push_back(taps);
    c.strides.push_back(stride);
    c.dilations.push_back(dilation);
    for (int side = 0; side < 2; ++side)
      c.paddings.push_back(regular ? centered : Between(random, 0, centered + 2));
    c.output_padding.push_back(
        kind == ConvClass::kPatch && regular
            ? 0
            : Between(random, 0, (regular ? stride : std::max(stride, dilation)) - 1));
  }
}

}  // namespace

std::string ConvCase::op() const {
  return "conv" + std::to_string(size.size()) + (transposed ? "d_transpose" : "d");
}

std::vector<Attribute> ConvCase::attributes() const {
  std::vector<Attribute> list = {
      {"strides", strides}, {"dilations", dilations}, {"paddings", paddings}, {"groups", groups}};
  if (transposed) list.push_back({"output_padding", output_padding});
  return list;
}

Dims ConvCase::input_shape() const { return Joined({batch, groups * in_channels}, size); }

Dims ConvCase::filter_shape() const {
  return Joined(transposed ? Dims{groups * in_channels, out_channels}
                           : Dims{groups * out_channels, in_channels},
                taps);
}

Dims ConvCase::output_shape() const {
  Dims shape = {batch, groups * out_channels};
  for (int i = 0; i < size.size(); ++i) {
    const std::int64_t shrink =
        (taps[i] - 1) * dilations[i] + 1 - paddings[2 * i] - paddings[2 * i + 1];
    shape.push_back(transposed ? (size[i] - 1) * strides[i] + shrink + output_padding[i]
                               : (size[i] - shrink + strides[i]) / strides[i]);
  }
  return shape;
}

double ConvCase::products() const {
  const std::int64_t windows = transposed ? NumElements(input_shape()) * out_channels
                                          : NumElements(output_shape()) * in_channels;
  return static_cast<double>(windows * NumElements(taps));
}

Array ConvCase::Forward(const Array& input, const Array& filter) const {
  return Contract(*this, 2, input, filter);
}
Array ConvCase::InputGrad(const Array& filter, const Array& out_grad) const {
  return Contract(*this, 0, filter, out_grad);
}
Array ConvCase::FilterGrad(const Array& input, const Array& out_grad) const {
  return Contract(*this, 1, input, out_grad);
}

ConvCase RandomConvCase(Random& random, ConvClass kind, double most_products) {
  while (true) {
    ConvCase c{.transposed = random() % 3 == 0, .batch = Between(random, 1, 5)};
    DrawChannels(random, kind, c);
    DrawAxes(random, kind, c);
    if (c.transposed && kind == ConvClass::kPatch) std::swap(c.in_channels, c.out_channels);
    if (std::ranges::min(c.output_shape()) < 1 || c.products() > most_products) continue;
    if (static_cast<double>(NumElements(c.input_shape()) + NumElements(c.output_shape())) <=
        most_products / 32)
      return c;
  }
}

ConvCase RandomLongFilterCase(Random& random) {
  while (true) {
    ConvCase c{.transposed = random() % 4 == 0,
               .batch = Between(random, 1, 3),
               .groups = OneOf(random, {1, 1, 1, 2}),
               .in_channels = OneOf(random, {16, 19, 40, 70}),
               .out_channels = OneOf(random, {16, 23, 40, 90})};
    const std::int64_t rank = Between(random, 1, 3);
    const std::int64_t along = Between(random, 0, rank - 1);
    for (int axis = 0; axis < rank; ++axis) {
      const bool is_long = axis == along;
      c.size.push_back(Between(random, 1, rank == 1 ? 500 : is_long ? 50 : 6));
      c.taps.push_back(is_long ? OneOf(random, {3, 3, 4, 5, 7, 11}) : OneOf(random, {1, 1, 2}));
      c.strides.push_back(1);
      c.dilations.push_back(OneOf(random, {1, 1, 2, 5}));
      for (int side = 0; side < 2; ++side)
        c.paddings.push_back(Between(random, 0, c.taps[axis] * c.dilations[axis] / 2));
      c.output_padding.push_back(0);
    }
    const Dims shape = c.output_shape();
    if (std::ranges::min(shape) > 0 && NumElements(shape) / shape[1] >= 100 && c.products() <= 8e6)
      return c;
  }
}

}  // namespace phi::testing
