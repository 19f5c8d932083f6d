#include "phi/infermeta/broadcast.h"

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

std::string DescribeShapes(List<TensorMeta> operands) {
  std::vector<Dims> shapes;
  for (const TensorMeta& operand : operands) {
    if (operand.is_tensor()) shapes.push_back(operand.shape);
  }
  return Join(shapes, " and ");
}

int FirstDim(const Dims& shape, int rank, std::int64_t axis) {
  if (shape.empty() || shape.size() == rank) return 0;
  const int slack = rank - shape.size();
  if (axis < -slack - 1 || axis >= rank) {
    Reject("axis must be from ", -slack - 1, " to ", rank - 1, " to place shape ", shape,
           " in rank ", rank, ", got ", axis);
  }
  const auto first = static_cast<int>(axis < 0 ? slack + axis + 1 : axis);
  for (int dim = rank - first; dim < shape.size(); ++dim) {
    if (shape[dim] != 1) Reject("shape ", shape, " at axis ", axis, " reaches past rank ", rank);
  }
  return first;
}

}  // namespace

std::int64_t BroadcastAxis(const AttributeMap& attributes) {
  const auto axis = attributes.find("axis");
  return axis == attributes.end() ? -1 : axis->second.integer();
}

Broadcast BroadcastOperands(List<TensorMeta> operands, std::int64_t axis) {
  const int rank = std::ranges::max_element(operands, {}, &TensorMeta::rank)->rank();
  Broadcast result{Dims::Filled(rank, 1), {}};
  bool ranks_differ = false;
  bool shapes_differ = false;
  for (const TensorMeta& operand : operands) {
    const int first = FirstDim(operand.shape, rank, axis);
    result.first_dims.push_back(first);
    for (int dim = first; dim < std::min(rank, first + operand.rank()); ++dim) {
      const std::int64_t size = operand.shape[dim - first];
      std::int64_t& joint = result.shape[dim];
      if (joint == 1 || (joint == kUnknownDim && size != 1)) {
        joint = size;
      } else if (size != joint && size != 1 && size != kUnknownDim) {
        Reject("shapes ", DescribeShapes(operands), " do not broadcast",
               axis == -1 ? "" : StrCat(" at axis ", axis), ": dim ", dim, " is ", joint,
               " in one and ", size, " in another");
      }
    }
  }
  for (const TensorMeta& operand : operands) {
    if (operand.rank() == 0) continue;
    ranks_differ |= operand.rank() != rank;
    shapes_differ |= operand.shape != result.shape && IsKnown(operand.shape);
  }
  if (shapes_differ && !ranks_differ && axis != -1 && axis != 0) {
    Reject("axis must be -1 or 0 for shapes of one rank (", DescribeShapes(operands), "), got ",
           axis);
  }
  return result;
}

Dims BroadcastStrides(const TensorMeta& operand, int first_dim, const Dims& shape) {
  Dims strides = Dims::Filled(shape.size(), 0);
  for (int dim = 0; dim < operand.strides.size(); ++dim) {
    if (operand.shape[dim] != 1) strides[first_dim + dim] = operand.strides[dim];
  }
  return strides;
}

}  // namespace phi::inline v1
