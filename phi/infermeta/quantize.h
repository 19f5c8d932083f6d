// Output descriptions of the int8 ops. A scale is an abs-max, not a step. Internal.
#pragma once

#include <optional>
#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The inputs of quantized_matmul and quantized_conv2d that follow the two factors.
enum ScalingInput : std::uint8_t {
  kRowScaleInput = 2,
  kColumnScaleInput,
  kBiasInput,
  kOutScaleInput
};

/// The dtype of a product of matrices, or of a convolution.
constexpr DType SumDType(DType dtype) { return dtype == DType::kInt8 ? DType::kInt32 : dtype; }

/// Whether the round type of that attribute takes ties away from zero, not to even.
bool RoundsTiesAway(const AttributeMap& attributes, const char* name = "round_type");

/// The dim of `x` along which scales differ.
std::optional<int> QuantAxis(const TensorMeta& x, const AttributeMap& attributes);

std::vector<TensorMeta> InferQuantize(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferDequantize(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferAbsMax(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferQuantizedMatmul(List<TensorMeta> inputs,
                                             const AttributeMap& attributes);
std::vector<TensorMeta> InferQuantizedConv(List<TensorMeta> inputs, const AttributeMap& attributes);

/// Whether a scale serves the whole tensor, as far as its shape is known.
bool IsOneValue(const TensorMeta& scale);

}  // namespace phi::inline v1
