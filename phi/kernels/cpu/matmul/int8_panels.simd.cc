#include "phi/kernels/cpu/matmul/int8_panels.h"

#include <numeric>

#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/gemm/microkernel.h"

namespace phi::inline v1::cpu {

template <class Term>
PanelPacker<Term>::PanelPacker(const Contraction& problem, std::int64_t joined)
    : batch_(problem.batch),
      terms_(problem.terms),
      columns_(problem.columns),
      joined_(joined),
      flip_(ByteView(problem.b_format, /*takes_unsigned=*/false).flip()),
      width_(PanelWidth<float>(problem.columns.size)),
      tap_terms_(RoundUp(problem.terms[0].size, kTermsPerWord)) {}

template <class Term>
void PanelPacker<Term>::Pack(const void* b, std::int64_t panel, Word* to,
                             std::byte* scratch) const {
  const auto* matrix =
      static_cast<const std::int8_t*>(b) + batch_.Locate({}, panel / matrix_panels()).b;
  const std::int64_t first = panel % matrix_panels() * width_;
  for (std::int64_t i = 0; i < std::min(width_, columns_.size - first); i += kLanes)
    PackVector(matrix, first + i, to + i, scratch);
}

template <class Term>
void PanelPacker<Term>::PackVector(const std::int8_t* matrix, std::int64_t first, Word* to,
                                   std::byte* scratch) const {
  const ContractionDim& inner = terms_[0];
  const std::int64_t count = std::min<std::int64_t>(kLanes, columns_.size - first) / joined_;
  const std::int64_t depth = inner.size / joined_;
  const std::int64_t pitch = terms();
  auto* const bytes = BufferAt<std::int8_t>(scratch, 0);
  std::int8_t* const end = bytes + kLanes * pitch;
  if (count < kLanes || depth < tap_terms_) std::memset(bytes, flip_, kLanes * pitch);
  for (std::int64_t tap = 0; tap < terms_.size(1); ++tap) {
    const std::int8_t* from = matrix + terms_.Locate({}, tap, 1).b;
    for (std::int64_t group = 0; group < joined_; ++group) {
      CopyTile(
          1,
          TileAt(from + (first + group * count) * columns_.step.b, columns_.step.b, inner.step.b),
          TileAt(bytes + group * (count * pitch + depth) + tap * tap_terms_, pitch), count, depth);
    }
  }
  if (flip_ != 0) std::transform(bytes, end, bytes, [](std::int8_t b) { return b ^ INT8_MIN; });
  for (int column = 0; column < kLanes; ++column)
    to[column] = std::accumulate(bytes + column * pitch, bytes + (column + 1) * pitch, 0);
  const std::int64_t words = pitch / kTermsPerWord;
  CopyTile(sizeof(Word), TileAt(AsWords<Term>(bytes, kLanes * pitch, end), 1, words),
           TileAt(to + width_, width_), words, kLanes);
}

template class PanelPacker<std::int8_t>;
template class PanelPacker<std::int16_t>;

}  // namespace phi::inline v1::cpu
