// The batch, group and instance norms and their gradients, with a residual and an activation.
//
// The tensor is cut into slabs that share no statistics. A task takes a slab through both passes
// while it is in cache, or, if there are few slabs, the tasks take each pass of one together.
#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/norm/slabs.h"
#include "phi/kernels/cpu/norm/sums.h"
#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {
namespace {

// The activations have no vector form in double precision.
template <class Function, class V, class... More>
PHI_INLINE V OnLanes(const Function& function, V first, More... more) {
  if constexpr (std::same_as<V, Vec>) {
    return function(first, more...);
  } else {
    for (int lane = 0; lane < kLanesOf<double>; ++lane)
      first[lane] = function(first[lane], more[lane]...);
    return first;
  }
}

// Sets to[i] = function(from[i]...).
template <class Function, class Real, class... Reals>
[[gnu::noinline]] void Transform(Function function, std::int64_t size, Real* to,
                                 const Reals*... from) {
  ForEachVector<Real>(
      0, size, [&](std::int64_t i, auto count) __attribute__((always_inline)) {
        StoreFirst(to + i, OnLanes(function, LoadFirst(from + i, count)...), count);
      });
}

template <class Real>
class ChannelNormKernel final : public Kernel {
 public:
  ChannelNormKernel(const Problem& problem, Context& context)
      : norm_(problem), slabs_(norm_, kLanesOf<Real>, context.options().threads) {
    const std::int64_t columns = RoundUp(slabs_.columns(), kLanesOf<Real>);
    WorkspaceLayout layout;
    sums_ = layout.Reserve(3 * columns * sizeof(double));
    coefficients_ = layout.Reserve(columns * sizeof(NormCoefficients<Real>));
    for (std::int64_t& buffer : buffers_) buffer = layout.Reserve(slabs_.run_size() * sizeof(Real));
    parameter_grads_ = layout.Reserve(norm_.is_gradient ? norm_.channels * sizeof(NormSums) : 0);
    task_bytes_ = static_cast<std::int64_t>(layout.size());
  }

  std::string variant() const override { return kIsaName; }
  std::size_t workspace_bytes() const override { return slabs_.tasks() * task_bytes_; }

  void Run(const KernelArgs& args) const override {
    const ChannelNorm norm = norm_.Bound(args);
    const auto worker = [&](int task) {
      return Worker{*this, norm, Advance(args.workspace, task * task_bytes_)};
    };
    const int tasks = slabs_.tasks();
    for (int task = 0; norm.is_gradient && task < tasks; ++task)
      std::fill_n(worker(task).parameter_grads(), norm.channels, NormSums{});
    if (slabs_.are_shared()) {
      for (std::int64_t index = 0; index < slabs_.count(); ++index) {
        const Slab slab = slabs_.At(index);
        if (norm.needs_sums()) {
          ParallelRanges(args.context, tasks, slabs_.RunsOf(slab),
                         [&](int task, Range runs) { worker(task).Measure(slab, runs); });
        }
        ParallelRanges(args.context, slabs_.settlers(), slab.channels / norm.group,
                       [&](int /*task*/, Range sets) {
                         const Range channels = {sets.begin * norm.group, sets.end * norm.group};
                         for (int task = 1; norm.needs_sums() && task < tasks; ++task)
                           worker(0).AddSumsOf(worker(task), channels);
                         worker(0).Settle(slab, channels);
                       });
        ParallelRanges(args.context, tasks, slabs_.RunsOf(slab),
                       [&](int task, Range runs) { worker(task).Apply(slab, runs, worker(0)); });
      }
    } else {
      ParallelRanges(args.context, tasks, slabs_.count(), [&](int task, Range range) {
        const Worker own = worker(task);
        for (std::int64_t index = range.begin; index < range.end; ++index) {
          const Slab slab = slabs_.At(index);
          const Range runs = {0, slabs_.RunsOf(slab)};
          if (norm.needs_sums()) own.Measure(slab, runs);
          own.Settle(slab, {0, slab.channels});
          own.Apply(slab, runs, own);
        }
      });
    }
    for (std::int64_t channel = 0; norm.is_gradient && channel < norm.channels; ++channel) {
      NormSums total = {};
      for (int task = 0; task < tasks; ++task)
        total = total + worker(task).parameter_grads()[channel];
      if (auto* to = static_cast<Real*>(norm.out.scale_grad)) to[channel] = total.products;
      if (auto* to = static_cast<Real*>(norm.out.bias_grad)) to[channel] = total.values;
    }
  }

 private:
  using V = VecOf<Real>;
  using Number = std::conditional_t<std::same_as<Real, float>, V, Real>;
  static constexpr int kWidth = kLanesOf<Real>;
  static constexpr std::size_t kCoefficients = sizeof(NormCoefficients<Real>) / sizeof(Real);
  using Packed = std::array<V, kCoefficients>;

  enum Buffer : std::uint8_t { kX, kGrad, kOther, kResult, kBuffers };

  /// One task's view of a run of the kernel.
  struct Worker {
    void Measure(const Slab& slab, Range runs) const {
      const ColumnSums sums = this->sums();
      const std::int64_t columns = kernel.slabs_.columns();
      std::fill_n(sums.values, columns, 0.0);
      std::fill_n(sums.products, columns, 0.0);
      std::int64_t set = norm.SetOf(slab.sample, slab.first_channel);
      const std::int64_t start = norm.StartOf(set);
      const std::int64_t step = norm.interleaved ? 1 : norm.pixels;
      for (std::int64_t first = 0; first < slab.channels; first += norm.group, ++set) {
        if (!norm.is_gradient) {
          const double shift = norm.set_size() > 0 ? *ReadX({start + first * step, 1, 0}) : 0;
          std::fill_n(sums.shifts + first, norm.group, std::isfinite(shift) ? shift : 0);
          continue;
        }
        const NormStatistics statistics = norm.Given<Real>(set);
        std::fill_n(sums.shifts + first, norm.group, statistics.mean);
        if (norm.activation != Activation::kIdentity) SetCoefficients(slab, first, statistics);
      }
      for (std::int64_t i = slab.channels; norm.interleaved && i < columns; ++i)
        sums.shifts[i] = sums.shifts[i - slab.channels];
      kernel.slabs_.ForEachRun(slab, runs, [&](const NormRun& run) {
        const Real* x = ReadX(run);
        norm.is_gradient ? AddRun<false>(run, ReadGrad(run, x, *this), x) : AddRun<true>(run, x, x);
      });
    }

    template <bool kSquares>
    void AddRun(const NormRun& run, const Real* a, const Real* b) const {
      const ColumnSums sums = this->sums();
      if (!norm.interleaved) {
        const std::int64_t size = std::min(run.size, norm.pixels);
        return AddAlongRows<kSquares>(a, b, run.size / size, size, sums.From(run.column));
      }
      const std::int64_t columns = kernel.slabs_.columns();
      const std::int64_t whole = run.size / columns * columns;
      AddDownColumns<kSquares>(a, b, whole / columns, columns, sums);
      AddDownColumns<kSquares>(a + whole, b + whole, 1, run.size - whole, sums);
    }

    // Calls `visit` with each column that holds the channel.
    template <class Visit>
    PHI_INLINE void ForEachColumn(std::int64_t channel, const Visit& visit) const {
      visit(channel);
      const std::int64_t columns = kernel.slabs_.columns();
      for (std::int64_t i = channel + norm.channels; i < columns; i += norm.channels) visit(i);
    }

    void AddSumsOf(const Worker& other, Range channels) const {
      const ColumnSums own = sums();
      const ColumnSums more = other.sums();
      const std::int64_t columns = kernel.slabs_.columns();
      for (std::int64_t first = 0; first < columns; first += norm.channels) {
        for (std::int64_t i = first + channels.begin; i < first + channels.end; ++i) {
          own.values[i] += more.values[i];
          own.products[i] += more.products[i];
        }
      }
    }

    // Turns the sums of whole sets into coefficients, and into the outputs that are not images.
    [[gnu::flatten]] void Settle(const Slab& slab, Range channels) const {
      const ColumnSums sums = this->sums();
      const bool has_sums = norm.needs_sums();
      const auto sums_of = [&](std::int64_t channel) {
        NormSums total = {};
        if (has_sums) {
          ForEachColumn(channel, [&](std::int64_t i) {
            total = total + NormSums{sums.values[i], sums.products[i]};
          });
        }
        return total;
      };
      std::int64_t set = norm.SetOf(slab.sample, slab.first_channel + channels.begin);
      for (std::int64_t first = channels.begin; first < channels.end; first += norm.group, ++set) {
        NormSums total = {};
        if (!norm.is_gradient) {
          for (std::int64_t i = first; i < first + norm.group; ++i) total = total + sums_of(i);
          const NormStatistics statistics =
              norm.measures ? norm.Measured(sums.shifts[first], total) : norm.Given<Real>(set);
          norm.Record<Real>(set, statistics);
          SetCoefficients(slab, first, statistics);
          continue;
        }
        const NormStatistics statistics = norm.Given<Real>(set);
        for (std::int64_t i = first; i < first + norm.group; ++i) {
          const NormSums own = sums_of(i);
          const double scale = norm.ScaleOf<Real>(slab.first_channel + i);
          total = total + NormSums{scale * own.values, scale * own.products};
          NormSums& grads = parameter_grads()[slab.first_channel + i];
          grads = grads + NormSums{own.values, own.products * statistics.inverse};
        }
        SetCoefficients(slab, first, statistics, total);
      }
    }

    // Of the set that starts at channel `first` of the slab. They lie in vectors of columns.
    void SetCoefficients(const Slab& slab, std::int64_t first, NormStatistics statistics,
                         NormSums weighted = {}) const {
      // Another task may set other lanes of a vector, so each is stored on its own.
      using Lanes = Real[kCoefficients][kWidth];
      auto* const packed = BufferAt<Lanes>(scratch, kernel.coefficients_);
      for (std::int64_t channel = first; channel < first + norm.group; ++channel) {
        const auto own = std::bit_cast<std::array<Real, kCoefficients>>(norm.CoefficientsOf(
            statistics, weighted, norm.ScaleOf<Real>(slab.first_channel + channel),
            norm.BiasOf<Real>(slab.first_channel + channel)));
        ForEachColumn(channel, [&](std::size_t i) {
          Unroll<kCoefficients>([&](int k) { packed[i / kWidth][k][i % kWidth] = own[k]; });
        });
      }
    }

    // Sets to[i] = function(coefficients, i, count) for each vector of the run.
    template <class Function>
    PHI_INLINE void Map(const NormRun& run, Real* to, const Function& function) const {
      const auto* packed = BufferAt<Packed>(scratch, kernel.coefficients_);
      const auto map = [&](std::int64_t begin, std::int64_t end, const auto& next)
          __attribute__((always_inline)) {
        ForEachVector<Real>(
            begin, end, [&](std::int64_t i, auto count) __attribute__((always_inline)) {
              StoreFirst(to + i, function(next(), i, count), count);
            });
      };
      const std::int64_t size = run.size;
      if (!norm.interleaved) {
        const std::int64_t pixels = std::min(size, norm.pixels);
        std::size_t column = run.column;
        for (std::int64_t row = 0; row < size; row += pixels, ++column) {
          Packed own;
          Unroll<kCoefficients>(
              [&](int k) { own[k] = Broadcast(packed[column / kWidth][k][column % kWidth]); });
          map(row, row + pixels, [&] { return std::bit_cast<NormCoefficients<V>>(own); });
        }
        return;
      }
      // So many columns' coefficients stay in the first-level cache from one row to the next.
      constexpr std::int64_t kBlock = 512;
      const std::int64_t columns = kernel.slabs_.columns();
      for (std::int64_t first = 0; first < columns; first += kBlock) {
        const std::int64_t width = std::min(kBlock, columns - first);
        for (std::int64_t row = first; row < size; row += columns) {
          const auto* each = reinterpret_cast<const NormCoefficients<V>*>(packed + first / kWidth);
          map(
              row, std::min(row + width, size), [&]() -> const auto& { return *each++; });
        }
      }
    }

    const Real* Read(const void* data, const NormRun& run, Buffer buffer) const {
      return data == nullptr ? nullptr
                             : Elements<Real>(data, norm.dtype)
                                   .Read(run.offset, run.size, this->buffer(buffer));
    }

    const Real* ReadX(const NormRun& run) const {
      if (norm.x_pitch > norm.channels) return ReadSlice(run);
      const Real* x = Read(norm.in.x, run, kX);
      if (norm.in.residual == nullptr) return x;
      Transform(std::plus<Number>(), run.size, buffer(kX), x, Read(norm.in.residual, run, kOther));
      return buffer(kX);
    }

    const Real* ReadSlice(const NormRun& run) const {
      const Elements<Real> x(norm.in.x, norm.dtype);
      std::int64_t from = run.offset / norm.channels * norm.x_pitch + run.offset % norm.channels;
      for (std::int64_t done = 0; done < run.size; done += norm.channels, from += norm.x_pitch) {
        const std::int64_t count = std::min(norm.channels, run.size - done);
        Real* const to = buffer(kX) + done;
        if (const Real* pixel = x.Read(from, count, to); pixel != to) std::copy_n(pixel, count, to);
      }
      return buffer(kX);
    }

    // The norm plus z, through `activate`.
    [[gnu::noinline]] void Normalize(const NormRun& run, const Real* x, const Real* z,
                                     QuickActivation activate, Real* to) const {
      Map(run, to, [=](const NormCoefficients<V>& each, std::int64_t i, auto count) {
        const V value = each.Normalized(LoadFirst(x + i, count));
        return activate(z != nullptr ? value + LoadFirst(z + i, count) : value);
      });
    }

    // One loop reads all the tensors, since memory is slow to give one at a time in short bursts.
    // `other` is z, or the activation's result if the slope comes from that.
    template <class Slope>
    [[gnu::noinline]] void ApplySlope(Slope slope, const NormRun& run, const Real* x,
                                      const Real* other, const Real* grad, Real* to) const {
      const auto load = [size = run.size](const Real* from, std::int64_t i, auto count) {
        Prefetch(from + i + size);
        return LoadFirst(from + i, count);
      };
      const bool normalizes = !norm.slope_from_output;
      Map(
          run, to,
          [=](const NormCoefficients<V>& each, std::int64_t i, auto count)
              __attribute__((always_inline)) {
                V at = each.Normalized(load(x, i, count));
                if (other != nullptr)
                  at = normalizes ? at + load(other, i, count) : load(other, i, count);
                return OnLanes(slope, at, load(grad, i, count));
              });
    }

    // The gradient of the norm's own result, before the activation.
    const Real* ReadGrad(const NormRun& run, const Real* x, const Worker& leader) const {
      const Real* grad = Read(norm.in.out_grad, run, kGrad);
      if (norm.activation == Activation::kIdentity) return grad;
      const Real* other = Read(norm.slope_from_output ? norm.in.out : norm.in.z, run, kOther);
      functors::VisitActivationGrad(
          norm.activation, Constant<Number>(norm.leaky_slope), norm.slope_from_output,
          [&](auto slope) { leader.ApplySlope(slope, run, x, other, grad, buffer(kGrad)); });
      return buffer(kGrad);
    }

    // `leader` has the coefficients.
    void Apply(const Slab& slab, Range runs, const Worker& leader) const {
      const Elements<Real> result(norm.out.result, norm.dtype);
      const Elements<Real> second(norm.is_gradient ? norm.out.z_grad : norm.out.residual_out,
                                  norm.dtype);
      if (!result && !second) return;
      kernel.slabs_.ForEachRun(slab, runs, [&](const NormRun& run) {
        const Real* x = ReadX(run);
        Real* to = result.Target(run.offset, buffer(kResult));
        if (norm.is_gradient) {
          const Real* grad = ReadGrad(run, x, leader);
          second.Write(run.offset, run.size, grad);
          leader.Differentiate(run, x, grad, Read(norm.in.residual_out_grad, run, kOther), to);
        } else {
          second.Write(run.offset, run.size, x);
          leader.Normalize(run, x, Read(norm.in.z, run, kOther),
                           QuickActivation::Of(norm.activation), to);
          if (!IsQuick(norm.activation)) ActivateRun(to, run.size);
        }
        result.Write(run.offset, run.size, to);
      });
    }

    [[gnu::noinline]] void Differentiate(const NormRun& run, const Real* x, const Real* grad,
                                         const Real* more, Real* to) const {
      // With running statistics x has no part in it, and so must not bring a NaN.
      const bool reads_x = norm.measures;
      Map(run, to, [=](const NormCoefficients<V>& each, std::int64_t i, auto count) {
        const V value = each.InputGrad(reads_x ? LoadFirst(x + i, count) : each.mean,
                                       LoadFirst(grad + i, count));
        return more != nullptr ? value + LoadFirst(more + i, count) : value;
      });
    }

    void ActivateRun(Real* values, std::int64_t size) const {
      if constexpr (std::same_as<Real, float>) {
        Activate({.activation = norm.activation, .slope = norm.leaky_slope}, nullptr, values, 1,
                 size, size);
      } else {
        functors::VisitActivation(norm.activation, norm.leaky_slope, [&](auto function) {
          Transform(function, size, values, values);
        });
      }
    }

    ColumnSums sums() const {
      auto* first = BufferAt<double>(scratch, kernel.sums_);
      const std::int64_t columns = kernel.slabs_.columns();
      return {first, first + columns, first + 2 * columns};
    }
    Real* buffer(Buffer which) const { return BufferAt<Real>(scratch, kernel.buffers_[which]); }
    NormSums* parameter_grads() const {
      return BufferAt<NormSums>(scratch, kernel.parameter_grads_);
    }

    const ChannelNormKernel& kernel;
    const ChannelNorm& norm;
    std::byte* scratch;
  };

  ChannelNorm norm_;
  Slabs slabs_;
  // Offsets in a task's scratch.
  std::int64_t sums_;
  std::int64_t coefficients_;
  std::array<std::int64_t, kBuffers> buffers_;
  std::int64_t parameter_grads_;
  std::int64_t task_bytes_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeChannelNorm(const Problem& problem, Context& context) {
  return MakeForComputeType<ChannelNormKernel>(problem, context);
}

}  // namespace phi::inline v1::cpu
