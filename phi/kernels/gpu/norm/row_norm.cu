// The RMS norm, and the gradients of it and of the layer norm.
//
// A team of threads holds a row in registers. The parameters' gradients are sums down the columns,
// which two more launches take in a fixed order, unless ShortRowGrad serves.
#include "phi/kernels/common/norm/row_norm.h"

#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/gpu/norm/short_row_grad.h"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class RowReducer, class Values>
__device__ __forceinline__ Values Scaled(Values values, const RowNorm& norm, const void* scale,
                                         std::int64_t column) {
  if (scale == nullptr) return values;
  const Values scales = RowReducer::LoadColumns(scale, column, norm.parameters.are_narrow());
#pragma unroll
  for (int i = 0; i < static_cast<int>(std::size(values.elements)); ++i) values[i] *= scales[i];
  return values;
}

template <class T>
struct RmsOfRow : WholeRowOp<T> {
  using Real = ComputeType<T>;

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    using Values = typename RowReducer::Values;
    const auto pass = reducer.ReadTensor(this->x, /*filler=*/0);
    // In double precision, the squares of finite floats cannot overflow.
    double squares = 0;
    pass([&](auto, const Values& values) {
#pragma unroll
      for (const double value : values.elements) squares += value * value;
    });
    squares = reducer.Combine(squares, [](double a, double b) { return a + b; });
    const auto inverse = static_cast<Real>(1 / std::sqrt(squares / norm.columns + norm.epsilon));
    if (invvar != nullptr && reducer.leads()) invvar[reducer.row()] = inverse;
    if (y == nullptr) return;
    pass([&](auto column, Values& values) {
#pragma unroll
      for (Real& value : values.elements) value *= inverse;
      reducer.Write(y, column, Scaled<RowReducer>(values, norm, scale, column));
    });
  }

  RowNorm norm;
  const Real* scale;
  T* y;
  Real* invvar;
};

template <class T>
class RmsNorm final : public Kernel {
 public:
  explicit RmsNorm(const Problem& problem)
      : norm_(problem), launch_({norm_.rows, norm_.columns, 1}) {}

  void Run(const KernelArgs& args) const override {
    using Real = ComputeType<T>;
    const RmsOfRow<T> op{{static_cast<const T*>(args.inputs[0])},
                         norm_,
                         static_cast<const Real*>(args.inputs[1]),
                         static_cast<T*>(args.outputs[0]),
                         static_cast<Real*>(args.outputs[1])};
    launch_(args.context.stream(), op, {op.x, op.scale, op.y});
  }

 private:
  RowNorm norm_;
  RowLaunch<T, RmsOfRow<T>> launch_;
};

template <class T, class Grad>
struct GradOfRow : WholeRowOp<T> {
  using Real = ComputeType<T>;

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(this->x);
    reducer.Prefetch(static_cast<const Grad*>(data.out_grad));
  }

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    using Values = typename RowReducer::Values;
    const std::int64_t row = reducer.has_row() ? reducer.row() : 0;
    const Real mean = data.MeanOf(row);
    const Real inverse = data.InverseOf(row, norm.epsilon);
    const auto pass = reducer.ReadTensor(this->x, /*filler=*/0);
    const auto grads_at = [&](auto column) {
      return Scaled<RowReducer>(reducer.Load(static_cast<const Grad*>(data.out_grad), column), norm,
                                data.scale, column);
    };
    typename RowReducer::Total grad_sum = 0;
    typename RowReducer::Total product_sum = 0;
    pass([&](auto column, const Values& values) {
      const Values grads = grads_at(column);
#pragma unroll
      for (int i = 0; i < RowReducer::kWidth; ++i) {
        grad_sum += grads[i];
        product_sum += grads[i] * ((values[i] - mean) * inverse);
      }
    });
    const Real mean_grad = norm.centres ? reducer.Sum(grad_sum) / norm.columns : 0;
    const Real tilt = reducer.Sum(product_sum) / norm.columns;
    pass([&](auto column, Values& values) {
      const Values grads = grads_at(column);
      const Values more =
          adds() ? reducer.Load(static_cast<const T*>(data.residual_out_grad), column) : Values{};
#pragma unroll
      for (int i = 0; i < RowReducer::kWidth; ++i)
        values[i] =
            (grads[i] - mean_grad - (values[i] - mean) * inverse * tilt) * inverse + more[i];
      reducer.Write(static_cast<T*>(data.x_grad), column, values);
    });
  }

  __device__ bool adds() const {
    return !std::same_as<Grad, T> && data.residual_out_grad != nullptr;
  }

  RowNorm norm;
  RowNormGradData<Real> data;
};

template <class Real>
struct ColumnWork {
  RowNorm norm;
  RowNormGradData<Real> data;
  /// [parts, columns].
  NormSums* partials;
};

template <class Real>
__device__ __forceinline__ void StoreColumn(const ColumnWork<Real>& work, std::int64_t column,
                                            NormSums sums) {
  work.norm.parameters.Store(work.data.scale_grad, column, static_cast<Real>(sums.products));
  work.norm.parameters.Store(work.data.bias_grad, column, static_cast<Real>(sums.values));
}

/// An owner is a pack of columns, and its terms are the rows.
template <class T, class Grad, int kWidth>
struct SumParameterGrads {
  using Real = ComputeType<T>;
  using Raw = Word<kWidth * sizeof(T)>;
  using RawGrads = Word<kWidth * sizeof(Grad)>;
  static constexpr int kResidentBlocks = 3;

  struct Row {
    Raw x;
    RawGrads grads;
    Real mean;
    Real spread;
  };

  __device__ static void Run(const Team& team, const TeamLayout& layout,
                             const ColumnWork<Real>& work) {
    const auto& data = work.data;
    const std::int64_t first = team.owner() * kWidth;
    std::conditional_t<kIsHalf<Grad>, float, double> values[kWidth] = {}, products[kWidth] = {};
    team.ForEach<kWidth == 1 ? 4 : 3>(
        [&](std::int64_t row) {
          const std::int64_t offset = row * work.norm.columns + first;
          return Row{LoadPack<Raw>(static_cast<const T*>(data.x) + offset),
                     LoadPack<RawGrads>(static_cast<const Grad*>(data.out_grad) + offset),
                     data.MeanOf(row), data.spread[row]};
        },
        [&](std::int64_t /*row*/, const Row& row) {
          const Real inverse = data.Inverse(row.spread, work.norm.epsilon);
          const auto x = Widen(BitCast<Pack<T, kWidth>>(row.x));
          const auto grads = Widen(BitCast<Pack<Grad, kWidth>>(row.grads));
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            values[i] += grads[i];
            products[i] += grads[i] * ((x[i] - row.mean) * inverse);
          }
        });
    Pack<NormSums, kWidth> sums;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] = {values[i], products[i]};
    sums = team.CombineEach(sums, std::plus());
    if (!team.leads()) return;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (layout.parts == 1) {
        StoreColumn(work, first + i, sums[i]);
      } else {
        work.partials[team.part() * work.norm.columns + first + i] = sums[i];
      }
    }
  }
};

/// An owner is a column, and its terms are the sums of its parts.
template <class Real>
struct SumParts {
  __device__ static void Run(const Team& team, const TeamLayout& layout,
                             const ColumnWork<Real>& work) {
    NormSums sums = {};
    team.ForEach(
        [&](std::int64_t part) { return work.partials[part * layout.owners + team.owner()]; },
        [&](std::int64_t /*part*/, NormSums more) { sums = sums + more; });
    sums = team.Combine(sums, std::plus());
    if (team.leads()) StoreColumn(work, team.owner(), sums);
  }
};

template <class T, class Grad = T>
class RowNormGrad final : public Kernel {
 public:
  explicit RowNormGrad(const Problem& problem) : norm_(problem), scalar_(PlanColumns<1>()) {
    constexpr int kWidth = kVecBytes / sizeof(T);
    if (norm_.columns % kWidth == 0) vector_ = PlanColumns<kWidth>();
    if (norm_.rows > 0) rows_.emplace(AxisView{norm_.rows, norm_.columns, 1});
    const DType grad_dtype = problem.inputs[norm_.centres ? 5 : 3].dtype;
    short_rows_ = ShortRowGrad::Of(norm_, problem.dtype, grad_dtype);
    if (short_rows_) finish_short_rows_ = PlanFinish(short_rows_->parts());
  }

  std::size_t workspace_bytes() const override {
    const std::int64_t parts = std::max(
        {scalar_.parts(), vector_ ? vector_->parts() : 0, short_rows_ ? short_rows_->parts() : 0});
    return parts > 1 || short_rows_ ? parts * norm_.columns * sizeof(NormSums) : 0;
  }

  void Run(const KernelArgs& args) const override {
    const auto data = RowNormGradData<Real>::Of(norm_, args);
    const Stream stream = args.context.stream();
    const ColumnWork<Real> work{norm_, data, static_cast<NormSums*>(args.workspace)};
    const bool has_parameter_grads = data.scale_grad != nullptr || data.bias_grad != nullptr;
    if constexpr (std::same_as<Real, float>) {
      if (short_rows_ && has_parameter_grads && data.x_grad != nullptr &&
          AreAligned({data.x, data.out_grad, data.residual_out_grad, data.x_grad}, kVecBytes)) {
        short_rows_->Run(stream, data, work.partials);
        return finish_short_rows_(stream, work);
      }
    }
    if (rows_ && data.x_grad != nullptr)
      (*rows_)(stream, {{static_cast<const T*>(data.x)}, norm_, data},
               {data.x, data.scale, data.out_grad, data.residual_out_grad, data.x_grad});
    if (!has_parameter_grads) return;
    const Columns& columns =
        vector_ && AreAligned({data.x, data.out_grad}, kVecBytes) ? *vector_ : scalar_;
    columns.sum(stream, work);
    if (columns.parts() > 1) columns.finish(stream, work);
  }

 private:
  using Real = ComputeType<T>;

  struct Columns {
    std::int64_t parts() const { return sum.layout().parts; }

    TeamLaunch<ColumnWork<Real>> sum;
    TeamLaunch<ColumnWork<Real>> finish;
  };

  template <int kWidth>
  Columns PlanColumns() const {
    using Op = SumParameterGrads<T, Grad, kWidth>;
    const TeamLayout layout(norm_.columns / kWidth, norm_.rows, TeamLayout::Adjacent::kOwners,
                            /*may_cut=*/true, Op::kResidentBlocks);
    return {{Op(), layout.Reversed()}, PlanFinish(layout.parts)};
  }

  TeamLaunch<ColumnWork<Real>> PlanFinish(std::int64_t parts) const {
    return {SumParts<Real>(),
            {norm_.columns, parts, TeamLayout::Adjacent::kTerms, /*may_cut=*/false}};
  }

  RowNorm norm_;
  std::optional<RowLaunch<T, GradOfRow<T, Grad>>> rows_;
  Columns scalar_;
  std::optional<Columns> vector_;
  std::optional<ShortRowGrad> short_rows_;
  TeamLaunch<ColumnWork<Real>> finish_short_rows_;
};

}  // namespace

void RegisterRowNormKernels(Registry& registry) {
  AddRowReducerCandidate<RmsNorm>(registry, {"rms_norm"}, NormParameterNames());
  AddRowReducerCandidate<RowNormGrad>(registry, {"layer_norm_grad", "rms_norm_grad"},
                                      NormParameterNames());
  AddMixedRowReducerCandidate<RowNormGrad>(
      registry, "mixed_layer_norm_grad",
      [](const Problem& problem) { return problem.inputs[5].dtype; });
}

}  // namespace phi::inline v1::gpu
