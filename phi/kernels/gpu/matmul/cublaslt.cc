// Float matrix products, as one strided batch of cuBLASLt GEMMs.
#include "phi/kernels/gpu/runtime/cublaslt.h"
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/matmul/candidates.h"

namespace phi::inline v1::gpu {
namespace {

// cuBLASLt picks an algorithm for an alignment, and a kernel must serve any pointer.
class BlasProduct final : public Kernel {
 public:
  BlasProduct(const Contraction& problem, std::shared_ptr<const Gemm> aligned,
              std::shared_ptr<const Gemm> misaligned)
      : problem_(problem), aligned_(std::move(aligned)), misaligned_(std::move(misaligned)) {}

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    const bool is_aligned =
        AreAligned({data.a, data.b, data.c, data.epilogue.residual}, kLineAlignment);
    (is_aligned ? aligned_ : misaligned_)
        ->Run(args.context, data.a, data.b, data.c, data.epilogue, args.workspace);
  }
  std::size_t workspace_bytes() const override { return aligned_->workspace_bytes(); }
  std::string variant() const override { return aligned_->variant(); }

 private:
  Contraction problem_;
  std::shared_ptr<const Gemm> aligned_;
  std::shared_ptr<const Gemm> misaligned_;
};

bool IsMatrix(const MatrixStrides& strides, std::int64_t rows, std::int64_t columns) {
  const bool has_columns =
      (rows == 1 || strides.row == 1) && (columns == 1 || strides.column >= rows);
  const bool has_rows =
      (columns == 1 || strides.column == 1) && (rows == 1 || strides.row >= columns);
  return (has_columns || has_rows) && strides.batch >= 0;
}

}  // namespace

Offer OfferBlas(const Contraction& problem, Context& context) {
  const Offsets& batch = problem.batch[0].step;
  const Offsets& row = problem.rows[0].step;
  const Offsets& column = problem.columns.step;
  const Offsets& term = problem.terms[0].step;
  GemmProblem gemm{problem.dtype,
                   problem.batch.size(),
                   problem.rows.size(),
                   problem.columns.size,
                   problem.terms.size(),
                   {row.a, term.a, batch.a},
                   {term.b, column.b, batch.b},
                   {row.c, column.c, batch.c},
                   kLineAlignment};
  gemm.epilogue = problem.epilogue;
  const auto follows_result = [](const ContractionDim& dim) {
    return dim.size == 1 || dim.step.residual == dim.step.c;
  };
  if (problem.epilogue.has_residual &&
      !std::ranges::all_of(std::array{problem.batch[0], problem.rows[0], problem.columns},
                           follows_result))
    return Offer::Decline("the residual does not lie as the result does");
  if (problem.epilogue.has_bias && (column.channel != 1 || row.channel != 0 || batch.channel != 0))
    return Offer::Decline("the bias does not follow the columns");
  // cuBLASLt does not promise to serve results that are interleaved.
  const std::int64_t result_span = (gemm.rows - 1) * row.c + (gemm.columns - 1) * column.c + 1;
  if (!problem.is_one_batch_of_matrices() || !IsMatrix(gemm.a, gemm.rows, gemm.depth) ||
      !IsMatrix(gemm.b, gemm.depth, gemm.columns) || !IsMatrix(gemm.c, gemm.rows, gemm.columns) ||
      (gemm.batch > 1 && batch.c < result_span))
    return Offer::Decline("the operands are not evenly spaced matrices of rows or of columns");

  const BasicOffer<Gemm> aligned =
      OfferGemm(gemm, context, problem.workspace_limit, problem.tuning);
  gemm.alignment = SizeOf(problem.dtype);
  const BasicOffer<Gemm> misaligned =
      OfferGemm(gemm, context, /*workspace_limit=*/0, /*tuning=*/false);
  Offer offer = Offer::Decline(misaligned.reason);
  if (misaligned.kernels.empty()) return offer;
  for (const auto& kernel : aligned.kernels)
    offer.kernels.push_back(std::make_shared<BlasProduct>(problem, kernel, misaligned.kernels[0]));
  return offer;
}

}  // namespace phi::inline v1::gpu
