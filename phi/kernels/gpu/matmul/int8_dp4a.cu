// int8 convolutions with too few channels for the tensor cores, on dp4a. This kernel takes any
// window, and loads its weights for each strip.

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/int8_estimate.h"
#include "phi/kernels/gpu/matmul/int8_quads.cuh"

namespace phi::inline v1::gpu {
namespace {

using namespace quads;

template <bool kDepthwise, bool kInWords, bool kShifted>
class Patch {
 public:
  __device__ Patch(const Params& params, const Quad& quad, const Strip& strip)
      : params_(params),
        problem_(params.problem),
        a_(problem_.a_format, params.data.a_zero_point),
        quad_(quad),
        place_(strip.place) {
#pragma unroll
    for (int i = 0; kShifted && i < kChannels; ++i)
      b_zeros_[i] =
          SignedBytes(problem_.b_format, params.data.b_zero_point, place_.channel + quad.At(i))
              .zero;
  }

  __device__ __forceinline__ Sums Multiply() {
    const auto& [across, down] = problem_.window;
    const DimList& terms = problem_.terms;
    for (int tap_y = 0; tap_y < terms[2].size; ++tap_y) {
      const int top =
          static_cast<int>(place_.position[1] + tap_y * terms[2].step.position[1] - down.padding);
      for (int tap_x = 0; tap_x < terms[1].size; ++tap_x) {
        const int left = static_cast<int>(place_.position[0] + tap_x * terms[1].step.position[0] -
                                          across.padding);
        if (static_cast<unsigned>(left) >= static_cast<unsigned>(across.size)) continue;
        const auto* input = static_cast<const std::int8_t*>(params_.data.a) + place_.a +
                            left * across.stride + top * down.stride;
        const auto* filter = static_cast<const std::int8_t*>(params_.data.b) + place_.b +
                             tap_y * terms[2].step.b + tap_x * terms[1].step.b;
        const int depth = kDepthwise ? 1 : static_cast<int>(terms[0].size);
        for (int term = 0; term < depth; term += kChannels)
          AddQuad(input + term * terms[0].step.a, filter + term * terms[0].step.b, top,
                  depth - term);
      }
    }
    return sums_;
  }

 private:
  // Four input channels of one tap. A depthwise weight is alone in its word, at its channel's
  // place.
  __device__ __forceinline__ void AddQuad(const std::int8_t* input, const std::int8_t* filter,
                                          int top, int terms_left) {
    const WindowAxis& down = problem_.window[1];
    const Offsets& step = kDepthwise ? params_.channels.step : problem_.terms[0].step;
    const auto pixel_step = static_cast<unsigned>(problem_.rows[1].step.position[1]);
    int pixels[kPixels];
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      pixels[pixel] = kShifted ? a_.padding() : 0;
      if (top + pixel * pixel_step < static_cast<unsigned>(down.size))
        pixels[pixel] = LoadQuad<kInWords>(input + pixel * (pixel_step * down.stride), step.a,
                                           kDepthwise ? quad_.count : terms_left);
      if (kShifted) pixels[pixel] ^= a_.flip;
    }
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      const std::int8_t* from =
          filter + (kDepthwise && kInWords ? i : quad_.At(i)) * params_.channels.step.b;
      int weights = kDepthwise ? static_cast<std::uint8_t>(*from) << 8 * i
                               : LoadQuad<kInWords>(from, step.b, terms_left);
      if constexpr (kShifted) {
        // A one for each term that exists.
        const int ones =
            kDepthwise ? 1 << 8 * i : SignedBytes::kOnes >> 8 * max(kChannels - terms_left, 0);
        if (problem_.b_format.is_unsigned) weights ^= ones << 7;
        const int excess = a_.zero * (__dp4a(weights, ones, 0) - __popc(ones) * b_zeros_[i]);
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          sums_[pixel * kChannels + i] -= excess;
          if (problem_.b_format.is_shifted())
            sums_[pixel * kChannels + i] -= b_zeros_[i] * __dp4a(pixels[pixel], ones, 0);
        }
      }
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel)
        sums_[pixel * kChannels + i] = __dp4a(pixels[pixel], weights, sums_[pixel * kChannels + i]);
    }
  }

  const Params& params_;
  const Contraction& problem_;
  SignedBytes a_;
  const Quad& quad_;
  const Offsets& place_;
  int b_zeros_[kChannels];
  Sums sums_ = {};
};

template <bool kDepthwise, bool kInWords, bool kShifted>
__global__ void __launch_bounds__(kThreads) Dp4aConv(const __grid_constant__ Params params) {
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  AwaitPriorKernels();
  if (thread >= params.threads) return;
  const Quad quad(params, thread);
  const Strip strip(params, quad, quad.first_strip);
  const Sums sums = Patch<kDepthwise, kInWords, kShifted>(params, quad, strip).Multiply();
  StripWriter(params, quad).Write(strip, sums);
}

template <bool kDepthwise, bool kShifted>
KernelFunction<Params> FunctionOf(bool in_words) {
  return in_words ? Dp4aConv<kDepthwise, true, kShifted> : Dp4aConv<kDepthwise, false, kShifted>;
}

KernelFunction<Params> AnyWindowFunction(const Contraction& problem, bool in_words) {
  if (problem.has_shifted_factors())
    return (problem.is_depthwise() ? FunctionOf<true, true> : FunctionOf<false, true>)(in_words);
  return (problem.is_depthwise() ? FunctionOf<true, false> : FunctionOf<false, false>)(in_words);
}

// Whether every quad that is loaded is a whole word, given aligned pointers.
bool HasWords(const Contraction& problem) {
  if (!problem.is_depthwise())
    return problem.terms[0].size % kChannels == 0 && problem.HasAlignedTerms(kChannels);
  return problem.batch[0].step.a == 1 && (problem.batch[0].size | problem.window[0].stride |
                                          problem.window[1].stride | problem.rows[2].step.a) %
                                                 kChannels ==
                                             0;
}

using Functions = KernelFunction<Params> (*)(const Contraction&, bool in_words);

class Int8Dp4a final : public Kernel {
 public:
  /// With `walks`, the threads that run at once share the strips. Otherwise each has one.
  Int8Dp4a(const Params& params, Functions functions, bool walks)
      : params_(params), has_words_(HasWords(params.problem)) {
    const int quads = params.quads.value;
    int walkers = params.all_strips;
    if (walks) {
      const auto* usual = reinterpret_cast<const void*>(functions(params.problem, has_words_));
      const int blocks = CurrentDeviceLimits().processors * ResidentBlocks(usual, kThreads, 0);
      walkers = std::clamp(blocks * kThreads / quads, 1, walkers);
    }
    params_.walkers = Divisor(walkers);
    params_.threads = quads * walkers;
    const dim3 grid = Grid(CeilDiv(params_.threads, kThreads));
    in_bytes_ = {functions(params.problem, false), grid, kThreads};
    in_words_ = {functions(params.problem, true), grid, kThreads};
  }

  void Run(const KernelArgs& args) const override {
    Params params = params_;
    params.data = params.problem.DataOf(args);
    (has_words_ && AreAligned({params.data.a, params.data.b}, kChannels) ? in_words_ : in_bytes_)(
        args.context.stream(), params);
  }

 private:
  Params params_;
  bool has_words_;
  Launch<Params> in_bytes_;
  Launch<Params> in_words_;
};

double SecondsOf(const Params& params, bool has_small_window) {
  const Contraction& problem = params.problem;
  const double strips =
      Times(params.quads.value, params.all_strips) / CurrentDeviceLimits().processors;
  const double words = Times(CeilDiv(problem.terms[0].size, kChannels), problem.terms.size(1));
  const double bytes = 1.2 * Int8Bytes(problem);
  if (!has_small_window)
    return Int8Seconds(2.4e-6 + 0.24e-6 * words,
                       strips * (0.9 * words + 4.5) * (HasWords(problem) ? 1 : 3), bytes);
  const double rows =
      Times((kPixels - 1) * problem.rows[1].step.position[1] + problem.terms[2].size);
  return Int8Seconds(
      1.9e-6 + 0.11e-6 * words,
      strips * (0.26 * Times(rows, problem.terms[1].size) + 1.5) * (HasWords(problem) ? 1 : 2.6),
      bytes);
}

Offer OfferQuads(const Contraction& problem, Functions functions, bool walks) {
  const bool has_narrow_groups = problem.batch.size() > 1 && problem.columns.size <= 8;
  const bool has_few_terms = problem.terms[0].size <= kChannels && problem.terms.size(1) <= 9;
  if (!problem.is_windowed || !(problem.is_depthwise() || has_narrow_groups || has_few_terms))
    return Offer::Decline("it takes convolutions with narrow groups or few terms");
  const ContractionDim channels = problem.is_depthwise() ? problem.batch[0] : problem.columns;
  const std::int64_t group_quads = CeilDiv(channels.size, kChannels);
  const std::int64_t quads = group_quads * (problem.is_depthwise() ? 1 : problem.batch.size());
  const std::int64_t strips = CeilDiv(problem.rows[1].size, kPixels);
  const std::int64_t all_strips = problem.rows[0].size * strips * problem.rows[2].size;
  if (!problem.has_small_indices() || quads * all_strips > Contraction::kSmallIndex)
    return Offer::Decline("it counts in 32 bits");
  const Params params{.problem = problem,
                      .channels = channels,
                      .channels_are_inside = problem.rows[0].step.c != 1,
                      .all_strips = static_cast<int>(all_strips),
                      .group_quads = Divisor(group_quads),
                      .quads = Divisor(quads),
                      .width = Divisor(problem.rows[0].size),
                      .strips = Divisor(strips)};
  return Offer::Accept(std::make_shared<Int8Dp4a>(params, functions, walks),
                       {SecondsOf(params, walks)});
}

}  // namespace

Offer OfferInt8SmallWindow(const Contraction& problem, Context& /*context*/) {
  if (SmallWindowFunction(problem, /*in_words=*/false) == nullptr)
    return Offer::Decline(
        "it takes small square depthwise windows, and int8 weights with no zero point");
  return OfferQuads(problem, SmallWindowFunction, /*walks=*/true);
}

Offer OfferInt8Dp4a(const Contraction& problem, Context& /*context*/) {
  return OfferQuads(problem, AnyWindowFunction, /*walks=*/false);
}

}  // namespace phi::inline v1::gpu
