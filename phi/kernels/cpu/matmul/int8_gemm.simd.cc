// Products and dense convolutions of bytes, with a lane for each column.
#include <numeric>

#include "phi/core/text.h"
#include "phi/kernels/cpu/gemm/tile_microkernel.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/matmul/int8_epilogue.h"
#include "phi/kernels/cpu/matmul/int8_microkernel.h"
#include "phi/kernels/cpu/matmul/int8_panels.h"

namespace phi::inline v1::cpu {
namespace {

template <class Tiles>
struct OnTiles {
  using Term = std::int8_t;
  using Microkernel = TileMicrokernel<Tiles, TileSumWriter<BitVec>>;
  static constexpr bool kTakesUnsignedA = false;
};

// Neighbouring groups that together fill one vector become one group, whose b is zero outside
// their blocks. Returns how many each has.
std::int64_t JoinGroups(Contraction& problem) {
  const ContractionDim groups = problem.batch[0];
  const ContractionDim inner = problem.terms[0];
  const std::int64_t columns = problem.columns.size;
  if (problem.batch.count() != 1 || groups.step.channel == 0 || problem.b_format.is_shifted())
    return 1;
  std::int64_t joined = std::max<std::int64_t>(kLanes / columns, 1);
  while (groups.size % joined != 0) --joined;
  problem.batch.dims()[0] = {groups.size / joined, Offsets{}.After(groups.step, joined)};
  problem.columns.size *= joined;
  if (problem.terms.count() == 0) problem.terms.Append({});
  problem.terms.dims()[0] = {inner.size * joined,
                             {.a = groups.step.a / inner.size, .b = inner.step.b}};
  return joined;
}

template <class Arithmetic>
class Int8Product final : public Int8Kernel<Int8Product<Arithmetic>> {
  using Base = Int8Kernel<Int8Product>;
  using Base::panel_words_;
  using Base::problem_;
  using Term = typename Arithmetic::Term;
  static constexpr std::int64_t kTermsPerWord = sizeof(Word) / sizeof(Term);
  static constexpr bool kUsesTiles = requires { typename Arithmetic::Microkernel; };
  /// So many rows are finished together, while their sums are in the cache.
  static constexpr std::size_t kStripRows = (kUsesTiles ? 16 : 8) * kMicrokernelRows;
  static constexpr std::int64_t kMaxColumns = 256;
  static constexpr bool kSplitsRows = std::same_as<Arithmetic, SaturatingQuads>;
  static constexpr bool kMayBecomeQuads =
      std::same_as<Arithmetic, Pairs> && isa::kHasSaturatingQuads;
  template <class>
  friend class Int8Product;

 public:
  static Offer Prepare(const Contraction& problem, int threads) {
    // A panel is packed through scratch, which this bounds.
    constexpr std::int64_t kMaxTerms = 1 << 16;
    if (problem.terms.size() > kMaxTerms)
      return Offer::Decline(StrCat("a sum has over ", kMaxTerms, " terms"));
    const auto kernel = Make(problem, TasksFor(problem, threads));
    return kernel ? Offer::Accept(kernel, kernel->EstimateTime())
                  : Offer::Decline("the windows span too much of the image");
  }

  Int8Product(const Contraction& problem, int tasks)
      : Base(problem),
        given_(problem),
        tasks_(tasks),
        packer_(problem_, JoinGroups(problem_)),
        a_view_(problem.a_format, Arithmetic::kTakesUnsignedA),
        b_view_(problem.b_format, /*takes_unsigned=*/false),
        tap_terms_(packer_.tap_terms()),
        terms_(packer_.terms()),
        panel_width_(packer_.width()),
        block_(ChooseBlock()),
        boxes_(problem_, block_.rows) {}

  // Weights that are known may allow the quicker instruction.
  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* b) const override {
    if constexpr (kMayBecomeQuads) {
      const auto quads = Int8Product<SaturatingQuads>::Make(given_, tasks_);
      if (input == problem_.b_input && quads && quads->MakeRoomForSplits(packer.context(), b))
        return quads->Packed(packer, input, b);
    }
    return Base::Packed(packer, input, b);
  }

  std::string PackedLayout(int input) const override {
    if (input != problem_.b_input || kMayBecomeQuads || kSplitsRows) return {};
    return StrCat(given_.DescribeB(), " in ", problem_.DescribeB(), " flip ", +b_view_.flip());
  }

  void PackPanel(const ContractionData& data, std::int64_t panel, Word* to,
                 std::byte* scratch) const {
    packer_.Pack(data.b, panel, to, scratch);
    if constexpr (kSplitsRows) splits_.Split(to);
  }

  void ComputeItem(const ContractionData& data, const Word* panels, std::int64_t item,
                   std::byte* scratch) const {
    const std::int64_t block = item / boxes_.count();
    const std::int64_t matrix = block / blocks_;
    const std::int64_t first = block % blocks_ * block_.columns;
    const std::int64_t count = std::min(block_.columns, problem_.columns.size - first);
    const Offsets origin = problem_.batch.Locate({}, matrix).After(problem_.columns.step, first);
    panels += (matrix * packer_.matrix_panels() + first / panel_width_) * panel_words_;

    const RowBoxes::Box box = boxes_.At(item % boxes_.count(), origin);
    const int zero_point = problem_.a_format.ZeroPoint(data.a_zero_point) + a_view_.shift;
    const ContractionDim& inner = problem_.terms[0];
    auto* const bytes = BufferAt<std::uint8_t>(scratch, 0);
    LoadPatch(data.a, box.source,
              {inner.size, inner.step.a, tap_terms_, a_view_.flip(),
               static_cast<std::uint8_t>(zero_point)},
              bytes);
    std::array<Word, RowBoxes::kMaxRows> row_sums;
    if (problem_.b_format.is_shifted()) SumRows(bytes, box.rows(), zero_point, row_sums.data());
    const Word* patch =
        AsWords<Term>(bytes, boxes_.patch_pixels() * tap_terms_, scratch + terms_offset_);
    Word* const sums = BufferAt<Word>(scratch, sums_offset_);

    const auto writer_at = [&](std::int64_t column) {
      const std::int64_t c_step = problem_.columns.step.c;
      return SumWriter(problem_, data,
                       {origin.channel + column, std::min(panel_width_, count - column),
                        column * c_step, c_step, panels + column / panel_width_ * panel_words_},
                       zero_point);
    };
    const auto strip_at = [&](std::size_t row) {
      return box.rows().subspan(row, std::min(kStripRows, box.count - row));
    };
    const auto write = [&](const SumWriter& writer, std::size_t row, Word* from,
                           std::int64_t pitch) {
      const std::span strip = strip_at(row);
      if (problem_.b_format.is_shifted())
        CorrectForB(data, writer.columns(), {&row_sums[row], strip.size()}, from, pitch);
      writer.Write(from, pitch, strip);
    };
    // The tile registers take all the panels at once. Vectors take one, which then stays in L1.
    if constexpr (kUsesTiles) {
      for (std::size_t row = 0; row < box.count; row += kStripRows) {
        MultiplyStrip(patch, strip_at(row), panels, count, sums);
        for (std::int64_t column = 0; column < count; column += panel_width_)
          write(writer_at(column), row, sums + column, RoundUp(count, panel_width_));
      }
    } else {
      for (std::int64_t column = 0; column < count; column += panel_width_) {
        const SumWriter writer = writer_at(column);
        for (std::size_t row = 0; row < box.count; row += kStripRows) {
          writer.Prefetch(strip_at(row));
          MultiplyStrip(patch, strip_at(row), row, writer.columns().sums, writer.columns().count,
                        sums);
          write(writer, row, sums, panel_width_);
        }
      }
    }
  }

 private:
  static std::shared_ptr<Int8Product> Make(const Contraction& problem, int tasks) {
    auto kernel = std::make_shared<Int8Product>(problem, tasks);
    if (!kernel->boxes_.Fits(kernel->tap_terms_)) return nullptr;
    kernel->LayOut();
    return kernel;
  }

  // False if so many rows would be split that nothing is gained.
  bool MakeRoomForSplits(Context& context, const void* b) {
    const auto scratch = AllocateLines(context, this->scratch_.bytes());
    std::vector<Word> panel(panel_words_);
    splits_ = {terms_ / kTermsPerWord, panel_width_};
    // A split row costs twice as much, and Pairs about 1.35 times.
    std::int64_t allowed = this->panels_ * splits_.rows * 3 / 10;
    for (std::int64_t index = 0; index < this->panels_ && allowed >= 0; ++index) {
      std::ranges::fill(panel, 0);
      packer_.Pack(b, index, panel.data(), static_cast<std::byte*>(scratch.get()));
      const std::int64_t count = splits_.Count(panel.data());
      splits_.capacity = std::max(splits_.capacity, count);
      allowed -= count;
    }
    panel_words_ = splits_.panel_words();
    for (const Segment& run : runs_) {
      for (std::int64_t i = 0; i < run.length; ++i) word_of_row_.push_back(run.a + i);
    }
    return allowed >= 0;
  }

  // A patch stays in the core's cache while panels stream past it. The tile registers are too quick
  // for that, so their block of b has to stay there too.
  BlockSize ChooseBlock() const {
    const std::int64_t room = CoreCacheBytes() / static_cast<std::int64_t>(sizeof(Term));
    return BlockFor(problem_.batch.size(), {problem_.rows.size(), problem_.columns.size},
                    {kMicrokernelRows, panel_width_},
                    {std::min(room / 5 / tap_terms_, RowBoxes::kMaxRows),
                     kUsesTiles ? std::min(room * 2 / 5 / terms_, kMaxColumns) : kMaxColumns},
                    tasks_);
  }

  void LayOut() {
    const std::int64_t tap_words = tap_terms_ / kTermsPerWord;
    std::int64_t panel_row = 1;
    taps_ = boxes_.TapPixels();
    for (const std::int64_t pixel : taps_) {
      if (runs_.empty() || runs_.back().a + runs_.back().length != pixel * tap_words)
        runs_.push_back({pixel * tap_words, panel_row, 0});
      runs_.back().length += tap_words;
      panel_row += tap_words;
    }
    const std::int64_t bytes = boxes_.patch_pixels() * tap_terms_;
    WorkspaceLayout layout;
    layout.Reserve(std::max(bytes + PatchFormat::kSlackBytes, packer_.scratch_bytes()));
    terms_offset_ = sizeof(Term) == 1 ? 0 : layout.Reserve(bytes * sizeof(Term));
    sums_offset_ = layout.Reserve(kStripRows * block_.columns * sizeof(Word));
    blocks_ = CeilDiv(problem_.columns.size, block_.columns);
    this->scratch_ = {tasks_, layout};
    this->items_ = problem_.batch.size() * blocks_ * boxes_.count();
    this->panels_ = problem_.batch.size() * packer_.matrix_panels();
    panel_words_ = packer_.panel_words();
  }

  Estimate EstimateTime() const {
    const double products = Times(problem_.batch.size() * problem_.rows.size(),
                                  CeilDiv(problem_.columns.size, kLanes), terms_ / kTermsPerWord);
    // Trained weights mostly allow the quicker instruction.
    return EstimateOf(
        products * kPairCycles * (isa::kHasSaturatingQuads ? 0.9 : 1) + this->PanelCycles(),
        this->items_, tasks_, Times(this->panels_, panel_words_, 2));
  }

  // Of each row's terms, less their zero point.
  void SumRows(const std::uint8_t* patch, std::span<const BoxRow> rows, int zero_point,
               Word* to) const {
    using A = std::conditional_t<Arithmetic::kTakesUnsignedA, std::uint8_t, std::int8_t>;
    for (const BoxRow& row : rows) {
      int sum = -zero_point * static_cast<int>(problem_.terms.size());
      for (const std::int64_t tap : taps_) {
        const A* terms = reinterpret_cast<const A*>(patch) + (row.pixel + tap) * tap_terms_;
        sum = std::accumulate(terms, terms + problem_.terms[0].size, sum);
      }
      *to++ = sum;
    }
  }

  void CorrectForB(const ContractionData& data, const SumWriter::Columns& columns,
                   std::span<const Word> row_sums, Word* sums, std::int64_t pitch) const {
    for (std::int64_t first = 0; first < columns.count; first += kLanes) {
      BitVec zero_points = {};
      for (int i = 0; i < std::min<std::int64_t>(kLanes, columns.count - first); ++i) {
        zero_points[i] = b_view_.shift + problem_.b_format.ZeroPoint(
                                             data.b_zero_point, columns.first_channel + first + i);
      }
      for (std::size_t row = 0; row < row_sums.size(); ++row) {
        Word* at = sums + row * pitch + first;
        StoreBits(at, LoadBits<BitVec>(at) - zero_points * row_sums[row]);
      }
    }
  }

  void MultiplyStrip(const Word* patch, std::span<const BoxRow> rows, const Word* panels,
                     std::int64_t columns, Word* sums) const requires kUsesTiles {
    std::array<Site, kStripRows> sites;
    for (std::int64_t i = 0; i < std::ssize(rows); ++i)
      sites[i] = {rows[i].pixel * (tap_terms_ / kTermsPerWord), i * RoundUp(columns, panel_width_)};
    const GemmArgs<float> product{reinterpret_cast<const float*>(patch),
                                  1,
                                  reinterpret_cast<const float*>(panels),
                                  panel_width_,
                                  panel_words_,
                                  reinterpret_cast<float*>(sums),
                                  columns,
                                  std::span(sites).first(rows.size()),
                                  runs_};
    Arithmetic::Microkernel::Multiply(product, TileSumWriter<BitVec>(product));
  }

  void MultiplyStrip(const Word* patch, std::span<const BoxRow> rows, std::size_t first_row,
                     const Word* panel, std::int64_t columns, Word* sums) const
      requires(!kUsesTiles) {
    Tile tile{patch, tap_terms_ / kTermsPerWord, rows.data(), runs_, panel, panel_width_, sums,
              panel};
    if constexpr (kSplitsRows) {
      tile.split_rows = splits_.RowsOf(panel);
      tile.word_of_row = word_of_row_.data();
    }
    // A box's first tiles fetch the next panel, which may have to come from memory.
    const std::int64_t fetched = terms_ / kTermsPerWord * (64 / sizeof(Word));
    std::int64_t next = static_cast<std::int64_t>(first_row) / kMicrokernelRows * fetched;
    for (std::int64_t left = std::ssize(rows); left > 0;
         left -= kMicrokernelRows, next += fetched) {
      tile.upcoming = next < panel_words_ ? panel + panel_words_ + next : panel;
      MultiplyTileOf<Arithmetic>(tile, left, columns);
      tile.rows += kMicrokernelRows;
      tile.sums += kMicrokernelRows * panel_width_;
    }
  }

  /// Before its groups were joined.
  Contraction given_;
  int tasks_;
  PanelPacker<Term> packer_;
  ByteView a_view_;
  ByteView b_view_;
  std::int64_t tap_terms_;
  std::int64_t terms_;
  std::int64_t panel_width_;
  BlockSize block_;
  RowBoxes boxes_;
  /// Of one matrix's columns.
  std::int64_t blocks_ = 0;
  std::vector<std::int64_t> taps_;
  /// Words that lie side by side in the patch, from a window's start.
  std::vector<Segment> runs_;
  SplitRows splits_ = {};
  std::vector<std::int64_t> word_of_row_;
  std::int64_t terms_offset_ = 0;
  std::int64_t sums_offset_ = 0;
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
  if (!Quads::IsAvailable())
    return Offer::Decline("it needs AVX-512 with VNNI, or Arm's dot product");
  return Int8Product<QuadsIfAny>::Prepare(problem, context.options().threads);
}

Offer OfferInt8Madd(const Contraction& problem, Context& context) {
  return Int8Product<Pairs>::Prepare(problem, context.options().threads);
}

}  // namespace phi::inline v1::cpu
