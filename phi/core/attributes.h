#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "phi/core/dims.h"
#include "phi/core/dtype.h"
#include "phi/core/scalar.h"

namespace phi::inline v1 {

/// A list of any length. A short one lies inline, so that it can be written in a call.
template <class T>
class NumberList {
 public:
  explicit NumberList(std::span<const T> items) : size_(items.size()) {
    if (size_ > inline_.size()) {
      spilled_.assign(items.begin(), items.end());
    } else {
      std::ranges::copy(items, inline_.begin());
    }
  }
  /// It refers to `items`. Its copies do not.
  static NumberList Borrowing(std::span<const T> items) {
    NumberList list(items.first(0));
    list.size_ = items.size();
    list.borrowed_ = items.data();
    return list;
  }

  NumberList(const NumberList& other) : NumberList(other.items()) {}
  NumberList(NumberList&&) noexcept = default;
  NumberList& operator=(const NumberList& other) {
    if (this != &other) *this = NumberList(other);
    return *this;
  }
  NumberList& operator=(NumberList&&) noexcept = default;

  std::span<const T> items() const {
    if (borrowed_ != nullptr) return {borrowed_, size_};
    return size_ > inline_.size() ? spilled_ : std::span(inline_.data(), size_);
  }

 private:
  std::size_t size_;
  const T* borrowed_ = nullptr;
  std::array<T, 2 * kMaxRank> inline_ = {};
  std::vector<T> spilled_;
};

/// A number (bools included), a name, or a list of integers or of reals.
class AttributeValue {
 public:
  /// A list of integers is Dims whenever it fits.
  using Variant =
      std::variant<Scalar, std::string, Dims, NumberList<std::int64_t>, NumberList<double>>;

  AttributeValue() = default;
  template <std::convertible_to<Scalar> T>
  AttributeValue(T number) : value_(Scalar(number)) {}
  template <std::convertible_to<std::string_view> T>
  AttributeValue(const T& name) : value_(std::string(std::string_view(name))) {}
  AttributeValue(DType dtype) : AttributeValue(ToString(dtype)) {}
  AttributeValue(const Dims& list) : value_(list) {}
  AttributeValue(std::initializer_list<std::int64_t> list) : AttributeValue(std::span(list)) {}
  template <std::same_as<double> T>
  AttributeValue(std::initializer_list<T> list) : AttributeValue(std::span(list)) {}
  template <std::ranges::contiguous_range Range, class T = std::ranges::range_value_t<Range>>
  requires std::same_as<T, std::int64_t> || std::same_as<T, double> AttributeValue(
      const Range& list)
      : AttributeValue(NumberList<T>(list)) {}
  AttributeValue(NumberList<double> list) : value_(std::move(list)) {}
  AttributeValue(NumberList<std::int64_t> list)
      : value_(list.items().size() <= kMaxRank ? Variant(Dims(list.items()))
                                               : Variant(std::move(list))) {}

  const Variant& value() const { return value_; }

  // These are for attributes that were checked against an op's definition.
  const Scalar& number() const { return std::get<Scalar>(value_); }
  std::int64_t integer() const { return number().integer(); }
  const std::string& name() const { return std::get<std::string>(value_); }
  const Dims& list() const { return std::get<Dims>(value_); }
  std::span<const std::int64_t> integers() const {
    if (const auto* dims = std::get_if<Dims>(&value_)) return {dims->begin(), dims->end()};
    return std::get<NumberList<std::int64_t>>(value_).items();
  }
  std::span<const double> reals() const { return std::get<NumberList<double>>(value_).items(); }

  bool holds_integers() const {
    return std::holds_alternative<Dims>(value_) ||
           std::holds_alternative<NumberList<std::int64_t>>(value_);
  }
  bool holds_reals() const { return std::holds_alternative<NumberList<double>>(value_); }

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
