// An elementwise problem with its broadcasts resolved and its dims merged.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "phi/core/registry.h"
#include "phi/kernels/common/elementwise/functor.h"

namespace phi::inline v1 {

/// One element of any dtype.
struct alignas(16) ElementBytes {
  std::array<std::byte, 16> bytes;
};

/// `value` in `dtype`. An integer that does not fit saturates.
ElementBytes Encode(const Scalar& value, DType dtype);

/// The operands are numbered: first a functor's arguments, then the outputs.
inline constexpr int kFirstResult = kMaxArguments;
inline constexpr int kSpaceOperands = kMaxArguments + kMaxResults;

struct SpaceOperand {
  enum class Kind : std::uint8_t { kUnused, kTensor, kScalar, kConstant };

  Kind kind = Kind::kUnused;
  /// For a scalar or a constant: the dtype that it is computed in.
  DType dtype = DType::kFloat32;
  ElementBytes constant = {};

  bool is_tensor() const { return kind == Kind::kTensor; }
};

struct SpaceDim {
  std::int64_t size = 1;
  /// In elements. An output is summed over the dims where its stride is 0.
  std::array<std::int64_t, kSpaceOperands> strides = {};
};

struct IterationSpace {
  std::array<SpaceOperand, kSpaceOperands> operands;
  /// Innermost first, in the memory order of the outputs. No size is 1.
  std::vector<SpaceDim> dims;

  std::int64_t size() const;
  /// The number of elements that `operand` has.
  std::int64_t SizeOf(int operand) const;
  bool IsSummed(int result) const {
    return operands[result].is_tensor() && SizeOf(result) != size();
  }

  /// The dim, other than dim 0, along which an operand that is strided in dim 0 is contiguous; or
  /// 0.
  int TransposedDim() const;

  /// Drops the outputs that are not in `results`, and the arguments that only they read.
  IterationSpace Only(const std::vector<int>& results, const Recipe& recipe) const;
  /// Joins neighbouring dims that every operand steps through as one.
  void MergeDims();
};

IterationSpace MakeIterationSpace(const Problem& problem, const Recipe& recipe);

/// Makes the kernel of one op and dtype.
using ElementwiseFactory =
    std::function<std::shared_ptr<const Kernel>(const IterationSpace&, const Problem&, Context&)>;

void AddElementwiseCandidate(Registry& registry, Backend backend, DType dtype, const Recipe& recipe,
                             ElementwiseFactory make);

inline constexpr Recipe kCastRecipe = {.op = "cast", .read_masks = {1}};

/// Registers `make`, which copies argument 0 between any two dtypes, as cast and as cast_grad.
void AddCastCandidates(Registry& registry, Backend backend, const ElementwiseFactory& make);

}  // namespace phi::inline v1
