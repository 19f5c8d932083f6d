// Packs b for the int8 microkernels. A panel is a few vectors of columns. Its first row has the sum
// of each column, and each later row a word of its terms.
#pragma once

#include "phi/kernels/cpu/matmul/int8_kernel.h"

namespace phi::inline v1::cpu {

/// Term is how a word holds one: as 8 bits, or as 16.
template <class Term>
class PanelPacker {
 public:
  static constexpr std::int64_t kTermsPerWord = sizeof(Word) / sizeof(Term);

  /// Each of the problem's groups stands for `joined` of the filter's.
  PanelPacker(const Contraction& problem, std::int64_t joined);

  std::int64_t width() const { return width_; }
  std::int64_t matrix_panels() const { return CeilDiv(columns_.size, width_); }
  /// Filled up to whole words.
  std::int64_t tap_terms() const { return tap_terms_; }
  std::int64_t terms() const { return tap_terms_ * terms_.size(1); }
  std::int64_t panel_words() const { return (1 + terms() / kTermsPerWord) * width_; }
  std::int64_t scratch_bytes() const { return kLanes * terms() * kScratchPerTerm; }

  /// Vectors past the last column are left as they were.
  void Pack(const void* b, std::int64_t panel, Word* to, std::byte* scratch) const;

 private:
  static constexpr std::int64_t kScratchPerTerm = sizeof(Term) == 1 ? 1 : 1 + sizeof(Term);

  void PackVector(const std::int8_t* matrix, std::int64_t first, Word* to,
                  std::byte* scratch) const;

  DimList batch_;
  DimList terms_;
  ContractionDim columns_;
  std::int64_t joined_;
  std::uint8_t flip_;
  std::int64_t width_;
  std::int64_t tap_terms_;
};

/// Bytes as the instruction takes them: where they lie, or widened in `buffer`.
template <class Term, Byte T>
const Word* AsWords(const T* bytes, std::int64_t count, void* buffer) {
  if constexpr (sizeof(Term) == 1) return reinterpret_cast<const Word*>(bytes);
  auto* const terms = static_cast<Term*>(buffer);
#pragma GCC ivdep
  for (std::int64_t i = 0; i < count; ++i) terms[i] = static_cast<Term>(+bytes[i]);
  return static_cast<const Word*>(buffer);
}

}  // namespace phi::inline v1::cpu
