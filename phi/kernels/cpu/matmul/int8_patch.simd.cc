#include "phi/kernels/cpu/matmul/int8_patch.h"

#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1::cpu {
namespace {

using std::uint8_t;

/// Pixels along the width.
struct Line {
  const uint8_t* from;
  std::int64_t stride;
  uint8_t* to;
  std::int64_t pixels;
};

void Flip(const uint8_t* from, uint8_t* to, std::int64_t count, uint8_t flip) {
#pragma GCC ivdep
  for (std::int64_t i = 0; i < count; ++i) to[i] = from[i] ^ flip;
}

// A pixel's last chunk spills over, onto bytes that are written later. Only the last pixels have no
// more of a behind them to read.
template <class Chunk>
void CopyInChunks(Line line, const PatchFormat format) {
  constexpr std::int64_t kSize = sizeof(Chunk);
  const Chunk flips = Chunk{} + format.flip * 0x01010101U;
  const std::int64_t excess = RoundUp(format.channels, kSize) - format.channels;
  const std::int64_t exact = excess == 0       ? 0
                             : line.stride > 0 ? CeilDiv(excess, line.stride)
                                               : line.pixels;
  for (; line.pixels > exact; --line.pixels, line.from += line.stride, line.to += format.pitch) {
    for (std::int64_t i = 0; i < format.channels; i += kSize)
      StoreBits(line.to + i, LoadBits<Chunk>(line.from + i) ^ flips);
  }
  for (; line.pixels > 0; --line.pixels, line.from += line.stride, line.to += format.pitch)
    Flip(line.from, line.to, format.channels, format.flip);
}

// The few planes of a network's input, which make one word a pixel.
void InterleavePlanes(const Line line, const PatchFormat format) {
  std::array<const uint8_t*, 4> planes;
  for (std::int64_t i = 0; i < 4; ++i)
    planes[i] = line.from + std::min(i, format.channels - 1) * format.channel_stride;
  const auto interleave = [&](std::int64_t x) {
    BitVec words = {};
    for (int i = 0; i < 4; ++i)
      words |= std::bit_cast<BitVec>(isa::WidenBytes(planes[i] + x)) << 8 * i;
    StoreBits(line.to + 4 * x, words ^ format.flip * 0x01010101U);
  };
  for (std::int64_t x = 0; x < line.pixels; x += kLanes)
    interleave(std::min(x, line.pixels - kLanes));
}

void CopyLine(const Line& line, const PatchFormat& format) {
  using Quarter [[gnu::vector_size(16)]] = std::uint32_t;
  if (format.pitch == 4 && line.stride == 1 && line.pixels >= kLanes)
    return InterleavePlanes(line, format);
  if (format.channel_stride != 1 && format.channels > 1) {
    CopyTile(1, TileAt(line.from, line.stride, format.channel_stride),
             TileAt(line.to, format.pitch), line.pixels, format.channels);
    if (format.flip != 0) Flip(line.to, line.to, line.pixels * format.pitch, format.flip);
  } else if (line.stride == format.channels && format.pitch == format.channels) {
    Flip(line.from, line.to, line.pixels * format.pitch, format.flip);
  } else if (format.channels <= 4) {
    CopyInChunks<std::uint32_t>(line, format);
  } else if (format.channels <= 32) {
    CopyInChunks<Quarter>(line, format);
  } else {
    CopyInChunks<BitVec>(line, format);
  }
}

// `from` is null for a line of padding.
void LoadLine(const uint8_t* from, const PatchAxis& across, const PatchFormat& format,
              uint8_t* to) {
  for (std::int64_t piece = 0; piece < across.pieces;
       ++piece, to += across.patch_dilation * format.pitch) {
    const auto pad = [&](std::int64_t begin, std::int64_t end) {
      if (begin < end)
        std::memset(to + begin * format.pitch, format.padding, (end - begin) * format.pitch);
    };
    const Range inside = from != nullptr ? across.InsideOf(piece) : Range{0, 0};
    const std::int64_t stride = across.source.stride;
    pad(0, inside.begin);
    if (inside.begin < inside.end) {
      CopyLine({from + (across.StartOf(piece) + inside.begin) * stride, stride,
                to + inside.begin * format.pitch, inside.end - inside.begin},
               format);
    }
    pad(inside.end, across.length);
  }
}

}  // namespace

void LoadPatch(const void* a, const PatchSource& source, const PatchFormat& format,
               uint8_t* patch) {
  const PatchAxis& down = source.down;
  for (std::int64_t piece = 0; piece < down.pieces; ++piece) {
    const Range inside = down.InsideOf(piece);
    for (std::int64_t y = 0; y < down.length; ++y) {
      const bool is_inside = y >= inside.begin && y < inside.end;
      LoadLine(is_inside ? static_cast<const uint8_t*>(a) + source.offset +
                               (down.StartOf(piece) + y) * down.source.stride
                         : nullptr,
               source.across, format,
               patch + (piece * down.patch_dilation + y) * source.width * format.pitch);
    }
  }
}

}  // namespace phi::inline v1::cpu
