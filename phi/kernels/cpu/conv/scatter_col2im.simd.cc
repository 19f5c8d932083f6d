// An input gradient whose source is small beside its filter: one matrix product, and then col2im.
//
// The other kernels gather, so each result multiplies all the taps, though few of them meet such a
// source. This multiplies each source pixel by the whole filter, and adds each product to its
// place.
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {
namespace {

using Position = std::array<std::int64_t, kConvAxes>;

std::int64_t OffsetOf(const Position& at, const ConvDims& strides) {
  return at[0] * strides.spatial[0] + at[1] * strides.spatial[1] + at[2] * strides.spatial[2];
}

template <class Visit>
PHI_INLINE void ForEachPosition(const std::array<Range, kConvAxes>& box, const Visit& visit) {
  for (std::int64_t z = box[0].begin; z < box[0].end; ++z) {
    for (std::int64_t y = box[1].begin; y < box[1].end; ++y) {
      for (std::int64_t x = box[2].begin; x < box[2].end; ++x) visit(Position{z, y, x});
    }
  }
}

std::array<Range, kConvAxes> Whole(const ConvDims& sizes) {
  return {{{0, sizes.spatial[0]}, {0, sizes.spatial[1]}, {0, sizes.spatial[2]}}};
}

// Of a channels-last copy of the source. The products are [groups, samples, source pixels], each
// with a row that lies as one of the filter's does.
Contraction ProductOf(const ConvShape& shape) {
  const std::int64_t rows = shape.batch * shape.output_pixels();
  const std::int64_t columns = shape.group_in_channels() * shape.taps();
  const std::int64_t terms = shape.group_out_channels();
  Contraction product;
  product.rows.Append({rows, {.a = shape.out_channels, .c = columns}});
  product.columns = {columns, {.b = 1, .c = 1}};
  product.terms.Append({terms, {.a = 1, .b = columns}});
  product.batch.Append({shape.groups, {.a = terms, .b = terms * columns, .c = rows * columns}});
  return product;
}

class Scatter final : public ConvKernel {
 public:
  Scatter(const ConvProblem& problem, std::shared_ptr<const Kernel> product, std::int64_t products,
          int tasks)
      : problem_(problem), product_(std::move(product)), tasks_(tasks) {
    layout_.Reserve(products * std::int64_t{sizeof(float)});
    source_ = layout_.Reserve(problem.output.elements() * std::int64_t{sizeof(float)});
    product_workspace_ = layout_.Reserve(static_cast<std::int64_t>(product_->workspace_bytes()));
  }

  std::size_t workspace_bytes() const override { return layout_.size(); }
  std::string variant() const override { return kIsaName; }

  void Run(const ConvArgs& args) const override {
    const ConvDims& sizes = problem_.output.sizes;
    const ConvDims& strides = problem_.output.strides;
    auto* copy = BufferAt<float>(args.workspace, source_);
    const std::array<const void*, 2> factors = {copy, args.filter};
    for (std::int64_t sample = 0; sample < sizes.outer; ++sample) {
      const float* source = static_cast<const float*>(args.output) + sample * strides.outer;
      ForEachPosition(Whole(sizes), [&](const Position& at) {
        for (std::int64_t c = 0; c < sizes.channel; ++c)
          *copy++ = source[OffsetOf(at, strides) + c * strides.channel];
      });
    }
    product_->Run(
        {args.context, factors, {&args.workspace, 1}, Advance(args.workspace, product_workspace_)});
    const std::int64_t channels = problem_.shape.group_in_channels();
    ParallelRanges(
        args.context, tasks_, problem_.shape.batch * problem_.shape.in_channels,
        [&](int, Range planes) {
          for (std::int64_t image = planes.begin / channels; image * channels < planes.end;
               ++image) {
            const std::int64_t first = image * channels;
            Fill(args, image,
                 {std::max(planes.begin, first) - first, std::min(planes.end - first, channels)});
          }
        });
  }

 private:
  // Some channels of one group of one sample.
  void Fill(const ConvArgs& args, std::int64_t image, Range channels) const {
    const ConvShape& shape = problem_.shape;
    const Epilogue& epilogue = problem_.epilogue;
    const std::int64_t sample = image % shape.batch;
    const std::int64_t first = image / shape.batch * shape.group_in_channels();
    const auto place = [&](const ConvDims& strides, std::int64_t channel, const Position& at) {
      return sample * strides.outer + (first + channel) * strides.channel + OffsetOf(at, strides);
    };
    const ConvDims to = problem_.input.strides;
    auto* const result = static_cast<float*>(args.result);
    const auto for_results = [&](const auto& visit) {
      ForEachPosition(Whole(problem_.input.sizes), [&](const Position& at) {
        for (std::int64_t c = channels.begin; c < channels.end; ++c)
          visit(result[place(to, c, at)], c, at);
      });
    };
    for_results([&](float& sum, std::int64_t c, const Position& at) {
      sum =
          epilogue.has_residual
              ? static_cast<const float*>(args.residual)[place(problem_.residual().strides, c, at)]
              : 0;
      if (epilogue.has_bias)
        sum += static_cast<const float*>(args.bias)[(first + c) * epilogue.bias_stride];
    });

    const ConvDims from = problem_.filter.strides;
    const std::int64_t columns = shape.group_in_channels() * shape.taps();
    const float* row =
        static_cast<const float*>(args.workspace) + image * shape.output_pixels() * columns;
    ForEachPosition(Whole(problem_.output.sizes), [&](const Position& pixel) {
      std::array<Range, kConvAxes> taps;
      Position corner;
      ConvDims steps;
      for (int i = 0; i < kConvAxes; ++i) {
        const ConvAxis& axis = shape.axes[i];
        corner[i] = pixel[i] * axis.stride - axis.padding;
        taps[i] = Inside(corner[i], axis.dilation, axis.taps, axis.input);
        steps.spatial[i] = axis.dilation * to.spatial[i];
      }
      const std::int64_t start = place(to, 0, corner);
      if (from.channel == 1) {
        ForEachPosition(taps, [&](const Position& tap) {
          Add(row + OffsetOf(tap, from), channels, result, start + OffsetOf(tap, steps),
              to.channel);
        });
      } else {
        const Range across = std::exchange(taps[2], {0, 1});
        for (std::int64_t c = channels.begin; c < channels.end; ++c) {
          ForEachPosition(taps, [&](const Position& tap) {
            Add(row + c * from.channel + OffsetOf(tap, from), across, result,
                start + c * to.channel + OffsetOf(tap, steps), steps.spatial[2]);
          });
        }
      }
      row += columns;
    });
    functors::VisitActivation(epilogue.activation, static_cast<float>(epilogue.slope),
                              [&](auto activate) {
                                for_results([&](float& sum, std::int64_t /*channel*/,
                                                const Position& /*at*/) { sum = activate(sum); });
                              });
  }

  PHI_INLINE static void Add(const float* __restrict terms, Range range, float* __restrict sums,
                             std::int64_t start, std::int64_t step) {
    if (step == 1) {
      for (std::int64_t i = range.begin; i < range.end; ++i) sums[start + i] += terms[i];
    } else {
      for (std::int64_t i = range.begin; i < range.end; ++i) sums[start + i * step] += terms[i];
    }
  }

  ConvProblem problem_;
  std::shared_ptr<const Kernel> product_;
  int tasks_;
  /// The products come first.
  WorkspaceLayout layout_;
  std::int64_t source_;
  std::int64_t product_workspace_;
};

}  // namespace

ConvOffer OfferScatter(const ConvProblem& problem, Context& context) {
  constexpr double kMaxProducts = 16 << 20;
  const ConvShape& shape = problem.shape;
  if (problem.pass != ConvPass::kInputGrad || problem.dtype != DType::kFloat32)
    return ConvOffer::Decline("it computes only input gradients, in float32");
  if (shape.taps() == 1 || !problem.filter.IsPacked(problem.filter.order()))
    return ConvOffer::Decline("the filter has one tap, or is not packed");
  const double products =
      Times(shape.batch, shape.output_pixels(), shape.in_channels, shape.taps());
  if (products > kMaxProducts) return ConvOffer::Decline("its products would take over 64 MiB");
  Offer product = OfferFloatGemm(ProductOf(shape), context);
  const auto count = static_cast<std::int64_t>(products);
  const bool is_contiguous =
      problem.filter.strides.channel == 1 && problem.input.strides.channel == 1;
  const std::int64_t run =
      problem.filter.strides.channel == 1 ? shape.group_in_channels() : shape.axes[2].taps;
  const double cycles = products * ((is_contiguous ? 0.3 : 1.2) + 12.0 / static_cast<double>(run)) +
                        FarCycles(count * std::int64_t{sizeof(float)}) +
                        Times(problem.input.elements(), 3);
  const int tasks = TasksFor(0, cycles, context.options().threads);
  // The filter is read where it lies, so packing it ahead saves nothing.
  const double seconds =
      product.estimate.seconds +
      EstimateOf(cycles + Times(problem.output.elements(), 2, tasks), tasks, tasks).seconds;
  return ConvOffer::Accept(
      std::make_shared<Scatter>(problem, product.kernels.front(), count, tasks), {seconds});
}

}  // namespace phi::inline v1::cpu
