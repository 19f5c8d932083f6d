// Depthwise int8 convolutions, with a lane for each channel, since a GEMM would have one column.
//
// A word holds one channel of a pixel and of the taps to its right, so one instruction does a whole
// row of a 3x3 filter.
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/matmul/int8_epilogue.h"
#include "phi/kernels/cpu/matmul/int8_kernel.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kVectors = SumWriter::kMaxVectors;
constexpr std::int64_t kChannels = kVectors * kLanes;
constexpr int kRows = kRegisters / 8;
constexpr std::int64_t kStripRows = 8 * kRows;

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
        view_(problem.a_format, Arithmetic::kTakesUnsignedA),
        pitch_(std::min(kChannels, RoundUp(problem.batch.size(), kLanes))) {
    const std::vector<std::int64_t> pixels = boxes.TapPixels();
    for (std::int64_t tap = 0; tap < std::ssize(pixels); ++tap) {
      if (tap % problem.terms[1].size % kTermsPerWord == 0) words_.push_back(pixels[tap] * pitch_);
    }
    WorkspaceLayout layout;
    layout.Reserve(boxes.patch_pixels() * pitch_ + PatchFormat::kSlackBytes);
    words_offset_ = layout.Reserve(boxes.patch_pixels() * pitch_ * sizeof(Word));
    sums_offset_ = layout.Reserve(kStripRows * kChannels * sizeof(Word));
    this->scratch_ = {tasks, layout};
    this->panels_ = CeilDiv(problem.batch.size(), kChannels);
    this->panel_words_ = (1 + std::ssize(words_)) * kChannels;
    this->items_ = this->panels_ * boxes.count();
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
      const std::int64_t channel = panel * kChannels + i;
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
    const std::int64_t panel = item % this->panels_;
    const std::int64_t count = ChannelsOf(panel);
    const Offsets& step = problem_.batch[0].step;
    const Offsets origin = Offsets{}.After(step, panel * kChannels);
    const RowBoxes::Box box = boxes_.At(item / this->panels_, origin);
    const int zero_point = problem_.a_format.ZeroPoint(data.a_zero_point) + view_.shift;
    LoadPatch(data.a, box.source,
              {count, step.a, pitch_, view_.flip(), static_cast<std::uint8_t>(zero_point)},
              BufferAt<std::uint8_t>(scratch, 0));
    const Word* weights = panels + panel * this->panel_words_;
    const SumWriter writer(problem_, data, {origin.channel, count, 0, step.c, weights}, zero_point);
    Unroll<kVectors>([&](auto i) {
      if (CeilDiv(count, kLanes) == i + 1) Convolve<i + 1>(box, weights, writer, scratch);
    });
  }

 private:
  std::int64_t ChannelsOf(std::int64_t panel) const {
    return std::min(kChannels, problem_.batch.size() - panel * kChannels);
  }

  template <int kUsed>
  [[gnu::noinline]] void Convolve(const RowBoxes::Box& box, const Word* weights,
                                  const SumWriter& writer, std::byte* scratch) const {
    Word* patch = BufferAt<Word>(scratch, words_offset_);
    Word* sums = BufferAt<Word>(scratch, sums_offset_);
    GatherTaps<kUsed>(box.source, BufferAt<std::uint8_t>(scratch, 0), patch);
    for (std::span rows = box.rows(); !rows.empty();) {
      const std::span strip = rows.first(std::min<std::size_t>(kStripRows, rows.size()));
      writer.Prefetch(strip);
      for (std::size_t row = 0; row < strip.size(); row += kRows) {
        std::array<const Word*, kRows> windows;
        for (int i = 0; i < kRows; ++i)
          windows[i] = patch + strip[std::min(row + i, strip.size() - 1)].pixel * pitch_;
        SumWindows<kUsed>(windows, weights, sums + row * kChannels);
      }
      writer.Write(sums, kChannels, strip);
      rows = rows.subspan(strip.size());
    }
  }

  // From right to left, each word is the one before with one more term shifted in.
  template <int kUsed>
  void GatherTaps(const PatchSource& source, const std::uint8_t* bytes, Word* patch) const {
    const std::int64_t pitch = pitch_;
    const std::int64_t dilation = source.across.patch_dilation;
    const std::int64_t span = source.across.span();
    for (std::int64_t y = 0; y < source.down.span(); ++y) {
      const std::int64_t line = y * source.width * pitch;
      for (std::int64_t phase = 1; phase <= std::min(dilation, span); ++phase) {
        BitVec words[kUsed] = {};
        for (std::int64_t x = span - phase; x >= 0; x -= dilation) {
          Unroll<kUsed>([&](int i) __attribute__((always_inline)) {
            const std::int64_t at = line + x * pitch + i * kLanes;
            words[i] = words[i] << kTermBits | std::bit_cast<BitVec>(isa::WidenBytes(bytes + at));
            StoreBits(patch + at, words[i]);
          });
        }
      }
    }
  }

  template <int kUsed>
  PHI_INLINE void SumWindows(const std::array<const Word*, kRows>& windows, const Word* weights,
                             Word* to) const {
    BitVec sums[kRows * kUsed];
    Unroll<kRows * kUsed>([&](int i) { sums[i] = BitVec{}; });
    for (const std::int64_t word : words_) {
      weights += kChannels;
      Unroll<kRows * kUsed>([&](int i) __attribute__((always_inline)) {
        const int lane = i / kRows * kLanes;
        Arithmetic::MultiplyAdd(LoadBits<BitVec>(windows[i % kRows] + word + lane),
                                LoadBits<BitVec>(weights + lane), sums[i]);
      });
    }
    Unroll<kRows * kUsed>(
        [&](int i) { StoreBits(to + i % kRows * kChannels + i / kRows * kLanes, sums[i]); });
  }

  RowBoxes boxes_;
  ByteView view_;
  /// Between pixels of the patches.
  std::int64_t pitch_;
  /// Those that a window reads, from its start.
  std::vector<std::int64_t> words_;
  std::int64_t words_offset_;
  std::int64_t sums_offset_;
};

}  // namespace

Offer OfferInt8Depthwise(const Contraction& problem, Context& context) {
  if (!problem.is_depthwise()) return Offer::Decline("it is not a depthwise convolution");
  const RowBoxes boxes(problem, RowBoxes::kMaxRows);
  if (!boxes.Fits(kChannels * sizeof(Word)))
    return Offer::Decline("the windows span too much of the image");
  const int tasks = TasksFor(problem, context.options().threads);
  // A weight less its zero point needs nine bits.
  if (Quads::IsAvailable() && !problem.b_format.is_shifted())
    return Offer::Accept(std::make_shared<Int8Depthwise<QuadsIfAny>>(problem, boxes, tasks));
  return Offer::Accept(std::make_shared<Int8Depthwise<Pairs>>(problem, boxes, tasks));
}

}  // namespace phi::inline v1::cpu
