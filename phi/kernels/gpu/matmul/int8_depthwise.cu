// A thread takes four channels of four pixels, one above the other. One dp4a multiplies a pixel's
// four channels by a word that holds a single weight.

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/divisor.h"
#include "phi/kernels/gpu/launch.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/scaling.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kChannels = 4;
constexpr int kPixels = 4;

struct Params {
  Contraction problem;
  ContractionData data;
  int threads;
  Divisor quads;
  Divisor width;
  Divisor strips;
};

// `kInWords`: a pixel's four channels are one aligned word.
template <bool kInWords>
__global__ void __launch_bounds__(kThreads) Depthwise(const __grid_constant__ Params params) {
  const Contraction& problem = params.problem;
  const Offsets& channel_step = problem.batch[0].step;
  int image = blockIdx.x * kThreads + threadIdx.x;
  AwaitPriorKernels();
  if (image >= params.threads) return;
  const bool channels_are_inside = kInWords || channel_step.a == 1;
  int quad = channels_are_inside ? params.quads.Split(image) : 0;
  const int x = params.width.Split(image);
  const int y = params.strips.Split(image) * kPixels;
  if (!channels_are_inside) quad = params.quads.Split(image);
  const int channels = min(kChannels, static_cast<int>(problem.batch[0].size) - quad * kChannels);
  const Offsets place = Offsets{}
                            .After(channel_step, quad * kChannels)
                            .After(problem.rows[0].step, x)
                            .After(problem.rows[1].step, y)
                            .After(problem.rows[2].step, image);

  const auto load = [&](const std::int8_t* pixel) {
    if constexpr (kInWords) return LoadPack<int>(pixel);
    Pack<std::int8_t, kChannels> bytes = {};
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      if (i < channels) bytes[i] = pixel[i * channel_step.a];
    }
    return BitCast<int>(bytes);
  };

  const auto& [across, down] = problem.window;
  const auto* input = static_cast<const std::int8_t*>(params.data.a) + place.a;
  const auto* filter = static_cast<const std::uint8_t*>(params.data.b) + place.b;
  const int pixel_step = static_cast<int>(problem.rows[1].step.position[1]);
  Pack<std::int32_t, kPixels* kChannels> sums = {};
  for (int tap_y = 0; tap_y < problem.terms[2].size; ++tap_y) {
    const int top = static_cast<int>(place.position[1] + tap_y * problem.terms[2].step.position[1] -
                                     down.padding);
    for (int tap_x = 0; tap_x < problem.terms[1].size; ++tap_x) {
      const int left = static_cast<int>(place.position[0] +
                                        tap_x * problem.terms[1].step.position[0] - across.padding);
      if (static_cast<unsigned>(left) >= static_cast<unsigned>(across.size)) continue;
      const std::int8_t* column = input + left * across.stride + top * down.stride;
      int pixels[kPixels] = {};
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        if (static_cast<unsigned>(top) + pixel * static_cast<unsigned>(pixel_step) <
            static_cast<unsigned>(down.size))
          pixels[pixel] = load(column + pixel * (pixel_step * down.stride));
      }
      const std::uint8_t* weights =
          filter + tap_y * problem.terms[2].step.b + tap_x * problem.terms[1].step.b;
#pragma unroll
      for (int i = 0; i < kChannels; ++i) {
        const int weight = kInWords || i < channels ? weights[i * channel_step.b] << 8 * i : 0;
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel)
          sums[pixel * kChannels + i] = __dp4a(pixels[pixel], weight, sums[pixel * kChannels + i]);
      }
    }
  }

  ColumnScaling columns[kChannels];
#pragma unroll
  for (int i = 0; i < kChannels; ++i)
    columns[i] = ColumnScaling::Of(problem, params.data, place.channel + min(i, channels - 1));
  const float row_factor = problem.is_scaled() ? RowFactorOf(params.data, place.row_scale) : 0;
  ResultWriter(problem, params.data)
      .Write(
          sums, [&](int i) { return columns[i % kChannels].Apply(sums[i], row_factor); },
          [&]<class T>(const Pack<T, kPixels * kChannels>& results) {
            const auto pixels = BitCast<Pack<Pack<T, kChannels>, kPixels>>(results);
#pragma unroll
            for (int pixel = 0; pixel < kPixels; ++pixel) {
              if (y + pixel < problem.rows[1].size)
                StoreElements(params.data.c, place.c + pixel * problem.rows[1].step.c,
                              channel_step.c, channels, pixels[pixel]);
            }
          });
}

class Int8Depthwise final : public Kernel {
 public:
  explicit Int8Depthwise(const Params& params)
      : params_(params),
        in_bytes_(Depthwise<false>, Grid(CeilDiv(params.threads, kThreads)), kThreads),
        in_words_(Depthwise<true>, Grid(CeilDiv(params.threads, kThreads)), kThreads) {
    const Contraction& problem = params.problem;
    has_words_ =
        problem.batch[0].step.a == 1 && (problem.batch[0].size | problem.window[0].stride |
                                         problem.window[1].stride | problem.rows[2].step.a) %
                                                kChannels ==
                                            0;
  }

  void Run(const KernelArgs& args) const override {
    Params params = params_;
    params.data = params.problem.DataOf(args);
    (has_words_ && IsAligned(params.data.a, kChannels) ? in_words_ : in_bytes_)(
        args.context.stream(), params);
  }

 private:
  Params params_;
  Launch<Params> in_bytes_;
  Launch<Params> in_words_;
  bool has_words_;
};

}  // namespace

Offer OfferInt8Depthwise(const Contraction& problem, Context& /*context*/) {
  if (!problem.is_depthwise())
    return Offer::Decline("it takes one channel in and out of each group");
  const std::int64_t quads = CeilDiv(problem.batch[0].size, kChannels);
  const std::int64_t strips = CeilDiv(problem.rows[1].size, kPixels);
  const std::int64_t threads = quads * problem.rows[0].size * strips * problem.rows[2].size;
  if (!problem.has_small_indices() || threads > Contraction::kSmallIndex)
    return Offer::Decline("it counts in 32 bits");
  return Offer::Accept(std::make_shared<Int8Depthwise>(Params{problem,
                                                              {},
                                                              static_cast<int>(threads),
                                                              Divisor(quads),
                                                              Divisor(problem.rows[0].size),
                                                              Divisor(strips)}));
}

}  // namespace phi::inline v1::gpu
