// The logarithm of softmax, its cross-entropy, and the gradients of those and of softmax.
//
// A team of threads holds a line in registers. A kernel cannot report a label that is out of range
// without a wait, so that line's loss and gradient are NaN.
#include "phi/kernels/common/norm/softmax.h"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

using Form = SoftmaxProblem::Form;

// A weight of 0 gives 0, even of an infinite value.
template <class Real>
__device__ __forceinline__ Real Weighted(Real weight, Real value) {
  return weight == 0 ? 0 : weight * value;
}

/// A line's labels, as the probability of each class.
template <class RowReducer>
class Targets {
 public:
  using Real = typename RowReducer::Real;

  __device__ Targets(const SoftmaxProblem& softmax, const RowReducer& reducer, const void* labels)
      : softmax_(softmax), reducer_(reducer), labels_(labels) {
    if (softmax.soft_label || !reducer.has_row()) return;
    const std::int64_t label = softmax.LabelOf(labels, reducer.row());
    label_ = label == softmax.ignore_index ? -1 : label;
    elsewhere_ = softmax.IsValid(label) ? 0 : NAN;
  }

  __device__ __forceinline__ Real At(std::int64_t position) const {
    if (!reducer_.Owns(position)) return 0;
    if (softmax_.soft_label)
      return LoadReal(softmax_.label_dtype, labels_, reducer_.OffsetOf(position));
    return position == label_ ? 1 : elsewhere_;
  }

 private:
  const SoftmaxProblem& softmax_;
  const RowReducer& reducer_;
  const void* labels_;
  std::int64_t label_ = -1;
  Real elsewhere_ = 0;
};

template <class T>
struct LossOfLine : WholeRowOp<T> {
  static constexpr bool kTakesRaggedRows = true;
  static constexpr bool kTakesShortRows = true;

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    using Real = typename RowReducer::Real;
    using Values = typename RowReducer::Values;
    using Total = typename RowReducer::Total;
    const auto pass = reducer.ReadTensor(this->x, /*filler=*/-INFINITY);
    const bool normalizes = softmax.use_softmax;
    Real most = 0;
    Real sum = 1;
    if (normalizes) {
      most = -INFINITY;
      pass([&](auto, const Values& values) {
#pragma unroll
        for (const Real value : values.elements) most = fmax(most, value);
      });
      most = reducer.Combine(most, [](Real a, Real b) { return fmax(a, b); });
      Total share = 0;
      pass([&](auto, const Values& values) {
#pragma unroll
        for (const Real value : values.elements) share += std::exp(value - most);
      });
      sum = reducer.Sum(share);
    }
    const Real log_sum = std::log(sum);
    if (loss != nullptr) {
      const Targets targets(softmax, reducer, labels);
      Total share = 0;
      pass([&](auto column, const Values& values) {
#pragma unroll
        for (int i = 0; i < RowReducer::kWidth; ++i) {
          if (const Real target = targets.At(column + i); target != 0)
            share += target * (normalizes ? most - values[i] + log_sum : -std::log(values[i]));
        }
      });
      const Real total = reducer.Sum(share);
      if (reducer.leads()) loss[reducer.row()] = Convert<T>(total);
    }
    if (out == nullptr) return;
    const Real factor = 1 / sum;
    pass([&](auto column, Values& values) {
#pragma unroll
      for (Real& value : values.elements) {
        if (normalizes)
          value = softmax.form == Form::kLogSoftmax ? value - most - log_sum
                                                    : std::exp(value - most) * factor;
      }
      reducer.Write(out, column, values);
    });
  }

  SoftmaxProblem softmax;
  const void* labels;
  T* out;
  T* loss;
};

/// `x` is the forward op's result.
template <class T>
struct GradOfLine : WholeRowOp<T> {
  static constexpr bool kTakesRaggedRows = true;
  static constexpr bool kTakesShortRows = true;

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(this->x);
    if (softmax.form != Form::kCrossEntropy) reducer.Prefetch(grad);
  }

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    const bool is_of_loss = softmax.form == Form::kCrossEntropy;
    const auto pass = reducer.ReadTensor(this->x, /*filler=*/0, is_of_loss ? nullptr : grad);
    is_of_loss ? OfLoss(reducer, pass) : OfSoftmax(reducer, pass);
  }

  template <class RowReducer, class Pass>
  __device__ __forceinline__ void OfSoftmax(RowReducer& reducer, const Pass& pass) const {
    using Values = typename RowReducer::Values;
    const bool is_log = softmax.form == Form::kLogSoftmax;
    typename RowReducer::Total share = 0;
    pass([&](auto column, const Values& values) {
      const Values grads = reducer.Load(grad, column);
#pragma unroll
      for (int i = 0; i < RowReducer::kWidth; ++i)
        share += is_log ? grads[i] : grads[i] * values[i];
    });
    const auto sum = reducer.Sum(share);
    pass([&](auto column, Values& values) {
      const Values grads = reducer.Load(grad, column);
#pragma unroll
      for (int i = 0; i < RowReducer::kWidth; ++i)
        values[i] = is_log ? grads[i] - std::exp(values[i]) * sum : values[i] * (grads[i] - sum);
      reducer.Write(x_grad, column, values);
    });
  }

  template <class RowReducer, class Pass>
  __device__ __forceinline__ void OfLoss(RowReducer& reducer, const Pass& pass) const {
    using Real = typename RowReducer::Real;
    using Values = typename RowReducer::Values;
    const Targets targets(softmax, reducer, labels);
    typename RowReducer::Total share = 0;
    pass([&](auto column, const Values& /*values*/) {
#pragma unroll
      for (int i = 0; i < RowReducer::kWidth; ++i) share += targets.At(column + i);
    });
    const Real total = reducer.Sum(share);
    const Real loss_grad = reducer.has_row() ? static_cast<Real>(grad[reducer.row()]) : 0;
    pass([&](auto column, Values& values) {
#pragma unroll
      for (int i = 0; i < RowReducer::kWidth; ++i) {
        const Real target = targets.At(column + i);
        const Real slope = softmax.use_softmax ? Weighted(total, values[i]) - target
                                               : Weighted(target, -1 / values[i]);
        values[i] = Weighted(slope, loss_grad);
      }
      reducer.Write(x_grad, column, values);
    });
  }

  SoftmaxProblem softmax;
  const void* labels;
  /// Of each element, or of each line's loss.
  const T* grad;
  T* x_grad;
};

template <class T>
class Loss final : public Kernel {
 public:
  explicit Loss(const Problem& problem) : softmax_(problem), launch_(softmax_.view) {}

  void Run(const KernelArgs& args) const override {
    const bool has_labels = softmax_.form == Form::kCrossEntropy;
    const LossOfLine<T> op{{static_cast<const T*>(args.inputs[0])},
                           softmax_,
                           has_labels ? args.inputs[1] : nullptr,
                           static_cast<T*>(args.outputs[0]),
                           has_labels ? static_cast<T*>(args.outputs[1]) : nullptr};
    launch_(args.context.stream(), op, {op.x, op.out});
  }

 private:
  SoftmaxProblem softmax_;
  RowLaunch<T, LossOfLine<T>> launch_;
};

template <class T>
class Grad final : public Kernel {
 public:
  explicit Grad(const Problem& problem) : softmax_(problem), launch_(softmax_.view) {}

  void Run(const KernelArgs& args) const override {
    const bool has_labels = softmax_.form == Form::kCrossEntropy;
    const GradOfLine<T> op{{static_cast<const T*>(args.inputs[has_labels ? 1 : 0])},
                           softmax_,
                           args.inputs[0],
                           static_cast<const T*>(args.inputs.back()),
                           static_cast<T*>(args.outputs[0])};
    launch_(args.context.stream(), op, {op.x, has_labels ? nullptr : op.grad, op.x_grad});
  }

 private:
  SoftmaxProblem softmax_;
  RowLaunch<T, GradOfLine<T>> launch_;
};

}  // namespace

void RegisterCrossEntropyKernels(Registry& registry) {
  AddRowReducerCandidate<Loss>(registry, {"log_softmax", "cross_entropy_with_softmax"});
  AddRowReducerCandidate<Grad>(
      registry, {"softmax_grad", "log_softmax_grad", "cross_entropy_with_softmax_grad"});
}

}  // namespace phi::inline v1::gpu
