#include "phi/kernels/cpu/conv/tiled_filter_grad.h"

#include <cstring>

#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

// Below this, a split's fixed costs outweigh an even share.
constexpr std::int64_t kMinCells = 48;

std::int64_t FastestSplits(const TiledFilterGrad& a) {
  constexpr std::int64_t kMaxItemsPerTask = 4;
  // Writing a split's sum out and adding it to the others costs about as much as this many terms.
  constexpr double kSplitTerms = 100;
  // Among many cores one is slow, and its last item ends late by this part of an item.
  const double lag = 0.4 * (1 - 2.0 / a.tasks);
  const std::int64_t cells = Volume(a.tiling.cells());
  const auto cost = [&](std::int64_t splits) {
    const auto terms = static_cast<double>(CeilDiv(cells, splits) * a.terms_per_cell);
    const auto rounds = static_cast<double>(CeilDiv(splits * a.blocks, a.tasks));
    return (terms + (splits > 1 ? kSplitTerms : 0)) * (rounds + lag);
  };
  const std::int64_t split_bytes = a.blocks * a.sums_size * SizeOf(ComputeDType(a.problem.dtype));
  const std::int64_t most =
      std::min({CeilDiv(kMaxItemsPerTask * a.tasks, a.blocks), CeilDiv(cells, kMinCells),
                a.tasks * kMaxScratchBytes / 2 / split_bytes});
  std::int64_t best = 1;
  for (std::int64_t splits = 2; splits <= most; ++splits) {
    if (cost(splits) < cost(best)) best = splits;
  }
  return best;
}

// Of so many channels of the output's box, in a panel that is `packed_sizes` large.
BlockLayout PanelLayout(const TiledFilterGrad& a, std::int64_t channels, const BoxDims& sizes,
                        const BoxDims& packed_sizes) {
  const ConvDims& strides = a.problem.output.strides;
  BlockLayout panel{a.problem.dtype,    channels,
                    strides.channel,    sizes,
                    PixelDims(strides), PackedStrides(packed_sizes, a.panel_width)};
  panel.pairing = a.pairing;
  return panel;
}

// A few channels of a large channels-last image bring in a whole line for each pixel, which is gone
// by the time that the next block needs it.
double StrayLineCycles(const TiledFilterGrad& a, const ConvTensor& image, std::int64_t channels,
                       std::int64_t pixels) {
  constexpr double kLineCycles = 30;
  const std::int64_t size = SizeOf(a.problem.dtype);
  const bool strays = image.strides.channel == 1 && 2 * channels * size < kLineBytes &&
                      image.sizes.channel * size > kLineBytes &&
                      image.elements() * size > CoreCacheBytes() / 2;
  return strays ? Times(kLineCycles, pixels) : 0;
}

Estimate EstimateFor(const TiledFilterGrad& a) {
  const ConvProblem& problem = a.problem;
  const Tiling& tiling = a.tiling;
  const auto [inputs, outputs] = a.BlockAt(0);
  double cycles = a.BoxCycles() + 200;
  if (!a.reads_patch_in_place)
    cycles += PatchCycles(tiling, problem.dtype, problem.input.strides, inputs.end, a.patch_pitch,
                          a.pairing);
  if (!a.reads_tile_in_place)
    cycles += Times(a.panels) * MoveCycles(PanelLayout(a, std::min(a.panel_width, outputs.end),
                                                       tiling.tile_sizes(), tiling.tile_sizes()));
  cycles += StrayLineCycles(a, problem.input, inputs.end, Volume(tiling.patch_sizes())) +
            StrayLineCycles(a, problem.output, outputs.end, Volume(tiling.tile_sizes()));
  const double boxes = Times(Volume(tiling.cells())) / Times(Volume(tiling.extents()));
  // The sums are cleared, added up and stored. One task stores a block, while any spare ones wait.
  const double storing = a.StoreCycles() * std::max(a.tasks / Times(a.blocks), 1.0);
  const double sums = a.sums_in_place ? 0 : Times(a.sums_size, 2 * a.splits) / kLanes + storing;
  return EstimateOf(Times(a.blocks) * (cycles * boxes + sums + 300), a.splits * a.blocks, a.tasks);
}

template <class Real>
class TiledFilterGradKernel final : public ConvKernel {
 public:
  explicit TiledFilterGradKernel(std::shared_ptr<const TiledFilterGrad> algorithm)
      : algorithm_(std::move(algorithm)) {
    const TiledFilterGrad& a = *algorithm_;
    WorkspaceLayout layout;
    patch_ =
        layout.Reserve(a.reads_patch_in_place ? 0
                                              : Volume(Paired(a.tiling.patch_sizes(), a.pairing)) *
                                                    a.patch_pitch * kRealBytes);
    tile_ =
        layout.Reserve(a.reads_tile_in_place ? 0
                                             : Volume(Paired(a.tiling.tile_sizes(), a.pairing)) *
                                                   a.panels * a.panel_width * kRealBytes);
    sums_ = layout.Reserve(a.splits == 1 && !a.sums_in_place ? a.sums_size * kRealBytes : 0);
    scratch_ = layout.Reserve(a.scratch_bytes);
    tasks_ = {a.tasks, layout};
  }

  void Run(const ConvArgs& args) const override {
    const TiledFilterGrad& a = *algorithm_;
    auto* const parts = reinterpret_cast<Real*>(Advance(args.workspace, tasks_.bytes()));
    tasks_.ForEach(
        args.context, args.workspace, a.splits * a.blocks,
        [&](std::int64_t item, std::byte* memory) {
          SumSplit(args, item, memory,
                   a.splits == 1 ? static_cast<void*>(memory + sums_) : parts + item * a.sums_size);
        });
    if (a.splits == 1) return;
    const std::int64_t size = a.blocks * a.sums_size;
    ParallelRanges(args.context, a.tasks, size,
                   [&](int, Range range) { AddSplits(parts, size, range); });
    ParallelRanges(args.context, static_cast<int>(std::min<std::int64_t>(a.tasks, a.blocks)),
                   a.blocks, [&](int, Range blocks) {
                     for (std::int64_t block = blocks.begin; block < blocks.end; ++block)
                       a.StoreBlock(a.BlockAt(block), parts + block * a.sums_size, args);
                   });
  }

  std::size_t workspace_bytes() const override {
    const TiledFilterGrad& a = *algorithm_;
    return tasks_.bytes() + (a.splits == 1 ? 0 : a.splits * a.blocks * a.sums_size * kRealBytes);
  }
  std::string variant() const override { return kIsaName; }

 private:
  static constexpr std::int64_t kRealBytes = sizeof(Real);

  void AddSplits(Real* parts, std::int64_t size, Range range) const {
    std::int64_t split = 1;
    // Several streams at once keep more lines on their way from the other cores.
    for (; split + 4 <= algorithm_->splits; split += 4) {
      const Real* const from = parts + split * size;
      for (std::int64_t i = range.begin; i < range.end; ++i)
        parts[i] += (from[i] + from[size + i]) + (from[2 * size + i] + from[3 * size + i]);
    }
    for (; split < algorithm_->splits; ++split) {
      for (std::int64_t i = range.begin; i < range.end; ++i) parts[i] += parts[split * size + i];
    }
  }

  void SumSplit(const ConvArgs& args, std::int64_t item, std::byte* memory, void* sums) const {
    const TiledFilterGrad& a = *algorithm_;
    const DType dtype = a.problem.dtype;
    const ConvDims& input = a.problem.input.strides;

    TiledFilterGrad::Work work{{},   a.BlockAt(item % a.blocks), memory + patch_, memory + tile_,
                               sums, memory + scratch_};
    const Range inputs = work.block.inputs;
    const void* source = Advance(args.input, inputs.begin * input.channel * SizeOf(dtype));
    if (a.sums_in_place) {
      work.sums = a.ResultOf(work.block, args);
    } else {
      std::memset(sums, 0, a.sums_size * kRealBytes);
    }
    const Range boxes = Share(a.tiling.boxes(), a.splits, item / a.blocks);
    for (std::int64_t index = boxes.begin; index < boxes.end; ++index) {
      const Box& box = work.box = a.tiling.BoxAt(index);
      if (a.reads_patch_in_place) {
        work.patch = Advance(source, a.tiling.PatchOffset(box, a.patch_strides) * SizeOf(dtype));
      } else {
        LoadPatch(a.tiling, box, dtype, input, source, inputs.end - inputs.begin, a.patch_pitch,
                  memory + patch_, a.pairing);
      }
      work.tile = Tile(args, work, memory + tile_);
      work.upcoming = index + 1 < boxes.end && a.blocks == 1
                          ? UpcomingOf(args, a.tiling.BoxAt(index + 1))
                          : Upcoming{};
      work.adds = !a.sums_in_place || index > boxes.begin;
      a.Accumulate(work);
    }
    if (a.splits == 1 && !a.sums_in_place) a.StoreBlock(work.block, sums, args);
  }

  const void* Tile(const ConvArgs& args, const TiledFilterGrad::Work& work, std::byte* tile) const {
    const TiledFilterGrad& a = *algorithm_;
    const ConvDims& strides = a.problem.output.strides;
    const auto first_of = [&](std::int64_t channel) {
      return Advance(args.output,
                     (Dot(work.box.first, PixelDims(strides)) + channel * strides.channel) *
                         SizeOf(a.problem.dtype));
    };
    const auto [begin, end] = work.block.outputs;
    if (a.reads_tile_in_place) return first_of(begin);
    const BoxDims sizes = a.TileSizes(work.box);
    const std::int64_t panel_bytes = Volume(Paired(sizes, a.pairing)) * a.panel_width * kRealBytes;
    std::byte* panel = tile;
    for (std::int64_t channel = begin; channel < end;
         channel += a.panel_width, panel += panel_bytes) {
      if (sizes != work.box.sizes) std::memset(panel, 0, panel_bytes);
      PackBlock(PanelLayout(a, std::min(a.panel_width, end - channel), work.box.sizes, sizes),
                first_of(channel), panel, ChannelTail::kZeroFilled);
    }
    return tile;
  }

  Upcoming UpcomingOf(const ConvArgs& args, const Box& box) const {
    const ConvProblem& problem = algorithm_->problem;
    const Tiling& tiling = algorithm_->tiling;
    if (problem.output.elements() >= problem.input.elements())
      return Upcoming::InImage(problem.output, problem.dtype, args.output,
                               Dot(box.first, PixelDims(problem.output.strides)), box.sizes);
    return Upcoming::InImage(problem.input, problem.dtype, args.input,
                             tiling.PatchOffset(box, PixelDims(problem.input.strides)),
                             tiling.patch_sizes());
  }

  std::shared_ptr<const TiledFilterGrad> algorithm_;
  TaskScratch tasks_;
  // Offsets in a task's memory.
  std::int64_t patch_;
  std::int64_t tile_;
  std::int64_t sums_;
  std::int64_t scratch_;
};

}  // namespace

TiledFilterGrad::Block TiledFilterGrad::BlockAt(std::int64_t index) const {
  const auto take = [&](std::int64_t count, std::int64_t size) {
    const std::int64_t first = index % CeilDiv(count, size) * size;
    index /= CeilDiv(count, size);
    return Range{first, std::min(first + size, count)};
  };
  const std::int64_t group_inputs = problem.shape.group_in_channels();
  const std::int64_t group_outputs = problem.shape.group_out_channels();
  const Range outputs = take(group_outputs, panels * panel_width);
  const Range inputs = take(group_inputs, block_inputs);
  return {{index * group_inputs + inputs.begin, index * group_inputs + inputs.end},
          {index * group_outputs + outputs.begin, index * group_outputs + outputs.end}};
}

void* TiledFilterGrad::ResultOf(const Block& block, const ConvArgs& args) const {
  const ConvDims& strides = problem.filter.strides;
  const std::int64_t input = block.inputs.begin % problem.shape.group_in_channels();
  return Advance(args.result, (block.outputs.begin * strides.outer + input * strides.channel) *
                                  SizeOf(problem.dtype));
}

BoxDims TiledFilterGrad::TileSizes(const Box& box) const {
  BoxDims sizes = box.cells;
  for (int dim = 0; dim < kBoxDims; ++dim) sizes[dim] *= tiling[dim].period;
  return sizes;
}

void TiledFilterGrad::Cut(const std::function<bool()>& fits) {
  if (tasks > 1) splits = FastestSplits(*this);
  tasks = static_cast<int>(std::min<std::int64_t>(tasks, splits * blocks));
  if (reads_patch_in_place) tiling.KeepDense();
  tiling.CutUntil([&] {
    return fits() && (SharesEvenly(tiling.boxes(), static_cast<int>(splits)) ||
                      Volume(tiling.extents()) < kMinCells / 2);
  });
  patch_strides = reads_patch_in_place ? PixelDims(problem.input.strides)
                                       : PackedStrides(tiling.patch_sizes(), patch_pitch);
}

ConvOffer OfferFilterGrad(std::shared_ptr<const TiledFilterGrad> algorithm) {
  const auto most_bytes = static_cast<std::size_t>(algorithm->tasks * kMaxScratchBytes);
  const Estimate estimate = EstimateFor(*algorithm);
  ConvOffer offer =
      algorithm->problem.dtype == DType::kFloat64
          ? ConvOffer::Accept(std::make_shared<TiledFilterGradKernel<double>>(std::move(algorithm)))
          : ConvOffer::Accept(std::make_shared<TiledFilterGradKernel<float>>(std::move(algorithm)));
  offer.estimate = estimate;
  return offer.kernels.front()->workspace_bytes() <= most_bytes
             ? offer
             : ConvOffer::Decline("one window is too large for a task's scratch");
}

}  // namespace phi::inline v1::cpu
