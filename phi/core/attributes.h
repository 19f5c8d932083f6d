#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "phi/core/dims.h"
#include "phi/core/dtype.h"
#include "phi/core/scalar.h"

namespace phi::inline v1 {

/// A number (bools included), a name or a list of integers.
class AttributeValue {
 public:
  using Variant = std::variant<Scalar, std::string, Dims>;

  AttributeValue() = default;
  template <std::convertible_to<Scalar> T>
  AttributeValue(T number) : value_(Scalar(number)) {}
  template <std::convertible_to<std::string_view> T>
  AttributeValue(const T& name) : value_(std::string(std::string_view(name))) {}
  AttributeValue(DType dtype) : AttributeValue(ToString(dtype)) {}
  AttributeValue(const Dims& list) : value_(list) {}
  AttributeValue(std::initializer_list<std::int64_t> list) : value_(Dims(list)) {}

  const Variant& value() const { return value_; }

  // These are for attributes that were checked against an op's definition.
  const Scalar& number() const { return std::get<Scalar>(value_); }
  std::int64_t integer() const { return number().integer(); }
  const std::string& name() const { return std::get<std::string>(value_); }
  const Dims& list() const { return std::get<Dims>(value_); }

 private:
  Variant value_;
};

/// As it stands in a problem string. Floats are printed so that they read back exactly.
PHI_API std::string ToString(const AttributeValue& value);

/// An attribute as a call's parameter: it refers to its name.
struct Attribute {
  std::string_view name;
  AttributeValue value;
};

using AttributeMap = std::map<std::string, AttributeValue, std::less<>>;

}  // namespace phi::inline v1
