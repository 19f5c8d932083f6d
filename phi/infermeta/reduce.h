// Output descriptions of reductions. Internal.
#pragma once

#include <bitset>
#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

using DimSet = std::bitset<kMaxRank>;

/// The dims that `axis` names. An empty list, or `flatten`, names all.
DimSet ReducedDims(const TensorMeta& x, const AttributeMap& attributes);

std::vector<TensorMeta> InferSum(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferMean(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferExtreme(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferArgExtreme(List<TensorMeta> inputs, const AttributeMap& attributes);

}  // namespace phi::inline v1
