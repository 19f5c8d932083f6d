// Matrix products through cuBLASLt.
#pragma once

#include "phi/kernels/common/epilogue.h"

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
  /// Of the matrices' pointers, in bytes.
  int alignment = 16;
  /// c has the dtype that the sums are computed in.
  bool keeps_sums = false;
  /// It has a bias for each column, and a residual that lies as c does.
  Epilogue epilogue = {};
};

/// Whether cuBLASLt can apply it. Its relu drops a NaN, and its gelu is the approximate one.
inline bool IsGemmEpilogue(const Epilogue& epilogue) {
  return epilogue.activation == Activation::kIdentity &&
         (!epilogue.has_bias || epilogue.bias_stride == 1);
}

class Gemm {
 public:
  virtual ~Gemm() = default;

  /// The bias may have any alignment.
  virtual void Run(Context& context, const void* a, const void* b, void* c,
                   const Epilogue& epilogue, void* workspace) const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  virtual std::string variant() const = 0;
};

/// The best of the algorithms that cuBLASLt proposes, or all of them for tuning. All sum in float32
/// or wider.
BasicOffer<Gemm> OfferGemm(const GemmProblem& problem, Context& context,
                           std::size_t workspace_limit, bool tuning);

}  // namespace phi::inline v1::gpu
