// Matrix products through cuBLASLt.
#pragma once

#include "phi/core/kernel.h"

namespace phi::inline v1::gpu {

/// In elements. One of the first two is 1, and the other is at least the size that that one spans.
struct MatrixStrides {
  std::int64_t row;
  std::int64_t column;
  std::int64_t batch = 0;
};

/// c [rows, columns] = a [rows, depth] times b [depth, columns], `batch` times over.
struct GemmProblem {
  DType dtype;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  MatrixStrides a;
  MatrixStrides b;
  MatrixStrides c;
  /// Of the three pointers, in bytes.
  int alignment = 16;
  /// c has the dtype that the sums are computed in.
  bool keeps_sums = false;
};

class Gemm {
 public:
  virtual ~Gemm() = default;

  virtual void Run(Context& context, const void* a, const void* b, void* c,
                   void* workspace) const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  virtual std::string variant() const = 0;
};

/// The best algorithm by cuBLASLt's heuristics, or several for tuning. All sum in float32 or wider.
BasicOffer<Gemm> OfferGemm(const GemmProblem& problem, Context& context,
                           std::size_t workspace_limit, bool tuning);

}  // namespace phi::inline v1::gpu
