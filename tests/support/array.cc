#include "tests/support/array.h"

#include <cstring>
#include <iomanip>

#include "phi/kernels/common/numeric/element_type.h"

namespace phi::testing {
namespace {

bool PartsMatch(Real actual, Real expected, Real slack) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || (std::isfinite(expected) && std::abs(actual - expected) <= slack);
}

}  // namespace

std::int64_t Between(Random& random, std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(high - low + 1));
}

Array RandomArray(Random& random, DType dtype, const Dims& shape, double low, double high) {
  Array array = FilledArray(shape, 0);
  const auto draw = [&] {
    return low + (high - low) * 0x1p-53 * static_cast<double>(random() >> 11);
  };
  for (Value& value : array.values) {
    const double real = dtype == DType::kBool ? static_cast<double>(random() % 2) : draw();
    value = Rounded({real, KindOf(dtype) == DTypeKind::kComplex ? draw() : 0}, dtype);
  }
  return array;
}

Array FilledArray(const Dims& shape, Value value) {
  return {shape, std::vector<Value>(NumElements(shape), value)};
}

Array BroadcastTo(const Array& array, const Dims& shape) {
  const Dims own = RowMajorStrides(array.shape);
  Dims strides = Dims::Filled(shape.size() - own.size(), 0);
  for (int dim = 0; dim < own.size(); ++dim)
    strides.push_back(array.shape[dim] == 1 ? 0 : own[dim]);
  Array result{shape, {}};
  for (const std::int64_t offset : Offsets(shape, strides))
    result.values.push_back(array.values[offset]);
  return result;
}

std::vector<std::int64_t> Offsets(const Dims& shape, const Dims& strides) {
  std::vector<std::int64_t> offsets = {0};
  for (int dim = 0; dim < shape.size(); ++dim) {
    std::vector<std::int64_t> next;
    next.reserve(offsets.size() * shape[dim]);
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < shape[dim]; ++i) next.push_back(offset + i * strides[dim]);
    }
    offsets = std::move(next);
  }
  return offsets;
}

void WriteElement(Value value, DType dtype, void* to) {
  VisitDType(dtype, [&]<class Tag>(Tag) {
    using T = typename Tag::Type;
    T element;
    if constexpr (std::same_as<T, bool>) {
      element = value != Value{};
    } else if constexpr (std::integral<T>) {
      element = static_cast<T>(static_cast<__int128_t>(value.real()));
    } else if constexpr (kIsComplex<T>) {
      element = {static_cast<decltype(T::re)>(value.real()),
                 static_cast<decltype(T::re)>(value.imag())};
    } else {
      element = T(static_cast<ComputeType<T>>(value.real()));
    }
    std::memcpy(to, &element, sizeof(T));
  });
}

Value ReadElement(DType dtype, const void* from) {
  Value value;
  VisitDType(dtype, [&]<class Tag>(Tag) {
    // A bool is read as its byte, so that a wrong one shows.
    using T = std::conditional_t<Tag::kValue == DType::kBool, std::uint8_t, typename Tag::Type>;
    T element;
    std::memcpy(&element, from, sizeof(T));
    if constexpr (kIsComplex<T>) {
      value = {element.re, element.im};
    } else {
      value = static_cast<Real>(static_cast<ComputeType<T>>(element));
    }
  });
  return value;
}

Value Rounded(Value value, DType dtype) {
  std::array<std::byte, 16> bytes{};
  WriteElement(value, dtype, bytes.data());
  return ReadElement(dtype, bytes.data());
}

Real Activate(Activation activation, Real x) {
  const Real logistic = 1 / (1 + std::exp(-x));
  const std::array<Real, 9> values = {x,
                                      std::max<Real>(x, 0),
                                      std::clamp<Real>(x, 0, 6),
                                      x > 0 ? x : x / 8,
                                      logistic,
                                      std::tanh(x),
                                      x * logistic,
                                      x * std::erfc(-x / std::sqrt(2.0L)) / 2,
                                      x * std::clamp<Real>(x + 3, 0, 6) / 6};
  return values[static_cast<int>(activation)];
}

double Epsilon(DType dtype) {
  switch (RealDType(dtype)) {
    case DType::kFloat16:
      return 0x1p-10;
    case DType::kBFloat16:
      return 0x1p-7;
    case DType::kFloat32:
      return 0x1p-23;
    case DType::kFloat64:
      return 0x1p-52;
    default:
      return 0;
  }
}

::testing::AssertionResult Near(const Array& actual, const Array& expected, Tolerance tolerance) {
  if (actual.shape != expected.shape)
    return ::testing::AssertionFailure()
           << "shape " << ToString(actual.shape) << " is not " << ToString(expected.shape);
  for (std::size_t i = 0; i < actual.values.size(); ++i) {
    const Value got = actual.values[i];
    const Value want = expected.values[i];
    if (got == want) continue;
    const Real slack = tolerance.absolute +
                       tolerance.relative * std::max(std::abs(want.real()), std::abs(want.imag()));
    if (PartsMatch(got.real(), want.real(), slack) && PartsMatch(got.imag(), want.imag(), slack))
      continue;
    std::ostringstream text;
    text << std::setprecision(19) << "element " << i << " of " << ToString(actual.shape) << " is "
         << got << ", not " << want;
    return ::testing::AssertionFailure() << text.str();
  }
  return ::testing::AssertionSuccess();
}

}  // namespace phi::testing
