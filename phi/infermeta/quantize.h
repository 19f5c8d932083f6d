// Output descriptions of the int8 ops. A scale is an abs-max in Paddle's symmetric ops, and one
// step in the affine and qlinear ops. Internal.
#pragma once

#include <optional>
#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The inputs of the quantized and the qlinear products that follow the two factors. Only the
/// qlinear ones have zero points.
enum ScalingInput : std::uint8_t {
  kRowScaleInput = 2,
  kColumnScaleInput,
  kBiasInput,
  kOutScaleInput,
  kRowZeroPointInput,
  kColumnZeroPointInput,
  kOutZeroPointInput
};

constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

/// The dtype of a product of matrices, or of a convolution.
constexpr DType SumDType(DType dtype) { return dtype == DType::kInt8 ? DType::kInt32 : dtype; }

/// Whether the round type of that attribute takes ties away from zero, not to even.
bool RoundsTiesAway(const AttributeMap& attributes, const char* name = "round_type");

/// The dim of `x` along which scales differ.
std::optional<int> QuantAxis(const TensorMeta& x, const AttributeMap& attributes);

std::vector<TensorMeta> InferQuantize(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferDequantize(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferQuantizeAffine(List<TensorMeta> inputs,
                                            const AttributeMap& attributes);
std::vector<TensorMeta> InferDequantizeAffine(List<TensorMeta> inputs,
                                              const AttributeMap& attributes);
std::vector<TensorMeta> InferAbsMax(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferQuantizeRows(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferQuantizedMatmul(List<TensorMeta> inputs,
                                             const AttributeMap& attributes);
std::vector<TensorMeta> InferQuantizedConv(int spatial_rank, List<TensorMeta> inputs,
                                           const AttributeMap& attributes);

/// Whether a scale serves the whole tensor, as far as its shape is known.
bool IsOneValue(const TensorMeta& scale);

}  // namespace phi::inline v1
