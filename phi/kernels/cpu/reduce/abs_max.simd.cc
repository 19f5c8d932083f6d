// The largest magnitude at each index of one axis, or in a whole tensor, in one pass over memory.
#include "phi/kernels/cpu/reduce/kernels.h"
#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {
namespace {

template <class T>
class AbsMax final : public RowKernel {
 public:
  AbsMax(const Problem& problem, Context& context)
      : RowKernel(problem, context), view_(AbsMaxView(problem)) {}

  void Run(const KernelArgs& args) const override {
    const auto* x = static_cast<const T*>(args.inputs[0]);
    auto* out = static_cast<Real*>(args.outputs[0]);
    if (view_.size == 1) {
      std::array<Real, kMaxThreads> parts;
      ParallelRanges(args.context, tasks(), view_.inner,
                     [&](int task, Range range) { parts[task] = Largest(Scan(Bits{}, x, range)); });
      *out = Largest(Scan(Bits{}, parts.data(), {0, tasks()}));
      return;
    }
    ParallelRanges(args.context, tasks(), view_.size, [&](int /*task*/, Range range) {
      view_.inner == 1 ? DownColumns(x, out, range) : AlongRows(x, out, range);
    });
  }

 private:
  using Real = ComputeType<T>;
  using V = VecOf<Real>;
  /// Without their signs, floats are in the order of their bits, and NaN is last.
  using Bits = decltype(V{} < V{});

  PHI_INLINE static Bits Larger(Bits a, Bits b) { return a < b ? b : a; }
  PHI_INLINE static Bits MagnitudeOf(V values) {
    return std::bit_cast<Bits>(values) & ~std::bit_cast<Bits>(-V{});
  }
  PHI_INLINE static Real Largest(Bits most) {
    return std::bit_cast<V>(CombineLanes(most, [](Bits a, Bits b) { return Larger(a, b); }))[0];
  }

  template <class Element>
  static Bits Scan(Bits most, const Element* x, Range range) {
    ForEachVector<Real>(range.begin, range.end, [&](std::int64_t i, auto count) {
      most = Larger(most, MagnitudeOf(LoadFirst(x + i, count)));
    });
    return most;
  }

  void AlongRows(const T* x, Real* out, Range range) const {
    for (std::int64_t index = range.begin; index < range.end; ++index) {
      Bits most = {};
      for (std::int64_t row = index; row < view_.outer * view_.size; row += view_.size)
        most = Scan(most, x + row * view_.inner, {0, view_.inner});
      out[index] = Largest(most);
    }
  }

  void DownColumns(const T* x, Real* out, Range range) const {
    std::fill(out + range.begin, out + range.end, Real{0});
    for (std::int64_t row = 0; row < view_.outer; ++row, x += view_.size) {
      ForEachVector<Real>(range.begin, range.end, [&](std::int64_t i, auto count) {
        const Bits most = Larger(std::bit_cast<Bits>(LoadFirst(out + i, count)),
                                 MagnitudeOf(LoadFirst(x + i, count)));
        StoreFirst(out + i, std::bit_cast<V>(most), count);
      });
    }
  }

  AxisView view_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeAbsMax(const Problem& problem, Context& context) {
  return MakeForDType<AbsMax>(problem, context);
}

}  // namespace phi::inline v1::cpu
