// From a linear index to an operand's offset.
//
// Over dims of sizes n[k] and strides s[k], innermost first, index i lies at
//   i * s[0] + the sum over k > 0 of (i / (n[0] * ... * n[k-1])) * (s[k] - n[k-1] * s[k-1]).
// A term vanishes where a dim continues the one before, so a dense operand needs no division.
#pragma once

#include <span>

#include "phi/kernels/common/elementwise/iteration_space.h"
#include "phi/kernels/gpu/arch/divisor.h"

namespace phi::inline v1::gpu {

/// Index is unsigned, so the sum may wrap on its way to an offset that fits.
template <class Index>
struct IndexTerm {
  Reciprocal<Index> reciprocal;
  Index factor;
};

/// An operand as a kernel sees it.
template <class Index>
struct DeviceOperand {
  enum Mode : std::uint8_t {
    kUnused,
    kConstant,
    /// A thread's elements are one aligned vector.
    kVector,
    /// They are evenly spaced.
    kStrided,
    /// Each needs its own offset.
    kScattered,
  };

  union {
    void* data;
    std::uint64_t constant[2];
  };
  Index stride;
  Mode mode;
  DType dtype;
  /// Its part of the kernel's list of terms.
  std::uint8_t first_term;
  std::uint8_t end_term;

  /// Appends the terms of `operand` over `dims`, from `next_term` on.
  void SetIndexing(std::span<const SpaceDim> dims, int operand, IndexTerm<Index>* terms,
                   int& next_term) {
    stride = dims.empty() ? 0 : static_cast<Index>(dims[0].strides[operand]);
    first_term = next_term;
    Index inside = 1;
    for (std::size_t k = 1; k < dims.size(); ++k) {
      inside *= static_cast<Index>(dims[k - 1].size);
      const auto factor = static_cast<Index>(dims[k].strides[operand] -
                                             dims[k - 1].size * dims[k - 1].strides[operand]);
      if (inside == 1) {
        stride += factor;
      } else if (factor != 0) {
        terms[next_term++] = {Reciprocal<Index>(inside), factor};
      }
    }
    end_term = next_term;
  }

  /// Points it at a run's data. A misaligned pointer costs only the vector accesses.
  void Bind(const SpaceOperand& source, const void* pointer, std::int64_t offset, int width) {
    if (source.is_tensor()) {
      data =
          const_cast<std::byte*>(static_cast<const std::byte*>(pointer)) + offset * SizeOf(dtype);
      if (mode == kVector &&
          reinterpret_cast<std::uintptr_t>(data) % std::min(16, width * SizeOf(dtype)) != 0)
        mode = kStrided;
      return;
    }
    const bool is_scalar = source.kind == SpaceOperand::Kind::kScalar;
    const ElementBytes value =
        is_scalar ? Encode(*static_cast<const Scalar*>(pointer), dtype) : source.constant;
    std::copy(value.bytes.begin(), value.bytes.end(), reinterpret_cast<std::byte*>(constant));
  }

  /// After Bind, if a thread's indices are not consecutive.
  void Interleave() {
    if (mode > kConstant) mode = first_term == end_term ? kStrided : kScattered;
  }

  /// After Bind: a thread's elements are a constant, one vector or one element.
  bool IsRegular(Index inner_stride) const {
    return mode <= kVector || (mode == kStrided && inner_stride == 0);
  }

#ifdef __CUDACC__
  __device__ __forceinline__ std::make_signed_t<Index> Offset(const IndexTerm<Index>* terms,
                                                              Index index) const {
    Index offset = index * stride;
#pragma unroll 1
    for (int k = first_term; k < end_term; ++k)
      offset += terms[k].reciprocal.Divide(index) * terms[k].factor;
    return offset;
  }
#endif
};

/// The pointer that a run has for a space's operand. A constant has none.
inline const void* PointerOf(const KernelArgs& args, int operand) {
  if (operand >= kFirstResult) return args.outputs[operand - kFirstResult];
  return operand < std::ssize(args.inputs) ? args.inputs[operand] : nullptr;
}

}  // namespace phi::inline v1::gpu
