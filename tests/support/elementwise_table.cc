#include "tests/support/elementwise_table.h"

#include <numbers>

namespace phi::testing {
namespace {

using Integer = __int128_t;

// These make a reference out of an expression, for whichever type the row asks.
#define OF_X(expression) [](auto x, auto, auto) { return static_cast<decltype(x)>(expression); }
#define OF_XY(expression) [](auto x, auto y, auto) { return static_cast<decltype(x)>(expression); }

Integer FloorQuotient(Integer x, Integer y) {
  return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

Real Modulo(Real x, Real y) {
  const Real rest = std::fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

Real FloorQuotient(Real x, Real y) {
  const Real rest = std::fmod(x, y);
  return y == 0 ? x / y : std::round((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
}

Integer IntegerPower(Integer x, Integer y, int /*bits*/) {
  if (y < 0) return x * x == 1 ? (y % 2 == 0 ? 1 : x) : 0;
  if (y == 0) return 1;
  const auto root = static_cast<std::uint64_t>(IntegerPower(x, y / 2, 0));
  return static_cast<std::int64_t>(root * root * static_cast<std::uint64_t>(y % 2 == 0 ? 1 : x));
}

template <class T>
T Logistic(T x) {
  return T{1} / (T{1} + std::exp(-x));
}

bool OutOfRange(Integer count, int bits) { return count < 0 || count >= bits; }

void AddArithmetic(std::vector<ElementwiseRow>& rows) {
  rows.push_back({"add", OF_XY(x + y), OF_XY(x + y), OF_XY(x + y)});
  rows.push_back({"subtract", OF_XY(x - y), OF_XY(x - y), OF_XY(x - y)});
  rows.push_back({"multiply", OF_XY(x * y), OF_XY(x * y), OF_XY(x * y)});
  rows.push_back({"divide", OF_XY(x / y), nullptr, OF_XY(x / y)});
  rows.push_back(
      {"floor_divide", OF_XY(FloorQuotient(x, y)), OF_XY(FloorQuotient(x, y)), nullptr, 1});
  rows.push_back(
      {"remainder", OF_XY(Modulo(x, y)), OF_XY(y == 0 ? 0 : x - y * FloorQuotient(x, y))});
  rows.push_back({"elementwise_pow", OF_XY(std::pow(x, y)), IntegerPower, OF_XY(std::pow(x, y)), 4,
                  0, 0.25, 2});
  rows.push_back({"maximum", OF_XY(std::isunordered(x, y) ? NAN : std::max(x, y))});
  rows.push_back({"minimum", OF_XY(std::isunordered(x, y) ? NAN : std::min(x, y))});
  rows.push_back({"fmax", OF_XY(std::fmax(x, y))});
  rows.push_back({"fmin", OF_XY(std::fmin(x, y))});
  rows.push_back({"heaviside", OF_XY(x == 0 ? y : x > 0)});
  rows.push_back({"atan2", OF_XY(std::atan2(x, y)), nullptr, nullptr, 4});
}

void AddLogic(std::vector<ElementwiseRow>& rows) {
  const auto add = [&](const char* op, auto reference) {
    rows.push_back({op, reference, nullptr, reference});
  };
  add("equal", OF_XY(x == y));
  add("not_equal", OF_XY(x != y));
  add("logical_and", OF_XY(x != Value{} && y != Value{}));
  add("logical_or", OF_XY(x != Value{} || y != Value{}));
  add("logical_xor", OF_XY((x != Value{}) != (y != Value{})));
  add("logical_not", OF_X(x == Value{}));
  add("where", [](auto condition, auto x, auto y) { return condition != Value{} ? x : y; });
  rows.push_back({"less_than", OF_XY(x < y)});
  rows.push_back({"less_equal", OF_XY(x <= y)});
  rows.push_back({"greater_than", OF_XY(x > y)});
  rows.push_back({"greater_equal", OF_XY(x >= y)});
  rows.push_back({"bitwise_and", nullptr, OF_XY(x & y)});
  rows.push_back({"bitwise_or", nullptr, OF_XY(x | y)});
  rows.push_back({"bitwise_xor", nullptr, OF_XY(x ^ y)});
  rows.push_back({"bitwise_not", nullptr,
                  [](Integer x, Integer, int bits) { return bits == 1 ? 1 - x : ~x; }});
  rows.push_back({"bitwise_left_shift", nullptr,
                  [](Integer x, Integer y, int bits) { return OutOfRange(y, bits) ? 0 : x << y; }});
  rows.push_back({"bitwise_right_shift", nullptr, [](Integer x, Integer y, int bits) {
                    return x >> (OutOfRange(y, bits) ? bits : y);
                  }});
  rows.push_back({.op = "bitwise_right_shift",
                  .integer =
                      [](Integer x, Integer y, int bits) {
                        return OutOfRange(y, bits) ? 0 : (x & ((Integer{1} << bits) - 1)) >> y;
                      },
                  .attributes = {{"is_arithmetic", false}}});
}

void AddUnary(std::vector<ElementwiseRow>& rows) {
  const auto add_inexact = [&](const char* op, auto reference, double low = -4) {
    rows.push_back({op, reference, nullptr, reference, 4, 0, low});
  };
  const auto add_with = [&](ElementwiseRow row, std::vector<Attribute> attributes) {
    row.attributes = std::move(attributes);
    rows.push_back(std::move(row));
  };
  add_inexact("exp", OF_X(std::exp(x)));
  add_inexact("log", OF_X(std::log(x)), 0.1);
  add_inexact("sqrt", OF_X(std::sqrt(x)), 0.1);
  add_inexact("rsqrt", OF_X(Real{1} / std::sqrt(x)), 0.1);
  add_inexact("tanh", OF_X(std::tanh(x)));
  add_inexact("sigmoid", OF_X(Logistic(x)));
  add_inexact("silu", OF_X(x * Logistic(x)));
  rows.push_back({"abs", OF_X(std::abs(x)), nullptr, OF_X(std::abs(x)), 2});
  rows.push_back({"relu", OF_X(x < 0 ? 0 : x)});
  rows.push_back({"hardswish", OF_X(x * (std::clamp<Real>(x + 3, 0, 6) / 6)), nullptr, nullptr, 4});
  rows.push_back({"gelu", OF_X(x * std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2), nullptr,
                  nullptr, 4, 1e-6});
  add_with(
      {"gelu",
       OF_X(x * Logistic(std::sqrt(8 / std::numbers::pi_v<Real>) * (x + 0.044715L * x * x * x))),
       nullptr, nullptr, 4, 1e-6},
      {{"approximate", true}});
  add_with({"leaky_relu", OF_X(x > 0 ? x : x / 4)}, {{"negative_slope", 0.25}});
  add_with({"clip", OF_X(std::clamp<Real>(x, -1, 2))}, {{"min", -1}, {"max", 2}});
  add_with({"scale", OF_X(x * 2 + 3), OF_X(x * 2 + 3), OF_X(x * Real{2} + Real{3})},
           {{"scale", 2}, {"bias", 3}});
  add_with({"scale", OF_X((x + 3) * 2), OF_X((x + 3) * 2), OF_X((x + Real{3}) * Real{2})},
           {{"scale", 2}, {"bias", 3}, {"bias_after_scale", false}});
}

Real SoftplusOf(Real x) { return x > 40 ? x : std::log1p(std::exp(x)); }

void AddMath(std::vector<ElementwiseRow>& rows) {
  const auto add = [&](const char* op, Reference<Real> reference, double ulps,
                       std::vector<Attribute> attributes = {}) {
    rows.push_back({.op = op,
                    .real = std::move(reference),
                    .ulps = ulps,
                    .attributes = std::move(attributes)});
  };
  add("floor", OF_X(std::floor(x)), 0);
  add("ceil", OF_X(std::ceil(x)), 0);
  add("round", OF_X(std::rint(x)), 0);
  add("sign", OF_X(std::isnan(x) ? x : (x > 0) - (x < 0)), 0);
  add("isnan", OF_X(std::isnan(x)), 0);
  add("isinf", OF_X(std::isinf(x)), 0);
  add("isfinite", OF_X(std::isfinite(x)), 0);
  add("relu6", OF_X(std::clamp<Real>(x, 0, 6)), 0);
  add("expm1", OF_X(std::expm1(x)), 4);
  add("erf", OF_X(std::erf(x)), 4);
  add("sin", OF_X(std::sin(x)), 4);
  add("cos", OF_X(std::cos(x)), 4);
  add("elu", OF_X(x > 0 ? x : std::expm1(x) / 2), 4, {{"alpha", 0.5}});
  add("softplus", OF_X(2 * x > 5 ? x : SoftplusOf(2 * x) / 2), 4, {{"beta", 2}, {"threshold", 5}});
  add("mish", OF_X(x * std::tanh(SoftplusOf(x))), 4);
  add("hardsigmoid", OF_X(std::clamp<Real>(x / 4 + 0.5, 0, 1)), 1, {{"slope", 0.25}});
  rows.push_back({.op = "pow",
                  .real = OF_X(x * x * x),
                  .integer = [](Integer x, Integer, int) { return IntegerPower(x, 3, 0); },
                  .ulps = 4,
                  .attributes = {{"y", 3}}});
  rows.push_back({"log1p", OF_X(std::log1p(x)), nullptr, nullptr, 4, 0, -0.9});
  rows.push_back({"square", OF_X(x * x), OF_X(x * x), OF_X(x * x)});
  rows.push_back({"reciprocal", OF_X(1 / x), nullptr, OF_X(Real{1} / x)});
}

}  // namespace

std::vector<DType> ElementwiseRow::DTypes() const {
  std::vector<DType> dtypes;
  for (const RegisteredCandidate& entry : GlobalRegistry().Candidates(op)) {
    if (std::ranges::count(dtypes, entry.dtype) == 0) dtypes.push_back(entry.dtype);
  }
  return dtypes;
}

Array ElementwiseRow::Evaluate(const std::vector<Array>& inputs, DType dtype, DType result) const {
  Array array = inputs.front();
  for (std::size_t i = 0; i < array.values.size(); ++i) {
    std::array<Value, 3> at{};
    for (std::size_t k = 0; k < inputs.size(); ++k) at[k] = inputs[k].values[i];
    Value value;
    if (KindOf(dtype) == DTypeKind::kComplex) {
      value = complex(at[0], at[1], at[2]);
    } else if (KindOf(dtype) == DTypeKind::kFloat || !integer) {
      value = real(at[0].real(), at[1].real(), at[2].real());
    } else {
      const int bits = dtype == DType::kBool ? 1 : 8 * SizeOf(dtype);
      value = static_cast<Real>(static_cast<std::int64_t>(
          integer(static_cast<Integer>(at[0].real()), static_cast<Integer>(at[1].real()), bits)));
    }
    array.values[i] = Rounded(value, result);
  }
  return array;
}

Tolerance ElementwiseRow::ToleranceFor(DType result) const {
  const double epsilon = Epsilon(result);
  if (KindOf(result) == DTypeKind::kComplex) return {(4 + 2 * ulps) * epsilon, ulps * epsilon};
  if (KindOf(result) != DTypeKind::kFloat) return {};
  // The reference is rounded twice, which can move a float64 by one place.
  if (ulps == 0) return {result == DType::kFloat64 ? epsilon : 0};
  const double subnormal = result == DType::kFloat16   ? 0x1p-24
                           : result == DType::kFloat64 ? 0x1p-1072
                                                       : epsilon * 0x1p-124;
  return {(IsHalf(result) ? 1 : ulps) * epsilon,
          std::max(subnormal, absolute_error * std::min(1.0, epsilon * 0x1p23))};
}

const std::vector<ElementwiseRow>& ElementwiseTable() {
  static const std::vector<ElementwiseRow> kRows = [] {
    std::vector<ElementwiseRow> rows;
    AddArithmetic(rows);
    AddLogic(rows);
    AddUnary(rows);
    AddMath(rows);
    return rows;
  }();
  return kRows;
}

}  // namespace phi::testing
