// A long sum is cut into chunks, each added up from zero. That keeps its part of B in the cache,
// and its rounding error from growing with its length.
#pragma once

#include <vector>

#include "phi/kernels/cpu/gemm/microkernel.h"

namespace phi::inline v1::cpu {

/// Some terms of a sum whose a_step is 1.
using Chunk = std::vector<Segment>;

/// Lengthens the last segment instead, if `next` goes on from it.
inline void Append(Chunk& segments, const Segment& next) {
  if (!segments.empty() && segments.back().a + segments.back().length == next.a &&
      segments.back().b_row + segments.back().length == next.b_row) {
    segments.back().length += next.length;
  } else {
    segments.push_back(next);
  }
}

/// One or more, of about equal length: at most `most_terms`, rounded up to a multiple of `step`.
inline std::vector<Chunk> ChunksOf(const Chunk& sum, std::int64_t most_terms, std::int64_t step) {
  std::int64_t terms = 0;
  for (const Segment& segment : sum) terms += segment.length;
  if (terms == 0) return {{}};
  const std::int64_t length = RoundUp(EvenPart(terms, most_terms), step);
  std::vector<Chunk> chunks(CeilDiv(terms, length));
  std::int64_t done = 0;
  for (Segment rest : sum) {
    while (rest.length > 0) {
      const std::int64_t count = std::min(rest.length, length - done % length);
      chunks[done / length].push_back({rest.a, rest.b_row, count});
      rest = {rest.a + count, rest.b_row + count, rest.length - count};
      done += count;
    }
  }
  return chunks;
}

/// For a product with no epilogue. Each chunk fetches its share of what is upcoming.
inline void MultiplyChunks(GemmArgs<float> product, std::span<const Chunk> chunks) {
  product.upcoming_bytes = CeilDiv(product.upcoming_bytes, std::ssize(chunks));
  for (const Chunk& chunk : chunks) {
    product.segments = chunk;
    Multiply(product);
    product.adds_to_c = true;
    product.upcoming = Advance(product.upcoming, product.upcoming_bytes);
  }
}

inline std::int64_t SegmentsIn(std::span<const Chunk> chunks) {
  std::int64_t segments = 0;
  for (const Chunk& chunk : chunks) segments += std::ssize(chunk);
  return segments;
}

}  // namespace phi::inline v1::cpu
