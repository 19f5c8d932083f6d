#include "phi/core/tensor_meta.h"

#include <cstdlib>

#include "phi/core/arithmetic.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// Does not throw, since it serves to describe bad input too.
bool IsRowMajor(const TensorMeta& meta) {
  if (meta.strides.empty()) return true;
  if (meta.strides.size() != meta.rank()) return false;
  std::uint64_t expected = 1;
  for (int dim = meta.rank() - 1; dim >= 0; --dim) {
    if (meta.shape[dim] <= 1) continue;
    if (static_cast<std::uint64_t>(meta.strides[dim]) != expected) return false;
    expected *= static_cast<std::uint64_t>(meta.shape[dim]);
  }
  return true;
}

}  // namespace

std::string ToString(const TensorMeta& meta) {
  if (meta.is_absent()) return "none";
  if (meta.is_scalar()) return StrCat("scalar:", meta.dtype);
  std::string text = StrCat(meta.dtype, meta.shape);
  if (!IsRowMajor(meta)) text += StrCat(":", meta.strides);
  return text;
}

TensorMeta Validated(TensorMeta meta) {
  if (SizeOf(meta.dtype) == 0) Reject("invalid dtype code ", static_cast<int>(meta.dtype));
  if (!meta.is_tensor()) return {.dtype = meta.dtype, .kind = meta.kind};
  if (std::ranges::any_of(meta.shape, [](std::int64_t size) { return size < kUnknownDim; })) {
    Reject("shape ", meta.shape, " has a negative size");
  }
  if (meta.strides.empty()) {
    meta.strides = RowMajorStrides(meta.shape);
  } else if (meta.strides.size() != meta.rank()) {
    Reject("shape ", meta.shape, " needs ", meta.rank(), " strides, got ", meta.strides);
  }
  if (!IsKnown(meta.shape)) return meta;
  // A stride that is never stepped along may hold anything; no later arithmetic should meet that.
  const std::int64_t count = NumElements(meta.shape);
  CheckedMultiply(count, SizeOf(meta.dtype));
  const std::int64_t span = ByteRangeOf(meta).size() / SizeOf(meta.dtype);
  if (count == 0) meta.strides = RowMajorStrides(meta.shape);
  for (int dim = 0; dim < meta.rank() && count > 0; ++dim) {
    meta.strides[dim] = std::clamp(meta.strides[dim], -span, span);
  }
  return meta;
}

bool SameLayout(const TensorMeta& a, const TensorMeta& b) {
  if (a.shape != b.shape) return false;
  if (a.strides.empty() || b.strides.empty()) return IsRowMajor(a) && IsRowMajor(b);
  for (int dim = 0; dim < a.rank(); ++dim) {
    if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

TensorMeta DenseLike(const TensorMeta& meta) {
  // Dims whose stride says nothing about their place keep it; the others are sorted around them.
  const auto is_placed = [&](int dim) {
    return !meta.strides.empty() && meta.shape[dim] > 1 && meta.strides[dim] != 0;
  };
  Dims placed;
  for (int dim = 0; dim < meta.rank(); ++dim) {
    if (is_placed(dim)) placed.push_back(dim);
  }
  std::ranges::stable_sort(placed, std::greater(), [&](std::int64_t dim) {
    return std::abs(meta.strides[static_cast<int>(dim)]);
  });
  Dims order;
  for (int dim = 0, next = 0; dim < meta.rank(); ++dim)
    order.push_back(is_placed(dim) ? placed[next++] : dim);
  return {meta.dtype, meta.shape, DenseStrides(meta.shape, order), meta.device};
}

ByteRange ByteRangeOf(const TensorMeta& meta) {
  if (!meta.is_tensor() || NumElements(meta.shape) == 0) return {};
  const Dims strides = meta.strides.empty() ? RowMajorStrides(meta.shape) : meta.strides;
  ByteRange range{0, SizeOf(meta.dtype)};
  for (int dim = 0; dim < meta.rank(); ++dim) {
    const std::int64_t reach =
        CheckedMultiply(CheckedMultiply(meta.shape[dim] - 1, strides[dim]), SizeOf(meta.dtype));
    std::int64_t& side = reach < 0 ? range.begin : range.end;
    side = CheckedAdd(side, reach);
  }
  // Headroom, so that a step past the end, or the sum of two spans, cannot overflow.
  constexpr std::int64_t kLargestReach = std::int64_t{1} << 60;
  if (range.end > kLargestReach || range.begin < -kLargestReach) {
    Reject("tensor ", meta, " spans more than 2^60 bytes");
  }
  return range;
}

}  // namespace phi::inline v1
