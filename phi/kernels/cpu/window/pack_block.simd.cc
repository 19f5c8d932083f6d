// Packing of blocks. Channels-first tensors are transposed in registers on the way.
#include "phi/kernels/cpu/window/pack_block.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/vec/square.h"
#include "phi/kernels/cpu/window/strand_access.h"

namespace phi::inline v1::cpu {
namespace {

// How far a copy's prefetches run ahead of it.
constexpr std::int64_t kPrefetchVectors = 64;

template <class T, bool kPairs = false>
struct Loader {
  using Real = ComputeType<T>;
  using V = VecOf<Real>;
  static constexpr int kWidth = kLanesOf<Real>;

  void Pack(const T* tensor, Real* scratch, ChannelTail tail) const {
    ForEachStrand(block, {},
                  [&](const Strand& strand, std::int64_t from, std::int64_t, std::int64_t to) {
                    LoadStrand(strand, tensor + from, scratch + to, tail);
                  });
  }

  // What load(from) gives, joined with its partners if those share its words.
  template <class LoadAt>
  PHI_INLINE V Joined(const T* from, const LoadAt& load) const {
    if constexpr (kPairs) {
      const BitVec low = std::bit_cast<BitVec>(load(from)) >> 16;
      return std::bit_cast<V>(partner ? low | std::bit_cast<BitVec>(load(from + *partner)) : low);
    } else {
      return load(from);
    }
  }
  PHI_INLINE V Fetch(const T* from, std::int64_t stride = 1, std::int64_t count = kWidth) const {
    return Joined(from, [&](const T* at) { return Read(at, stride, count); });
  }

  void LoadStrand(const Strand& strand, const T* from, Real* to, ChannelTail tail) const {
    const std::int64_t channels = block.channels;
    const std::int64_t written = tail == ChannelTail::kExact ? channels : RoundUp(channels, kWidth);
    if (written == channels && strand.pitch == channels && strand.stride == channels &&
        (block.channel_stride == 1 || channels == 1))
      return LoadRows(strand, from, to);
    if constexpr (std::same_as<Real, float>) {
      if (Transposes(block, strand) && channels == 3 && strand.pitch == 3)
        return LoadThreePlanes(strand, from, to);
      if (strand.stride == 2 && block.channel_stride > 2)
        return LoadTransposed<2>(strand, from, to, written);
    }
    if (Transposes(block, strand)) return LoadTransposed<1>(strand, from, to, written);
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
        if (kPairs && partner) Prefetch(from + ahead + c + *partner);
        Store(place + c, Fetch(from + c));
      }
      if constexpr (std::same_as<Real, float>) {
        for (; channel_stride == 2 && c + kWidth <= channels; c += kWidth)
          Store(place + c, LoadEvery<2>(from + 2 * c));
      }
      for (; c < channels; c += kWidth)
        StoreFirst(place + c, Fetch(from + c * channel_stride, channel_stride, channels - c),
                   written - c);
    }
  }

  template <int kStride>
  PHI_INLINE V LoadEvery(const T* from) const {
    // The second vector starts one early, so as to end on the last element that is wanted.
    if constexpr (kStride == 2) return EvenLanes(Fetch(from), Fetch(from + kWidth - 1));
    return Fetch(from);
  }

  // Whole rows are contiguous on both sides.
  void LoadRows(const Strand strand, const T* from, Real* to) const {
    const std::int64_t length = strand.row_length * strand.pitch;
    // The planes of a filter gradient's pairs are short, so the next plane's run is fetched.
    const bool is_short = kPairs && strand.count * strand.pitch < 2 * kPrefetchVectors * kWidth;
    const std::int64_t ahead =
        is_short && block.sizes[1] > 1 ? block.strides[1] : kPrefetchVectors * kWidth;
    for (std::int64_t pixel = 0; pixel < strand.count;
         pixel += strand.row_length, from += length, to += length + strand.row_gap) {
      std::int64_t i = 0;
      for (; i + kWidth <= length; i += kWidth) {
        Prefetch(from + i + ahead);
        if (kPairs && partner) Prefetch(from + i + ahead + *partner);
        Store(to + i, Fetch(from + i));
      }
      if (i < length) StoreFirst(to + i, Fetch(from + i, 1, length - i), length - i);
    }
  }

  // A colour image would leave most of a square empty.
  void LoadThreePlanes(const Strand strand, const T* from, float* to) const {
    const std::int64_t plane = block.channel_stride;
    for (std::int64_t pixel = 0; pixel < strand.count; pixel += strand.row_length,
                      from += strand.row_length, to += 3 * strand.row_length + strand.row_gap) {
      for (std::int64_t x = 0; x < strand.row_length; x += kLanes) {
        const std::int64_t left = strand.row_length - x;
        const std::array planes = {Fetch(from + x, 1, left), Fetch(from + plane + x, 1, left),
                                   Fetch(from + 2 * plane + x, 1, left)};
        Unroll<3>([&](auto part) {
          if (3 * left > part * kLanes)
            StoreFirst(to + 3 * x + part * kLanes, Interleave<part>(planes),
                       3 * left - part * kLanes);
        });
      }
    }
  }

  template <int kStride>
  [[gnu::noinline]] void LoadTransposed(const Strand strand, const T* from, Real* to,
                                        std::int64_t written) const {
    constexpr std::integral_constant<std::int64_t, kWidth> kWhole;
    const auto [channels, channel_stride] = std::pair(block.channels, block.channel_stride);
    const std::int64_t count = strand.count;
    const std::int64_t lead = std::min<std::int64_t>(kPrefetchVectors, RoundUp(count, kWidth));
    for (std::int64_t c = 0; c < channels; c += kWidth) {
      ScratchCursor cursor(strand);
      const auto move = [&](std::int64_t pixel, auto rows, auto pixels, auto lanes)
          __attribute__((always_inline)) {
        // Further along these rows, and then at the start of the next ones.
        const std::int64_t next =
            pixel + lead < count
                ? lead * kStride
                : kWidth * channel_stride + (lead - RoundUp(count, kWidth)) * kStride;
        Square<Real> square = {};
        square.ForEachRow(
            from + c * channel_stride + pixel * kStride,
            channel_stride, [&](int i, const T* row) __attribute__((always_inline)) {
              if (i >= rows) return;
              Prefetch(row + next);
              if (kPairs && partner) Prefetch(row + next + *partner);
              square[i] = pixels >= kWidth ? LoadEvery<kStride>(row) : Fetch(row, kStride, pixels);
            });
        square.Transpose();
        Unroll<kWidth>([&](int i) __attribute__((always_inline)) {
          if (i < pixels) StoreFirst(to + cursor.Next() + c, square[i], lanes);
        });
      };
      std::int64_t pixel = 0;
      for (; c + kWidth <= channels && pixel + kWidth <= count; pixel += kWidth)
        move(pixel, kWhole, kWhole, kWhole);
      for (; pixel < count; pixel += kWidth) move(pixel, channels - c, count - pixel, written - c);
    }
  }

  BlockLayout block;
  /// From an element to the one that shares its word, unless that is a zero.
  std::optional<std::int64_t> partner = {};
};

#ifdef PHI_HAS_MATRIX_EXTENSIONS
// Channels that lie side by side are their own pairs, but for a zero after an odd one.
template <class Count>
void PackNeighbours(const BlockLayout& block, Count channels, const BFloat16* tensor,
                    float* scratch) {
  ForEachStrand(block, {}, [&](Strand strand, std::int64_t from, std::int64_t, std::int64_t to) {
    const BFloat16* pixel = tensor + from;
    for (std::int64_t row = 0; row < strand.count; row += strand.row_length, to += strand.row_gap) {
      for (std::int64_t i = 0; i < strand.row_length;
           ++i, pixel += strand.stride, to += strand.pitch) {
        auto* const place = reinterpret_cast<BFloat16*>(scratch + to);
        std::memcpy(place, pixel, channels * sizeof(*place));
        if (channels % 2 != 0) place[channels] = {};
      }
    }
  });
}

// A colour image's two words would leave most of a square empty.
void PackTwoWords(const BlockLayout& block, const BFloat16* tensor, float* scratch) {
  const std::int64_t plane = block.channel_stride;
  const Loader<BFloat16, true> first{block, plane};
  const Loader<BFloat16, true> second{block, block.channels == 4 ? first.partner : std::nullopt};
  ForEachIndex({block.sizes[0], block.sizes[1], block.sizes[2], 1}, [&](const BoxDims& at) {
    const BFloat16* from = tensor + Dot(at, block.strides);
    float* to = scratch + Dot(at, block.scratch_strides);
    for (std::int64_t left = block.sizes[3]; left > 0;
         left -= kLanes, from += kLanes, to += 2 * kLanes) {
      const std::array words = {first.Fetch(from, 1, left),
                                second.Fetch(from + 2 * plane, 1, left)};
      StoreFirst(to, Interleave<0>(words), 2 * left);
      if (2 * left > kLanes) StoreFirst(to + kLanes, Interleave<1>(words), 2 * left - kLanes);
    }
  });
}

void PackPairs(const BlockLayout& block, const BFloat16* tensor, float* scratch, ChannelTail tail) {
  const bool of_channels = block.pairing == Pairing::kChannels;
  const std::int64_t count = of_channels ? block.channels : block.sizes[0];
  const std::int64_t partner = of_channels ? block.channel_stride : block.strides[0];
  const BlockLayout whole = WholePairsOf(block);
  if (of_channels && partner == 1 && (whole.dtype == block.dtype || count % 2 != 0))
    // A colour image's pixel is too short to pay for a call.
    return count == 3 ? PackNeighbours(block, std::integral_constant<int, 3>(), tensor, scratch)
                      : PackNeighbours(block, count, tensor, scratch);
  if (of_channels && CeilDiv(count, 2) == 2 && block.strides[3] == 1 &&
      block.scratch_strides[3] == 2)
    return PackTwoWords(block, tensor, scratch);
  if (count > 1)
    whole.dtype == block.dtype ? Loader<BFloat16, true>{whole, partner}.Pack(tensor, scratch, tail)
                               : PackBlock(whole, tensor, scratch, tail);
  if (count % 2 == 0) return;
  BlockLayout last = block;
  (of_channels ? last.channels : last.sizes[0]) = 1;
  Loader<BFloat16, true>{last}.Pack(
      tensor + (count - 1) * partner,
      scratch + count / 2 * (of_channels ? 1 : block.scratch_strides[0]),
      of_channels ? ChannelTail::kExact : tail);
}
#endif

// Zeroes positions `range` of one dim of a patch.
void ClearSlab(std::byte* patch, const BoxDims& sizes, const BoxDims& byte_strides, int dim,
               Range range) {
  if (range.begin >= range.end) return;
  const std::int64_t step = sizes[dim] * byte_strides[dim];
  for (std::int64_t start = 0; start < sizes[0] * byte_strides[0]; start += step)
    std::memset(patch + start + range.begin * byte_strides[dim], 0,
                (range.end - range.begin) * byte_strides[dim]);
}

}  // namespace

void PackBlock(const BlockLayout& block, const void* tensor, void* scratch, ChannelTail tail) {
#ifdef PHI_HAS_MATRIX_EXTENSIONS
  if (block.pairing != Pairing::kNone)
    return PackPairs(block, static_cast<const BFloat16*>(tensor), static_cast<float*>(scratch),
                     tail);
#endif
  WithFloatType(block.dtype, [&]<class T>(T) {
    Loader<T>{block}.Pack(static_cast<const T*>(tensor), static_cast<ComputeType<T>*>(scratch),
                          tail);
  });
}

void LoadPatch(const Tiling& tiling, const Box& box, DType dtype, const ConvDims& strides,
               const void* source, std::int64_t channels, std::int64_t pitch, void* patch,
               Pairing pairing) {
  const BoxDims sizes = Paired(tiling.patch_sizes(), pairing);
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
    block.pairing = pairing;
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
                   std::int64_t channels, std::int64_t pitch, Pairing pairing) {
  const BoxDims sizes = tiling.patch_sizes();
  BlockLayout block{dtype, channels,           strides.channel,
                    {},    PixelDims(strides), PackedStrides(sizes, pitch)};
  block.pairing = pairing;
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
