// Any pass of a convolution as result[row, column] = sum over terms of a[row, term] b[column,
// term].
//
// Rows, columns and terms are, in some order, the pixels, the result's channels and the elements of
// a window. No matrix is stored: an element's site is the sum of the sites of its two indices.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/conv/layout/staging.h"

namespace phi::inline v1::gpu::multistage {

inline constexpr int kMaxPhases = 16;

enum Role : std::uint8_t { kRows, kColumns, kTerms };

/// Both members may wrap around.
struct Site {
  PHI_INLINE Site operator+(const Site& other) const {
    return {offset + other.offset, position + other.position};
  }
  PHI_INLINE Site operator*(int count) const { return {offset * count, position * count}; }

  /// In elements.
  std::uint32_t offset;
  /// A bit field for each axis that has padding, with the coordinate plus the field's top bit.
  std::uint32_t position;
};

/// The indices of one role. Each has a plain digit (a batch item or channel) and a point in a
/// volume.
struct Space {
  int count;
  /// Every tensor has one stride along it.
  bool is_linear;
  bool volume_is_inner;
  /// The inner digit's size, and that size padded so that no vector spans two outer digits.
  int inner;
  Divisor pitch;
  Divisor width;
  Divisor height;
};

struct Steps {
  Site plain;
  std::array<Site, kConvAxes> volume;
};

struct Operand {
  /// Set in the position of whatever exists.
  static constexpr std::uint32_t kExists = 1U << 31;

  /// A field's top bit is set from coordinate 0 on, and stays so past the end when the size is
  /// taken off.
  PHI_INLINE bool Holds(std::uint32_t position) const {
    return (position & ~(position - sizes) & top_bits) == top_bits;
  }

  void* data;
  std::array<Steps, 3> steps;
  int group_stride;
  std::uint32_t sizes;
  std::uint32_t top_bits;
  /// The elements that one access may take: a power of two, all of which exist or none.
  int width;
  /// Of a factor: its terms are contiguous, and not its rows or columns.
  bool is_k_major;
};

/// One phase of an input gradient, or the whole of another pass.
struct Phase {
  Space terms;
  Site a;
  Site b;
  Site result;
  Site residual;
};

struct Product {
  Space rows;
  Space columns;
  /// Which of them are the channels that a bias is for.
  Role channels;
  Operand a;
  Operand b;
  Operand result;
  Operand residual;
  /// Otherwise the image is `b`. For a filter gradient, `a` is the output gradient.
  bool source_is_a;
  int phase_count;
  std::array<Phase, kMaxPhases> phases;
};

/// Has one-tap windows with a stride read a view of the input that has only their pixels.
ConvProblem Subsampled(ConvProblem problem);

/// The copies without which a factor would have no contiguous dim.
Demands DemandsOf(const ConvProblem& problem);

/// For a problem that meets its demands, and pointers aligned to 16 bytes. Empty if an index or a
/// position does not fit in its bits, or there are too many phases.
std::optional<Product> ProductOf(const ConvProblem& problem);

}  // namespace phi::inline v1::gpu::multistage
