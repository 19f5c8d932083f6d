// How an elementwise op is described to the backends' engines.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/common/numeric/math.h"

namespace phi::inline v1 {

/// One bit for each DType.
using DTypeSet = std::uint32_t;

constexpr DTypeSet SetOf(DTypeKind kind) {
  DTypeSet set = 0;
  for (const DType dtype : kAllDTypes)
    set |= KindOf(dtype) == kind ? 1U << static_cast<int>(dtype) : 0U;
  return set;
}
constexpr bool Contains(DTypeSet set, DType dtype) {
  return (set >> static_cast<int>(dtype) & 1U) != 0;
}

inline constexpr DTypeSet kBools = SetOf(DTypeKind::kBool);
inline constexpr DTypeSet kIntegers = SetOf(DTypeKind::kInteger);
inline constexpr DTypeSet kFloats = SetOf(DTypeKind::kFloat);
inline constexpr DTypeSet kInexact = kFloats | SetOf(DTypeKind::kComplex);
inline constexpr DTypeSet kReals = kIntegers | kFloats;
inline constexpr DTypeSet kOrdered = kBools | kReals;
inline constexpr DTypeSet kNumbers = kIntegers | kInexact;
inline constexpr DTypeSet kEveryDType = kBools | kNumbers;

/// The most arguments, inputs and attributes together, and the most outputs, of a built-in op.
inline constexpr int kMaxArguments = 6;
inline constexpr int kMaxResults = 3;

/// The base of a functor, whose static Apply gives one output's element. Apply's parameters are the
/// op's arguments at `kIndex`: its inputs in order, and then the attributes that its entry lists.
template <DTypeSet kSet, int... kIndex>
struct Functor {
  using Reads = std::integer_sequence<int, kIndex...>;
  static constexpr DTypeSet kDTypes = kSet;
  static constexpr unsigned kReadMask = (0U | ... | (1U << kIndex));
  /// Apply takes only scalars, not vectors.
  static constexpr bool kScalarOnly = false;
  /// Argument 0 is a bool, whatever the op's dtype.
  static constexpr bool kHasCondition = false;
  /// Argument 0, or the result, lies in memory as int8. Apply has it as a whole number.
  static constexpr bool kReadsInt8 = false;
  static constexpr bool kWritesInt8 = false;
};

/// How argument `kIndex` of an op on T lies in memory, and how a result that Apply gives as T does.
template <class F, class T, int kIndex>
using ArgumentType =
    std::conditional_t<F::kHasCondition && kIndex == 0, bool,
                       std::conditional_t<F::kReadsInt8 && kIndex == 0, std::int8_t, T>>;
template <class F, class T>
using StoredType = std::conditional_t<F::kWritesInt8, std::int8_t, T>;

template <DTypeSet kSet, int... kIndex>
struct ScalarFunctor : Functor<kSet, kIndex...> {
  static constexpr bool kScalarOnly = true;
};

template <int... kIndex>
struct ConditionFunctor : Functor<kEveryDType, 0, kIndex...> {
  static constexpr bool kHasCondition = true;
};

/// What an op makes of a host scalar.
enum class ScalarUse : std::uint8_t {
  /// An integer must fit in the op's dtype.
  kOperand,
  /// It is rounded to the op's dtype, and an integer that does not fit is beyond every element.
  kComparand,
  /// Only whether it is zero counts.
  kTruthValue,
};

/// The part of an op's entry that is needed at run time.
struct Recipe {
  const char* op;
  /// Attributes that are passed to the functors as arguments.
  std::array<const char*, 2> constants = {};
  /// A bool attribute that must equal `when` for this entry to serve.
  const char* flag = nullptr;
  bool when = true;
  /// An integer constant that the dtype cannot hold is clamped, not refused.
  bool saturates = false;
  ScalarUse scalars = ScalarUse::kOperand;
  /// Input 1 is prelu's alpha, which the attributes place within input 0's shape.
  bool places_slopes = false;
  std::array<unsigned, kMaxResults> read_masks = {};
};

/// An op, with a functor for each of its outputs.
template <class First, class... Rest>
struct Entry {
  static constexpr DTypeSet kDTypes = (First::kDTypes & ... & Rest::kDTypes);

  constexpr explicit Entry(const char* op) : Entry(Recipe{op}) {}
  constexpr explicit Entry(Recipe given) : recipe(given) {
    recipe.read_masks = {First::kReadMask, Rest::kReadMask...};
  }

  Recipe recipe;
};

}  // namespace phi::inline v1
