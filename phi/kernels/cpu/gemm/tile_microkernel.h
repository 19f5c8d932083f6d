// The GEMM microkernel for matrix units such as AMX: two by two tiles of sums, held over many
// terms.
//
// A tile is a square of kLanes words whose rows are evenly spaced, and a convolution's windows are
// not. So a strip of A's rows is copied first, and then meets every column of B where that lies.
#pragma once

#include "phi/kernels/cpu/gemm/microkernel.h"

namespace phi::inline v1::cpu {

/// `Tiles` is as avx::Amx, and `Sums` is the vector type that C's words add as. It only writes or
/// adds to C.
template <class Tiles, class Sums>
class TileMicrokernel {
 public:
  static void Multiply(const GemmArgs<float>& product) { TileMicrokernel(product).Run(); }

  static double Cycles(std::int64_t rows, std::int64_t columns, double words, double segments) {
    const double steps = std::ceil(words / kLanes);
    const double row_tiles = Times(CeilDiv(rows, kLanes));
    const double tiles = row_tiles * Times(CeilDiv(columns, kLanes));
    return tiles * (20 * steps + 40 * std::ceil(steps / kMaxSteps)) +
           row_tiles * kLanes * (1.5 * steps + segments) + 400;
  }

 private:
  static constexpr std::int64_t kSide = 2 * kLanes;
  /// So that a strip stays in the first cache.
  static constexpr int kMaxSteps = 12;
  /// A row of the strip has room for a vector past its end, and is no power of two long.
  static constexpr std::int64_t kPitch = (kMaxSteps + 1) * kLanes;

  /// Up to kLanes consecutive rows of B. The strip has kLanes words for each step.
  struct Step {
    std::int64_t b_row;
    std::int64_t count;
  };
  /// Terms of A that go to consecutive words of the strip.
  struct Piece {
    std::int64_t a;
    std::int64_t word;
    std::int64_t count;
  };

  explicit TileMicrokernel(const GemmArgs<float>& product)
      : product_(product), adds_to_c_(product.adds_to_c) {}

  void Run() {
    for (Segment rest : product_.segments) {
      while (rest.length > 0) {
        const std::int64_t count = Take(rest);
        rest = {rest.a + count * product_.a_step, rest.b_row + count, rest.length - count};
      }
    }
    MultiplyChunk();
  }

  // Adds the segment's first terms to the chunk, and gives their number.
  std::int64_t Take(const Segment& segment) {
    const Step* last = step_count_ > 0 ? &steps_[step_count_ - 1] : nullptr;
    if (last == nullptr || last->count == kLanes || last->b_row + last->count != segment.b_row) {
      if (step_count_ == kMaxSteps) MultiplyChunk();
      steps_[step_count_++] = {segment.b_row, 0};
    }
    Step& step = steps_[step_count_ - 1];
    const std::int64_t count = std::min(segment.length, kLanes - step.count);
    pieces_[piece_count_++] = {segment.a, (step_count_ - 1) * kLanes + step.count, count};
    step.count += count;
    return count;
  }

  void MultiplyChunk() {
    const std::int64_t rows = std::ssize(product_.rows);
    for (std::int64_t row = 0; row < rows; row += kSide) {
      const std::span strip = product_.rows.subspan(row, std::min(kSide, rows - row));
      CopyStrip(strip);
      for (std::int64_t column = 0; column < product_.columns; column += kSide) {
        const bool is_wide = product_.columns - column > kLanes;
        if (strip.size() > kLanes) {
          is_wide ? SumTiles<2, 2>(column) : SumTiles<2, 1>(column);
        } else {
          is_wide ? SumTiles<1, 2>(column) : SumTiles<1, 1>(column);
        }
        StoreSums(strip, column, is_wide ? kSide : kLanes);
      }
    }
    adds_to_c_ = true;
    step_count_ = piece_count_ = 0;
  }

  // The words that a step lacks are zeros.
  void CopyStrip(std::span<const Site> strip) {
    const std::span pieces = std::span(pieces_).first(piece_count_);
    if (product_.a_step == 1) {
      float* to = strip_;
      for (const Site& site : strip) {
        const float* from = product_.a + site.source;
        for (const Piece& piece : pieces)
          Store(to + piece.word, LoadFirst(from + piece.a, piece.count));
        to += kPitch;
      }
      return;
    }
    for (std::size_t first = 0; first < strip.size(); first += kLanes) {
      const std::span sites =
          strip.subspan(first, std::min<std::size_t>(kLanes, strip.size() - first));
      const bool are_neighbours = sites.size() == 1 || RowStepOf(sites) == 1;
      for (auto piece = pieces.begin(); piece != pieces.end();) {
        const std::int64_t word = piece->word;
        packet::PacketBlock<Packet, kLanes> square = {};
        for (; piece != pieces.end() && piece->word < word + kLanes; ++piece) {
          for (std::int64_t i = 0; i < piece->count; ++i) {
            const float* from = product_.a + piece->a + i * product_.a_step;
            square.packet[piece->word - word + i] =
                are_neighbours ? LoadFirst(from + sites[0].source, std::ssize(sites))
                               : Gather(from, sites);
          }
        }
        packet::ptranspose(square);
        for (int i = 0; i < kLanes; ++i)
          Store(strip_ + (first + i) * kPitch + word, square.packet[i]);
      }
    }
  }

  static Vec Gather(const float* from, std::span<const Site> sites) {
    Vec words = {};
    for (std::size_t i = 0; i < sites.size(); ++i)
      words[i] = LoadBits<float>(from + sites[i].source);
    return words;
  }

  // Tiles 0 to 3 are the sums, 4 and 5 are of A, and 6 and 7 of B.
  template <int kDown, int kAcross>
  void SumTiles(std::int64_t column) {
    Unroll<kDown * kAcross>([&](auto i) { tiles_.template Zero<i>(); });
    const float* b[kAcross];
    for (int i = 0; i < kAcross; ++i, column += kLanes)
      b[i] = product_.b + column / product_.panel_width * product_.panel_stride +
             column % product_.panel_width;
    for (int step = 0; step < step_count_; ++step) {
      Unroll<kAcross>([&](auto i) { LoadB<6 + i>(b[i], steps_[step]); });
      Unroll<kDown>([&](auto row) {
        constexpr int kRow = row;
        tiles_.template Load<4 + kRow>(strip_ + (kRow * kPitch + step) * kLanes, kPitch);
        Unroll<kAcross>(
            [&](auto i) { tiles_.template MultiplyAdd<kRow * kAcross + i, 4 + kRow, 6 + i>(); });
      });
    }
    Unroll<kDown * kAcross>([&](auto i) {
      tiles_.template Store<i>(sums_ + (i / kAcross * kSide + i % kAcross) * kLanes, kSide);
    });
  }

  // The rows after a short step may not exist, or may hold a NaN.
  template <int kTile>
  PHI_INLINE void LoadB(const float* panel, const Step& step) {
    const float* from = panel + step.b_row * product_.b_step;
    if (step.count == kLanes) return tiles_.template Load<kTile>(from, product_.b_step);
    alignas(Vec) float filled[kLanes * kLanes];
    for (int row = 0; row < kLanes; ++row)
      Store(filled + row * kLanes, row < step.count ? Load(from + row * product_.b_step) : Vec{});
    tiles_.template Load<kTile>(filled, kLanes);
  }

  void StoreSums(std::span<const Site> strip, std::int64_t column, std::int64_t width) {
    const float* from = sums_;
    for (const Site& site : strip) {
      for (std::int64_t i = 0; i < width; i += kLanes) {
        const std::int64_t place = site.result + column + i;
        Sums sums = LoadBits<Sums>(from + i);
        if (adds_to_c_) sums += LoadBits<Sums>(product_.c + place);
        Store(product_.c + place, std::bit_cast<Vec>(sums));
      }
      from += kSide;
    }
  }

  const GemmArgs<float>& product_;
  bool adds_to_c_;
  Tiles tiles_;
  int step_count_ = 0;
  int piece_count_ = 0;
  std::array<Step, kMaxSteps> steps_;
  std::array<Piece, kMaxSteps * kLanes> pieces_;
  alignas(Vec) float strip_[kSide * kPitch];
  alignas(Vec) float sums_[kSide * kSide];
};

}  // namespace phi::inline v1::cpu
