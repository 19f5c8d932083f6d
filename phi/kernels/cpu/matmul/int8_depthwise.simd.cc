// Depthwise int8 convolutions, with a lane for each channel, since a GEMM would have one column.
//
// The sums are in floats, which hold them exactly.
#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/matmul/int8_epilogue.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {
namespace {

/// So many products of 2^14 reach 2^24, past which floats skip whole numbers.
constexpr std::int64_t kMaxTaps = 1 << 10;
constexpr int kVectors = 4;
constexpr std::int64_t kChannels = kVectors * kLanes;
constexpr int kRows = kRegisters / 8;

class Int8Depthwise final : public Kernel {
 public:
  Int8Depthwise(const Contraction& problem, const RowBoxes& boxes, int tasks)
      : problem_(problem), boxes_(boxes), taps_(boxes.TapPixels()) {
    WorkspaceLayout layout;
    layout.Reserve(boxes.patch_pixels() * kChannels);
    weights_offset_ = layout.Reserve(std::ssize(taps_) * kChannels * sizeof(float));
    sums_offset_ = layout.Reserve(RowBoxes::kMaxRows * kChannels * sizeof(std::int32_t));
    scratch_ = {tasks, layout};
  }

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    const std::int64_t blocks = CeilDiv(problem_.batch.size(), kChannels);
    scratch_.ForEach(args.context, args.workspace, blocks * boxes_.count(),
                     [&](std::int64_t item, std::byte* scratch) {
                       ComputeBox(data, item % blocks * kChannels, item / blocks, scratch);
                     });
  }

  std::size_t workspace_bytes() const override { return scratch_.bytes(); }
  std::string variant() const override { return kIsaName; }

 private:
  void ComputeBox(const ContractionData& data, std::int64_t first, std::int64_t box,
                  std::byte* scratch) const {
    const Offsets& step = problem_.batch[0].step;
    const Offsets origin = Offsets{}.After(step, first);
    const std::int64_t count = std::min(kChannels, problem_.batch.size() - first);
    auto* weights = BufferAt<float>(scratch, weights_offset_);
    for (std::int64_t tap = 0; tap < std::ssize(taps_); ++tap) {
      const auto* from =
          static_cast<const std::int8_t*>(data.b) + problem_.terms.Locate(origin, tap, 1).b;
      for (std::int64_t i = 0; i < kChannels; ++i)
        weights[tap * kChannels + i] = i < count ? from[i * step.b] : 0;
    }
    auto* patch = BufferAt<std::int8_t>(scratch, 0);
    RowBoxes::Rows storage;
    const std::span rows = boxes_.Load(
        box, origin, {static_cast<const std::int8_t*>(data.a) + origin.a, count, step.a}, patch,
        kChannels, storage);
    auto* sums = BufferAt<std::int32_t>(scratch, sums_offset_);
    const std::int64_t vectors = CeilDiv(count, kLanes);
    for (std::int64_t row = 0; row < std::ssize(rows); row += kRows) {
      std::array<const std::int8_t*, kRows> windows;
      for (int i = 0; i < kRows; ++i)
        windows[i] = patch + rows[std::min(row + i, std::ssize(rows) - 1)].pixel * kChannels;
      if (vectors > kVectors / 2) {
        SumWindows<kVectors>(windows, weights, sums + row * kChannels);
      } else {
        SumWindows<kVectors / 2>(windows, weights, sums + row * kChannels);
      }
    }
    SumWriter(problem_, data, origin.channel, count, step.c).Write(sums, kChannels, rows);
  }

  template <int kUsed>
  void SumWindows(const std::array<const std::int8_t*, kRows>& windows, const float* weights,
                  std::int32_t* to) const {
    Vec sums[kRows][kUsed] = {};
    for (const std::int64_t tap : taps_) {
#pragma GCC unroll 4
      for (int i = 0; i < kUsed; ++i) {
        const Vec weight = Load(weights + i * kLanes);
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row)
          sums[row][i] =
              MultiplyAdd(Load(windows[row] + tap * kChannels + i * kLanes), weight, sums[row][i]);
      }
      weights += kChannels;
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kUsed; ++i) {
      const IntVec whole = __builtin_convertvector(sums[i / kUsed][i % kUsed], IntVec);
      std::memcpy(to + i / kUsed * kChannels + i % kUsed * kLanes, &whole, sizeof(whole));
    }
  }

  Contraction problem_;
  RowBoxes boxes_;
  std::vector<std::int64_t> taps_;
  TaskScratch scratch_;
  std::int64_t weights_offset_;
  std::int64_t sums_offset_;
};

}  // namespace

Offer OfferInt8Depthwise(const Contraction& problem, Context& context) {
  if (!problem.is_depthwise()) return Offer::Decline("it is not a depthwise convolution");
  if (problem.terms.size() > kMaxTaps)
    return Offer::Decline(StrCat("the filter has over ", kMaxTaps, " taps"));
  const RowBoxes boxes(problem, RowBoxes::kMaxRows);
  if (!boxes.Fits(kChannels)) return Offer::Decline("the windows span too much of the image");
  return Offer::Accept(std::make_shared<Int8Depthwise>(
      problem, boxes, TasksFor(problem, context.options().threads)));
}

}  // namespace phi::inline v1::cpu
