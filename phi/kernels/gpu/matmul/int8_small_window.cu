// Depthwise int8 filters up to 7x7, whose weights for a quad of channels fit in a thread's
// registers.
//
// A thread loads each row under a strip once, and makes words of it that hold four terms of a sum.
#include "phi/kernels/gpu/matmul/int8_quads.cuh"

namespace phi::inline v1::gpu::quads {
namespace {

// Byte `channel` of each of the first kCount words. The bytes after those are arbitrary.
template <int kCount>
__device__ __forceinline__ int Column(const int* words, int channel) {
  if constexpr (kCount == 1) {
    return words[0] >> 8 * channel;
  } else {
    // Two channels share these, so the compiler makes each once.
    const auto zipped = [&](int first) {
      return __byte_perm(words[first], words[first + 1], channel < 2 ? 0x5140 : 0x7362);
    };
    const int half = channel % 2 == 0 ? 0x10 : 0x32;
    if constexpr (kCount == 4) return __byte_perm(zipped(0), zipped(2), 0x4400 + half * 0x101);
    return __byte_perm(zipped(0), words[2], (4 + channel) << 8 | half);
  }
}

struct Nearest {
  __device__ Nearest(int position, const WindowAxis& axis)
      : index(min(max(position, 0), static_cast<int>(axis.size) - 1)),
        mask(index == position ? -1 : 0) {}

  int index;
  /// All ones if the position lies in the image.
  int mask;
};

template <int kTaps, int kStride, bool kInWords>
class SmallWindow {
 public:
  __device__ SmallWindow(const Params& params, const Quad& quad)
      : problem_(params.problem),
        input_(static_cast<const std::int8_t*>(params.data.a)),
        a_(problem_.a_format, params.data.a_zero_point),
        step_(params.channels.step.a),
        count_(quad.count) {
    const DimList& terms = problem_.terms;
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      const auto* filter = static_cast<const std::int8_t*>(params.data.b) + quad.place.b +
                           quad.At(i) * params.channels.step.b;
      int total = 0;
#pragma unroll
      for (int y = 0; y < kTaps; ++y, filter += terms[2].step.b) {
#pragma unroll
        for (int word = 0; word < kWords; ++word) {
          weights_[y][i][word] = LoadQuad<false>(filter + 4 * word * terms[1].step.b,
                                                 terms[1].step.b, kTaps - 4 * word);
          total = __dp4a(weights_[y][i][word], SignedBytes::kOnes, total);
        }
      }
      starts_[i] = -a_.zero * total;
    }
  }

  __device__ __forceinline__ Sums Multiply(const Strip& strip) const {
    const auto& [across, down] = problem_.window;
    const auto left = static_cast<int>(strip.place.position[0] - across.padding);
    const auto top = static_cast<int>(strip.place.position[1] - down.padding);
    const auto dilation = static_cast<int>(problem_.terms[1].step.position[0]);
    const int padding = a_.padding();
    // Every load is from the nearest pixel, and masks then put the padding in its place. That takes
    // half the instructions of a load under a condition.
    const std::int8_t* columns[kTaps];
    int column_masks[kTaps];
#pragma unroll
    for (int x = 0; x < kTaps; ++x) {
      const Nearest column(left + x * dilation, across);
      columns[x] = input_ + strip.place.a + column.index * across.stride;
      column_masks[x] = column.mask;
    }
    Sums sums;
#pragma unroll
    for (int i = 0; i < kPixels * kChannels; ++i) sums[i] = starts_[i % kChannels];
#pragma unroll
    for (int row = 0; row < (kPixels - 1) * kStride + kTaps; ++row) {
      const Nearest line(top + row, down);
      const std::int64_t offset = std::int64_t{line.index} * static_cast<int>(down.stride);
      int taps[kTaps];
#pragma unroll
      for (int x = 0; x < kTaps; ++x) {
        const int bytes = LoadQuad<kInWords>(columns[x] + offset, step_, count_);
        taps[x] = ((bytes ^ padding) & column_masks[x] & line.mask) ^ (padding ^ a_.flip);
      }
      AddRow(row, taps, sums);
    }
    return sums;
  }

 private:
  /// Of a row of one channel's filter.
  static constexpr int kWords = (kTaps + 3) / 4;

  __device__ __forceinline__ void AddRow(int row, const int* taps, Sums& sums) const {
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
#pragma unroll
      for (int word = 0; word < kWords; ++word) {
        const int terms = word + 1 < kWords ? Column<4>(taps + 4 * word, i)
                                            : Column<kTaps % 4>(taps + 4 * word, i);
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int y = row - pixel * kStride;
          int& sum = sums[pixel * kChannels + i];
          if (y >= 0 && y < kTaps) sum = __dp4a(terms, weights_[y][i][word], sum);
        }
      }
    }
  }

  const Contraction& problem_;
  const std::int8_t* input_;
  SignedBytes a_;
  /// Of the channels that are loaded together.
  std::int64_t step_;
  int count_;
  int weights_[kTaps][kChannels][kWords];
  /// The correction for the input's zero point.
  int starts_[kChannels];
};

template <class Window>
__global__ void __launch_bounds__(kThreads) WalkStrips(const __grid_constant__ Params params) {
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  AwaitPriorKernels();
  if (thread >= params.threads) return;
  const Quad quad(params, thread);
  const Window window(params, quad);
  const StripWriter writer(params, quad);
  for (int i = quad.first_strip; i < params.all_strips; i += params.walkers.value) {
    const Strip strip(params, quad, i);
    writer.Write(strip, window.Multiply(strip));
  }
}

template <int kTaps>
KernelFunction<Params> FunctionFor(std::int64_t stride, bool in_words) {
  if (stride == 1)
    return in_words ? WalkStrips<SmallWindow<kTaps, 1, true>>
                    : WalkStrips<SmallWindow<kTaps, 1, false>>;
  return in_words ? WalkStrips<SmallWindow<kTaps, 2, true>>
                  : WalkStrips<SmallWindow<kTaps, 2, false>>;
}

}  // namespace

KernelFunction<Params> SmallWindowFunction(const Contraction& problem, bool in_words) {
  const DimList& terms = problem.terms;
  const std::int64_t taps = terms[1].size;
  const std::int64_t stride = problem.rows[1].step.position[1];
  if (!problem.is_depthwise() || problem.b_format.is_shifted() || terms[2].size != taps ||
      terms[2].step.position[1] != 1 || stride < 1 || stride > 2)
    return nullptr;
  const auto& [across, down] = problem.window;
  if (across.size == 0 || down.size == 0 || std::abs(down.stride) > INT32_MAX) return nullptr;
  return taps == 3   ? FunctionFor<3>(stride, in_words)
         : taps == 5 ? FunctionFor<5>(stride, in_words)
         : taps == 7 ? FunctionFor<7>(stride, in_words)
                     : nullptr;
}

}  // namespace phi::inline v1::gpu::quads
