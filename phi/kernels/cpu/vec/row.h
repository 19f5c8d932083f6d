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
  static Vec Exp(Vec x) {
    for (int lane = 0; lane < cpu::kLanesOf<double>; ++lane) x[lane] = std::exp(x[lane]);
    return x;
  }
};

namespace cpu {

/// A kernel that splits its work by the size of its first input.
class RowKernel : public Kernel {
 public:
  RowKernel(const Problem& problem, Context& context)
      : tasks_(TasksFor(0, 2 * static_cast<double>(NumElements(problem.inputs[0].shape)),
                        context.options().threads)) {}

  std::string variant() const override { return kIsaName; }

 protected:
  int tasks() const { return tasks_; }

 private:
  int tasks_;
};

template <template <class> class K>
std::shared_ptr<const Kernel> MakeForDType(const Problem& problem, Context& context) {
  return WithFloatType(problem.dtype, [&]<class T>(T) -> std::shared_ptr<const Kernel> {
    return std::make_shared<K<T>>(problem, context);
  });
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

/// The sum of term(first, count) over a row. Short runs are added up in double, so that the error
/// does not grow with the row.
template <class Real, class Term>
PHI_INLINE double SumOverRow(std::int64_t size, const Term& term) {
  constexpr std::int64_t kRun = 64 * kLanesOf<Real>;
  double total = 0;
  for (std::int64_t run = 0; run < size; run += kRun) {
    VecOf<Real> sum = {};
    ForEachVector<Real>(run, std::min(run + kRun, size), [&](std::int64_t first, auto count) {
      sum += FillFrom<Real>(term(first, count), count, 0);
    });
    total += CombineLanes(sum, std::plus())[0];
  }
  return total;
}

}  // namespace cpu
}  // namespace phi::inline v1
