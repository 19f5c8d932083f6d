// Products of int8 factors with exact sums. A 32-bit word holds a few neighbouring terms, and one
// instruction multiplies two words and adds up the products.
#include <numeric>

#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/gemm/tile_microkernel.h"
#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/matmul/int8_epilogue.h"

namespace phi::inline v1::cpu {
namespace {

using Word = std::uint32_t;

// If the instruction takes a as unsigned, an offset is added to it, and sums start that much lower.
struct Quads {
  using Term = std::int8_t;
  static constexpr int kOffsetOfA = isa::kQuadsOffset;

  PHI_INLINE static void MultiplyAdd(Word a, BitVec b, BitVec& sum) {
    isa::MultiplyAddQuads(a, b, sum);
  }
};

// AVX2's product of bytes saturates at 16 bits, so terms are widened first.
struct Pairs {
  using Term = std::int16_t;
  static constexpr int kOffsetOfA = 0;

  PHI_INLINE static void MultiplyAdd(Word a, BitVec b, BitVec& sum) {
    isa::MultiplyAddPairs(BitVec{} + a, b, sum);
  }
};

template <class Tiles>
struct OnTiles {
  using Term = std::int8_t;
  using Microkernel = TileMicrokernel<Tiles, BitVec>;
  static constexpr int kOffsetOfA = 0;
};

using TileRows = std::array<const Word*, kMicrokernelRows>;

// A panel's first row is what the sums start from.
template <class Arithmetic, int kVectors>
[[gnu::noinline]] void MultiplyTile(const TileRows& given, std::span<const Segment> runs,
                                    const Word* panel, std::int64_t panel_width, std::int32_t* to,
                                    std::int64_t pitch) {
  const TileRows rows = given;
  BitVec sums[kMicrokernelRows][kVectors];
  const auto for_each_sum = [&](const auto& visit) __attribute__((always_inline)) {
    Unroll<kMicrokernelRows * kVectors>([&](auto i) __attribute__((always_inline)) {
      visit(i / kVectors, i % kVectors);
    });
  };
  for_each_sum([&](int row, int i) { sums[row][i] = LoadBits<BitVec>(panel + i * kLanes); });
  for (const Segment& run : runs) {
    std::int64_t word = run.a;
    const std::int64_t end = run.a + run.length;
    do {
      panel += panel_width;
      BitVec columns[kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) columns[i] = LoadBits<BitVec>(panel + i * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kMicrokernelRows; ++row) {
        const auto terms = LoadBits<Word>(rows[row] + word);
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i) Arithmetic::MultiplyAdd(terms, columns[i], sums[row][i]);
      }
    } while (++word != end);
  }
  for_each_sum([&](int row, int i) {
    Store(reinterpret_cast<float*>(to + row * pitch + i * kLanes),
          std::bit_cast<Vec>(sums[row][i]));
  });
}

template <class Arithmetic>
class Int8Product final : public Kernel {
 public:
  using Term = typename Arithmetic::Term;
  static constexpr std::int64_t kTermsPerWord = sizeof(Word) / sizeof(Term);
  static constexpr bool kUsesTiles = requires { typename Arithmetic::Microkernel; };
  /// So many rows are finished together, while their sums are in the cache.
  static constexpr std::int64_t kStripRows = (kUsesTiles ? 16 : 8) * kMicrokernelRows;

  static Offer Prepare(const Contraction& problem, int threads) {
    // A panel is packed through scratch, which this bounds.
    constexpr std::int64_t kMaxTerms = 1 << 16;
    if (problem.terms.size() > kMaxTerms)
      return Offer::Decline(StrCat("a sum has over ", kMaxTerms, " terms"));
    const auto kernel = std::make_shared<Int8Product>(problem, TasksFor(problem, threads));
    if (!kernel->boxes_.Fits(kernel->tap_terms_))
      return Offer::Decline("the windows span too much of the image");
    kernel->LayOut();
    return Offer::Accept(kernel);
  }

  Int8Product(const Contraction& problem, int tasks)
      : problem_(problem),
        tasks_(tasks),
        tap_terms_(RoundUp(problem.terms[0].size, kTermsPerWord)),
        terms_(tap_terms_ * problem.terms.size(1)),
        panel_width_(PanelWidth<float>(problem.columns.size)),
        panels_(CeilDiv(problem.columns.size, panel_width_)),
        block_(ChooseBlock()),
        boxes_(problem, block_.rows) {}

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    auto* const fresh = BufferAt<Word>(args.workspace, scratch_.bytes());
    if (!packed_) PackPanels(args.context, args.workspace, data.b, fresh);
    const Word* panels = packed_ ? static_cast<const Word*>(packed_.get()) : fresh;
    const std::int64_t blocks =
        problem_.batch.size() * CeilDiv(problem_.columns.size, block_.columns);
    scratch_.ForEach(args.context, args.workspace, blocks * boxes_.count(),
                     [&](std::int64_t item, std::byte* scratch) {
                       ComputeBlock(data, panels, item / boxes_.count(), item % boxes_.count(),
                                    scratch);
                     });
  }

  std::size_t workspace_bytes() const override {
    return scratch_.bytes() + (packed_ ? 0 : PackedBytes());
  }
  std::string variant() const override { return kIsaName; }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* data) const override {
    if (input != problem_.b_input) return nullptr;
    const auto kernel = std::make_shared<Int8Product>(*this);
    kernel->packed_ = packer.Pack(PackedBytes(), [&](void* packed) {
      Context& context = packer.context();
      PackPanels(context, AllocateLines(context, scratch_.bytes()).get(), data,
                 static_cast<Word*>(packed));
    });
    return kernel;
  }

 private:
  // A block of b and a patch share the core's cache.
  BlockSize ChooseBlock() const {
    const std::int64_t room = CoreCacheBytes() / static_cast<std::int64_t>(sizeof(Term));
    return BlockFor(problem_.batch.size(), {problem_.rows.size(), problem_.columns.size},
                    {kMicrokernelRows, panel_width_},
                    {std::min(room / 5 / tap_terms_, RowBoxes::kMaxRows),
                     std::min(room * 2 / 5 / terms_, SumWriter::kMaxColumns)},
                    tasks_);
  }

  void LayOut() {
    const std::int64_t tap_words = tap_terms_ / kTermsPerWord;
    std::int64_t panel_row = 1;
    for (const std::int64_t pixel : boxes_.TapPixels()) {
      if (runs_.empty() || runs_.back().a + runs_.back().length != pixel * tap_words)
        runs_.push_back({pixel * tap_words, panel_row, 0});
      runs_.back().length += tap_words;
      panel_row += tap_words;
    }
    const std::int64_t bytes = std::max(boxes_.patch_pixels() * tap_terms_, kLanes * terms_);
    WorkspaceLayout layout;
    layout.Reserve(bytes);
    terms_offset_ = sizeof(Term) == 1 ? 0 : layout.Reserve(bytes * sizeof(Term));
    sums_offset_ = layout.Reserve(kStripRows * block_.columns * sizeof(std::int32_t));
    scratch_ = {tasks_, layout};
  }

  std::int64_t PanelWords() const { return (1 + terms_ / kTermsPerWord) * panel_width_; }
  std::int64_t PackedBytes() const {
    return CheckedMultiply(problem_.batch.size() * panels_, PanelWords() * sizeof(Word));
  }

  // The first `count` bytes of the scratch, as the instruction takes them.
  const Word* Encode(std::byte* scratch, std::int64_t count, int offset) const {
    const auto* bytes = BufferAt<std::int8_t>(scratch, 0);
    Term* terms = BufferAt<Term>(scratch, terms_offset_);
#pragma GCC ivdep
    for (std::int64_t i = 0; i < count; ++i) terms[i] = static_cast<Term>(bytes[i] + offset);
    return reinterpret_cast<const Word*>(terms);
  }

  void PackPanels(Context& context, void* workspace, const void* b, Word* panels) const {
    scratch_.ForEach(context, workspace, problem_.batch.size() * panels_,
                     [&](std::int64_t panel, std::byte* scratch) {
                       const auto* matrix = static_cast<const std::int8_t*>(b) +
                                            problem_.batch.Locate({}, panel / panels_).b;
                       const std::int64_t first = panel % panels_ * panel_width_;
                       for (std::int64_t i = 0;
                            i < std::min(panel_width_, problem_.columns.size - first); i += kLanes)
                         PackColumns(matrix, first + i, panels + panel * PanelWords() + i, scratch);
                     });
  }

  // One vector's width of a panel.
  void PackColumns(const std::int8_t* matrix, std::int64_t first, Word* to,
                   std::byte* scratch) const {
    const ContractionDim& columns = problem_.columns;
    const ContractionDim& inner = problem_.terms[0];
    const std::int64_t count = std::min<std::int64_t>(kLanes, columns.size - first);
    auto* bytes = BufferAt<std::int8_t>(scratch, 0);
    if (count < kLanes || inner.size < tap_terms_) std::fill_n(bytes, kLanes * terms_, 0);
    for (std::int64_t tap = 0; tap < problem_.terms.size(1); ++tap) {
      const std::int8_t* from =
          matrix + first * columns.step.b + problem_.terms.Locate({}, tap, 1).b;
      CopyTile(1, TileAt(from, columns.step.b, inner.step.b),
               TileAt(bytes + tap * tap_terms_, terms_), count, inner.size);
    }
    for (int column = 0; column < kLanes; ++column)
      to[column] = -Arithmetic::kOffsetOfA *
                   std::accumulate(bytes + column * terms_, bytes + (column + 1) * terms_, 0);
    const std::int64_t words = terms_ / kTermsPerWord;
    CopyTile(sizeof(Word), TileAt(Encode(scratch, kLanes * terms_, 0), 1, words),
             TileAt(to + panel_width_, panel_width_), words, kLanes);
  }

  void ComputeBlock(const ContractionData& data, const Word* panels, std::int64_t block,
                    std::int64_t box, std::byte* scratch) const {
    const std::int64_t blocks = CeilDiv(problem_.columns.size, block_.columns);
    const std::int64_t first = block % blocks * block_.columns;
    const std::int64_t count = std::min(block_.columns, problem_.columns.size - first);
    const Offsets origin =
        problem_.batch.Locate({}, block / blocks).After(problem_.columns.step, first);
    panels += (block / blocks * panels_ + first / panel_width_) * PanelWords();

    const ContractionDim& inner = problem_.terms[0];
    RowBoxes::Rows storage;
    const std::span rows = boxes_.Load(
        box, origin, {static_cast<const std::int8_t*>(data.a) + origin.a, inner.size, inner.step.a},
        BufferAt<std::int8_t>(scratch, 0), tap_terms_, storage);
    const Word* patch = Encode(scratch, boxes_.patch_pixels() * tap_terms_, Arithmetic::kOffsetOfA);
    const SumWriter writer(problem_, data, origin.channel, count, problem_.columns.step.c);
    auto* sums = BufferAt<std::int32_t>(scratch, sums_offset_);
    for (std::int64_t row = 0; row < std::ssize(rows); row += kStripRows) {
      const std::span strip = rows.subspan(row, std::min(kStripRows, std::ssize(rows) - row));
      MultiplyStrip(patch, strip, panels, count, sums);
      writer.Write(sums, block_.columns, strip);
    }
  }

  void MultiplyStrip(const Word* patch, std::span<const BoxRow> rows, const Word* panels,
                     std::int64_t columns, std::int32_t* sums) const requires kUsesTiles {
    std::array<Site, kStripRows> sites;
    for (std::int64_t i = 0; i < std::ssize(rows); ++i)
      sites[i] = {rows[i].pixel * (tap_terms_ / kTermsPerWord), i * block_.columns};
    Arithmetic::Microkernel::Multiply({reinterpret_cast<const float*>(patch), 1,
                                       reinterpret_cast<const float*>(panels), panel_width_,
                                       PanelWords(), reinterpret_cast<float*>(sums), columns,
                                       std::span(sites).first(rows.size()), runs_});
  }

  void MultiplyStrip(const Word* patch, std::span<const BoxRow> rows, const Word* panels,
                     std::int64_t columns, std::int32_t* sums) const requires(!kUsesTiles) {
    static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      return std::array{MultiplyTile<Arithmetic, kIndex + 1>...};
    }
    (std::make_integer_sequence<int, kMicrokernelVectors>{});
    for (std::int64_t row = 0; row < std::ssize(rows); row += kMicrokernelRows) {
      TileRows tile;
      // The last tile repeats the last row.
      for (int i = 0; i < kMicrokernelRows; ++i)
        tile[i] = patch + rows[std::min(row + i, std::ssize(rows) - 1)].pixel *
                              (tap_terms_ / kTermsPerWord);
      const Word* panel = panels;
      for (std::int64_t column = 0; column < columns;
           column += panel_width_, panel += PanelWords()) {
        kTiles[CeilDiv(std::min(panel_width_, columns - column), kLanes) - 1](
            tile, runs_, panel, panel_width_, sums + row * block_.columns + column, block_.columns);
      }
    }
  }

  Contraction problem_;
  int tasks_;
  /// Filled up to whole words.
  std::int64_t tap_terms_;
  std::int64_t terms_;
  std::int64_t panel_width_;
  std::int64_t panels_;
  BlockSize block_;
  RowBoxes boxes_;
  /// Words that lie side by side in the patch, from a window's start.
  std::vector<Segment> runs_;
  TaskScratch scratch_;
  std::int64_t terms_offset_ = 0;
  std::int64_t sums_offset_ = 0;
  std::shared_ptr<const void> packed_;
};

}  // namespace

Offer OfferInt8Amx([[maybe_unused]] const Contraction& problem, [[maybe_unused]] Context& context) {
#ifdef PHI_HAS_MATRIX_EXTENSIONS
  if (MayUseAmx()) {
    if (std::min({problem.rows.size(), problem.terms.size() / 4}) < kLanes)
      return Offer::Decline("it would not fill one tile");
    return Int8Product<OnTiles<isa::Amx<std::int32_t>>>::Prepare(problem,
                                                                 context.options().threads);
  }
#endif
  return Offer::Decline("it needs AMX");
}

Offer OfferInt8Quads(const Contraction& problem, Context& context) {
  using Compiled = std::conditional_t<isa::kQuadsFeature.has_value(), Quads, Pairs>;
  if (isa::kQuadsFeature && DetectedFeatures().Has(*isa::kQuadsFeature))
    return Int8Product<Compiled>::Prepare(problem, context.options().threads);
  return Offer::Decline("it needs AVX-512 with VNNI, or Arm's dot product");
}

Offer OfferInt8Madd(const Contraction& problem, Context& context) {
  return Int8Product<Pairs>::Prepare(problem, context.options().threads);
}

}  // namespace phi::inline v1::cpu
