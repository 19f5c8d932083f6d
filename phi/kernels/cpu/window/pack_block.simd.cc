// Packing and unpacking of blocks. Channels-first tensors are transposed in registers on the way.
#include "phi/kernels/cpu/window/pack_block.h"

#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/vec/math.h"
#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu {
namespace {

// How far a copy's prefetches run ahead of it.
constexpr std::int64_t kPrefetchVectors = 64;

// Steps through a strand's pixels in scratch.
class ScratchCursor {
 public:
  explicit ScratchCursor(const Strand& strand) : strand_(strand), left_(strand.row_length) {}

  PHI_INLINE std::int64_t Next() {
    const std::int64_t offset = offset_;
    offset_ += strand_.pitch;
    if (--left_ == 0) {
      offset_ += strand_.row_gap;
      left_ = strand_.row_length;
    }
    return offset;
  }

 private:
  Strand strand_;
  std::int64_t left_;
  std::int64_t offset_ = 0;
};

template <class T>
[[gnu::noinline]] VecOf<ComputeType<T>> Gather(const T* from, std::int64_t stride,
                                               std::int64_t count) {
  std::array<T, kLanesOf<ComputeType<T>>> elements{};
  for (std::int64_t i = 0; i < std::min(count, std::ssize(elements)); ++i)
    elements[i] = from[i * stride];
  return Load(elements.data());
}

template <class T>
[[gnu::noinline]] void Scatter(T* to, std::int64_t stride, VecOf<ComputeType<T>> values,
                               std::int64_t count) {
  std::array<T, kLanesOf<ComputeType<T>>> elements;
  Store(elements.data(), values);
  for (std::int64_t i = 0; i < std::min(count, std::ssize(elements)); ++i)
    to[i * stride] = elements[i];
}

template <class T>
PHI_INLINE VecOf<ComputeType<T>> Read(const T* from, std::int64_t stride, std::int64_t count) {
  return stride == 1 ? LoadFirst(from, count) : Gather(from, stride, count);
}

template <class T>
PHI_INLINE void Write(T* to, std::int64_t stride, VecOf<ComputeType<T>> values,
                      std::int64_t count) {
  stride == 1 ? StoreFirst(to, values, count) : Scatter(to, stride, values, count);
}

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
struct Mover {
  using Real = ComputeType<T>;
  using V = VecOf<Real>;
  static constexpr int kWidth = kLanesOf<Real>;
  using Square = packet::PacketBlock<PacketOf<Real>, kWidth>;

  bool Transposes(const Strand& strand) const {
    return strand.stride == 1 && block.channel_stride != 1;
  }

  void LoadStrand(const Strand& strand, const T* from, Real* to, ChannelTail tail) const {
    const std::int64_t channels = block.channels;
    const std::int64_t written = tail == ChannelTail::kExact ? channels : RoundUp(channels, kWidth);
    if (written == channels && strand.pitch == channels && strand.stride == channels &&
        (block.channel_stride == 1 || channels == 1))
      return LoadRows(strand, from, to);
    if constexpr (std::same_as<Real, float>) {
      if (Transposes(strand) && channels == 3 && strand.pitch == 3)
        return LoadThreePlanes(strand, from, to);
      if (strand.stride == 2 && block.channel_stride > 2)
        return LoadTransposed<2>(strand, from, to, written);
    }
    if (Transposes(strand)) return LoadTransposed<1>(strand, from, to, written);
    const auto [channel_stride, stride, count] =
        std::tuple(block.channel_stride, strand.stride, strand.count);
    // The processor's own prefetcher does not follow pixels that lie far apart.
    const std::int64_t ahead = stride * CeilDiv(kPrefetchVectors * kWidth, channels);
    ScratchCursor cursor(strand);
    for (std::int64_t pixel = 0; pixel < count; ++pixel, from += stride) {
      Real* place = to + cursor.Next();
      std::int64_t c = 0;
      for (; channel_stride == 1 && c + kWidth <= channels; c += kWidth) {
        Prefetch(from + ahead + c);
        Store(place + c, Load(from + c));
      }
      if constexpr (std::same_as<Real, float>) {
        for (; channel_stride == 2 && c + kWidth <= channels; c += kWidth)
          Store(place + c, LoadEvery<2>(from + 2 * c));
      }
      for (; c < channels; c += kWidth)
        StoreFirst(place + c, Read(from + c * channel_stride, channel_stride, channels - c),
                   written - c);
    }
  }

  template <int kStride>
  PHI_INLINE static V LoadEvery(const T* from) {
    // The second vector starts one early, so as to end on the last element that is wanted.
    if constexpr (kStride == 2) return EvenLanes(Load(from), Load(from + kWidth - 1));
    return Load(from);
  }

  // Whole rows are contiguous on both sides.
  static void LoadRows(const Strand strand, const T* from, Real* to) {
    const std::int64_t length = strand.row_length * strand.pitch;
    for (std::int64_t pixel = 0; pixel < strand.count;
         pixel += strand.row_length, from += length, to += length + strand.row_gap) {
      std::int64_t i = 0;
      for (; i + kWidth <= length; i += kWidth) {
        Prefetch(from + i + kPrefetchVectors * kWidth);
        Store(to + i, Load(from + i));
      }
      if (i < length) StoreFirst(to + i, LoadFirst(from + i, length - i), length - i);
    }
  }

  // A colour image would leave most of a square empty.
  void LoadThreePlanes(const Strand strand, const T* from, float* to) const {
    const std::int64_t plane = block.channel_stride;
    for (std::int64_t pixel = 0; pixel < strand.count; pixel += strand.row_length,
                      from += strand.row_length, to += 3 * strand.row_length + strand.row_gap) {
      for (std::int64_t x = 0; x < strand.row_length; x += kLanes) {
        const std::int64_t left = strand.row_length - x;
        const std::array planes = {LoadFirst(from + x, left), LoadFirst(from + plane + x, left),
                                   LoadFirst(from + 2 * plane + x, left)};
        Unroll<3>([&](auto part) {
          if (3 * left > part * kLanes)
            StoreFirst(to + 3 * x + part * kLanes, Interleave<part>(planes),
                       3 * left - part * kLanes);
        });
      }
    }
  }

  template <int kStride>
  void LoadTransposed(const Strand& strand, const T* from, Real* to, std::int64_t written) const {
    const auto [channels, channel_stride, count] =
        std::tuple(block.channels, block.channel_stride, strand.count);
    const std::int64_t lead = std::min<std::int64_t>(kPrefetchVectors, RoundUp(count, kWidth));
    for (std::int64_t c = 0; c < channels; c += kWidth) {
      ScratchCursor cursor(strand);
      for (std::int64_t pixel = 0; pixel < count; pixel += kWidth) {
        Square square;
        const T* row = from + c * channel_stride + pixel * kStride;
        // Further along these rows, and then at the start of the next ones.
        const std::int64_t next =
            pixel + lead < count
                ? lead * kStride
                : kWidth * channel_stride + (lead - RoundUp(count, kWidth)) * kStride;
        if (c + kWidth <= channels && pixel + kWidth <= count) {
#pragma GCC unroll 16
          for (int i = 0; i < kWidth; ++i, row += channel_stride) {
            Prefetch(row + next);
            square.packet[i] = LoadEvery<kStride>(row);
          }
          packet::ptranspose(square);
#pragma GCC unroll 16
          for (int i = 0; i < kWidth; ++i) Store(to + cursor.Next() + c, square.packet[i]);
          continue;
        }
#pragma GCC unroll 16
        for (int i = 0; i < kWidth; ++i)
          square.packet[i] =
              c + i < channels ? Read(row + i * channel_stride, kStride, count - pixel) : V{};
        packet::ptranspose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kWidth; ++i) {
          if (pixel + i < count) StoreFirst(to + cursor.Next() + c, square.packet[i], written - c);
        }
      }
    }
  }

  void StoreStrand(const Strand& strand, const Real* from, const T* residual, T* to) const {
    if (Transposes(strand)) return StoreTransposed(strand, from, residual, to);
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
    const bool is_quick = IsClamp(epilogue.activation) &&
                          (bias == nullptr || epilogue.bias_stride == 1) &&
                          (residual == nullptr || stride == 1);
    const Clamp clamp = Clamp::Of(epilogue.activation);
    ScratchCursor cursor(strand);
    for (std::int64_t pixel = 0; pixel < strand.count; ++pixel) {
      const Real* place = from + cursor.Next();
      std::int64_t c = 0;
      for (; is_quick && !is_plain && c + kWidth <= channels; c += kWidth) {
        V values = Load(place + c);
        if (bias != nullptr) values += Load(bias + c);
        if (residual != nullptr) values += Load(residual + pixel * strand.residual_stride + c);
        write(pixel, c, clamp(values));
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

  void StoreTransposed(const Strand& strand, const Real* from, const T* residual, T* to) const {
    const auto [channels, channel_stride, count] =
        std::tuple(block.channels, block.channel_stride, strand.count);
    const bool is_plain = residual == nullptr && epilogue.activation == Activation::kIdentity;
    const bool is_quick =
        IsClamp(epilogue.activation) && (residual == nullptr || strand.residual_stride == 1);
    const Clamp clamp = Clamp::Of(epilogue.activation);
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
        Square square;
#pragma GCC unroll 16
        for (int i = 0; i < kWidth; ++i)
          square.packet[i] = i < width ? Load(from + cursor.Next() + c) + bias : V{};
        packet::ptranspose(square);
        T* row = to + c * channel_stride + pixel;
        if (is_plain && c + kWidth <= channels) {
#pragma GCC unroll 16
          for (int i = 0; i < kWidth; ++i) put(row + i * channel_stride, square.packet[i]);
          continue;
        }
        if (is_quick && c + kWidth <= channels) {
#pragma GCC unroll 16
          for (int i = 0; i < kWidth; ++i) {
            V values = square.packet[i];
            if (residual != nullptr)
              values +=
                  LoadFirst(residual + (c + i) * block.residual_channel_stride + pixel, width);
            put(row + i * channel_stride, clamp(values));
          }
          continue;
        }
        const Square rows = square;  // Indexing this one leaves the other in registers.
        for (int i = 0; i < std::min<std::int64_t>(kWidth, channels - c); ++i) {
          V values = rows.packet[i];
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
    return IsClamp(epilogue.activation) ? Clamp::Of(epilogue.activation)(values)
                                        : ActivateSlowly(epilogue, values);
  }

  BlockLayout block;
  Epilogue epilogue;
};

// Zeroes positions `range` of one dim of a patch.
void ClearSlab(std::byte* patch, const BoxDims& sizes, const BoxDims& byte_strides, int dim,
               Range range) {
  if (range.begin >= range.end) return;
  const std::int64_t step = sizes[dim] * byte_strides[dim];
  for (std::int64_t start = 0; start < sizes[0] * byte_strides[0]; start += step)
    std::memset(patch + start + range.begin * byte_strides[dim], 0,
                (range.end - range.begin) * byte_strides[dim]);
}

// The bias and an activation that is no clamp, in whole rows of the scratch.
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

void PackBlock(const BlockLayout& block, const void* tensor, void* scratch, ChannelTail tail) {
  WithFloatType(block.dtype, [&]<class T>(T) {
    const Mover<T> mover{block, {}};
    ForEachStrand(block, {},
                  [&](const Strand& strand, std::int64_t from, std::int64_t, std::int64_t to) {
                    mover.LoadStrand(strand, static_cast<const T*>(tensor) + from,
                                     static_cast<ComputeType<T>*>(scratch) + to, tail);
                  });
  });
}

void UnpackBlock(const BlockLayout& block, void* scratch, void* tensor, Epilogue epilogue) {
  if (!IsClamp(epilogue.activation) && epilogue.residual == nullptr &&
      block.dtype != DType::kFloat64) {
    ActivateScratch(block, static_cast<float*>(scratch), std::exchange(epilogue, {}));
    if (scratch == tensor) return;
  }
  WithFloatType(block.dtype, [&]<class T>(T) {
    const Mover<T> mover{block, epilogue};
    const auto* residuals = static_cast<const T*>(epilogue.residual);
    ForEachStrand(
        block, block.residual_strides,
        [&](const Strand& strand, std::int64_t to, std::int64_t residual, std::int64_t from) {
          mover.StoreStrand(strand, static_cast<const ComputeType<T>*>(scratch) + from,
                            residuals != nullptr ? residuals + residual : nullptr,
                            static_cast<T*>(tensor) + to);
        });
  });
}

void LoadPatch(const Tiling& tiling, const Box& box, DType dtype, const ConvDims& strides,
               const void* source, std::int64_t channels, std::int64_t pitch, void* patch) {
  const BoxDims sizes = tiling.patch_sizes();
  const BoxDims byte_strides = PackedStrides(sizes, pitch * SizeOf(ComputeDType(dtype)));
  const auto run_of = [&](int dim, std::int64_t index) {
    const TiledAxis::Run run = tiling[dim].RunOf(index, box.first_cell[dim], box.cells[dim]);
    return std::pair(run, Inside(run.source, run.step, run.count, tiling[dim].source_size));
  };
  BoxDims runs;
  for (int dim = 0; dim < kBoxDims; ++dim) {
    runs[dim] = tiling[dim].runs();
    for (std::int64_t index = 0; index < runs[dim]; ++index) {
      const auto [run, inside] = run_of(dim, index);
      ClearSlab(static_cast<std::byte*>(patch), sizes, byte_strides, dim,
                {run.patch, run.patch + inside.begin});
      ClearSlab(static_cast<std::byte*>(patch), sizes, byte_strides, dim,
                {run.patch + inside.end, run.patch + run.count});
    }
  }
  const ChannelTail tail = pitch * SizeOf(ComputeDType(dtype)) % sizeof(Vec) == 0
                               ? ChannelTail::kZeroFilled
                               : ChannelTail::kExact;
  ForEachIndex(runs, [&](const BoxDims& index) {
    BlockLayout block{dtype, channels,           strides.channel,
                      {},    PixelDims(strides), PackedStrides(sizes, pitch)};
    std::int64_t from = 0;
    std::int64_t to = 0;
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const auto [run, inside] = run_of(dim, index[dim]);
      if (inside.begin == inside.end) return;
      from += (run.source + inside.begin * run.step) * block.strides[dim];
      to += (run.patch + inside.begin) * byte_strides[dim];
      block.sizes[dim] = inside.end - inside.begin;
      block.strides[dim] *= block.sizes[dim] > 1 ? run.step : 1;
    }
    PackBlock(block, Advance(source, from * SizeOf(dtype)), Advance(patch, to), tail);
  });
}

double PatchCycles(const Tiling& tiling, DType dtype, const ConvDims& strides,
                   std::int64_t channels, std::int64_t pitch) {
  const BoxDims sizes = tiling.patch_sizes();
  BlockLayout block{dtype, channels,           strides.channel,
                    {},    PixelDims(strides), PackedStrides(sizes, pitch)};
  double runs = 1;
  for (int dim = 0; dim < kBoxDims; ++dim) {
    const TiledAxis::Run run = tiling[dim].RunOf(0, 0, tiling[dim].extent);
    runs *= Times(tiling[dim].runs());
    block.sizes[dim] = std::min(run.count, CeilDiv(tiling[dim].source_size, run.step));
    block.strides[dim] *= block.sizes[dim] > 1 ? run.step : 1;
  }
  const double padding = Times(Volume(sizes)) - runs * Times(Volume(block.sizes));
  return runs * MoveCycles(block) + padding * Times(pitch) / kLanes + 200;
}

}  // namespace phi::inline v1::cpu
