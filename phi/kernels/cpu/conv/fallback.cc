// The fallback: a plain loop nest that sums one result at a time, in double.
//
// It serves any convolution and needs no workspace, so it takes what every other candidate
// declines.
#include "phi/kernels/cpu/conv/fallback.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/conv/swap_images.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {
namespace {

constexpr double kProductsPerTask = 1 << 16;
/// What finding and storing a result is worth.
constexpr double kProductsPerResult = 8;

// One loop of a sum of products: how often it runs, and how far each factor moves.
struct Walk {
  std::int64_t count;
  std::int64_t left;
  std::int64_t right;
};

template <class T>
struct SumOfProducts {
  double Value(const T* lefts, const T* rights) const {
    const auto& [a, b, c, d] = walks;
    double sum = 0;
    for (std::int64_t i = 0; i < a.count; ++i) {
      for (std::int64_t j = 0; j < b.count; ++j) {
        for (std::int64_t k = 0; k < c.count; ++k) {
          const std::int64_t x = left + i * a.left + j * b.left + k * c.left;
          const std::int64_t y = right + i * a.right + j * b.right + k * c.right;
          for (std::int64_t l = 0; l < d.count; ++l) {
            sum +=
                Convert<double>(lefts[x + l * d.left]) * Convert<double>(rights[y + l * d.right]);
            if (std::isnan(sum)) return sum;
          }
        }
      }
    }
    return sum;
  }

  std::int64_t left;
  std::int64_t right;
  std::array<Walk, kConvAxes + 1> walks;
};

ConvDims Unravel(std::int64_t index, const ConvDims& sizes) {
  ConvDims at;
  for (int axis = kConvAxes - 1; axis >= 0; --axis) {
    at.spatial[axis] = index % sizes.spatial[axis];
    index /= sizes.spatial[axis];
  }
  at.channel = index % sizes.channel;
  at.outer = index / sizes.channel;
  return at;
}

void Step(ConvDims& at, const ConvDims& sizes) {
  for (int axis = kConvAxes - 1; axis >= 0; at.spatial[axis--] = 0) {
    if (++at.spatial[axis] < sizes.spatial[axis]) return;
  }
  if (++at.channel < sizes.channel) return;
  at.channel = 0;
  ++at.outer;
}

std::int64_t Offset(const ConvDims& at, const ConvDims& strides) {
  return std::inner_product(at.spatial.begin(), at.spatial.end(), strides.spatial.begin(),
                            at.outer * strides.outer + at.channel * strides.channel);
}

// Of the input and the output's gradient.
template <class T>
SumOfProducts<T> TermsOfWeight(const ConvProblem& problem, const ConvDims& at) {
  const ConvShape& shape = problem.shape;
  const ConvDims& input = problem.input.strides;
  const ConvDims& output = problem.output.strides;
  const std::int64_t group = at.outer / shape.group_out_channels();
  SumOfProducts<T> sum{(group * shape.group_in_channels() + at.channel) * input.channel,
                       at.outer * output.channel,
                       {}};
  sum.walks[0] = {shape.batch, input.outer, output.outer};
  for (int i = 0; i < kConvAxes; ++i) {
    const ConvAxis& axis = shape.axes[i];
    const std::int64_t start = at.spatial[i] * axis.dilation - axis.padding;
    const Range outputs = Inside(start, axis.stride, axis.output, axis.input);
    if (outputs.begin == outputs.end) return {};
    sum.left += (start + outputs.begin * axis.stride) * input.spatial[i];
    sum.right += outputs.begin * output.spatial[i];
    sum.walks[i + 1] = {outputs.end - outputs.begin, axis.stride * input.spatial[i],
                        output.spatial[i]};
  }
  return sum;
}

template <class T>
class Fallback final : public ConvKernel {
 public:
  Fallback(const ConvProblem& problem, int threads) : problem_(problem), conv_(problem) {
    const double products =
        static_cast<double>(problem.filter.elements()) *
        static_cast<double>(problem.shape.batch * problem.output.sizes.pixels());
    const double work = products + kProductsPerResult * Times(problem.result().elements());
    tasks_ = static_cast<int>(std::clamp<double>(work / kProductsPerTask, 1, threads));
  }

  void Run(const ConvArgs& args) const override {
    const ConvTensor& result = problem_.result();
    ParallelRanges(args.context, tasks_, result.elements(), [&](int, Range range) {
      ConvDims at = Unravel(range.begin, result.sizes);
      for (std::int64_t i = range.begin; i < range.end; ++i, Step(at, result.sizes)) {
        const double sum = problem_.is_empty()                      ? 0
                           : problem_.pass == ConvPass::kFilterGrad ? Correlate(args, at)
                                                                    : Gather(args, at);
        static_cast<T*>(args.result)[Offset(at, result.strides)] =
            Convert<T>(Finish(args, at, sum));
      }
    });
  }

 private:
  double Gather(const ConvArgs& args, const ConvDims& at) const {
    const PhasedConv& g = conv_;
    const std::int64_t group = at.channel / g.result_channels;
    SumOfProducts<T> sum{at.outer * g.source.outer + group * g.source_channels * g.source.channel,
                         group * g.filter_group + at.channel % g.result_channels * g.filter.outer,
                         {}};
    sum.walks[kConvAxes] = {g.source_channels, g.source.channel, g.filter.channel};
    for (int i = 0; i < kConvAxes; ++i) {
      const AxisPhase phase = g.axes[i][at.spatial[i] % g.axes[i].phases()];
      const ConvAxis& axis = phase.axis;
      const std::int64_t start = at.spatial[i] / phase.step * axis.stride - axis.padding;
      const Range taps = Inside(start, axis.dilation, axis.taps, axis.input);
      if (taps.begin == taps.end) return 0;
      sum.left += (start + taps.begin * axis.dilation) * g.source.spatial[i];
      sum.right += (phase.first_tap + taps.begin * phase.tap_step) * g.filter.spatial[i];
      sum.walks[i] = {taps.end - taps.begin, axis.dilation * g.source.spatial[i],
                      phase.tap_step * g.filter.spatial[i]};
    }
    return sum.Value(static_cast<const T*>(args.source()), static_cast<const T*>(args.filter));
  }

  double Correlate(const ConvArgs& args, const ConvDims& at) const {
    return TermsOfWeight<T>(problem_, at)
        .Value(static_cast<const T*>(args.input), static_cast<const T*>(args.output));
  }

  double Finish(const ConvArgs& args, const ConvDims& at, double sum) const {
    const Epilogue& epilogue = problem_.epilogue;
    if (epilogue.has_bias)
      sum += Convert<double>(static_cast<const T*>(args.bias)[at.channel * epilogue.bias_stride]);
    if (epilogue.has_residual)
      sum += Convert<double>(
          static_cast<const T*>(args.residual)[Offset(at, problem_.residual().strides)]);
    functors::VisitActivation(epilogue.activation, epilogue.slope,
                              [&](auto activate) { sum = activate(sum); });
    return sum;
  }

  ConvProblem problem_;
  PhasedConv conv_;
  int tasks_;
};

// A NaN of the input that meets a zero of the padding spoils its tap for every output channel.
template <class T>
class RepairedFilterGrad final : public ConvKernel {
 public:
  RepairedFilterGrad(const ConvProblem& problem, std::shared_ptr<const ConvKernel> inner,
                     int threads)
      : problem_(problem), inner_(std::move(inner)), tasks_(TasksFor(problem, threads)) {}

  void Run(const ConvArgs& args) const override {
    inner_->Run(args);
    const ConvTensor& filter = problem_.filter;
    const BoxDims strides = PixelDims({filter.strides.channel, 0, filter.strides.spatial});
    const BoxDims sizes = PixelDims({filter.sizes.channel, 0, filter.sizes.spatial});
    bool has_nan = false;
    ForEachIndex(sizes, [&](const BoxDims& at) {
      has_nan |= IsNan(static_cast<const T*>(args.result)[Dot(at, strides)]);
    });
    if (!has_nan) return;
    ParallelRanges(args.context, tasks_, Volume(sizes), [&](int, Range range) {
      for (std::int64_t index = range.begin; index < range.end; ++index)
        RepairTap(args, Unravel(index, filter.sizes));
    });
  }

  std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

 private:
  static bool IsNan(T value) { return std::isnan(Convert<double>(value)); }

  void RepairTap(const ConvArgs& args, const ConvDims& at) const {
    T* const first = static_cast<T*>(args.result) + Offset(at, problem_.filter.strides);
    const std::int64_t step = problem_.filter.strides.outer;
    for (std::int64_t output = 0; output < problem_.shape.out_channels; ++output) {
      if (!IsNan(first[output * step])) return;
    }
    SumOfProducts<T> sum = TermsOfWeight<T>(problem_, at);
    for (std::int64_t output = 0; output < problem_.shape.out_channels;
         ++output, sum.right += problem_.output.strides.channel)
      first[output * step] = Convert<T>(
          sum.Value(static_cast<const T*>(args.input), static_cast<const T*>(args.output)));
  }

  ConvProblem problem_;
  std::shared_ptr<const ConvKernel> inner_;
  int tasks_;
};

}  // namespace

ConvOffer OfferSwappedAndRepaired(const ConvProblem& problem, Context& context,
                                  ConvOffer (*offer)(const ConvProblem&, Context&)) {
  ConvOffer swapped = OfferWithSwappedImages(problem, context, offer);
  if (problem.shape.taps() == 1) return swapped;
  for (auto& kernel : swapped.kernels) {
    kernel = WithFloatType(problem.dtype, [&]<class T>(T) -> std::shared_ptr<const ConvKernel> {
      return std::make_shared<RepairedFilterGrad<T>>(problem, kernel, context.options().threads);
    });
  }
  return swapped;
}

ConvOffer OfferFallback(const ConvProblem& problem, Context& context) {
  return ConvOffer::Accept(
      WithFloatType(problem.dtype, [&]<class T>(T) -> std::shared_ptr<const ConvKernel> {
        return std::make_shared<Fallback<T>>(problem, context.options().threads);
      }));
}

}  // namespace phi::inline v1::cpu
