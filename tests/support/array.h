// Values on the host, in a type that holds every dtype exactly.
#pragma once

#include <gtest/gtest.h>

#include <complex>
#include <random>
#include <vector>

#include "phi/phi.h"

namespace phi::testing {

using Real = long double;
using Value = std::complex<Real>;
using Random = std::mt19937_64;

inline constexpr std::array kFloatDTypes = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                            DType::kBFloat16};

struct Array {
  Dims shape;
  /// Row-major.
  std::vector<Value> values;
};

std::int64_t Between(Random& random, std::int64_t low, std::int64_t high);

/// Uniform in [low, high], then rounded to `dtype`.
Array RandomArray(Random& random, DType dtype, const Dims& shape, double low = -1, double high = 1);
Array FilledArray(const Dims& shape, Value value);
/// `array` repeated to `shape`, with the two aligned from the right.
Array BroadcastTo(const Array& array, const Dims& shape);

/// For each element in row-major order, its offset under `strides`.
std::vector<std::int64_t> Offsets(const Dims& shape, const Dims& strides);

/// Rounds a float, and wraps an integer.
void WriteElement(Value value, DType dtype, void* to);
Value ReadElement(DType dtype, const void* from);
Value Rounded(Value value, DType dtype);

/// A leaky relu's slope is 1/8.
Real Activate(Activation activation, Real x);

/// The distance from 1 to the next number of the dtype; 0 for integers.
double Epsilon(DType dtype);

struct Tolerance {
  /// Of each expected value.
  double relative = 0;
  double absolute = 0;
};

/// NaN matches NaN, and the two zeros match.
::testing::AssertionResult Near(const Array& actual, const Array& expected,
                                Tolerance tolerance = {});

/// Holds if `body` throws an `E` whose message has all of `parts` in it.
template <class E = InvalidArgumentError, class Body>
::testing::AssertionResult Refuses(const Body& body,
                                   std::initializer_list<std::string_view> parts) {
  try {
    body();
  } catch (const E& error) {
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos)
        return ::testing::AssertionFailure() << "'" << part << "' is not in: " << error.what();
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace phi::testing

namespace phi::inline v1 {
inline void PrintTo(const Dims& dims, std::ostream* out) { *out << ToString(dims); }
inline void PrintTo(DType dtype, std::ostream* out) { *out << ToString(dtype); }
}  // namespace phi::inline v1
