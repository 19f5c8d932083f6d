// Depthwise int8 convolutions, with a lane for each channel, since a GEMM would have one column.
//
// A word holds one channel of a pixel and of the taps to its right, so one instruction does a whole
// row of a 3x3 filter. Such a filter's words stay in registers, and a larger one's go to a patch.
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/matmul/int8_epilogue.h"
#include "phi/kernels/cpu/matmul/int8_kernel.h"
#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kVectors = SumWriter::kMaxVectors;
constexpr std::int64_t kChannels = kVectors * kLanes;
constexpr std::int64_t kStripRows = 48;

/// The pixels that a box reads, with their channels side by side.
struct Pixels {
  /// Of the patch's first pixel, which may be padding.
  const std::uint8_t* origin;
  std::int64_t across_step;
  std::int64_t down_step;
  /// Elsewhere is padding.
  Range across;
  Range down;
  std::uint8_t flip;
};

// A band's lines, and the lines of a filter that slides along it.
constexpr int kBandLines = 4;
constexpr int kSlidingLines = 3;

template <class Arithmetic>
bool Slides(const Contraction& problem) {
  const ContractionDim& across = problem.terms[1];
  const ContractionDim& down = problem.terms[2];
  return sizeof(typename Arithmetic::Term) == 1 && across.size <= std::int64_t{sizeof(Word)} &&
         down.size == kSlidingLines && across.step.position[0] == 1 && down.step.position[1] == 1 &&
         problem.rows[1].step.position[1] <= 2;
}

template <class Arithmetic>
class Int8Depthwise final : public Int8Kernel<Int8Depthwise<Arithmetic>> {
  using Base = Int8Kernel<Int8Depthwise>;
  using Base::problem_;
  using Term = typename Arithmetic::Term;
  static constexpr int kTermBits = 8 * sizeof(Term);
  static constexpr std::int64_t kTermsPerWord = sizeof(Word) / sizeof(Term);

 public:
  Int8Depthwise(const Contraction& problem, const RowBoxes& boxes, int tasks)
      : Base(problem),
        boxes_(boxes),
        slides_(Slides<Arithmetic>(problem)),
        view_(problem.a_format, Arithmetic::kTakesUnsignedA),
        channels_(EvenPart(CeilDiv(problem.batch.size(), kLanes), kVectors) * kLanes) {
    const std::vector<std::int64_t> pixels = boxes.TapPixels();
    for (std::int64_t tap = 0; tap < std::ssize(pixels); ++tap) {
      if (tap % problem.terms[1].size % kTermsPerWord == 0)
        words_.push_back(pixels[tap] * channels_);
    }
    WorkspaceLayout layout;
    layout.Reserve(boxes.patch_pixels() * channels_ + PatchFormat::kSlackBytes);
    words_offset_ = layout.Reserve(slides_ ? 0 : boxes.patch_pixels() * channels_ * sizeof(Word));
    sums_offset_ = layout.Reserve((slides_ ? kBandLines * boxes.most_across() : kStripRows) *
                                  channels_ * sizeof(Word));
    this->scratch_ = {tasks, layout};
    this->panels_ = CeilDiv(problem.batch.size(), channels_);
    this->panel_words_ = (1 + std::ssize(words_)) * kChannels;
    slabs_ = std::min(this->panels_, CeilDiv(tasks == 1 ? 1 : 8 * tasks, boxes.count()));
    this->items_ = slabs_ * boxes.count();
  }

  // The panels depend on b's zero points too.
  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* b) const override {
    return problem_.b_format.has_zero_point ? nullptr : Base::Packed(packer, input, b);
  }

  void PackPanel(const ContractionData& data, std::int64_t panel, Word* to,
                 std::byte* /*scratch*/) const {
    std::fill_n(to, this->panel_words_, 0);
    const ContractionDim& across = problem_.terms[1];
    const ContractionDim& down = problem_.terms[2];
    const ByteFormat& format = problem_.b_format;
    for (std::int64_t i = 0; i < ChannelsOf(panel); ++i) {
      const std::int64_t channel = panel * channels_ + i;
      const int zero_point = format.ZeroPoint(data.b_zero_point, channel);
      Word* word = to + i;
      for (std::int64_t y = 0; y < down.size; ++y) {
        const std::int64_t line = channel * problem_.batch[0].step.b + y * down.step.b;
        for (std::int64_t x = 0; x < across.size; ++x) {
          const int weight = format.Read(data.b, line + x * across.step.b) - zero_point;
          if (x % kTermsPerWord == 0) word += kChannels;
          *word |= Word{static_cast<std::make_unsigned_t<Term>>(weight)}
                   << x % kTermsPerWord * kTermBits;
          to[i] += weight;
        }
      }
    }
  }

  void ComputeItem(const ContractionData& data, const Word* panels, std::int64_t item,
                   std::byte* scratch) const {
    const Offsets& step = problem_.batch[0].step;
    const RowBoxes::Box box = boxes_.At(item / slabs_, {});
    const int zero_point = problem_.a_format.ZeroPoint(data.a_zero_point) + view_.shift;
    const Range slab = Share(this->panels_, slabs_, item % slabs_);
    for (std::int64_t panel = slab.begin; panel < slab.end; ++panel) {
      const std::int64_t count = ChannelsOf(panel);
      const Offsets origin = Offsets{}.After(step, panel * channels_);
      const Pixels pixels =
          PixelsOf(static_cast<const std::uint8_t*>(data.a) + origin.a, box.source,
                   {count, step.a, channels_, view_.flip(), static_cast<std::uint8_t>(zero_point)},
                   BufferAt<std::uint8_t>(scratch, 0));
      const Word* weights = panels + panel * this->panel_words_;
      const SumWriter writer(problem_, data, {origin.channel, count, origin.c, step.c, weights},
                             zero_point);
      Word* const sums = BufferAt<Word>(scratch, sums_offset_);
      if (sizeof(typename Arithmetic::Term) == 1 && slides_) {
        const auto slide = problem_.rows[1].step.position[1] == 1 ? &Int8Depthwise::Slide<1>
                                                                  : &Int8Depthwise::Slide<2>;
        (this->*slide)(box, pixels, zero_point, weights, writer, sums);
        continue;
      }
      Word* const patch = BufferAt<Word>(scratch, words_offset_);
      Unroll<kVectors>([&](auto i) {
        if (CeilDiv(count, kLanes) != i + 1) return;
        const auto gather = SkipsOddPixels() ? &Int8Depthwise::GatherTaps<i + 1, 2>
                                             : &Int8Depthwise::GatherTaps<i + 1, 1>;
        (this->*gather)(box.source, pixels, zero_point, patch);
        Convolve<i + 1>(box.rows(), patch, weights, writer, sums);
      });
    }
  }

 private:
  std::int64_t ChannelsOf(std::int64_t panel) const {
    return std::min(channels_, problem_.batch.size() - panel * channels_);
  }

  // No word starts at one then.
  bool SkipsOddPixels() const {
    return problem_.rows[0].step.position[0] % 2 == 0 && problem_.terms[1].step.position[0] == 1;
  }

  // Whole vectors of neighbouring channels are read where they lie, and others from a copy.
  static Pixels PixelsOf(const std::uint8_t* a, const PatchSource& source,
                         const PatchFormat& format, std::uint8_t* copy) {
    const auto& [offset, across, down, width] = source;
    if (format.channel_stride != 1 || format.channels % kLanes != 0 ||
        across.pieces * down.pieces > 1) {
      LoadPatch(a, source, format, copy);
      return {copy, format.pitch, width * format.pitch, {0, across.span()}, {0, down.span()}, 0};
    }
    return {a + offset + across.start * across.source.stride + down.start * down.source.stride,
            across.source.stride,
            down.source.stride,
            across.InsideOf(0),
            down.InsideOf(0),
            format.flip};
  }

  // A band at a time, each vector of channels goes from right to left.
  template <int kStride>
  [[gnu::noinline]] void Slide(const RowBoxes::Box& box, const Pixels& pixels, int zero_point,
                               const Word* weights, const SumWriter& writer, Word* sums) const {
    constexpr int kLines = (kBandLines - 1) * kStride + kSlidingLines;
    const std::int64_t pitch = RoundUp(writer.columns().count, kLanes);
    std::array<std::uint8_t, kLanes> padding;
    padding.fill(static_cast<std::uint8_t>(zero_point ^ pixels.flip));
    std::int64_t y = 0;
    for (std::span rows = box.rows(); !rows.empty(); y += kBandLines * kStride) {
      const Range lines =
          Inside(y - pixels.down.begin, 1, kLines, pixels.down.end - pixels.down.begin);
      for (std::int64_t channel = 0; channel < pitch; channel += kLanes)
        SlideVector<kStride, kLines>(box, pixels, y * pixels.down_step + channel,
                                     (1U << lines.end) - (1U << lines.begin), padding.data(),
                                     weights + channel, sums + channel, pitch);
      const std::span band = rows.first(std::min(kBandLines * box.across, std::ssize(rows)));
      writer.Write(sums, pitch, band);
      rows = rows.subspan(band.size());
    }
  }

  // Bit i of `lines` is set if the band's line i is not padding.
  template <int kStride, int kLines>
  PHI_INLINE void SlideVector(const RowBoxes::Box& box, const Pixels pixels, std::int64_t start,
                              std::uint32_t lines, const std::uint8_t* padding, const Word* weights,
                              Word* sums, std::int64_t pitch) const {
    const std::int64_t stride = problem_.rows[0].step.position[0];
    const std::int64_t line_pitch = box.across * pitch;
    const BitVec flip = BitVec{} + Word{pixels.flip};
    BitVec factors[kSlidingLines];
    Unroll<kSlidingLines>(
        [&](int i) { factors[i] = LoadBits<BitVec>(weights + (i + 1) * kChannels); });
    BitVec words[kLines] = {};
    std::int64_t window = (box.across - 1) * stride;
    sums += line_pitch;
    for (std::int64_t x = box.source.across.span() - 1; x >= 0; --x) {
      const auto shift_in = [&](auto inside) __attribute__((always_inline)) {
        const std::uint8_t* bytes = pixels.origin + start + x * pixels.across_step;
        Unroll<kLines>([&](int i) __attribute__((always_inline)) {
          KeepStepping(bytes);
          const IntVec terms = isa::WidenBytes((inside >> i & 1) != 0 ? bytes : padding);
          words[i] = (std::bit_cast<BitVec>(terms) ^ flip) | words[i] << kTermBits;
          bytes += pixels.down_step;
        });
      };
      constexpr std::integral_constant<std::uint32_t, (1U << kLines) - 1> kAll;
      const std::uint32_t inside = x >= pixels.across.begin && x < pixels.across.end ? lines : 0;
      inside == kAll ? shift_in(kAll) : shift_in(inside);
      if (x != window) continue;
      window -= stride;
      sums -= pitch;
      Unroll<kBandLines>([&](int line) __attribute__((always_inline)) {
        BitVec sum = {};
        Unroll<kSlidingLines>([&](int i) __attribute__((always_inline)) {
          Arithmetic::MultiplyAdd(words[line * kStride + i], factors[i], sum);
        });
        StoreBits(sums + line * line_pitch, sum);
      });
    }
  }

  // From right to left, each word is the one before with one more term shifted in. Every kStep-th
  // is stored.
  template <int kUsed, int kStep>
  [[gnu::noinline]] void GatherTaps(const PatchSource& source, const Pixels pixels, int zero_point,
                                    Word* patch) const {
    constexpr Word kEachTerm = kTermsPerWord == 4 ? 0x01010101 : 0x00010001;
    const BitVec flips = BitVec{} + pixels.flip * kEachTerm;
    std::array<std::uint8_t, kChannels> padding;
    padding.fill(static_cast<std::uint8_t>(zero_point ^ pixels.flip));
    const std::int64_t pitch = channels_;
    const std::int64_t dilation = source.across.patch_dilation;
    const std::int64_t span = source.across.span();
    const std::int64_t lines = source.down.span();
    for (std::int64_t y = 0; y < lines; ++y, patch += source.width * pitch) {
      const Range inside = y >= pixels.down.begin && y < pixels.down.end ? pixels.across : Range{};
      const std::uint8_t* const line = pixels.origin + y * pixels.down_step;
      for (std::int64_t phase = 1; phase <= std::min(dilation, span); ++phase) {
        BitVec words[kUsed] = {};
        std::int64_t x = span - phase;
        const auto shift_in = [&](std::int64_t end, auto is_inside) __attribute__((always_inline)) {
          for (; x >= end; x -= dilation) {
            const std::uint8_t* bytes = is_inside ? line + x * pixels.across_step : padding.data();
#pragma GCC unroll 4
            for (int i = 0; i < kUsed; ++i) {
              words[i] = words[i] << kTermBits |
                         std::bit_cast<BitVec>(isa::WidenBytes(bytes + i * kLanes));
              if (x % kStep == 0) StoreBits(patch + x * pitch + i * kLanes, words[i] ^ flips);
            }
          }
        };
        shift_in(inside.end, std::false_type());
        shift_in(inside.begin, std::true_type());
        shift_in(0, std::false_type());
      }
    }
  }

  template <int kUsed>
  [[gnu::noinline]] void Convolve(std::span<const BoxRow> rows, const Word* patch,
                                  const Word* weights, const SumWriter& writer, Word* sums) const {
    constexpr int kRows = std::min(kRegisters * 3 / 4 / kUsed, 8);
    const std::span<const std::int64_t> words = words_;
    const std::int64_t pitch = channels_;
    while (!rows.empty()) {
      const std::span strip = rows.first(std::min<std::size_t>(kStripRows, rows.size()));
      for (std::size_t row = 0; row < strip.size(); row += kRows) {
        const Word* windows[kRows];
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i)
          windows[i] = patch + strip[std::min(row + i, strip.size() - 1)].pixel * pitch;
        SumWindows<kUsed>(windows, words, weights, sums + row * kUsed * kLanes);
      }
      writer.Write(sums, kUsed * kLanes, strip);
      rows = rows.subspan(strip.size());
    }
  }

  template <int kUsed, int kRows>
  PHI_INLINE static void SumWindows(const Word* const (&windows)[kRows],
                                    std::span<const std::int64_t> words, const Word* weights,
                                    Word* to) {
    BitVec sums[kRows][kUsed] = {};
    for (const std::int64_t word : words) {
      weights += kChannels;
#pragma GCC unroll 4
      for (int i = 0; i < kUsed; ++i) {
        const auto factors = LoadBits<BitVec>(weights + i * kLanes);
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row)
          Arithmetic::MultiplyAdd(LoadBits<BitVec>(windows[row] + word + i * kLanes), factors,
                                  sums[row][i]);
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kUsed; ++i) StoreBits(to + i * kLanes, sums[i / kUsed][i % kUsed]);
  }

  RowBoxes boxes_;
  bool slides_;
  ByteView view_;
  /// Of a panel, and of a pixel in the patches.
  std::int64_t channels_;
  /// An item takes one of so many shares of the panels.
  std::int64_t slabs_;
  /// Those that a window reads, from its start.
  std::vector<std::int64_t> words_;
  std::int64_t words_offset_;
  std::int64_t sums_offset_;
};

}  // namespace

Offer OfferInt8Depthwise(const Contraction& problem, Context& context) {
  if (!problem.is_depthwise()) return Offer::Decline("it is not a depthwise convolution");
  // A weight less its zero point needs nine bits.
  const bool takes_quads = Quads::IsAvailable() && !problem.b_format.is_shifted();
  // A square box gathers the fewest pixels twice.
  const RowBoxes boxes = takes_quads && Slides<QuadsIfAny>(problem)
                             ? RowBoxes(problem, RowBoxes::kMaxRows, 2 * kBandLines, kBandLines)
                             : RowBoxes(problem, RowBoxes::kMaxRows, /*lines=*/15);
  if (!boxes.Fits(kChannels * sizeof(Word)))
    return Offer::Decline("the windows span too much of the image");
  const int tasks = TasksFor(problem, context.options().threads);
  if (takes_quads)
    return Offer::Accept(std::make_shared<Int8Depthwise<QuadsIfAny>>(problem, boxes, tasks));
  return Offer::Accept(std::make_shared<Int8Depthwise<Pairs>>(problem, boxes, tasks));
}

}  // namespace phi::inline v1::cpu
