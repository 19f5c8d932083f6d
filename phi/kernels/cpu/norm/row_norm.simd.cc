// The RMS norm, and the gradients of it and of the layer norm, a row at a time while it is in
// cache.
#include "phi/kernels/common/norm/row_norm.h"

#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/norm/sums.h"
#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {
namespace {

template <class Real>
class RmsNorm final : public RowKernel {
 public:
  RmsNorm(const Problem& problem, Context& context)
      : RowKernel(problem, context), norm_(problem), dtype_(problem.dtype) {}

  void Run(const KernelArgs& args) const override {
    const Elements<Real> x(args.inputs[0], dtype_);
    const auto* scale = static_cast<const Real*>(args.inputs[1]);
    const Elements<Real> y(args.outputs[0], dtype_);
    auto* invvar = static_cast<Real*>(args.outputs[1]);
    const std::int64_t columns = norm_.columns;
    ParallelRanges(args.context, tasks(), norm_.rows, [=, this](int /*task*/, Range rows) {
      constexpr std::int64_t kRun = 2048;
      Real buffer[kRun];
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::int64_t start = row * columns;
        double squares = 0;
        for (std::int64_t first = 0; first < columns; first += kRun) {
          const std::int64_t count = std::min(kRun, columns - first);
          const Real* values = x.Read(start + first, count, buffer);
          squares += SumAlong<true>(values, values, 0, count).products;
        }
        const auto inverse = static_cast<Real>(1 / std::sqrt(squares / columns + norm_.epsilon));
        if (invvar != nullptr) invvar[row] = inverse;
        ForEachVector<Real>(0, y ? columns : 0, [&](std::int64_t i, auto count) {
          const auto value = x.Load(start + i, count) * inverse;
          y.Store(start + i, scale != nullptr ? value * LoadFirst(scale + i, count) : value, count);
        });
      }
    });
  }

 private:
  RowNorm norm_;
  DType dtype_;
};

template <class Real>
class RowNormGrad final : public RowKernel {
 public:
  RowNormGrad(const Problem& problem, Context& context)
      : RowKernel(problem, context),
        norm_(problem),
        dtype_(problem.dtype),
        pitch_(RoundUp(norm_.columns, 64)),
        tasks_(static_cast<int>(std::clamp<std::int64_t>(norm_.rows / 4, 1, tasks()))) {}

  std::size_t workspace_bytes() const override { return tasks_ * task_bytes(); }

  void Run(const KernelArgs& args) const override {
    const Data data = Data::Of(norm_, args);
    const auto totals_of = [&](int task) {
      return BufferAt<double>(args.workspace, task * task_bytes());
    };
    ParallelRanges(args.context, tasks_, norm_.rows, [&](int task, Range rows) {
      // The parameters' gradients build up over a few rows, and are then added in double precision.
      constexpr std::int64_t kRowsPerFlush = 32;
      const std::int64_t together = RowsTogether(norm_.columns);
      double* totals = totals_of(task);
      auto* recent = reinterpret_cast<Real*>(totals + 2 * pitch_);
      std::fill_n(totals, 2 * pitch_, 0.0);
      for (std::int64_t first = rows.begin; first < rows.end; first += kRowsPerFlush) {
        std::fill_n(recent, 2 * pitch_, Real{0});
        const std::int64_t end = std::min(first + kRowsPerFlush, rows.end);
        for (std::int64_t row = first; row < end; row += together)
          AddRows(data, {row, std::min(row + together, end)}, recent);
        for (std::int64_t i = 0; i < 2 * pitch_; ++i) totals[i] += recent[i];
      }
    });
    for (int which = 0; which < 2; ++which) {
      Real* to = which == 0 ? data.scale_grad : data.bias_grad;
      for (std::int64_t i = 0; to != nullptr && i < norm_.columns; ++i) {
        double total = 0;
        for (int task = 0; task < tasks_; ++task) total += totals_of(task)[which * pitch_ + i];
        to[i] = static_cast<Real>(total);
      }
    }
  }

 private:
  using V = VecOf<Real>;
  using Data = RowNormGradData<Real>;

  std::int64_t task_bytes() const { return 2 * pitch_ * (sizeof(double) + sizeof(Real)); }

  [[gnu::flatten]] void AddRows(const Data data, Range rows, Real* recent) const {
    struct Row {
      std::int64_t start;
      Real mean;
      Real inverse;
      std::array<double, 2> sums;
    };
    const Elements<Real> x(data.x, dtype_);
    const Elements<Real> out_grad(data.out_grad, dtype_);
    const Elements<Real> x_grad(data.x_grad, dtype_);
    const std::int64_t columns = norm_.columns;
    const double share = 1 / static_cast<double>(columns);
    Real* const recent_bias = recent + pitch_;
    const auto normalized = [&](const Row& row, std::int64_t i, auto count) {
      return (x.Load(row.start + i, count) - row.mean) * row.inverse;
    };
    const auto scaled = [&](V grad, std::int64_t i, auto count) {
      return data.scale != nullptr ? grad * LoadFirst(data.scale + i, count) : grad;
    };
    std::array<Row, kMaxRowsTogether> storage;
    const std::span group = std::span(storage).first(rows.end - rows.begin);
    for (std::int64_t row = rows.begin; row < rows.end; ++row)
      group[row - rows.begin] = {row * columns, data.MeanOf(row),
                                 data.InverseOf(row, norm_.epsilon)};
    for (Row& each : group) {
      each.sums = SumsOverRow<Real, 2>(columns, [&, row = each](std::int64_t i, auto count) {
        const V grad = out_grad.Load(row.start + i, count);
        const V product = grad * normalized(row, i, count);
        Store(recent + i, Load(recent + i) + product);
        Store(recent_bias + i, Load(recent_bias + i) + grad);
        return std::array{scaled(grad, i, count), scaled(product, i, count)};
      });
    }
    for (const Row row : group) {
      const V mean_grad = Constant<V>(norm_.centres ? row.sums[0] * share : 0);
      const V tilt = Constant<V>(-row.sums[1] * share);
      ForEachVector<Real>(0, x_grad ? columns : 0, [&](std::int64_t i, auto count) {
        const V grad = scaled(out_grad.Load(row.start + i, count), i, count) - mean_grad;
        x_grad.Store(row.start + i,
                     MultiplyAdd(normalized(row, i, count), tilt, grad) * row.inverse, count);
      });
    }
  }

  RowNorm norm_;
  DType dtype_;
  std::int64_t pitch_;
  int tasks_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeRowNorm(const Problem& problem, Context& context) {
  return problem.op->forward_op.empty() ? MakeForComputeType<RmsNorm>(problem, context)
                                        : MakeForComputeType<RowNormGrad>(problem, context);
}

}  // namespace phi::inline v1::cpu
