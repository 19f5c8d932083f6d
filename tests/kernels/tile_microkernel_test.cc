// The logic of the microkernel for AMX, on tiles that are plain arrays.
#include "phi/kernels/cpu/gemm/tile_microkernel.h"

#include "tests/support/array.h"

namespace phi::cpu {
namespace {

using testing::Between;

// Each tile's bytes, as so many terms to a word.
template <class Term, class Sum>
class ScalarTiles {
 public:
  using Factor = std::conditional_t<std::integral<Term>, int, float>;
  static constexpr int kTerms = sizeof(Sum) / sizeof(Term);

  explicit ScalarTiles(std::int64_t depth) : depth_(depth) {}

  template <int kTile>
  void Zero() {
    tiles_[kTile] = {};
  }
  template <int kTile>
  void Load(const float* from, std::int64_t pitch) {
    for (int row = 0; row < (kTile < 6 ? kLanes : depth_); ++row)
      std::memcpy(&tiles_[kTile][row], from + row * pitch, (kTile / 2 == 2 ? depth_ : kLanes) * 4);
  }
  template <int kTile>
  void Store(float* to, std::int64_t pitch) {
    for (int row = 0; row < kLanes; ++row)
      std::memcpy(to + row * pitch, &tiles_[kTile][row], sizeof(Vec));
  }
  template <int kSums, int kA, int kB>
  void MultiplyAdd() {
    static_assert(kSums != kA && kSums != kB && kA != kB);
    for (int row = 0; row < kLanes; ++row) {
      for (int column = 0; column < kLanes; ++column) {
        for (int k = 0; k < depth_; ++k)
          AddProducts(tiles_[kA][row][k], tiles_[kB][k][column], tiles_[kSums][row][column]);
      }
    }
  }

  static void AddProducts(std::uint32_t a, std::uint32_t b, std::uint32_t& sum) {
    auto total = std::bit_cast<Sum>(sum);
    for (int i = 0; i < kTerms; ++i) {
      total += static_cast<Factor>(std::bit_cast<std::array<Term, kTerms>>(a)[i]) *
               static_cast<Factor>(std::bit_cast<std::array<Term, kTerms>>(b)[i]);
    }
    sum = std::bit_cast<std::uint32_t>(total);
  }

 private:
  std::int64_t depth_;
  std::array<std::array<std::array<std::uint32_t, kLanes>, kLanes>, 8> tiles_ = {};
};

// Terms are small whole numbers, so that sums are exact in any order. Memory that is not to be read
// holds NaNs.
template <class Term, class Sum, class Sums>
void CheckRandomProduct(testing::Random& random) {
  using Tiles = ScalarTiles<Term, Sum>;
  constexpr std::uint32_t kPoison = 0x7fc17fc1;
  const auto draw = [&] {
    std::array<Term, Tiles::kTerms> terms;
    for (Term& term : terms) term = Convert<Term>(static_cast<float>(Between(random, -8, 8)));
    return std::bit_cast<std::uint32_t>(terms);
  };
  const bool is_large = random() % 16 == 0;
  const std::int64_t columns = Between(random, 1, (is_large ? 20 : 7) * kLanes);
  const std::int64_t width = kLanes * Between(random, 1, 4);
  const std::int64_t pitch = RoundUp(columns, kLanes) + Between(random, 0, 3);
  // Windows in rows with gaps between them can be read in place, if their terms make whole steps.
  const bool is_image = random() % 2 == 0;
  const std::int64_t a_step = is_image || random() % 2 == 0 ? 1 : Between(random, 2, 40);
  const std::int64_t spacing = is_image ? kLanes * Between(random, 1, 3) : Between(random, 0, 1);
  const std::int64_t depth = Between(random, kLanes / 2, kLanes);
  const std::int64_t row_length = Between(random, 1, 3 * kLanes);
  const std::int64_t gap = Between(random, 0, 2) * spacing + Between(random, 0, 3) / 3;
  std::vector<Site> rows(Between(random, 1, 5 * kLanes));
  for (std::int64_t i = 0; i < std::ssize(rows); ++i)
    rows[i] = {spacing > 0 ? i * spacing + i / row_length * gap : Between(random, 0, 500),
               (std::ssize(rows) - 1 - i) * pitch};
  std::vector<Segment> segments(Between(random, 0, 9));
  std::int64_t b_rows = 0;
  std::int64_t reach = 0;
  for (Segment& segment : segments) {
    b_rows += random() % 3 == 0 ? Between(random, 1, 3) : 0;
    segment = {Between(random, 0, 99), b_rows,
               Between(random, 1,
                       is_large            ? 70 * kLanes
                       : random() % 2 == 0 ? 3
                                           : 9 * kLanes)};
    if (is_image) segment.length = RoundUp(segment.length, depth);
    b_rows += segment.length;
    reach = std::max(reach, segment.a + (segment.length - 1) * a_step + 1);
  }

  // The tiles must not read past its end, which the address sanitizer would report.
  std::vector a(std::ranges::max(rows, {}, &Site::source).source + reach, kPoison);
  std::vector b(CeilDiv(columns, width) * b_rows * width, kPoison);
  std::vector c(rows.size() * pitch, std::bit_cast<std::uint32_t>(Sum{3}));
  const auto b_at = [&](std::int64_t row, std::int64_t column) -> std::uint32_t& {
    return b[(column / width * b_rows + row) * width + column % width];
  };
  const auto drawn = [&](std::uint32_t& word) { return word = word == kPoison ? draw() : word; };
  const bool adds = random() % 2 == 0;
  std::vector expected = c;
  for (const Site& row : rows) {
    for (std::int64_t column = 0; column < RoundUp(columns, kLanes); ++column) {
      std::uint32_t& sum = expected[row.result + column];
      if (!adds) sum = 0;
      for (const Segment& segment : segments) {
        for (std::int64_t i = 0; i < segment.length; ++i)
          Tiles::AddProducts(drawn(a[row.source + segment.a + i * a_step]),
                             drawn(b_at(segment.b_row + i, column)), sum);
      }
    }
  }
  const auto words = [](std::vector<std::uint32_t>& bits) {
    return reinterpret_cast<float*>(bits.data());
  };
  const GemmArgs<float> product{words(a), a_step,  words(b), width,    b_rows * width,
                                words(c), columns, rows,     segments, adds};
  TileMicrokernel<Tiles, TileSumWriter<Sums>>::Multiply(product, TileSumWriter<Sums>(product));
  EXPECT_EQ(c, expected);
}

TEST(TileMicrokernel, SumsPairsOfBFloat16s) {
  testing::Random random(1);
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial)
    CheckRandomProduct<BFloat16, float, Vec>(random);
}

TEST(TileMicrokernel, SumsQuadsOfInt8s) {
  testing::Random random(2);
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial)
    CheckRandomProduct<std::int8_t, std::uint32_t, BitVec>(random);
}

}  // namespace
}  // namespace phi::cpu
