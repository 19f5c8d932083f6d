// Many rows times a tiny matrix, as in a colour transform or the mixing of attention's heads.
//
// A tile of tensor cores would be nearly all padding. Here a thread takes one column of a few rows,
// and finds in L1 the elements that its neighbours have read.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kRows = 8;
/// Of terms, and of columns.
constexpr int kMost = 8;

struct Params {
  ContractionDim rows;
  ContractionDim columns;
  ContractionDim terms;
  /// The rows that a block takes side by side.
  int side;
  /// Neighbouring threads take neighbouring results: a row's if `splits_columns`.
  Divisor inner;
  bool splits_columns;
  ContractionData data;
};

template <class T>
__global__ void __launch_bounds__(kThreads) FewTerms(const __grid_constant__ Params params) {
  const auto& [rows, columns, terms, side, inner, splits_columns, data] = params;
  int outer = threadIdx.x;
  const int own = inner.Split(outer);
  const int column = splits_columns ? own : outer;
  const int lane = splits_columns ? outer : own;
  const std::int64_t first = std::int64_t{blockIdx.x} * side * kRows + lane;
  AwaitPriorKernels();
  if (lane >= side || column >= columns.size || first >= rows.size) return;
  // Rows past the end repeat the last, so that no load waits for a branch.
  const int last = static_cast<int>(min((rows.size - 1 - first) / side, std::int64_t{kRows - 1}));
  const Offsets place = Offsets().After(rows.step, first).After(columns.step, column);
  const T* a = static_cast<const T*>(data.a) + place.a;
  const T* b = static_cast<const T*>(data.b) + place.b;
  const auto offset_of = [&](int row, std::int64_t step) {
    return min(row, last) * static_cast<int>(side * step);
  };
  Pack<float, kRows> sums = {};
#pragma unroll 4
  for (int term = 0; term < terms.size; ++term, a += terms.step.a, b += terms.step.b) {
    const auto weight = static_cast<float>(*b);
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      sums[row] += static_cast<float>(a[offset_of(row, rows.step.a)]) * weight;
  }
  const float bias = BiasOf<T>(data.epilogue, place.channel);
  const T* const residual = static_cast<const T*>(data.epilogue.residual);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    sums[row] += bias;
    if (residual != nullptr)
      sums[row] +=
          static_cast<float>(residual[place.residual + offset_of(row, rows.step.residual)]);
  }
  Activate(data.epilogue, sums);
  T* const c = static_cast<T*>(data.c) + place.c;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row <= last) c[offset_of(row, rows.step.c)] = Convert<T>(sums[row]);
  }
}

class FewTermsKernel final : public Kernel {
 public:
  explicit FewTermsKernel(const Contraction& problem)
      : problem_(problem), params_{problem.rows[0], problem.columns, problem.terms[0]} {
    params_.side = static_cast<int>(kThreads / problem.columns.size);
    params_.splits_columns = std::abs(problem.columns.step.c) < std::abs(params_.rows.step.c);
    params_.inner = Divisor(params_.splits_columns ? problem.columns.size : params_.side);
    launch_ = {WithNarrowFloatType(
                   problem.dtype, []<class T>(T) -> KernelFunction<Params> { return FewTerms<T>; }),
               Grid(CeilDiv(params_.rows.size, params_.side * kRows)), kThreads};
  }

  void Run(const KernelArgs& args) const override {
    Params params = params_;
    params.data = problem_.DataOf(args);
    launch_(args.context.stream(), params);
  }

 private:
  Contraction problem_;
  Params params_;
  Launch<Params> launch_;
};

}  // namespace

Offer OfferFewTerms(const Contraction& problem, Context& /*context*/) {
  const Offsets& step = problem.rows[0].step;
  if (problem.dtype == DType::kFloat64 || !problem.is_one_batch_of_matrices() ||
      problem.batch.size() > 1 || std::max(problem.columns.size, problem.terms.size()) > kMost)
    return Offer::Decline("it takes rows times one tiny matrix, and computes in float32");
  if (std::max({std::abs(step.a), std::abs(step.c), std::abs(step.residual)}) >
      INT32_MAX / (kThreads * kRows))
    return Offer::Decline("the rows are too far apart for 32-bit offsets");
  return Offer::Accept(std::make_shared<FewTermsKernel>(problem));
}

}  // namespace phi::inline v1::gpu
