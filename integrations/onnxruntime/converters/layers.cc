// Convolutions, products, pooling and norms.
#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

// A sliding window's attributes, with an entry for each spatial axis.
struct Window {
  Window(const Conversion& c, Integers given_taps)
      : taps(std::move(given_taps)),
        strides(c.node.Get("strides", Integers(taps.size(), 1))),
        dilations(c.node.Get("dilations", Integers(taps.size(), 1))),
        rule(c.node.Text("auto_pad", "NOTSET")),
        image(c.shape(c.input())) {
    const Integers pads = c.node.Get("pads", Integers(2 * taps.size()));
    if (image.size() != axes() + 2 || strides.size() != taps.size() ||
        dilations.size() != taps.size() || pads.size() != 2 * taps.size() ||
        std::ranges::min(strides) < 1)
      throw InvalidArgumentError("its window does not fit an input of shape " + ToString(image));
    for (int axis = 0; axis < axes(); ++axis) {
      paddings.push_back(rule == "NOTSET" ? pads[axis] : 0);
      paddings.push_back(rule == "NOTSET" ? pads[axis + axes()] : 0);
      if (!is_same()) continue;
      const std::int64_t last_start = (size(axis) - 1) / strides[axis] * strides[axis];
      Share(axis, std::max<std::int64_t>(last_start + span(axis) - size(axis), 0));
    }
  }

  int axes() const { return static_cast<int>(taps.size()); }
  bool is_same() const { return rule.starts_with("SAME"); }
  std::int64_t size(int axis) const { return image[axis + 2]; }
  std::int64_t span(int axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  std::string Op(const char* stem, const char* ending) const {
    return stem + std::to_string(axes()) + ending;
  }

  void Share(int axis, std::int64_t total) {
    paddings[2 * axis] = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
    paddings[2 * axis + 1] = total - paddings[2 * axis];
  }

  Integers taps;
  Integers strides;
  Integers dilations;
  std::string rule;
  Dims image;
  /// Before and after, for each axis.
  Integers paddings;
};

Integers TapsOfFilter(const Conversion& c, Value filter) {
  const Dims shape = c.shape(filter);
  return {shape.begin() + 2, shape.end()};
}

// The graph folds it into the convolution if it is a constant.
Value WithBias(Conversion& c, Value y) {
  if (!c.input(2)) return y;
  Dims shape = Dims::Filled(c.shape(y).size() - 1, 1);
  shape[0] = c.shape(y)[1];
  return c.Apply("add", {y, c.Reshape(c.input(2), shape)});
}

Values Conv(Conversion& c) {
  const auto attributes = ConvAttributes(c, c.input(1), {"activation", "identity"});
  return c.Call("fused_conv" + std::to_string(c.shape(c.input()).size() - 2) + "d_add_act",
                c.inputs, attributes);
}

Values ConvTranspose(Conversion& c) {
  Window window(c, TapsOfFilter(c, c.input(1)));
  const Integers extra = c.node.Get("output_padding", Integers(window.axes()));
  const Integers wanted = c.node.Get<Integers>("output_shape");
  // Zeros that the result has beyond the reach of every window.
  Integers border(2 * window.image.size());
  for (int axis = 0; axis < window.axes() && (window.is_same() || !wanted.empty()); ++axis) {
    const std::int64_t full =
        (window.size(axis) - 1) * window.strides[axis] + window.span(axis) + extra.at(axis);
    const std::int64_t size = wanted.empty() ? window.size(axis) * window.strides[axis]
                                             : wanted.at(wanted.size() - window.axes() + axis);
    window.Share(axis, std::max<std::int64_t>(full - size, 0));
    if (!wanted.empty()) border[2 * axis + 5] = std::max<std::int64_t>(size - full, 0);
  }
  const Value y = c.Apply(window.Op("conv", "d_transpose"), {c.input(), c.input(1)},
                          {{"strides", window.strides},
                           {"paddings", window.paddings},
                           {"dilations", window.dilations},
                           {"groups", c.node.Integer("group", 1)},
                           {"output_padding", extra}});
  return {
      WithBias(c, std::ranges::max(border) > 0 ? c.Apply("pad", {y}, {{"paddings", border}}) : y)};
}

Values Pool(const char* type, Conversion& c) {
  if (const DType dtype = c.dtype(c.input()); SizeOf(dtype) == 1) {
    // Floats hold bytes exactly.
    const Value one = c.Filled({}, DType::kFloat32, 1);
    Conversion floats = c.With({c.Apply("dequantize_affine", {c.input(), one})});
    return c.Call("quantize_affine", {Pool(type, floats).front(), one, c.Filled({}, dtype, 0)});
  }
  const Window window(c, c.node.Get<Integers>("kernel_shape"));
  return c.Call(window.Op("pool", "d"), c.inputs,
                {{"pooling_type", type},
                 {"kernel_size", window.taps},
                 {"strides", window.strides},
                 {"paddings", window.paddings},
                 {"dilations", window.dilations},
                 {"ceil_mode", c.node.Integer("ceil_mode") != 0},
                 {"exclusive", c.node.Integer("count_include_pad") == 0}});
}

std::string FilterRefusal(const Node& node) {
  const int rank = node.inputs[1].RankOr(0);
  return rank >= 3 && rank <= 5 ? "" : "its filter is not known to have 1 to 3 spatial dims";
}

std::string PoolRefusal(const Node& node) {
  if (node.has_output(1)) return "it gives indices";
  // ONNX's tests count the overhang in such a mean, and our pooling never does.
  const Integers dilations = node.Get<Integers>("dilations");
  if (node.Integer("ceil_mode") != 0 && node.Integer("count_include_pad") != 0 &&
      std::ranges::any_of(dilations, [](std::int64_t dilation) { return dilation > 1; }))
    return "it has dilation, ceil_mode and count_include_pad together";
  const std::size_t axes = node.Get<Integers>("kernel_shape").size();
  return axes >= 1 && axes <= 3 ? "" : "it has more than 3 spatial dims";
}

Values GlobalPool(const char* op, Conversion& c) {
  Dims axes;
  for (int dim = 2; dim < c.shape(c.input()).size(); ++dim) axes.push_back(dim);
  return axes.empty() ? c.inputs : c.Call(op, c.inputs, {{"axis", axes}, {"keepdim", true}});
}

Values MatMul(Conversion& c) { return c.Call("matmul", c.inputs); }

Values Gemm(Conversion& c) {
  const auto times = [&](Value x, const char* factor) {
    return c.node.Get(factor, 1.0F) == 1
               ? x
               : c.Apply("multiply", {x, c.Number(c.node.Get(factor, 1.0F))});
  };
  const Value product = times(c.Apply("matmul", {c.input(), c.input(1)},
                                      {{"transpose_x", c.node.Integer("transA") != 0},
                                       {"transpose_y", c.node.Integer("transB") != 0}}),
                              "alpha");
  if (!c.input(2) || c.node.Get("beta", 1.0F) == 0) return {product};
  return c.Call("add", {product, times(c.input(2), "beta")});
}

Attribute Epsilon(const Conversion& c) { return {"epsilon", c.node.Get("epsilon", 1e-5F)}; }

Values BatchNormalization(Conversion& c) {
  return {c.Apply("batch_norm", {c.input(), c.input(3), c.input(4), c.input(1), c.input(2)},
                  {Epsilon(c), {"is_test", true}})};
}

std::string BatchNormRefusal(const Node& node) {
  if (node.Integer("training_mode") != 0 || node.outputs.size() > 1) return "it trains";
  if (node.inputs[0].RankOr(2) < 2) return "its input has no channels";
  return node.Integer("spatial", 1) != 0 ? "" : "it has statistics for each pixel";
}

Values InstanceNormalization(Conversion& c) {
  return {c.Apply("instance_norm", c.inputs, {Epsilon(c)})};
}

Values GroupNormalization(Conversion& c) {
  return {c.Apply("group_norm", c.inputs, {Epsilon(c), {"groups", c.node.Integer("num_groups")}})};
}

std::string GroupNormRefusal(const Node& node) {
  return node.version >= 21 ? "" : "it has a scale for each group";
}

// ONNX's scale and bias broadcast. The graph folds them into the norm where they are rows.
Values LayerNormalization(Conversion& c) {
  Dims shape = c.shape(c.input());
  const int dim = Conversion::DimOf(c.node.Integer("axis", -1), shape.size());
  const Values norm = c.Call("layer_norm", {c.input()}, {Epsilon(c), {"begin_norm_axis", dim}});
  Value y = c.Apply("multiply", {norm[0], c.input(1)});
  if (c.input(2)) y = c.Apply("add", {y, c.input(2)});
  if (c.node.outputs.size() == 1) return {y};
  std::fill(shape.begin() + dim, shape.end(), 1);
  const auto stashed = [&](Value x) {
    return c.Cast(c.Reshape(x, shape), DTypeOf(c.node.Integer("stash_type", 1)).value());
  };
  return {
      y, stashed(norm[1]),
      stashed(c.Apply("rsqrt", {c.Apply("add", {norm[2], c.Number(Epsilon(c).value.number())})}))};
}

Values RMSNormalization(Conversion& c) {
  const Dims shape = c.shape(c.input());
  const Dims row(std::span(
      shape.begin() + Conversion::DimOf(c.node.Integer("axis", -1), shape.size()), shape.end()));
  const Value scale = c.input(1);
  const bool takes_scale = c.shape(scale) == row && c.dtype(scale) == c.dtype(c.input());
  const Value y = c.Apply("rms_norm", {c.input(), takes_scale ? scale : Value()},
                          {Epsilon(c), {"normalized_shape", row}});
  return {takes_scale ? y : c.Apply("multiply", {c.Cast(y, c.dtype(scale)), scale})};
}

}  // namespace

std::vector<Attribute> ConvAttributes(const Conversion& c, Value filter, const Attribute& more) {
  const Window window(c, TapsOfFilter(c, filter));
  return {{"strides", window.strides},
          {"paddings", window.paddings},
          {"dilations", window.dilations},
          {"groups", c.node.Integer("group", 1)},
          more};
}

void AddLayerConverters(Converters& converters) {
  const auto add = [&](const char* name, std::function<Values(Conversion&)> convert,
                       std::string (*refusal)(const Node&) = nullptr) {
    converters[name] = {.convert = std::move(convert), .refusal = refusal, .is_heavy = true};
  };
  add("Conv", Conv, FilterRefusal);
  add("ConvTranspose", ConvTranspose, FilterRefusal);
  add("MaxPool", std::bind_front(Pool, "max"), PoolRefusal);
  converters["MaxPool"].takes = Converter::Takes::kNumbers;
  add("AveragePool", std::bind_front(Pool, "avg"), PoolRefusal);
  add("GlobalAveragePool", std::bind_front(GlobalPool, "mean"));
  add("GlobalMaxPool", std::bind_front(GlobalPool, "max"));
  add("MatMul", MatMul);
  add("Gemm", Gemm);
  add("BatchNormalization", BatchNormalization, BatchNormRefusal);
  add("InstanceNormalization", InstanceNormalization);
  add("GroupNormalization", GroupNormalization, GroupNormRefusal);
  add("LayerNormalization", LayerNormalization);
  add("RMSNormalization", RMSNormalization);
}

}  // namespace phi::ort
