// A reduction over any axes of a tensor with any strides, as every backend's engine sees it.
#pragma once

#include "phi/core/kernel.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/common/reduce/reducers.h"

namespace phi::inline v1 {

/// Some dims of the input, innermost first and merged where they can be. There is at least one.
struct ReduceDims {
  struct Dim {
    std::int64_t size;
    /// In the input.
    std::int64_t stride;
    /// In the output if the dim is kept, and in an element's index if it is reduced.
    std::int64_t step;
  };
  struct Place {
    std::int64_t offset;
    std::int64_t steps;
  };

  /// `divide(index, dim)` is the quotient of an index by that dim's size.
  template <class Divide>
  PHI_INLINE Place LocateWith(std::int64_t position, const Divide& divide) const {
    Place place = {0, 0};
    const auto move = [&](const Dim& dim, std::int64_t count) {
      place = {place.offset + count * dim.stride, place.steps + count * dim.step};
    };
    int dim = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (; dim + 1 < rank; ++dim) {
      const std::int64_t rest = divide(position, dim);
      move(dims[dim], position - rest * dims[dim].size);
      position = rest;
    }
    move(dims[dim], position);
    return place;
  }

  Place Locate(std::int64_t position) const {
    return LocateWith(position,
                      [&](std::int64_t index, int dim) { return index / dims[dim].size; });
  }

  Dim dims[kMaxRank];
  int rank;
  std::int64_t size;
};

struct Reduction {
  enum class Kind : std::uint8_t { kSum, kMax, kMin, kAbsMax, kArgMax, kArgMin };

  explicit Reduction(const Problem& problem);

  /// It takes float32 or 16-bit floats, and gives those or float32.
  bool has_narrow_floats() const {
    return (IsHalf(input_dtype) || input_dtype == DType::kFloat32) &&
           (output_dtype == input_dtype || output_dtype == DType::kFloat32);
  }

  Kind kind;
  DType input_dtype;
  DType output_dtype;
  /// The number of terms for a mean, and 1 otherwise.
  double divisor;
  ReduceDims kept;
  ReduceDims reduced;
};

inline constexpr auto kReductionOps =
    std::to_array<std::string_view>({"sum", "max", "min", "amax", "amin", "argmax", "argmin"});
inline constexpr std::array kOrderedDTypes = {
    DType::kBool,  DType::kUInt8,   DType::kInt8,     DType::kInt16,   DType::kInt32,
    DType::kInt64, DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64};

/// Returns `make(reducer)`.
template <class Make>
auto WithReducer(Reduction::Kind kind, const Make& make) {
  if (kind == Reduction::Kind::kSum) return make(reducers::Sum());
  if (kind == Reduction::Kind::kMax) return make(reducers::Extreme<true>());
  if (kind == Reduction::Kind::kMin) return make(reducers::Extreme<false>());
  if (kind == Reduction::Kind::kAbsMax) return make(reducers::AbsMax());
  if (kind == Reduction::Kind::kArgMax) return make(reducers::ArgExtreme<true>());
  return make(reducers::ArgExtreme<false>());
}

}  // namespace phi::inline v1
