// Softmax along any axis of a packed tensor: the maximum, the sum of exponentials, and the scaling.
//
// Vectors run along the axis if it is innermost, and across it otherwise, so nothing is transposed.
#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {
namespace {

template <class T>
class Softmax final : public RowKernel {
 public:
  Softmax(const Problem& problem, Context& context)
      : RowKernel(problem, context), view_(SoftmaxView(problem)) {}

  void Run(const KernelArgs& args) const override {
    const auto* x = static_cast<const T*>(args.inputs[0]);
    auto* out = static_cast<T*>(args.outputs[0]);
    const std::int64_t vectors = CeilDiv(view_.inner, kLanesOf<Real>);
    ParallelRanges(args.context, tasks(), view_.outer * vectors, [&](int /*task*/, Range range) {
      for (std::int64_t item = range.begin; item < range.end; ++item) {
        if (view_.inner == 1) {
          AlongRow(x + item * view_.size, out + item * view_.size);
          continue;
        }
        const std::int64_t first = item % vectors * kLanesOf<Real>;
        const std::int64_t start = item / vectors * view_.size * view_.inner + first;
        DownColumns(x + start, out + start, view_.inner - first);
      }
    });
  }

 private:
  using Real = ComputeType<T>;
  using V = VecOf<Real>;
  static constexpr Real kMin = -std::numeric_limits<Real>::infinity();

  // A NaN may be passed over, since it reaches every result through the sum.
  PHI_INLINE static V Larger(V a, V b) { return a < b ? b : a; }

  // Masked scores are common, and an exponential that underflows is slow on some processors.
  PHI_INLINE static V Weight(V x, V most) {
    const auto vanishes = x - most < Constant<V>(std::same_as<Real, float> ? -104 : -746);
    return vanishes ? V{} : Math<V>::Exp(vanishes ? V{} : x - most);
  }

  void AlongRow(const T* x, T* out) const {
    const std::int64_t size = view_.size;
    V most = Broadcast(kMin);
    ForEachVector<Real>(0, size, [&](std::int64_t i, auto count) {
      most = Larger(most, FillFrom(LoadFirst(x + i, count), count, kMin));
    });
    most = CombineLanes(most, [](V a, V b) { return Larger(a, b); });
    // The output keeps the weights, unless it would round them.
    constexpr bool kKeeps = std::same_as<T, Real>;
    const V factor = Constant<V>(1 / SumOverRow<Real>(size, [&](std::int64_t i, auto count) {
                                   const V weight = Weight(LoadFirst(x + i, count), most);
                                   if constexpr (kKeeps) StoreFirst(out + i, weight, count);
                                   return weight;
                                 }));
    ForEachVector<Real>(0, size, [&](std::int64_t i, auto count) {
      StoreFirst(
          out + i,
          (kKeeps ? LoadFirst(out + i, count) : Weight(LoadFirst(x + i, count), most)) * factor,
          count);
    });
  }

  void DownColumns(const T* x, T* out, std::int64_t count) const {
    const std::int64_t step = view_.inner;
    const std::int64_t size = view_.size;
    // The first rows are kept, so that they are neither read nor raised to a power twice.
    std::array<V, (32 << 10) / sizeof(V)> kept;
    const std::int64_t keeps = std::min(size, std::ssize(kept));
    V most = Broadcast(kMin);
    for (std::int64_t i = 0; i < size; ++i) {
      const V values = LoadFirst(x + i * step, count);
      if (i < keeps) kept[i] = values;
      most = Larger(most, values);
    }
    // Kahan's sum, since a lane has the whole axis to add up.
    V sum = {};
    V excess = {};
    for (std::int64_t i = 0; i < size; ++i) {
      const V weight = Weight(i < keeps ? kept[i] : LoadFirst(x + i * step, count), most);
      if (i < keeps) kept[i] = weight;
      const V term = weight - excess;
      const V next = sum + term;
      excess = next - sum - term;
      sum = next;
    }
    const V factor = Constant<V>(1) / sum;
    for (std::int64_t i = 0; i < size; ++i)
      StoreFirst(out + i * step,
                 (i < keeps ? kept[i] : Weight(LoadFirst(x + i * step, count), most)) * factor,
                 count);
  }

  AxisView view_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeSoftmax(const Problem& problem, Context& context) {
  return MakeForDType<Softmax>(problem, context);
}

}  // namespace phi::inline v1::cpu
