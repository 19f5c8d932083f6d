#include "phi/core/dims.h"

#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

Dims NaturalOrder(int rank) {
  Dims order = Dims::Filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

void Dims::RejectSize(std::size_t size) {
  Reject("a shape or list holds at most ", kMaxRank, " values, got ", size);
}

std::string ToString(const Dims& dims) { return StrCat("[", Join(dims, ","), "]"); }

std::int64_t NumElements(const Dims& shape) {
  // The other dims of an empty shape must fit too, since strides are made of them.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) Reject("shape ", shape, " has a negative size");
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count)) {
      Reject("the size of shape ", shape, " overflows 64 bits");
    }
  }
  return empty ? 0 : count;
}

bool IsKnown(const Dims& shape) { return std::ranges::count(shape, kUnknownDim) == 0; }

Dims DenseStrides(const Dims& shape, const Dims& order) {
  if (!std::ranges::is_permutation(order, NaturalOrder(shape.size()))) {
    Reject("order ", order, " is not a permutation of the dims of ", shape);
  }
  if (!IsKnown(shape)) return {};
  NumElements(shape);
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    const auto dim = static_cast<int>(order[i]);
    strides[dim] = stride;
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  return strides;
}

Dims RowMajorStrides(const Dims& shape) { return DenseStrides(shape, NaturalOrder(shape.size())); }

Dims ChannelsLastStrides(const Dims& shape) {
  Dims order = NaturalOrder(shape.size());
  if (order.size() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return DenseStrides(shape, order);
}

}  // namespace phi::inline v1
