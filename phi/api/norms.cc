#include "phi/api/norms.h"

#include "phi/api/typed_calls.h"
#include "phi/infermeta/arguments.h"

namespace phi::inline v1 {
namespace {

Tensor* MeanOf(SavedStatistics* saved) { return saved != nullptr ? &saved->mean : nullptr; }
Tensor* VarianceOf(SavedStatistics* saved) { return saved != nullptr ? &saved->variance : nullptr; }

template <class Options>
bool IsFused(const Options& options) {
  return options.residual.defined() || options.activation != Activation::kIdentity;
}

template <class Options>
AttributeList ImageAttributes(const Options& options) {
  AttributeList attributes;
  attributes.Add("epsilon", options.epsilon);
  attributes.Add("data_format", options.data_format);
  return attributes;
}

AttributeList AttributesOf(const BatchNormOptions& options) {
  AttributeList attributes = ImageAttributes(options);
  attributes.Add("is_test", options.is_test);
  attributes.Add("momentum", options.momentum);
  attributes.Add("unbiased_variance", options.unbiased_variance);
  if (!IsFused(options)) return attributes;
  attributes.Add("act_type", ToString(options.activation));
  attributes.Add("fuse_alpha", options.negative_slope);
  return attributes;
}

AttributeList AttributesOf(const GroupNormOptions& options) {
  AttributeList attributes = ImageAttributes(options);
  attributes.Add("groups", options.groups);
  if (!IsFused(options)) return attributes;
  attributes.Add("activation", ToString(options.activation));
  attributes.Add("fuse_alpha", options.negative_slope);
  return attributes;
}

std::array<Attribute, 2> LayerAttributes(const RowNormOptions& options) {
  return {{{"epsilon", options.epsilon}, {"begin_norm_axis", options.begin_norm_axis}}};
}

std::array<Attribute, 2> RmsAttributes(const Tensor& x, const RowNormOptions& options) {
  if (options.bias.defined()) Reject("rms_norm takes no bias");
  const int first = DimOf(x.meta(), options.begin_norm_axis, "begin_norm_axis");
  return {{{"epsilon", options.epsilon},
           {"normalized_shape", Dims(std::span(x.shape().begin() + first, x.shape().end()))}}};
}

}  // namespace

void BatchNorm(Context& context, const Tensor& x, const BatchNormOptions& options, Tensor* out,
               SavedStatistics* saved) {
  Tensor mean = options.running_mean;
  Tensor variance = options.running_variance;
  const bool updates = !options.is_test && mean.defined();
  const std::array<Tensor*, 6> outputs = {
      out,           updates ? &mean : nullptr, updates ? &variance : nullptr,
      MeanOf(saved), VarianceOf(saved),         nullptr};
  const AttributeList attributes = AttributesOf(options);
  if (options.residual.defined()) {
    Call(context, "fused_bn_add_activation",
         {x, options.residual, options.scale, options.bias, mean, variance}, attributes.list(),
         outputs);
  } else if (IsFused(options)) {
    Call(context, "fused_batch_norm_act", {x, options.scale, options.bias, mean, variance},
         attributes.list(), outputs);
  } else {
    Call(context, "batch_norm", {x, mean, variance, options.scale, options.bias}, attributes.list(),
         outputs);
  }
}
Tensor BatchNorm(Context& context, const Tensor& x, const BatchNormOptions& options,
                 SavedStatistics* saved) {
  return Returned([&](Tensor* out) { BatchNorm(context, x, options, out, saved); });
}

void BatchNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                   const Tensor& out_grad, const BatchNormOptions& options,
                   const NormGradients& gradients) {
  const Tensor none;
  const AttributeList attributes = AttributesOf(options);
  if (options.residual.defined()) {
    Call(context, "fused_bn_add_activation_grad",
         {x, options.scale, options.bias, none, saved.mean, saved.variance, none, out_grad,
          options.residual},
         attributes.list(), {gradients.x, gradients.residual, gradients.scale, gradients.bias});
  } else if (IsFused(options)) {
    Call(context, "fused_batch_norm_act_grad",
         {x, options.scale, options.bias, none, saved.mean, saved.variance, none, out_grad},
         attributes.list(), {gradients.x, gradients.scale, gradients.bias});
  } else {
    Call(context, "batch_norm_grad",
         {x, options.scale, options.bias, none, none, saved.mean, saved.variance, none, out_grad},
         attributes.list(), {gradients.x, gradients.scale, gradients.bias});
  }
}

std::vector<Tensor> FoldBatchNorms(Context& context, List<Tensor> x, DType dtype, double epsilon) {
  return Call(context, "fold_batch_norms", std::vector<Input>(x.begin(), x.end()),
              {{"epsilon", epsilon}, {"dtype", dtype}});
}

void GroupNorm(Context& context, const Tensor& x, const GroupNormOptions& options, Tensor* out,
               SavedStatistics* saved) {
  if (IsFused(options)) {
    return Call(context, "add_group_norm_silu", {x, options.residual, options.scale, options.bias},
                AttributesOf(options).list(), {out, nullptr, MeanOf(saved), VarianceOf(saved)});
  }
  Call(context, "group_norm", {x, options.scale, options.bias}, AttributesOf(options).list(),
       {out, MeanOf(saved), VarianceOf(saved)});
}
Tensor GroupNorm(Context& context, const Tensor& x, const GroupNormOptions& options,
                 SavedStatistics* saved) {
  return Returned([&](Tensor* out) { GroupNorm(context, x, options, out, saved); });
}

void GroupNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                   const Tensor& out_grad, const GroupNormOptions& options,
                   const NormGradients& gradients) {
  const std::array outputs = {gradients.x, gradients.scale, gradients.bias};
  if (IsFused(options)) {
    return Call(context, "add_group_norm_silu_grad",
                {x, options.residual, options.scale, options.bias, saved.mean, saved.variance,
                 out_grad, Tensor()},
                AttributesOf(options).list(), outputs);
  }
  Call(context, "group_norm_grad",
       {x, options.scale, options.bias, Tensor(), saved.mean, saved.variance, out_grad},
       AttributesOf(options).list(), outputs);
}

void InstanceNorm(Context& context, const Tensor& x, const InstanceNormOptions& options,
                  Tensor* out, SavedStatistics* saved) {
  Call(context, "instance_norm", {x, options.scale, options.bias}, ImageAttributes(options).list(),
       {out, MeanOf(saved), VarianceOf(saved)});
}
Tensor InstanceNorm(Context& context, const Tensor& x, const InstanceNormOptions& options,
                    SavedStatistics* saved) {
  return Returned([&](Tensor* out) { InstanceNorm(context, x, options, out, saved); });
}

void InstanceNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                      const Tensor& out_grad, const InstanceNormOptions& options,
                      const NormGradients& gradients) {
  Call(context, "instance_norm_grad",
       {x, options.scale, options.bias, saved.mean, saved.variance, out_grad},
       ImageAttributes(options).list(), {gradients.x, gradients.scale, gradients.bias});
}

void LayerNorm(Context& context, const Tensor& x, const RowNormOptions& options, Tensor* out,
               SavedStatistics* saved) {
  Call(context, "layer_norm", {x, options.scale, options.bias}, LayerAttributes(options),
       {out, MeanOf(saved), VarianceOf(saved)});
}
Tensor LayerNorm(Context& context, const Tensor& x, const RowNormOptions& options,
                 SavedStatistics* saved) {
  return Returned([&](Tensor* out) { LayerNorm(context, x, options, out, saved); });
}

void LayerNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                   const Tensor& out_grad, const RowNormOptions& options,
                   const NormGradients& gradients) {
  Call(context, "layer_norm_grad",
       {x, options.scale, options.bias, saved.mean, saved.variance, out_grad},
       LayerAttributes(options), {gradients.x, gradients.scale, gradients.bias});
}

void MixedLayerNorm(Context& context, const Tensor& x, const Tensor& residual, DType dtype,
                    const RowNormOptions& options, Tensor* out, Tensor* residual_out,
                    SavedStatistics* saved) {
  const auto [epsilon, axis] = LayerAttributes(options);
  Call(context, "mixed_layer_norm", {x, options.scale, options.bias, residual},
       {epsilon, axis, {"dtype", dtype}}, {out, residual_out, MeanOf(saved), VarianceOf(saved)});
}

void MixedLayerNormGrad(Context& context, const Tensor& residual_out, const SavedStatistics& saved,
                        const Tensor& out_grad, const Tensor& residual_out_grad,
                        const RowNormOptions& options, const NormGradients& gradients) {
  Call(context, "mixed_layer_norm_grad",
       {residual_out, options.scale, options.bias, saved.mean, saved.variance, out_grad,
        residual_out_grad},
       LayerAttributes(options), {gradients.x, gradients.scale, gradients.bias});
}

void RmsNorm(Context& context, const Tensor& x, const RowNormOptions& options, Tensor* out,
             SavedStatistics* saved) {
  Call(context, "rms_norm", {x, options.scale}, RmsAttributes(x, options),
       {out, VarianceOf(saved)});
}
Tensor RmsNorm(Context& context, const Tensor& x, const RowNormOptions& options,
               SavedStatistics* saved) {
  return Returned([&](Tensor* out) { RmsNorm(context, x, options, out, saved); });
}

void RmsNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                 const Tensor& out_grad, const RowNormOptions& options,
                 const NormGradients& gradients) {
  Call(context, "rms_norm_grad", {x, options.scale, saved.variance, out_grad},
       RmsAttributes(x, options), {gradients.x, gradients.scale});
}

}  // namespace phi::inline v1
