// Whether strided tensors share memory. Internal.
#pragma once

#include "phi/core/tensor_meta.h"

namespace phi::inline v1 {

// Both answers are exact for any layout that slicing and transposing give, and neither allocates.
// The general question is NP-hard, so a contrived layout that takes too long counts as overlapping.

/// Whether a byte belongs to both tensors, when `b`'s data lies `distance` bytes after `a`'s.
bool Overlap(const TensorMeta& a, const TensorMeta& b, std::int64_t distance);

/// Whether two indices address one element.
bool OverlapsItself(const TensorMeta& meta);

}  // namespace phi::inline v1
