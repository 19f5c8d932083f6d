// Building error messages. Internal.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "phi/core/error.h"

namespace phi::inline v1 {

template <class T>
void AppendText(std::string& text, const T& piece) {
  if constexpr (std::convertible_to<T, std::string_view>) {
    text += piece;
  } else if constexpr (std::integral<T>) {
    text += std::to_string(piece);
  } else {
    text += ToString(piece);
  }
}

template <class... Pieces>
std::string StrCat(const Pieces&... pieces) {
  std::string text;
  (AppendText(text, pieces), ...);
  return text;
}

template <class Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += before;
    AppendText(text, item);
    before = separator;
  }
  return text;
}

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void Reject(const Pieces&... pieces) {
  throw InvalidArgumentError(StrCat(pieces...));
}

/// Adds what an outer layer knows to an error in flight, which keeps its type.
inline void Annotate(Error& error, const std::string& before, const std::string& after = "") {
  error = Error(error.code(), before + error.what() + after);
}

bool EqualsIgnoringCase(std::string_view a, std::string_view b);

/// Such as "; did you mean 'relu'?", or nothing if no name is a few edits from `typo`.
std::string Suggestion(std::string_view typo, const std::vector<std::string>& names);

}  // namespace phi::inline v1
