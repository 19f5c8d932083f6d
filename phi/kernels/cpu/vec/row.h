// Walking a row a vector at a time.
#pragma once

#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"
#include "phi/kernels/cpu/vec/lanes.h"
#include "phi/kernels/cpu/vec/math.h"
#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1 {

template <>
struct Math<cpu::DoubleVec> {
  using Vec = cpu::DoubleVec;
  static constexpr bool kSinglePrecision = false;

  PHI_INLINE static Vec Constant(double value) { return cpu::Broadcast(value); }
  PHI_INLINE static Vec Multiply(Vec a, Vec b) { return a * b; }
  PHI_INLINE static Vec MultiplyAdd(Vec a, Vec b, Vec c) { return cpu::MultiplyAdd(a, b, c); }
  [[gnu::noinline]] static Vec Log(Vec x) {
    for (int lane = 0; lane < cpu::kLanesOf<double>; ++lane) x[lane] = std::log(x[lane]);
    return x;
  }
  [[gnu::noinline]] static Vec Exp(Vec x) {
    for (int lane = 0; lane < cpu::kLanesOf<double>; ++lane) x[lane] = std::exp(x[lane]);
    return x;
  }
};

namespace cpu {

/// A kernel that splits its work by the size of its largest input.
class RowKernel : public Kernel {
 public:
  RowKernel(const Problem& problem, Context& context) {
    for (const TensorMeta& input : problem.inputs) {
      const auto moves = 2 * static_cast<double>(NumElements(input.shape));
      tasks_ = std::max(tasks_, TasksFor(0, moves, context.options().threads));
    }
  }

  std::string variant() const override { return kIsaName; }

 protected:
  int tasks() const { return tasks_; }

 private:
  int tasks_ = 1;
};

template <template <class> class K>
std::shared_ptr<const Kernel> MakeForDType(const Problem& problem, Context& context) {
  return WithFloatType(problem.dtype, [&]<class T>(T) -> std::shared_ptr<const Kernel> {
    return std::make_shared<K<T>>(problem, context);
  });
}

template <template <class> class K>
std::shared_ptr<const Kernel> MakeForComputeType(const Problem& problem, Context& context) {
  if (problem.dtype == DType::kFloat64) return std::make_shared<K<double>>(problem, context);
  return std::make_shared<K<float>>(problem, context);
}

/// Calls visit(first, count) for each vector of [begin, end). Only the last is short.
template <class Real, class Visit>
PHI_INLINE void ForEachVector(std::int64_t begin, std::int64_t end, const Visit& visit) {
  constexpr std::int64_t kWidth = kLanesOf<Real>;
  for (; begin + kWidth <= end; begin += kWidth)
    visit(begin, std::integral_constant<std::int64_t, kWidth>{});
  if (begin < end) visit(begin, end - begin);
}

/// `values`, with `filler` in the lanes from `count` on.
template <class Real>
PHI_INLINE VecOf<Real> FillFrom(VecOf<Real> values, std::int64_t count, Real filler) {
  if (count >= kLanesOf<Real>) return values;
  VecOf<Real> lanes;
  for (int lane = 0; lane < kLanesOf<Real>; ++lane) lanes[lane] = static_cast<Real>(lane);
  return lanes < static_cast<Real>(count) ? values : Broadcast(filler);
}

/// The sums of each of terms(first, count) over a row. Short runs are added up in double, so that
/// the error does not grow with the row.
template <class Real, int kSums, class Terms>
PHI_INLINE std::array<double, kSums> SumsOverRow(std::int64_t size, const Terms& terms) {
  constexpr std::int64_t kRun = 64 * kLanesOf<Real>;
  std::array<double, kSums> totals = {};
  for (std::int64_t run = 0; run < size; run += kRun) {
    VecOf<Real> sums[kSums] = {};
    ForEachVector<Real>(run, std::min(run + kRun, size), [&](std::int64_t first, auto count) {
      const std::array<VecOf<Real>, kSums> more = terms(first, count);
      Unroll<kSums>([&](int i) { sums[i] += FillFrom<Real>(more[i], count, 0); });
    });
    Unroll<kSums>([&](int i) { totals[i] += CombineLanes(sums[i], std::plus())[0]; });
  }
  return totals;
}

template <class Real, class Term>
PHI_INLINE double SumOverRow(std::int64_t size, const Term& term) {
  return SumsOverRow<Real, 1>(size, [&](std::int64_t first, auto count) {
    return std::array<VecOf<Real>, 1>{term(first, count)};
  })[0];
}

}  // namespace cpu
}  // namespace phi::inline v1
