#pragma once

#include <initializer_list>
#include <span>

namespace phi::inline v1 {

/// A function parameter that views a braced list, an array or a vector. Do not store one.
template <class T>
class List : public std::span<const T> {
 public:
  using std::span<const T>::span;
  constexpr List() = default;
  constexpr List(std::span<const T> items) : std::span<const T>(items) {}
  constexpr List(std::initializer_list<T> items)
      : std::span<const T>(items.begin(), items.size()) {}
};

}  // namespace phi::inline v1
