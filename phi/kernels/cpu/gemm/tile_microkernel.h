// The GEMM microkernel for matrix units such as AMX: two by two tiles of sums, held over many
// terms.
//
// A tile has up to kLanes rows of as many words, which are evenly spaced. Where a convolution's
// windows nearly are, tiles read them in place, and the sums of what lies between them are dropped.
// Otherwise a strip of A's rows is copied first. Finished sums go to C while the unit works on the
// next ones.
#pragma once

#include <numeric>

#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/vec/square.h"

namespace phi::inline v1::cpu {

/// Writes or adds to a product's C, whose words add as the vector type `Sums`.
template <class Sums>
struct TileSumWriter {
  explicit TileSumWriter(const GemmArgs<float>& product)
      : c(product.c), adds(product.adds_to_c), ends_exactly(product.ends_exactly) {}

  /// Takes up to two vectors of one row, of which `count` columns exist.
  PHI_INLINE void Write(const float* sums, std::int64_t place, std::int64_t /*column*/,
                        std::int64_t count) const {
    Unroll<2>([&](int i) __attribute__((always_inline)) {
      const std::int64_t left = count - i * kLanes;
      if (left <= 0) return;
      float* const to = c + place + i * kLanes;
      const std::int64_t lanes = ends_exactly ? left : kLanes;
      auto total = LoadBits<Sums>(sums + i * kLanes);
      if (adds) total += std::bit_cast<Sums>(LoadFirst(to, lanes));
      StoreFirst(to, std::bit_cast<Vec>(total), lanes);
    });
  }

  float* c;
  bool adds;
  bool ends_exactly;
};

/// Of a product with so many words in each sum.
inline double TileProductCycles(std::int64_t rows, std::int64_t columns, double words,
                                double segments) {
  const double steps = std::ceil(words / kLanes);
  const double row_tiles = Times(CeilDiv(rows, kLanes));
  return row_tiles * Times(CeilDiv(columns, kLanes)) * (20 * steps + 40) +
         row_tiles * kLanes * (steps + segments) + 400;
}

/// `Tiles` is as avx::Amx, and `Writer` as TileSumWriter.
template <class Tiles, class Writer>
class TileMicrokernel {
 public:
  static void Multiply(const GemmArgs<float>& product, const Writer& writer) {
    if (!product.rows.empty()) TileMicrokernel(product, writer).Run();
  }

 private:
  static constexpr int kSide = 2 * kLanes;
  /// The steps of a chunk, if A is read in place, and if its strip is to stay in the first cache.
  static constexpr int kMaxSteps = 192;
  static constexpr int kStripSteps = 14;
  static constexpr int kMaxShortSteps = 2;
  /// The columns whose sums wait for a strip's next chunk.
  static constexpr std::int64_t kMaxColumns = 8 * kSide;

  /// Up to depth_ consecutive rows of B, and where the words that meet them start in a row of A.
  struct Step {
    std::int64_t a;
    std::int64_t b_row;
    std::int64_t count;
  };
  /// Terms of A that go to consecutive words of the strip.
  struct Piece {
    std::int64_t a;
    std::int32_t word;
    std::int32_t count;
  };
  /// One or two tiles of rows.
  struct Strip {
    const Site* sites;
    int count = 0;
    int tiles = 0;
    const float* a[2];
    /// For each site, the row of the tiles that has its sums.
    std::uint8_t lines[kSide];
  };
  /// A strip's finished sums for up to kSide columns.
  struct Unwritten {
    Strip strip;
    std::int64_t column;
    const float* sums;
  };

  TileMicrokernel(const GemmArgs<float>& product, const Writer& writer)
      : product_(product), writer_(writer), is_in_place_(PlanInPlace()), tiles_(depth_) {
    for (const Segment& segment : product.segments) terms_ += segment.length;
    const std::int64_t steps = CeilDiv(terms_, depth_);
    chunk_steps_ = EvenPart(steps + 1, is_in_place_ ? kMaxSteps : kStripSteps);
    // A row of the strip has room for a vector past its end, and an odd number of cache lines.
    if (!is_in_place_) pitch_ = ((chunk_steps_ + 1) | 1) * kLanes;
    const std::int64_t all_steps =
        (steps + 1) * CeilDiv(std::ssize(product.rows), kSide) * CeilDiv(product.columns, kSide);
    constexpr std::int64_t kMostLines = 32;
    lines_per_step_ = std::min(CeilDiv(product.upcoming_bytes / kLineBytes, all_steps), kMostLines);
    upcoming_ = static_cast<const std::byte*>(product.upcoming);
  }

  // Whether to read A in place, which is faster unless the tiles would be too empty. Then a step
  // takes a number of terms that divides every segment.
  bool PlanInPlace() {
    const std::span rows = product_.rows;
    std::int64_t common = 0;
    std::int64_t terms = 0;
    for (const Segment& segment : product_.segments) {
      if (segment.length != common) common = std::gcd(common, segment.length);
      terms += segment.length;
    }
    if (product_.a_step != 1 || rows.size() < 2 || rows[1].source <= rows[0].source || terms == 0)
      return false;
    std::int64_t depth = kLanes;
    while (common % depth != 0) --depth;
    pitch_ = rows[1].source - rows[0].source;
    std::int64_t tiles = 0;
    for (const Site* site = rows.data(); site != rows.data() + rows.size(); ++tiles) {
      Strip strip{site};
      if (AddTileInPlace(strip) < rows.front().source || strip.count == 0) return false;
      site += strip.count;
    }
    // In cycles. A tile whose rows straddle cache lines loads three times as slowly. The address
    // counts only where a copy would group the terms alike, since a result must not depend on it.
    const bool is_aligned = pitch_ % depth == 0 && kLanes % depth == 0 &&
                            (depth < kLanes || IsAligned(product_.a + rows[0].source, kLineBytes));
    constexpr double kPieceCycles = 32;
    const double across = Times(CeilDiv(product_.columns, kLanes));
    const double step = 19 * across + (is_aligned ? 0 : 14 * std::ceil(across / 2));
    const double steps = Times(CeilDiv(terms, kLanes) + (terms % kLanes != 0 ? 1 : 0));
    const double pieces = steps + (depth == kLanes ? 0 : Times(product_.segments.size() - 1));
    if (Times(tiles, terms / depth, step) >
        Times(CeilDiv(std::ssize(rows), kLanes), 17 * across * steps + kPieceCycles * pieces))
      return false;
    depth_ = depth;
    return true;
  }

  // Gives the tile's first source. It starts early if it would reach past the last row.
  std::int64_t AddTileInPlace(Strip& strip) const {
    const Site* const end = product_.rows.data() + product_.rows.size();
    const Site* site = strip.sites + strip.count;
    if (end - site >= kLanes && AreEvenlySpaced(site)) {
      std::iota(strip.lines + strip.count, strip.lines + strip.count + kLanes,
                static_cast<std::uint8_t>(strip.tiles++ * kLanes));
      strip.count += kLanes;
      return site->source;
    }
    const std::int64_t excess = site->source + (kLanes - 1) * pitch_ - end[-1].source;
    const std::int64_t skipped = excess > 0 ? CeilDiv(excess, pitch_) : 0;
    const std::int64_t first = site->source - skipped * pitch_;
    const std::int64_t pitch = pitch_;
    const std::int64_t first_line = strip.tiles++ * kLanes;
    int count = strip.count;
    for (std::int64_t line = skipped; line < kLanes && site != end; ++line) {
      if (site->source != first + line * pitch) continue;
      strip.lines[count++] = static_cast<std::uint8_t>(first_line + line);
      ++site;
    }
    strip.count = count;
    return first;
  }

  PHI_INLINE bool AreEvenlySpaced(const Site* sites) const {
    std::int64_t misfit = 0;
    for (int i = 1; i < kLanes; ++i) misfit |= sites[i].source - sites[i - 1].source - pitch_;
    return misfit == 0;
  }

  Strip StripAt(const Site* sites, std::int64_t left) const {
    Strip strip{sites};
    if (is_in_place_) {
      for (int i = 0; i < 2 && strip.count < left; ++i)
        strip.a[i] = product_.a + AddTileInPlace(strip);
      return strip;
    }
    strip.count = static_cast<int>(std::min<std::int64_t>(left, kSide));
    strip.tiles = strip.count > kLanes ? 2 : 1;
    strip.a[0] = strip_;
    strip.a[1] = strip_ + kLanes * pitch_;
    std::iota(strip.lines, strip.lines + kSide, 0);
    return strip;
  }

  void Run() {
    const bool is_one_chunk = ListChunk(0) == terms_;
    const std::int64_t width = is_one_chunk ? product_.columns : kMaxColumns;
    for (std::int64_t first = 0; first < product_.columns; first += width) {
      const std::int64_t end = std::min(first + width, product_.columns);
      for (std::span rows = product_.rows; !rows.empty();) {
        const Strip strip = StripAt(rows.data(), std::ssize(rows));
        std::int64_t done = 0;
        do {
          const bool is_first = done == 0;
          done = is_one_chunk ? terms_ : ListChunk(done);
          if (!is_in_place_) CopyStrip(rows.first(strip.count));
          Sweep(strip, first, end, is_first, done == terms_);
        } while (done < terms_);
        rows = rows.subspan(strip.count);
      }
    }
    WriteRows();
  }

  // Lists the steps that follow so many terms, and gives the number of terms after them.
  std::int64_t ListChunk(std::int64_t done) {
    step_count_ = piece_count_ = short_count_ = 0;
    std::int64_t before = 0;
    for (const Segment& segment : product_.segments) {
      for (std::int64_t term = done - before; term < segment.length; term = done - before) {
        const std::int64_t a = segment.a + term * product_.a_step;
        const Step* last = step_count_ > 0 ? &steps_[step_count_ - 1] : nullptr;
        if (last == nullptr || last->count == depth_ ||
            last->b_row + last->count != segment.b_row + term) {
          if (last != nullptr && last->count < depth_) short_steps_[short_count_++] = last;
          if (step_count_ == chunk_steps_ || short_count_ == kMaxShortSteps) return done;
          steps_[step_count_] = {is_in_place_ ? a : step_count_ * kLanes, segment.b_row + term, 0};
          ++step_count_;
        }
        Step& step = steps_[step_count_ - 1];
        const std::int64_t count = std::min(segment.length - term, depth_ - step.count);
        if (!is_in_place_)
          pieces_[piece_count_++] = {a, static_cast<std::int32_t>(step.a + step.count),
                                     static_cast<std::int32_t>(count)};
        step.count += count;
        done += count;
      }
      before += segment.length;
    }
    if (step_count_ > 0 && steps_[step_count_ - 1].count < depth_)
      short_steps_[short_count_++] = &steps_[step_count_ - 1];
    return done;
  }

  // The words that a step lacks are zeros.
  [[gnu::noinline]] void CopyStrip(std::span<const Site> strip) {
    const std::span pieces = std::span(pieces_).first(piece_count_);
    const std::int64_t pitch = pitch_;
    if (product_.a_step == 1) {
      for (const Piece piece : pieces) {
        const float* const from = product_.a + piece.a;
        float* to = strip_ + piece.word;
#pragma GCC unroll 4
        for (const Site& site : strip)
          Store(std::exchange(to, to + pitch), LoadFirst(from + site.source, piece.count));
      }
      return;
    }
    for (std::size_t first = 0; first < strip.size(); first += kLanes) {
      const std::span sites =
          strip.subspan(first, std::min<std::size_t>(kLanes, strip.size() - first));
      CopyTransposed(sites, pieces, strip_ + first * pitch);
    }
  }

  // A filter gradient's rows are channels, which lie side by side but for a jump at each tap.
  void CopyTransposed(std::span<const Site> sites, std::span<const Piece> pieces, float* to) const {
    const std::int64_t step = product_.a_step;
    const std::int64_t pitch = pitch_;
    const auto count = static_cast<int>(sites.size());
    int run = 1;
    while (run < count && sites[run].source == sites[0].source + run) ++run;
    const bool has_two_runs =
        run < count && (run + 1 == count || RowStepOf(sites.subspan(run)) == 1);
    const IntVec rotation = (LaneNumbers() - run) & (kLanes - 1);
    for (auto piece = pieces.begin(); piece != pieces.end(); to += kLanes) {
      const float* terms[kLanes] = {};
      const std::int64_t word = piece->word;
      for (; piece != pieces.end() && piece->word < word + kLanes; ++piece) {
        for (std::int64_t i = 0; i < piece->count; ++i)
          terms[piece->word - word + i] = product_.a + piece->a + i * step;
      }
      Square<float> square;
      const auto fill = [&](const auto& load) __attribute__((always_inline)) {
        Unroll<kLanes>([&](int i) __attribute__((always_inline)) {
          square[i] = terms[i] != nullptr ? load(terms[i]) : Vec{};
        });
      };
      if (run == count) {
        fill([&](const float* term) { return LoadFirst(term + sites[0].source, run); });
      } else if (has_two_runs) {
        fill([&](const float* term) {
          const Vec second = LoadFirst(term + sites[run].source, count - run);
          return LaneNumbers() < run ? LoadFirst(term + sites[0].source, run)
                                     : isa::Permute(second, rotation);
        });
      } else {
        fill([&](const float* term) { return Gather(term, sites); });
      }
      square.Transpose();
      Unroll<kLanes>([&](int i) { Store(to + i * pitch, square[i]); });
    }
  }

  [[gnu::noinline]] static Vec Gather(const float* from, std::span<const Site> sites) {
    float words[kLanes] = {};
    for (std::size_t i = 0; i < sites.size(); ++i)
      words[i] = LoadBits<float>(from + sites[i].source);
    return Load(words);
  }

  void Sweep(const Strip& strip, std::int64_t first, std::int64_t end, bool is_first,
             bool is_last) {
    const float* panel = product_.b + first / product_.panel_width * product_.panel_stride;
    std::int64_t within = first % product_.panel_width;
    for (std::int64_t column = first; column < end; column += kSide) {
      const bool is_wide = end - column > kLanes;
      const float* b[2];
      for (int i = 0; i < (is_wide ? 2 : 1); ++i, within += kLanes) {
        if (within == product_.panel_width) {
          panel += product_.panel_stride;
          within = 0;
        }
        b[i] = panel + within;
      }
      float* const waiting = waiting_ + (column - first) % kMaxColumns * kSide;
      const Block block{strip, column, b, is_first ? nullptr : waiting,
                        is_last ? finished_[turn_ ^= 1] : waiting};
      if (strip.tiles == 2) {
        is_wide ? SumTiles<2, 2>(block) : SumTiles<2, 1>(block);
      } else {
        is_wide ? SumTiles<1, 2>(block) : SumTiles<1, 1>(block);
      }
      if (is_last) unwritten_ = {strip, column, block.to};
    }
  }

  struct Block {
    const Strip& strip;
    std::int64_t column;
    const float* const* b;
    /// The sums so far, or null, and where they go. A row has kSide words.
    const float* from;
    float* to;
  };

  // Tiles 0 to 3 are the sums, 4 and 5 are of A, and 6 and 7 of B.
  template <int kDown, int kAcross>
  [[gnu::noinline]] void SumTiles(const Block& block) {
    const auto place = [](int tile) { return (tile / kAcross * kSide + tile % kAcross) * kLanes; };
    Unroll<kDown * kAcross>([&](auto i) {
      block.from == nullptr ? tiles_.template Zero<i>()
                            : tiles_.template Load<i>(block.from + place(i), kSide);
    });
    // Copies, which the tiles' loads and stores cannot be taken to change.
    const std::int64_t a_pitch = pitch_;
    const std::int64_t depth = depth_;
    const std::int64_t b_step = product_.b_step;
    const std::int64_t lines = lines_per_step_;
    const float* const a[] = {block.strip.a[0], block.strip.a[kDown - 1]};
    const float* const b[] = {block.b[0], block.b[kAcross - 1]};
    const std::byte* upcoming = upcoming_;
    FillShortSteps<kAcross>(b);
    const float* filled = short_rows_;
    for (const Step& step : std::span(steps_).first(step_count_)) {
      const bool is_short = step.count < depth;
      const std::int64_t a_word = step.a;
      const std::int64_t b_word = step.b_row * b_step;
      // In this order, each load has the most time after its tile's last use.
      Unroll<kDown * kAcross>([&](auto i) __attribute__((always_inline)) {
        constexpr int kRow = i / kAcross;
        constexpr int kColumn = i % kAcross;
        if constexpr (kColumn == 0) tiles_.template Load<4 + kRow>(a[kRow] + a_word, a_pitch);
        if constexpr (kRow == 0)
          tiles_.template Load<6 + kColumn>(
              is_short ? filled + kColumn * kLanes : b[kColumn] + b_word,
              is_short ? kSide : b_step);
        tiles_.template MultiplyAdd<i, 4 + kRow, 6 + kColumn>();
      });
      if (is_short) filled += kLanes * kSide;
      for (std::int64_t i = 0; i < lines; ++i, upcoming += kLineBytes) Prefetch(upcoming);
    }
    upcoming_ = upcoming;
    WriteRows();
    Unroll<kDown * kAcross>([&](auto i) { tiles_.template Store<i>(block.to + place(i), kSide); });
  }

  // The rows of B after a short step may not exist, or may hold a NaN.
  template <int kAcross>
  PHI_INLINE void FillShortSteps(const float* const* b) {
    const std::int64_t b_step = product_.b_step;
    float* to = short_rows_;
    for (const Step* step : std::span(short_steps_).first(short_count_)) {
      const auto [a, b_row, count] = *step;
      for (std::int64_t row = 0; row < kLanes; ++row, to += kSide) {
        for (int i = 0; i < kAcross; ++i)
          Store(to + i * kLanes, row < count ? Load(b[i] + (b_row + row) * b_step) : Vec{});
      }
    }
  }

  PHI_INLINE void WriteRows() {
    const Writer writer = writer_;
    const auto [sites, sums, column] =
        std::tuple(unwritten_.strip.sites, unwritten_.sums, unwritten_.column);
    const std::int64_t count = std::min<std::int64_t>(product_.columns - column, kSide);
    const int rows = std::exchange(unwritten_.strip.count, 0);
#pragma GCC unroll 4
    for (int row = 0; row < rows; ++row)
      writer.Write(sums + unwritten_.strip.lines[row] * kSide, sites[row].result + column, column,
                   count);
  }

  const GemmArgs<float>& product_;
  const Writer& writer_;
  /// The terms of a step.
  std::int64_t depth_ = kLanes;
  /// Between the rows of A's tiles.
  std::int64_t pitch_ = 0;
  bool is_in_place_;
  Tiles tiles_;
  std::int64_t terms_ = 0;
  std::int64_t chunk_steps_;
  const std::byte* upcoming_;
  std::int64_t lines_per_step_;
  Unwritten unwritten_ = {};
  int turn_ = 0;
  int step_count_ = 0;
  int piece_count_ = 0;
  int short_count_ = 0;
  std::array<const Step*, kMaxShortSteps> short_steps_;
  std::array<Step, kMaxSteps> steps_;
  std::array<Piece, kStripSteps * kLanes> pieces_;
  alignas(Vec) float short_rows_[kMaxShortSteps * kLanes * kSide];
  alignas(Vec) float finished_[2][kSide * kSide];
  alignas(Vec) float strip_[kSide * ((kStripSteps + 1) | 1) * kLanes];
  alignas(Vec) float waiting_[kSide * kMaxColumns];
};

}  // namespace phi::inline v1::cpu
