// Copies what a box reads of a into its patch.
#pragma once

#include "phi/kernels/cpu/matmul/row_boxes.h"
#include "phi/kernels/cpu/vec/types.h"

namespace phi::inline v1::cpu {

/// How an instruction sees the bytes of a factor. Flipping the top bit turns int8 into uint8 and
/// back, and moves the zero point along.
struct ByteView {
  ByteView(const ByteFormat& format, bool takes_unsigned)
      : shift(format.is_unsigned == takes_unsigned ? 0
              : takes_unsigned                     ? 128
                                                   : -128) {}

  std::uint8_t flip() const { return static_cast<std::uint8_t>(shift); }

  int shift;
};

struct PatchFormat {
  /// Whole vectors are moved, even past the patch's end.
  static constexpr std::int64_t kSlackBytes = sizeof(Vec);

  std::int64_t channels;
  /// Between channels in a.
  std::int64_t channel_stride;
  /// Between pixels in the patch. Bytes past the channels may hold anything.
  std::int64_t pitch;
  std::uint8_t flip;
  /// After the flip.
  std::uint8_t padding;
};

void LoadPatch(const void* a, const PatchSource& source, const PatchFormat& format,
               std::uint8_t* patch);

}  // namespace phi::inline v1::cpu
