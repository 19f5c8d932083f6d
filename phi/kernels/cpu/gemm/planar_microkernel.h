// The register-blocked product under the planar convolution.
//
// Its vectors run along pixels and its rows are result channels, so the weights are read one at a
// time, from wherever they lie. A table gives each term's place in both factors.
#pragma once

#include <span>

#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/gemm/microkernel.h"

namespace phi::inline v1::cpu {

struct Term {
  std::int64_t weight;
  std::int64_t pixels;
};

/// result = activate(sum + addend + bias).
struct PlanarProduct {
  const float* weights;
  std::int64_t weight_pitch;
  /// Whole vectors are read.
  const float* pixels;
  std::span<const Term> terms;
  float* result;
  std::int64_t pitch;
  std::int64_t rows;
  std::int64_t columns;
  /// Null, or laid out as the result, which it may be.
  const float* addend = nullptr;
  /// Null, or a value for each row.
  const float* bias = nullptr;
  QuickActivation activate = {};
};

/// The vectors of a tile of so many rows: as many as the registers hold.
constexpr std::int64_t PlanarVectors(std::int64_t rows) {
  return std::min<std::int64_t>(8, kRegisters * 3 / 4 / rows);
}

void Multiply(const PlanarProduct& product);
double PlanarProductCycles(std::int64_t rows, std::int64_t columns, double terms);

}  // namespace phi::inline v1::cpu
