// Softmax, its logarithm, its cross-entropy and their gradients, along any axis of a packed tensor.
//
// Each is two or three passes over a block of lines, which is in cache after the first.
#include "phi/kernels/common/norm/softmax.h"

#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/norm/lines.h"

namespace phi::inline v1::cpu {
namespace {

using Form = SoftmaxProblem::Form;

// What one pass over a block may leave on the stack for the next.
constexpr std::size_t kKeptBytes = 64 << 10;

template <class Real, bool kAlong>
class Softmax final : public RowKernel {
 public:
  Softmax(const Problem& problem, Context& context)
      : RowKernel(problem, context), softmax_(problem) {}

  void Run(const KernelArgs& args) const override {
    const bool has_labels = softmax_.form == Form::kCrossEntropy;
    const void* labels = has_labels ? args.inputs[softmax_.is_gradient ? 0 : 1] : nullptr;
    if (has_labels && !softmax_.soft_label) CheckLabels(labels);
    const auto input = [&](int i) { return Data(args.inputs[i], softmax_.dtype); };
    const auto output = [&](int i) { return Data(args.outputs[i], softmax_.dtype); };
    ParallelRanges(args.context, tasks(), Block::BlocksOf(softmax_.view), [&](int, Range blocks) {
      if (softmax_.is_gradient && !has_labels) {
        return input(0).With([&]<class T>(const T* out) {
          (softmax_.form == Form::kLogSoftmax
               ? Differentiate<true, T>
               : Differentiate<false, T>)(softmax_.view, blocks, out,
                                          static_cast<const T*>(args.inputs[1]),
                                          static_cast<T*>(args.outputs[0]));
        });
      }
      if (kAlong && !has_labels && softmax_.view.size <= kShortLine)
        return NormalizeShortLines(blocks, input(0), output(0));
      for (std::int64_t index = blocks.begin; index < blocks.end; ++index) {
        const Block block(softmax_.view, index);
        if (has_labels && softmax_.is_gradient) {
          LossGrad(block, Targets(softmax_, block, labels), input(1), input(2), output(0));
        } else if (has_labels) {
          Loss(block, Targets(softmax_, block, labels), input(0), output(0), output(1));
        } else {
          Normalize(block, input(0), output(0), LargestOf(block, input(0)));
        }
      }
    });
  }

 private:
  using Block = Lines<Real, kAlong>;
  using V = typename Block::V;
  using Each = typename Block::Each;
  using Data = Elements<Real>;

  static constexpr std::int64_t kShortLine = 128;

  /// A block's labels, as the probability of each class.
  class Targets {
   public:
    Targets(const SoftmaxProblem& softmax, const Block& block, const void* labels)
        : soft_(softmax.soft_label ? labels : nullptr, softmax.label_dtype) {
      if (soft_) return;
      classes_ = block.template Collect<typename Block::Index>([&](std::int64_t line) {
        const std::int64_t label = softmax.LabelOf(labels, line);
        return label == softmax.ignore_index ? -1 : label;
      });
    }

    PHI_INLINE V At(const LinePlace& at) const {
      if (soft_) return soft_.Load(at.offset, at.count);
      return Block::PositionsAt(at) == classes_[at.column] ? Constant<V>(1) : V{};
    }
    PHI_INLINE Each Totals(const Block& block) const {
      if (soft_) return block.Sum([&](const LinePlace& at) { return At(at); });
      Each totals;
      block.ForEachColumn([&](int i) { totals[i] = classes_[i] >= 0 ? Constant<V>(1) : V{}; });
      return totals;
    }

   private:
    Data soft_;
    std::array<typename Block::Index, Block::kColumns> classes_;
  };

  void CheckLabels(const void* labels) const {
    for (std::int64_t line = 0; line < softmax_.view.outer * softmax_.view.inner; ++line) {
      if (const std::int64_t label = softmax_.LabelOf(labels, line); !softmax_.IsValid(label)) {
        Reject("a label must be from 0 to ", softmax_.view.size - 1, ", or ignore_index (",
               softmax_.ignore_index, "), got ", label);
      }
    }
  }

  PHI_INLINE static V Read(const Data& data, const LinePlace& at) {
    return data.Load(at.offset, at.count);
  }
  // For the first pass over the data.
  PHI_INLINE static V Fetch(const Block& block, const Data& data, const LinePlace& at) {
    block.FetchAhead(at, [&](std::int64_t later) { data.Prefetch(later); });
    return Read(data, at);
  }
  // A weight of 0 gives 0, even of an infinite value.
  PHI_INLINE static V Weighted(V weight, V value) { return weight == 0 ? V{} : weight * value; }

  // Masked scores are common, and an exponential that underflows is slow on some processors.
  PHI_INLINE static V Exp(V x) {
    const auto vanishes = x < Constant<V>(std::same_as<Real, float> ? -104 : -746);
    return vanishes ? V{} : Math<V>::Exp(vanishes ? V{} : x);
  }

  // A NaN reaches every result through the sum.
  [[gnu::flatten]] static Each LargestOf(const Block& block, const Data x) {
    return block.Max([&](const LinePlace& at) { return Fetch(block, x, at); });
  }

  // Returns the sums of the exponentials.
  [[gnu::flatten, gnu::noinline]] Each Normalize(const Block block, const Data x, const Data out,
                                                 const Each& most) const {
    // The first exponentials are kept, so that they are not computed twice.
    std::array<V, kKeptBytes / sizeof(V)> kept;
    const auto gap = [&](const LinePlace& at) { return Read(x, at) - most[at.column]; };
    const Each sums = block.Sum([&](const LinePlace& at) {
      const V weight = Exp(gap(at));
      if (at.slot < std::ssize(kept)) kept[at.slot] = weight;
      return weight;
    });
    if (!out) return sums;
    Each terms;
    if (softmax_.form == Form::kLogSoftmax) {
      block.ForEachColumn([&](int i) { terms[i] = Math<V>::Log(sums[i]); });
      block.ForEach(
          [&](const LinePlace& at) { out.Store(at.offset, gap(at) - terms[at.column], at.count); });
      return sums;
    }
    block.ForEachColumn([&](int i) { terms[i] = 1 / sums[i]; });
    block.ForEach([&](const LinePlace& at) {
      const V weight = at.slot < std::ssize(kept) ? kept[at.slot] : Exp(gap(at));
      out.Store(at.offset, weight * terms[at.column], at.count);
    });
    return sums;
  }

  // One short line is a chain of waits. So each pass takes many, and the exponentials fill their
  // vectors across the ends of lines.
  [[gnu::flatten]] void NormalizeShortLines(Range lines, const Data x, const Data out) const {
    constexpr std::int64_t kWidth = Block::kWidth;
    constexpr std::int64_t kRoom = 16 * kShortLine;
    constexpr Real kLeast = -std::numeric_limits<Real>::infinity();
    const std::int64_t size = softmax_.view.size;
    const bool takes_log = softmax_.form == Form::kLogSoftmax;
    // Whole vectors are moved, even past a line's end.
    std::array<Real, kRoom + kWidth> gaps;
    std::array<Real, kRoom + kWidth> weights;
    std::array<Real, kRoom + kWidth> terms;
    for (auto* scratch : {&gaps, &weights, &terms})
      std::fill_n(scratch->begin(), std::min(kRoom, (lines.end - lines.begin) * size) + kWidth, 0);
    for (std::int64_t first = lines.begin * size; first < lines.end * size;) {
      const std::int64_t count = std::min(kRoom / size * size, lines.end * size - first);
      for (std::int64_t line = 0; line < count; line += size) {
        const auto larger = [](V a, V b) { return a < b ? b : a; };
        V most = Broadcast(kLeast);
        ForEachVector<Real>(line, line + size, [&](std::int64_t i, auto lanes) {
          most = larger(most, FillFrom(x.Load(first + i, lanes), lanes, kLeast));
        });
        most = CombineLanes(most, larger);
        ForEachVector<Real>(line, line + size, [&](std::int64_t i, auto lanes) {
          Store(&gaps[i], x.Load(first + i, lanes) - most);
        });
      }
      for (std::int64_t i = 0; i < count; i += kWidth) Store(&weights[i], Exp(Load(&gaps[i])));
      for (std::int64_t line = 0; line < count; line += size) {
        V sum = {};
        ForEachVector<Real>(line, line + size, [&](std::int64_t i, auto lanes) {
          sum += FillFrom<Real>(Load(&weights[i]), lanes, 0);
        });
        sum = CombineLanes(sum, std::plus());
        const V term = takes_log ? Math<V>::Log(sum) : 1 / sum;
        for (std::int64_t i = line; i < line + size; i += kWidth) Store(&terms[i], term);
      }
      ForEachVector<Real>(0, count, [&](std::int64_t i, auto lanes) {
        const V term = Load(&terms[i]);
        out.Store(first + i, takes_log ? Load(&gaps[i]) - term : Load(&weights[i]) * term, lanes);
      });
      first += count;
    }
  }

  // It has so little arithmetic that a call for each short line, or a test of the dtype, would
  // show.
  template <bool kOfLog, class T>
  [[gnu::flatten]] static void Differentiate(const AxisView view, Range blocks, const T* out,
                                             const T* grad, T* x_grad) {
    std::array<std::array<V, 2>, kKeptBytes / 2 / sizeof(V)> kept;
    const auto is_kept = [&](const LinePlace& at) { return !kAlong && at.slot < std::ssize(kept); };
    const auto read = [=](const LinePlace& at) {
      return std::array{LoadFirst(out + at.offset, at.count),
                        LoadFirst(grad + at.offset, at.count)};
    };
    for (std::int64_t index = blocks.begin; index < blocks.end; ++index) {
      const Block block(view, index);
      const Each sums = block.Sum([&](const LinePlace& at) {
        block.FetchAhead(at, [&](std::int64_t later) {
          Prefetch(out + later);
          Prefetch(grad + later);
          Prefetch(x_grad + at.offset);
        });
        const auto [y, g] = read(at);
        if (is_kept(at)) kept[at.slot] = {y, g};
        return kOfLog ? g : g * y;
      });
      block.ForEach([&](const LinePlace& at) {
        const auto [y, g] = is_kept(at) ? kept[at.slot] : read(at);
        StoreFirst(x_grad + at.offset,
                   kOfLog ? g - Exp(y) * sums[at.column] : y * (g - sums[at.column]), at.count);
      });
    }
  }

  [[gnu::flatten]] void Loss(const Block block, const Targets& targets, const Data x,
                             const Data softmax, const Data loss) const {
    const bool normalizes = softmax_.use_softmax;
    const Each most = normalizes ? LargestOf(block, x) : Each{};
    Each losses = block.Sum([&](const LinePlace& at) {
      return Weighted(targets.At(at),
                      most[at.column] - (normalizes ? Read(x, at) : Math<V>::Log(Read(x, at))));
    });
    if (normalizes) {
      const Each totals = targets.Totals(block);
      const Each sums = Normalize(block, x, softmax, most);
      block.ForEachColumn([&](int i) { losses[i] += Weighted(totals[i], Math<V>::Log(sums[i])); });
    } else if (softmax) {
      block.ForEach([&](const LinePlace& at) { softmax.Store(at.offset, Read(x, at), at.count); });
    }
    if (loss) block.ForEachColumn([&](int i) { block.StoreEach(loss, i, losses[i]); });
  }

  [[gnu::flatten]] void LossGrad(const Block block, const Targets& targets, const Data softmax,
                                 const Data loss_grad, const Data x_grad) const {
    const bool normalizes = softmax_.use_softmax;
    const Each totals = targets.Totals(block);
    Each grads;
    block.ForEachColumn([&](int i) { grads[i] = block.LoadEach(loss_grad, i); });
    block.ForEach([&](const LinePlace& at) {
      const V p = Fetch(block, softmax, at);
      const V slope = normalizes ? Weighted(totals[at.column], p) - targets.At(at)
                                 : Weighted(targets.At(at), -1 / p);
      x_grad.Store(at.offset, Weighted(slope, grads[at.column]), at.count);
    });
  }

  SoftmaxProblem softmax_;
};

template <class Real>
using SoftmaxAlong = Softmax<Real, true>;
template <class Real>
using SoftmaxAcross = Softmax<Real, false>;

}  // namespace

std::shared_ptr<const Kernel> MakeSoftmax(const Problem& problem, Context& context) {
  return SoftmaxProblem(problem).view.inner == 1
             ? MakeForComputeType<SoftmaxAlong>(problem, context)
             : MakeForComputeType<SoftmaxAcross>(problem, context);
}

}  // namespace phi::inline v1::cpu
