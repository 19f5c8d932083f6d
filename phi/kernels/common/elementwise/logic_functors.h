// Comparisons, logic, bit operations and selection.
#pragma once

#include <functional>

#include "phi/kernels/common/elementwise/functor.h"

namespace phi::inline v1::functors {

template <class Relation, DTypeSet kSet = kOrdered>
struct Compare : Functor<kSet, 0, 1> {
  template <class T>
  PHI_INLINE static auto Apply(T x, T y) {
    return Relation{}(x, y);
  }
};

template <class Connective>
struct Logical : Functor<kEveryDType, 0, 1> {
  template <class T>
  PHI_INLINE static auto Apply(T x, T y) {
    return Connective{}(x != T{}, y != T{});
  }
};

struct LogicalNot : Functor<kEveryDType, 0> {
  template <class T>
  PHI_INLINE static auto Apply(T x) {
    return x == T{};
  }
};

template <class Operation>
struct Bitwise : Functor<kBools | kIntegers, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return static_cast<T>(Operation{}(x, y));
  }
};

struct BitwiseNot : Functor<kBools | kIntegers, 0> {
  PHI_INLINE static bool Apply(bool x) { return !x; }
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return static_cast<T>(~x);
  }
};

template <class T>
PHI_INLINE bool ShiftsAllOut(T count) {
  return Wrapping(count) >= 8 * sizeof(T);
}

struct LeftShift : Functor<kIntegers, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return ShiftsAllOut(y) ? T{} : static_cast<T>(Wrapping(x) << y);
  }
};

struct LogicalRightShift : Functor<kIntegers, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return ShiftsAllOut(y) ? T{} : static_cast<T>(static_cast<std::make_unsigned_t<T>>(x) >> y);
  }
};

struct ArithmeticRightShift : Functor<kIntegers, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return static_cast<T>(ShiftsAllOut(y) ? x >> (8 * sizeof(T) - 1) >> 1 : x >> y);
  }
};

struct Where : ConditionFunctor<1, 2> {
  template <class Condition, class T>
  PHI_INLINE static T Apply(Condition condition, T x, T y) {
    return condition != Condition{} ? x : y;
  }
};

template <class Visit>
void ListLogicOps(const Visit& visit) {
  const auto comparison = [](const char* op) {
    return Recipe{.op = op, .scalars = ScalarUse::kComparand};
  };
  const auto connective = [](const char* op) {
    return Recipe{.op = op, .scalars = ScalarUse::kTruthValue};
  };
  visit(Entry<Compare<std::equal_to<>, kEveryDType>>(comparison("equal")));
  visit(Entry<Compare<std::not_equal_to<>, kEveryDType>>(comparison("not_equal")));
  visit(Entry<Compare<std::less<>>>(comparison("less_than")));
  visit(Entry<Compare<std::less_equal<>>>(comparison("less_equal")));
  visit(Entry<Compare<std::greater<>>>(comparison("greater_than")));
  visit(Entry<Compare<std::greater_equal<>>>(comparison("greater_equal")));
  visit(Entry<Logical<std::logical_and<>>>(connective("logical_and")));
  visit(Entry<Logical<std::logical_or<>>>(connective("logical_or")));
  visit(Entry<Logical<std::not_equal_to<>>>(connective("logical_xor")));
  visit(Entry<LogicalNot>("logical_not"));
  visit(Entry<Bitwise<std::bit_and<>>>("bitwise_and"));
  visit(Entry<Bitwise<std::bit_or<>>>("bitwise_or"));
  visit(Entry<Bitwise<std::bit_xor<>>>("bitwise_xor"));
  visit(Entry<BitwiseNot>("bitwise_not"));
  visit(Entry<LeftShift>("bitwise_left_shift"));
  visit(Entry<ArithmeticRightShift>({.op = "bitwise_right_shift", .flag = "is_arithmetic"}));
  visit(Entry<LogicalRightShift>(
      {.op = "bitwise_right_shift", .flag = "is_arithmetic", .when = false}));
  visit(Entry<Where>("where"));
}

}  // namespace phi::inline v1::functors
