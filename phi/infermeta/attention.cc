#include "phi/infermeta/attention.h"

#include <cmath>

#include "phi/core/text.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/elementwise.h"

namespace phi::inline v1 {
namespace {

constexpr std::array kInputNames = {"query", "key", "value", "bias", "mask"};

std::int64_t RowsOf(const TensorMeta& stack) { return stack.shape[stack.rank() - 2]; }
std::int64_t ColumnsOf(const TensorMeta& stack) { return stack.shape[stack.rank() - 1]; }

Dims HeadsOf(List<TensorMeta> inputs) {
  std::vector<TensorMeta> stacks;
  for (const AttentionInput input : {kQuery, kKey, kValue}) {
    const Dims& shape = inputs[input].shape;
    if (shape.size() < 2)
      Reject("'", kInputNames[input], "' must have rank 2 or more, got shape ", shape);
    stacks.push_back({.shape = Dims(std::span(shape.begin(), shape.end() - 2))});
  }
  try {
    return BroadcastOperands(stacks, -1).shape;
  } catch (const InvalidArgumentError& error) {
    Reject("the batch ", error.what());
  }
}

bool BroadcastsTo(const Dims& shape, const Dims& whole) {
  const auto fits = [](std::int64_t size, std::int64_t to) {
    return size == 1 || MayBeEqual(size, to);
  };
  return shape.size() <= whole.size() &&
         std::equal(shape.begin(), shape.end(), whole.end() - shape.size(), fits);
}

}  // namespace

AttentionGeometry::AttentionGeometry(List<TensorMeta> inputs, const AttributeMap& attributes)
    : heads(HeadsOf(inputs)),
      queries(RowsOf(inputs[kQuery])),
      keys(RowsOf(inputs[kKey])),
      depth(ColumnsOf(inputs[kQuery])),
      value_depth(ColumnsOf(inputs[kValue])),
      scale(attributes.at("scale").number().real()) {
  if (!MayBeEqual(depth, ColumnsOf(inputs[kKey])))
    Reject("'query' and 'key' must have the same last dim, got shapes ", inputs[kQuery].shape,
           " and ", inputs[kKey].shape);
  if (!MayBeEqual(keys, RowsOf(inputs[kValue])))
    Reject("'value' must have a row for each key, got shape ", inputs[kValue].shape, " for ", keys,
           " keys");
  for (const AttentionInput input : {kScoreBias, kScoreMask}) {
    if (inputs[input].is_tensor() && !BroadcastsTo(inputs[input].shape, Stack(queries, keys)))
      Reject("'", kInputNames[input], "' must broadcast to the scores' shape, ",
             Stack(queries, keys), ", got ", inputs[input].shape);
  }
  if (inputs[kScoreMask].is_tensor() && inputs[kScoreMask].dtype != DType::kBool)
    Reject("'mask' must be bool, got ", inputs[kScoreMask].dtype, "; floats go in 'bias'");
  if (!std::isfinite(scale)) Reject("scale must be finite, got ", attributes.at("scale"));
  if (scale == 0) scale = 1 / std::sqrt(std::max(static_cast<double>(depth), 1.0));
}

Dims AttentionGeometry::Stack(std::int64_t rows, std::int64_t columns) const {
  Dims shape = heads;
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

std::vector<TensorMeta> InferAttention(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const AttentionGeometry geometry(inputs, attributes);
  return {{inputs[kQuery].dtype, geometry.Stack(geometry.queries, geometry.value_depth)}};
}

}  // namespace phi::inline v1
