#include "phi/core/text.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace phi::inline v1 {
namespace {

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

std::string Suggestion(std::string_view typo, const std::vector<std::string>& names) {
  constexpr std::size_t kLongestCompared = 64;
  typo = typo.substr(0, kLongestCompared);
  const auto edits = [&](const std::string& name) { return EditDistance(typo, name); };
  // Of names that are equally far, one with the same letters is the likelier.
  const auto nearest = std::ranges::min_element(names, {}, [&](const std::string& name) {
    return std::pair(edits(name), !std::ranges::is_permutation(name, typo));
  });
  if (nearest == names.end() || edits(*nearest) > std::max<std::size_t>(2, typo.size() / 3))
    return {};
  return StrCat("; did you mean '", *nearest, "'?");
}

}  // namespace phi::inline v1
