// What the dp4a convolutions share. A thread computes a quad of the result's channels for a strip
// of pixels, one above the other.
#pragma once

#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/matmul/int8_epilogue.cuh"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu::quads {

inline constexpr int kThreads = 128;
inline constexpr int kChannels = 4;
inline constexpr int kPixels = 4;

struct Params {
  Contraction problem;
  ContractionData data;
  /// The result's channels of one group, or all of them if the problem is depthwise.
  ContractionDim channels;
  bool channels_are_inside;
  /// Of all images and columns.
  int all_strips;
  int threads;
  Divisor group_quads;
  Divisor quads;
  /// The threads that have the same quad, and take turns at the strips.
  Divisor walkers;
  Divisor width;
  /// Of one column.
  Divisor strips;
};

using Sums = Pack<std::int32_t, kPixels * kChannels>;

/// Up to four bytes, `step` apart. `kInWords`: they are one aligned word.
template <bool kInWords, class Index>
__device__ __forceinline__ int LoadQuad(const std::int8_t* from, Index step, int count) {
  if constexpr (kInWords) return LoadPack<int>(from);
  Pack<std::int8_t, kChannels> bytes = {};
#pragma unroll
  for (int i = 0; i < kChannels; ++i) {
    if (i < count) bytes[i] = from[i * step];
  }
  return BitCast<int>(bytes);
}

/// A thread's channels.
struct Quad {
  __device__ Quad(const Params& params, int thread) {
    int group = thread;
    if (params.channels_are_inside) {
      first_strip = thread;
      group = params.quads.Split(first_strip);
    } else {
      first_strip = params.walkers.Split(group);
    }
    const int channel = params.group_quads.Split(group) * kChannels;
    count = min(kChannels, static_cast<int>(params.channels.size) - channel);
    place =
        Offsets{}.After(params.problem.batch[0].step, group).After(params.channels.step, channel);
  }

  /// The last channel stands in for those that do not exist.
  __device__ int At(int i) const { return min(i, count - 1); }

  Offsets place;
  int count;
  int first_strip;
};

struct Strip {
  __device__ Strip(const Params& params, const Quad& quad, int index) {
    const DimList& rows = params.problem.rows;
    const int x = params.width.Split(index);
    y = params.strips.Split(index) * kPixels;
    place = quad.place.After(rows[0].step, x).After(rows[1].step, y).After(rows[2].step, index);
  }

  Offsets place;
  int y;
};

class StripWriter {
 public:
  __device__ StripWriter(const Params& params, const Quad& quad)
      : params_(params), writer_(params.problem, params.data), count_(quad.count) {
#pragma unroll
    for (int i = 0; i < kChannels; ++i)
      columns_[i] = ColumnScaling::Of(params.problem, params.data, quad.place.channel + quad.At(i));
  }

  __device__ __forceinline__ void Write(const Strip& strip, const Sums& sums) const {
    const Contraction& problem = params_.problem;
    const float row_factor =
        problem.is_scaled() ? RowFactorOf(params_.data, strip.place.row_scale) : 0;
    const ContractionDim& height = problem.rows[1];
    writer_.Write(
        sums, [&](int i) { return columns_[i % kChannels].Apply(sums[i], row_factor); },
        [&]<class T>(const Pack<T, kPixels * kChannels>& results) {
          const auto pixels = BitCast<Pack<Pack<T, kChannels>, kPixels>>(results);
#pragma unroll
          for (int pixel = 0; pixel < kPixels; ++pixel) {
            if (strip.y + pixel < height.size)
              StoreElements(params_.data.c, strip.place.c + pixel * height.step.c,
                            params_.channels.step.c, count_, pixels[pixel]);
          }
        });
  }

 private:
  const Params& params_;
  ResultWriter writer_;
  int count_;
  ColumnScaling columns_[kChannels];
};

/// The kernel that keeps the problem's weights in registers, or null. Its threads walk many strips.
KernelFunction<Params> SmallWindowFunction(const Contraction& problem, bool in_words);

}  // namespace phi::inline v1::gpu::quads
