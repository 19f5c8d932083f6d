// Unpacking of blocks, through an epilogue. Channels-first tensors are transposed in registers.
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/vec/math.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/vec/square.h"
#include "phi/kernels/cpu/window/pack_block.h"
#include "phi/kernels/cpu/window/strand_access.h"

namespace phi::inline v1::cpu {
namespace {

[[gnu::noinline]] Vec ActivateSlowly(const Epilogue& epilogue, Vec values) {
  functors::VisitActivation(epilogue.activation, Constant<Vec>(epilogue.slope),
                            [&](auto activate) { values = activate(values); });
  return values;
}

[[gnu::noinline]] DoubleVec ActivateSlowly(const Epilogue& epilogue, DoubleVec values) {
  functors::VisitActivation(epilogue.activation, epilogue.slope, [&](auto activate) {
    for (int lane = 0; lane < kLanesOf<double>; ++lane) values[lane] = activate(values[lane]);
  });
  return values;
}

template <class T>
struct Storer {
  using Real = ComputeType<T>;
  using V = VecOf<Real>;
  static constexpr int kWidth = kLanesOf<Real>;

  void StoreStrand(const Strand& strand, const Real* from, const T* residual, T* to) const {
    if (Transposes(block, strand)) return StoreTransposed(strand, from, residual, to);
    const auto channels = block.channels;
    const auto channel_stride = block.channel_stride;
    if constexpr (std::same_as<T, float>) {
      if (block.streams && channel_stride == 1 &&
          IsWholeLines(to, std::gcd(channels, strand.stride)))
        return Finish(strand, from, residual, [&](std::int64_t pixel, std::int64_t c, V values) {
          Stream(to + pixel * strand.stride + c, values);
        });
      if (block.streams && channel_stride == 1 && strand.stride == channels) {
        StreamWriter writer(to);
        return Finish(strand, from, residual, [&](std::int64_t, std::int64_t c, V values) {
          writer.Append(values, channels - c);
        });
      }
    }
    Finish(strand, from, residual, [&](std::int64_t pixel, std::int64_t c, V values) {
      Write(to + pixel * strand.stride + c * channel_stride, channel_stride, values, channels - c);
    });
  }

  static bool IsWholeLines(const T* start, std::int64_t step) {
    return IsAligned(start, kLineBytes) && step * std::int64_t{sizeof(T)} % kLineBytes == 0;
  }

  // Calls write(pixel, channel, values) with each vector after the epilogue.
  template <class Writer>
  PHI_INLINE void Finish(const Strand strand, const Real* from, const T* residual,
                         const Writer& write) const {
    const std::int64_t channels = block.channels;
    const std::int64_t stride = block.residual_channel_stride;
    const bool is_plain = residual == nullptr && epilogue.bias == nullptr &&
                          epilogue.activation == Activation::kIdentity;
    const auto* const bias = static_cast<const T*>(epilogue.bias);
    const bool is_quick = IsQuick(epilogue.activation) &&
                          (bias == nullptr || epilogue.bias_stride == 1) &&
                          (residual == nullptr || stride == 1);
    const QuickActivation activate = QuickActivation::Of(epilogue.activation);
    ScratchCursor cursor(strand);
    for (std::int64_t pixel = 0; pixel < strand.count; ++pixel) {
      const Real* place = from + cursor.Next();
      std::int64_t c = 0;
      for (; is_quick && !is_plain && c + kWidth <= channels; c += kWidth) {
        V values = Load(place + c);
        if (bias != nullptr) values += Load(bias + c);
        if (residual != nullptr) values += Load(residual + pixel * strand.residual_stride + c);
        write(pixel, c, activate(values));
      }
      for (; c < channels; c += kWidth) {
        V values = Load(place + c);
        if (!is_plain) {
          values += Bias(c);
          if (residual != nullptr)
            values +=
                Read(residual + pixel * strand.residual_stride + c * stride, stride, channels - c);
          values = Activate(values);
        }
        write(pixel, c, values);
      }
    }
  }

  [[gnu::noinline]] void StoreTransposed(const Strand strand, const Real* from, const T* residual,
                                         T* to) const {
    const auto [channels, channel_stride, count] =
        std::tuple(block.channels, block.channel_stride, strand.count);
    const bool is_plain = residual == nullptr && epilogue.activation == Activation::kIdentity;
    const bool is_quick =
        IsQuick(epilogue.activation) && (residual == nullptr || strand.residual_stride == 1);
    const QuickActivation activate = QuickActivation::Of(epilogue.activation);
    // Only the pixels from the first whole line to the last are streamed.
    Range lines = {count, count};
    if (std::same_as<T, float> && block.streams && IsWholeLines(nullptr, channel_stride)) {
      constexpr std::int64_t kLine = kLineBytes / sizeof(T);
      lines.begin =
          std::min<std::int64_t>(reinterpret_cast<T*>(AlignUp(to, kLineBytes)) - to, count);
      lines.end = lines.begin + (count - lines.begin) / kLine * kLine;
    }
    for (std::int64_t c = 0; c < channels; c += kWidth) {
      ScratchCursor cursor(strand);
      const V bias = Bias(c);
      for (std::int64_t pixel = 0, width = 0; pixel < count; pixel += width) {
        width = std::min<std::int64_t>(kWidth, (pixel < lines.begin ? lines.begin : count) - pixel);
        const bool streams = pixel >= lines.begin && pixel < lines.end;
        const auto put = [&](T* place, V values) {
          if constexpr (std::same_as<T, float>) {
            if (streams) return Stream(place, values);
          }
          StoreFirst(place, values, width);
        };
        Square<Real> square;
        Unroll<kWidth>([&](int i) __attribute__((always_inline)) {
          square[i] = i < width ? Load(from + cursor.Next() + c) + bias : V{};
        });
        square.Transpose();
        T* row = to + c * channel_stride + pixel;
        if (is_plain && c + kWidth <= channels) {
          square.ForEachRow(row, channel_stride, [&](int i, T* place) { put(place, square[i]); });
          continue;
        }
        if (is_quick && c + kWidth <= channels) {
          square.ForEachRow(
              row, channel_stride, [&](int i, T* place) __attribute__((always_inline)) {
                V values = square[i];
                if (residual != nullptr)
                  values +=
                      LoadFirst(residual + (c + i) * block.residual_channel_stride + pixel, width);
                put(place, activate(values));
              });
          continue;
        }
        const Square<Real> rows = square;  // Indexing this one leaves the other in registers.
        for (int i = 0; i < std::min<std::int64_t>(kWidth, channels - c); ++i) {
          V values = rows[i];
          if (residual != nullptr)
            values += Read(
                residual + (c + i) * block.residual_channel_stride + pixel * strand.residual_stride,
                strand.residual_stride, width);
          put(row + i * channel_stride, Activate(values));
        }
      }
    }
  }

  PHI_INLINE V Bias(std::int64_t channel) const {
    if (epilogue.bias == nullptr) return V{};
    return Read(static_cast<const T*>(epilogue.bias) + channel * epilogue.bias_stride,
                epilogue.bias_stride, block.channels - channel);
  }

  PHI_INLINE V Activate(V values) const {
    return IsQuick(epilogue.activation) ? QuickActivation::Of(epilogue.activation)(values)
                                        : ActivateSlowly(epilogue, values);
  }

  BlockLayout block;
  Epilogue epilogue;
};

// The bias and an activation that is not quick, in whole rows of the scratch.
void ActivateScratch(const BlockLayout& block, float* scratch, const Epilogue& epilogue) {
  constexpr std::int64_t kChannels = 512;
  alignas(Vec) std::array<float, kChannels> bias;
  BlockLayout own = block;
  own.strides = block.scratch_strides;
  for (std::int64_t first = 0; first < block.channels; first += kChannels) {
    const std::int64_t channels = std::min(kChannels, block.channels - first);
    if (epilogue.bias != nullptr) {
      PackBlock({block.dtype, channels, epilogue.bias_stride, {1, 1, 1, 1}},
                Advance(epilogue.bias, first * epilogue.bias_stride * SizeOf(block.dtype)),
                bias.data(), ChannelTail::kZeroFilled);
    }
    ForEachStrand(own, {},
                  [&](const Strand& strand, std::int64_t offset, std::int64_t, std::int64_t) {
                    Activate(epilogue, epilogue.bias != nullptr ? bias.data() : nullptr,
                             scratch + offset + first, strand.count, strand.pitch, channels);
                  });
  }
}

}  // namespace

void UnpackBlock(const BlockLayout& block, void* scratch, void* tensor, Epilogue epilogue) {
  if (!IsQuick(epilogue.activation) && epilogue.residual == nullptr &&
      block.dtype != DType::kFloat64) {
    ActivateScratch(block, static_cast<float*>(scratch), std::exchange(epilogue, {}));
    if (scratch == tensor) return;
  }
  WithFloatType(block.dtype, [&]<class T>(T) {
    const Storer<T> storer{block, epilogue};
    const auto* residuals = static_cast<const T*>(epilogue.residual);
    ForEachStrand(
        block, block.residual_strides,
        [&](const Strand& strand, std::int64_t to, std::int64_t residual, std::int64_t from) {
          storer.StoreStrand(strand, static_cast<const ComputeType<T>*>(scratch) + from,
                             residuals != nullptr ? residuals + residual : nullptr,
                             static_cast<T*>(tensor) + to);
        });
  });
}

}  // namespace phi::inline v1::cpu
