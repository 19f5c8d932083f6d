// Exact 3x3 convolutions of bytes by Winograd's F(4x4, 3x3), for processors with no dot product of
// bytes. Those multiply 16-bit terms anyway, which have room for the transformed numbers.
//
// The transforms are scaled to whole numbers, so a result comes out 576 times too large, and modulo
// 2^32. The factor 9 has an inverse there, and the factor 64 leaves 26 bits. So the channels are
// summed in chunks whose results cannot need more.
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/matmul/int8_epilogue.h"
#include "phi/kernels/cpu/matmul/int8_microkernel.h"
#include "phi/kernels/cpu/matmul/int8_panels.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kTaps = 3;
/// The sides of a square of results, and of its points.
constexpr int kResults = 4;
constexpr int kSide = kResults + kTaps - 1;
constexpr int kPoints = kSide * kSide;

constexpr int kScaleBits = 6;
constexpr Word kInverseOfNine = 0x38e38e39;
static_assert(kInverseOfNine * 9 == 1);
constexpr std::int64_t kMaxChunkWords = (INT32_MAX >> kScaleBits) / (kTaps * kTaps * 128 * 128) / 2;

constexpr std::int64_t kMaxSquares = 3 * kMicrokernelRows;
/// A task's points may pass its cache, since fewer squares would read the larger filter more often.
constexpr std::int64_t kMaxPointWords = 1 << 20;
constexpr std::int64_t kLineWords = 64 / sizeof(Word);

using Terms [[gnu::vector_size(sizeof(Vec))]] = std::int16_t;
constexpr std::int64_t kVectorTerms = 2 * kLanes;

// GCC makes one instruction of this, and four of a vector's conversion.
PHI_INLINE Terms LoadTerms(const std::int8_t* from) {
  return [=]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
    return Terms{from[kLane]...};
  }
  (std::make_integer_sequence<int, kVectorTerms>{});
}

// Each pass makes a number at most 10 times as large.
PHI_INLINE std::array<Terms, kSide> TransformInputs(const std::array<Terms, kSide>& d) {
  const Terms even = d[4] - 4 * d[2];
  const Terms odd = d[3] - 4 * d[1];
  const Terms far_even = d[4] - d[2];
  const Terms far_odd = d[3] - d[1];
  return {4 * (d[0] - d[2]) + far_even,
          even + odd,
          even - odd,
          far_even + 2 * far_odd,
          far_even - 2 * far_odd,
          d[5] - d[3] - 4 * far_odd};
}

// At most 12 times as large. The last point's factor of 24 would not fit, so it gets 6 here and 4
// with the results.
PHI_INLINE std::array<Terms, kSide> TransformTaps(const std::array<Terms, kTaps>& g) {
  const Terms even = g[0] + g[2];
  const Terms far_even = g[0] + 4 * g[2];
  return {
      6 * g[0], -4 * (even + g[1]), -4 * (even - g[1]), far_even + 2 * g[1], far_even - 2 * g[1],
      6 * g[2]};
}

PHI_INLINE std::array<BitVec, kResults> TransformSums(const std::array<BitVec, kSide>& m) {
  const BitVec even = m[1] + m[2];
  const BitVec odd = m[1] - m[2];
  const BitVec far_even = m[3] + m[4];
  const BitVec far_odd = m[3] - m[4];
  return {m[0] + even + far_even, odd + 2 * far_odd, even + 4 * far_even,
          odd + 8 * far_odd + 4 * m[5]};
}

// Applies a transform along both axes of load(y, x), and calls store(y, x, value).
template <class V, std::size_t kFrom, std::size_t kTo, class Load, class Store>
PHI_INLINE void TransformSquare(std::array<V, kTo> (&transform)(const std::array<V, kFrom>&),
                                const Load& load, const Store& store) {
  std::array<V, kTo> rows[kFrom];
  std::array<V, kFrom> line;
  Unroll<kFrom>([&](auto y) __attribute__((always_inline)) {
    Unroll<kFrom>([&](auto x) __attribute__((always_inline)) { line[x] = load(y, x); });
    rows[y] = transform(line);
  });
  Unroll<kTo>([&](auto x) __attribute__((always_inline)) {
    Unroll<kFrom>([&](auto y) { line[y] = rows[y][x]; });
    const std::array<V, kTo> column = transform(line);
    Unroll<kTo>([&](auto y) __attribute__((always_inline)) { store(y, x, column[y]); });
  });
}

// The squares along one axis. With a dilation, each of its phases is an image of its own.
struct SquareAxis {
  SquareAxis(const Contraction& problem, int axis)
      : outputs(problem.rows[axis]),
        source(problem.window[axis]),
        dilation(problem.terms[1 + axis].step.position[axis]),
        each_phase(CeilDiv(CeilDiv(outputs.size, dilation), kResults)) {}

  std::int64_t squares() const { return std::min(dilation, outputs.size) * each_phase; }
  std::int64_t FirstResultOf(std::int64_t square) const {
    return square / each_phase + square % each_phase * kResults * dilation;
  }

  /// What so many squares of one phase read, and the offset in a that it is counted from.
  std::pair<PatchAxis, std::int64_t> Reach(std::int64_t square, std::int64_t count) const {
    const std::int64_t start = FirstResultOf(square) - source.padding;
    const std::int64_t phase = (start % dilation + dilation) % dilation;
    const WindowAxis pixels{CeilDiv(std::max<std::int64_t>(source.size - phase, 0), dilation),
                            source.size > dilation ? source.stride * dilation : 0};
    return {{pixels, (start - phase) / dilation, count * kResults + kTaps - 1, 1, 1, 1},
            pixels.size > 0 ? phase * source.stride : 0};
  }

  ContractionDim outputs;
  WindowAxis source;
  std::int64_t dilation;
  std::int64_t each_phase;
};

class Int8Winograd final : public Int8Kernel<Int8Winograd> {
 public:
  Int8Winograd(const Contraction& problem, int tasks)
      : Int8Kernel(problem),
        tasks_(tasks),
        packer_(problem, 1),
        view_(problem.a_format, /*takes_unsigned=*/false),
        across_(problem, 0),
        down_(problem, 1),
        squares_(problem.rows[2].size * down_.squares() * across_.squares()),
        words_(packer_.tap_terms() / 2),
        chunk_words_(EvenPart(words_, kMaxChunkWords)),
        // An odd number of lines spreads the squares over the cache's sets.
        pitch_((CeilDiv(words_, kLineWords) | 1) * kLineWords),
        block_(BlockFor(problem.batch.size(), {squares_, problem.columns.size},
                        {1, packer_.width()},
                        {std::min(kMaxPointWords / kPoints / pitch_, kMaxSquares),
                         problem.columns.size + packer_.width()},
                        tasks)) {
    const std::int64_t width = packer_.width();
    const auto word_bytes = std::int64_t{sizeof(Word)};
    WorkspaceLayout layout;
    layout.Reserve(std::max(packer_.scratch_bytes(),
                            kSide * (block_.rows * kResults + kTaps - 1) * channels() +
                                kVectorTerms + PatchFormat::kSlackBytes));
    points_offset_ = layout.Reserve(
        std::max(kPoints * block_.rows * pitch_, packer_.panel_words()) * word_bytes);
    products_offset_ = layout.Reserve(kPoints * block_.rows * width * word_bytes);
    sums_offset_ = layout.Reserve((block_.rows * kResults * kResults + 1) * width * word_bytes);
    scratch_ = {tasks, layout};
    panels_ = problem.batch.size() * packer_.matrix_panels();
    panel_words_ = (1 + kPoints * words_) * width;
    items_ = problem.batch.size() * column_blocks() * row_blocks();
  }

  Estimate EstimateTime() const {
    const std::int64_t vectors = CeilDiv(problem_.columns.size, kLanes);
    const double each_square =
        Times(vectors, Times(kPoints, words_, kPairCycles) + 200 * CeilDiv(words_, chunk_words_)) +
        Times(column_blocks(), 150 * CeilDiv(channels(), kVectorTerms) + 100);
    return EstimateOf(Times(problem_.batch.size() * squares_, each_square) + PanelCycles(), items_,
                      tasks_, Times(panels_, panel_words_));
  }

  // After the sums of its columns, a panel has each chunk's rows for each point.
  void PackPanel(const ContractionData& data, std::int64_t panel, Word* to,
                 std::byte* scratch) const {
    const std::int64_t width = packer_.width();
    Word* const taps = BufferAt<Word>(scratch, points_offset_);
    if (problem_.columns.size % width != 0) std::fill_n(taps, packer_.panel_words(), 0);
    packer_.Pack(data.b, panel, taps, scratch);
    to = std::copy_n(taps, width, to);
    const std::int64_t tap_step = words_ * width;
    for (std::int64_t first = 0; first < words_; first += chunk_words_) {
      const Word* const from = taps + (1 + first) * width;
      const std::int64_t size = std::min(chunk_words_, words_ - first) * width;
      for (std::int64_t i = 0; i < size; i += kLanes) {
        TransformSquare(
            TransformTaps,
            [=](int y, int x) { return LoadBits<Terms>(from + (y * kTaps + x) * tap_step + i); },
            [=](int y, int x, Terms point) { StoreBits(to + (y * kSide + x) * size + i, point); });
      }
      to += kPoints * size;
    }
  }

  void ComputeItem(const ContractionData& data, const Word* panels, std::int64_t item,
                   std::byte* scratch) const {
    const std::int64_t matrix = item / row_blocks() / column_blocks();
    const std::int64_t first = item / row_blocks() % column_blocks() * block_.columns;
    const Offsets origin = problem_.batch.Locate({}, matrix);
    const std::int64_t first_square = item % row_blocks() * block_.rows;
    const Range squares = {first_square, std::min(first_square + block_.rows, squares_)};
    const int zero_point = problem_.a_format.ZeroPoint(data.a_zero_point) + view_.shift;
    const Places places = LoadSquares(data.a, origin, squares, zero_point, scratch);
    if (places.count == 0) return;

    const std::int64_t width = packer_.width();
    Word* const sums = BufferAt<Word>(scratch, sums_offset_);
    for (std::int64_t column = first;
         column < std::min(first + block_.columns, problem_.columns.size); column += width) {
      const Word* panel =
          panels + (matrix * packer_.matrix_panels() + column / width) * panel_words_;
      const Offsets start = origin.After(problem_.columns.step, column);
      const std::int64_t count = std::min(width, problem_.columns.size - column);
      const SumWriter writer(problem_, data,
                             {start.channel, count, start.c, problem_.columns.step.c, panel},
                             zero_point);
      for (std::int64_t word = 0; word < words_; word += chunk_words_) {
        MultiplyChunk(panel, word, places.squares, count, scratch);
        for (std::int64_t square = 0; square < places.squares; ++square)
          AddSquare(square, places.slots[square], count, word > 0, scratch);
      }
      // An image with a scale of its own is rounded the same way whether or not it shares an item.
      Word* from = sums;
      for (std::span rows = std::span(places.rows).first(places.count); !rows.empty();) {
        const auto is_other = [&](const BoxRow& row) { return row.row_scale != rows[0].row_scale; };
        const auto alike = std::ranges::find_if(rows, is_other) - rows.begin();
        writer.Write(std::exchange(from, from + alike * width), width, rows.first(alike));
        rows = rows.subspan(alike);
      }
    }
  }

 private:
  static constexpr std::int64_t kMaxRows = kMaxSquares * kResults * kResults;

  /// For each result of a square, its row of the sums. Those past the image share the last row.
  using Slots = std::array<std::uint16_t, kResults * kResults>;

  /// Where an item's results go.
  struct Places {
    std::int64_t squares;
    std::array<Slots, kMaxSquares> slots;
    std::size_t count;
    std::array<BoxRow, kMaxRows> rows;
  };

  std::int64_t channels() const { return problem_.terms[0].size; }
  std::int64_t row_blocks() const { return CeilDiv(squares_, block_.rows); }
  std::int64_t column_blocks() const { return CeilDiv(problem_.columns.size, block_.columns); }

  // Transforms them into [point][square][channel], by runs of neighbours.
  Places LoadSquares(const void* a, const Offsets& origin, Range squares, int zero_point,
                     std::byte* scratch) const {
    Places places;
    places.squares = places.count = 0;
    for (std::int64_t square = squares.begin, count = 0; square < squares.end; square += count) {
      const std::int64_t x = square % across_.squares();
      const std::int64_t y = square / across_.squares() % down_.squares();
      const std::int64_t image = square / across_.squares() / down_.squares();
      count = std::min(squares.end - square, across_.each_phase - x % across_.each_phase);
      const auto [across, across_offset] = across_.Reach(x, count);
      const auto [down, down_offset] = down_.Reach(y, 1);
      const Offsets& image_step = problem_.rows[2].step;
      LoadPatch(a,
                {origin.a + image * image_step.a + across_offset + down_offset, across, down,
                 across.length},
                {channels(), problem_.terms[0].step.a, channels(), view_.flip(),
                 static_cast<std::uint8_t>(zero_point)},
                BufferAt<std::uint8_t>(scratch, 0));
      for (std::int64_t i = 0; i < count; ++i)
        TransformPatch(BufferAt<std::int8_t>(scratch, i * kResults * channels()), across.length,
                       BufferAt<Word>(scratch, points_offset_) + (places.squares + i) * pitch_);
      PlaceRun(Offsets{}.After(image_step, image), across_.FirstResultOf(x), down_.FirstResultOf(y),
               count, places);
    }
    return places;
  }

  [[gnu::noinline]] void TransformPatch(const std::int8_t* patch, std::int64_t width,
                                        Word* points) const {
    const std::int64_t pixel_step = channels();
    const std::int64_t point_step = block_.rows * pitch_;
    for (std::int64_t i = 0; i < pixel_step; i += kVectorTerms) {
      TransformSquare(
          TransformInputs,
          [=](int y, int x) { return LoadTerms(patch + (y * width + x) * pixel_step + i); },
          [=](int y, int x, Terms point) {
            StoreBits(points + (y * kSide + x) * point_step + i / 2, point);
          });
    }
  }

  // A line at a time, so that neighbours in c are neighbours among the sums.
  void PlaceRun(const Offsets& image, std::int64_t first_x, std::int64_t first_y,
                std::int64_t count, Places& places) const {
    const Offsets& across = across_.outputs.step;
    const Offsets& down = down_.outputs.step;
    for (int line = 0; line < kResults; ++line) {
      const std::int64_t y = first_y + line * down_.dilation;
      for (std::int64_t i = 0; i < count * kResults; ++i) {
        const std::int64_t x = first_x + i * across_.dilation;
        const bool exists = y < down_.outputs.size && x < across_.outputs.size;
        places.slots[places.squares + i / kResults][line * kResults + i % kResults] =
            exists ? places.count : block_.rows * kResults * kResults;
        if (exists)
          places.rows[places.count++] = {0, image.c + y * down.c + x * across.c, image.row_scale};
      }
    }
    places.squares += count;
  }

  // Into [square][point][column].
  void MultiplyChunk(const Word* panel, std::int64_t first_word, std::int64_t squares,
                     std::int64_t columns, std::byte* scratch) const {
    static constexpr auto kRows = []<int... kRow>(std::integer_sequence<int, kRow...>) {
      return std::array{BoxRow{kRow, 0, 0}...};
    }
    (std::make_integer_sequence<int, kMaxSquares>{});
    const std::int64_t width = packer_.width();
    const Segment run = {first_word, 0, std::min(chunk_words_, words_ - first_word)};
    const std::int64_t rows = EvenPart(squares, kMicrokernelRows);
    // The microkernel starts one row on, which passes over the sums of the columns.
    panel += kPoints * first_word * width;
    for (int point = 0; point < kPoints; ++point, panel += run.length * width) {
      const Word* points = BufferAt<Word>(scratch, points_offset_) + point * block_.rows * pitch_;
      Word* const products =
          BufferAt<Word>(scratch, products_offset_) + point * block_.rows * width;
      for (std::int64_t square = 0; square < squares; square += rows) {
        // The first tile fetches the rows of a later point.
        const Word* upcoming = panel + (square == 0 ? 2 * run.length * width : 0);
        MultiplyTileOf<Pairs>({.patch = points,
                               .pitch = pitch_,
                               .rows = &kRows[square],
                               .runs = {&run, 1},
                               .panel = panel,
                               .panel_width = width,
                               .sums = products + square * width,
                               .upcoming = upcoming},
                              std::min(rows, squares - square), columns);
      }
    }
  }

  [[gnu::noinline]] void AddSquare(std::int64_t square, const Slots& slots, std::int64_t columns,
                                   bool adds, std::byte* scratch) const {
    const std::int64_t width = packer_.width();
    const std::int64_t point_step = block_.rows * width;
    for (std::int64_t i = 0; i < columns; i += kLanes) {
      const Word* const products = BufferAt<Word>(scratch, products_offset_) + square * width + i;
      Word* const sums = BufferAt<Word>(scratch, sums_offset_) + i;
      TransformSquare(
          TransformSums,
          [=](int y, int x) { return LoadBits<BitVec>(products + (y * kSide + x) * point_step); },
          [&](int y, int x, BitVec scaled) {
            Word* const to = sums + slots[y * kResults + x] * width;
            auto sum =
                std::bit_cast<BitVec>(std::bit_cast<IntVec>(scaled * kInverseOfNine) >> kScaleBits);
            if (adds) sum += LoadBits<BitVec>(to);
            StoreBits(to, sum);
          });
    }
  }

  int tasks_;
  PanelPacker<Pairs::Term> packer_;
  ByteView view_;
  SquareAxis across_;
  SquareAxis down_;
  /// Of one group.
  std::int64_t squares_;
  /// Of a pixel, of a chunk of it, and from one square's points to the next one's.
  std::int64_t words_;
  std::int64_t chunk_words_;
  std::int64_t pitch_;
  /// Its rows are squares.
  BlockSize block_;
  std::int64_t points_offset_;
  std::int64_t products_offset_;
  std::int64_t sums_offset_;
};

}  // namespace

Offer OfferInt8Winograd(const Contraction& problem, Context& context) {
  const auto suits = [&](int axis) {
    return problem.terms[1 + axis].size == kTaps && problem.rows[axis].step.position[axis] == 1;
  };
  if (!problem.is_windowed || !suits(0) || !suits(1))
    return Offer::Decline("the filter is not 3 by 3 with stride 1");
  if (problem.b_format.is_shifted())
    return Offer::Decline("it takes int8 weights, with no zero point");
  // A task holds the points of a few squares.
  constexpr std::int64_t kMaxChannels = 1 << 13;
  if (problem.terms[0].size > kMaxChannels)
    return Offer::Decline(StrCat("a group has over ", kMaxChannels, " input channels"));
  const auto kernel =
      std::make_shared<Int8Winograd>(problem, TasksFor(problem, context.options().threads));
  return Offer::Accept(kernel, kernel->EstimateTime());
}

}  // namespace phi::inline v1::cpu
