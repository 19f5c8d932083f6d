#include "phi/kernels/cpu/conv/tiled_conv.h"

#include <numeric>
#include <utility>

#include "phi/core/text.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/runtime/makespan.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

// Whether the tasks have enough boxes, or smaller ones would cost more than they gain.
bool HasEnoughItems(const TiledConv& a) {
  // Cores that share their units differ in speed by up to two times, and many items even that out.
  // That is worth only cuts that cost next to nothing.
  constexpr std::int64_t kItemsPerTask = 8;
  constexpr std::int64_t kCheaplyCutCells = 96;
  constexpr std::int64_t kMaxOverlap = 2;

  const std::int64_t items = a.items();
  const std::int64_t cells = Volume(a.tiling.extents());
  // A third of the tasks with nothing to do outweighs those.
  if (3 * items <= 2 * a.tasks && cells > kMinBoxCells / 2) return false;
  return a.tasks == 1 || items >= kItemsPerTask * a.tasks || cells < kCheaplyCutCells ||
         Volume(a.tiling.patch_sizes()) >
             kMaxOverlap * cells * Volume(a.tiling.CellSteps({1, 1, 1, 1}));
}

// In the order of the items, and in proportion to their times.
std::vector<double> ItemCosts(const TiledConv& a) {
  // A box's fixed costs, such as a pass over the filter, are worth so many cells.
  constexpr std::int64_t kFixedCells = 3;
  const std::int64_t channels = a.conv.groups * a.conv.result_channels;
  std::vector<double> costs;
  for (std::int64_t box = 0; box < a.tiling.boxes(); ++box) {
    BoxDims sizes = a.tiling.BoxAt(box).cells;
    for (int dim = 0; dim < kBoxDims; ++dim)
      sizes[dim] = RoundUp(sizes[dim], a.tiling[dim].extent_step);
    const std::int64_t cells = Volume(sizes) + kFixedCells;
    for (std::int64_t slab = 0; slab < channels; slab += a.slab_results) {
      const std::int64_t end = std::min(slab + a.slab_results, channels);
      for (std::int64_t block = slab; block < end; block += a.block_results)
        costs.push_back(Times(cells, CeilDiv(std::min(a.block_results, end - block), kLanes)));
    }
  }
  return costs;
}

// The boxes and blocks at the far edges are smaller, so an even count of a few is no even share.
// This cuts on for as long as a task would wait, and keeps the cut that finishes first.
void Balance(TiledConv& a, const std::function<bool()>& fits) {
  constexpr double kMostImbalance = 1.02;
  std::pair<double, BoxDims> best = {INFINITY, a.tiling.extents()};
  a.tiling.CutUntil([&] {
    if (!AreFew(a.items(), a.tasks)) return true;
    const std::vector<double> costs = ItemCosts(a);
    const double end = Makespan(costs, a.tasks);
    if (end < best.first && fits()) best = {end, a.tiling.extents()};
    return Volume(a.tiling.extents()) < kMinBoxCells ||
           end * a.tasks <= kMostImbalance * std::reduce(costs.begin(), costs.end());
  });
  a.tiling.SetExtents(best.second);
}

// Part of a line cannot be streamed at any speed.
bool HasWholeLines(const TiledConv& a) {
  const auto is_whole = [](std::int64_t floats) {
    return floats * std::int64_t{sizeof(float)} % kLineBytes == 0;
  };
  return std::ranges::all_of(a.tile_strides, is_whole) && is_whole(a.block_results) &&
         is_whole(a.slab_results);
}

Estimate EstimateFor(const TiledConv& a) {
  const Tiling& tiling = a.tiling;
  const DType dtype = a.problem.dtype;
  double cycles = a.BoxCycles() + 200;
  if (!a.reads_in_place)
    cycles += PatchCycles(tiling, dtype, a.conv.source, a.slab_sources, a.patch_pitch, a.pairing);
  if (!a.writes_in_place || !(a.fuses_epilogue || a.problem.epilogue.empty()))
    cycles += Times(a.blocks()) *
              MoveCycles({dtype, std::min(a.block_results, a.slab_results), a.conv.result.channel,
                          tiling.tile_sizes(), PixelDims(a.conv.result), a.tile_strides});
  // The boxes at the far edges are smaller.
  const double boxes = Times(Volume(tiling.cells())) / Times(Volume(tiling.extents()));
  cycles *= boxes * Times(a.slabs());
  if (AreFew(a.items(), a.tasks)) cycles *= Imbalance(ItemCosts(a), a.tasks);
  return EstimateOf(cycles, a.tasks, a.tasks, a.PackingCycles());
}

class TiledConvKernel final : public ConvKernel {
 public:
  explicit TiledConvKernel(std::shared_ptr<const TiledConv> algorithm)
      : algorithm_(std::move(algorithm)) {
    const TiledConv& a = *algorithm_;
    const std::int64_t real_bytes = SizeOf(ComputeDType(a.problem.dtype));
    const std::int64_t phases = Volume(a.tiling.phases());
    WorkspaceLayout layout;
    patch_ = layout.Reserve(
        a.reads_in_place ? 0 : Volume(a.tiling.patch_sizes()) * a.patch_pitch * real_bytes);
    tile_ = layout.Reserve(
        a.writes_in_place ? 0 : Volume(a.tiling.tile_sizes()) * a.tile_pitch * real_bytes);
    // After the tile, since a narrow one's last pixel is read as a whole vector.
    sites_ = layout.Reserve(
        !a.needs_sites ? 0 : Volume(a.tiling.extents()) * phases * std::int64_t{sizeof(Site)});
    phases_ = layout.Reserve(phases * std::int64_t{sizeof(std::span<Site>)});
    scratch_ = layout.Reserve(a.scratch_bytes);
    task_bytes_ = static_cast<std::int64_t>(layout.size());
  }

  std::int64_t task_bytes() const { return task_bytes_; }

  void Run(const ConvArgs& args) const override {
    const TiledConv& a = *algorithm_;
    std::byte* const shared = Advance(args.workspace, a.tasks * task_bytes_);
    std::byte* const after_tasks = shared + a.shared_bytes;
    const void* const filter = packed_filter_ ? packed_filter_.get() : after_tasks + queue_bytes();
    if (!packed_filter_) Pack(args.context, args.filter, after_tasks + queue_bytes());
    a.Prepare(args, filter, shared);
    const ItemQueues queues(after_tasks, a.tasks, a.items());
    ParallelRanges(args.context, a.tasks, a.tasks, [&](int task, Range) {
      RunItems({.args = args, .filter = filter, .shared = shared}, queues, task);
    });
  }

  std::size_t workspace_bytes() const override {
    return algorithm_->tasks * task_bytes_ + algorithm_->shared_bytes + queue_bytes() +
           (packed_filter_ ? 0 : algorithm_->filter_bytes);
  }
  std::string variant() const override { return kIsaName; }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    const auto packed = std::make_shared<TiledConvKernel>(*this);
    packed->packed_filter_ = packer.Pack(
        algorithm_->filter_bytes, [&](void* memory) { Pack(packer.context(), filter, memory); });
    return packed;
  }

  std::string PackedLayout() const override {
    const std::string own = algorithm_->PackedLayout();
    const ConvProblem& problem = algorithm_->problem;
    return own.empty()
               ? own
               : StrCat(problem.filter.meta(problem.dtype, problem.device), " pass ",
                        static_cast<int>(problem.pass), " groups ", problem.shape.groups, " ", own);
  }

  Unpacker FilterUnpacker() const override {
    const auto unpack = algorithm_->FilterUnpacker();
    if (!packed_filter_ || !unpack) return nullptr;
    return [unpack, owner = algorithm_, packed = packed_filter_](void* filter) {
      unpack(packed.get(), filter);
    };
  }

 private:
  std::int64_t queue_bytes() const { return algorithm_->tasks * ItemQueues::kBytesPerTask; }

  void Pack(Context& context, const void* filter, void* packed) const {
    constexpr std::int64_t kBytesPerTask = 32 << 10;
    const TiledConv& a = *algorithm_;
    const auto tasks = static_cast<int>(
        std::min({std::int64_t{a.tasks}, a.filter_parts, CeilDiv(a.filter_bytes, kBytesPerTask)}));
    ParallelRanges(context, tasks, a.filter_parts, [&](int, Range parts) {
      for (std::int64_t part = parts.begin; part < parts.end; ++part)
        a.PackFilter(part, filter, packed);
    });
  }

  void RunItems(TiledConv::Work work, const ItemQueues& queues, int task) const {
    const ConvArgs& args = work.args;
    const TiledConv& a = *algorithm_;
    const std::int64_t channels = a.conv.groups * a.conv.result_channels;
    std::byte* const memory = Advance(args.workspace, task * task_bytes_);
    work.scratch = memory + scratch_;
    work.streams = a.streams_result && a.writes_in_place && IsAligned(args.result, kLineBytes) &&
                   HasWholeLines(a);
    std::int64_t last_patch = -1;
    queues.Drain(task, [&](std::int64_t item) {
      const std::int64_t block = item % a.blocks();
      work.is_new_patch = std::exchange(last_patch, item / a.blocks()) != item / a.blocks();
      if (work.is_new_patch) {
        work.box_index = item / a.blocks() / a.slabs();
        const Box box = a.tiling.BoxAt(work.box_index);
        if (a.needs_sites && box.sizes != work.box.sizes) work.sites = ListSites(box, memory);
        work.box = box;
        work.slab = item / a.blocks() % a.slabs();
        work.patch = Patch(args, work, memory + patch_);
        work.upcoming = {};
        if (const std::int64_t next = item / a.blocks() + 1;
            a.slabs() == 1 && next < a.tiling.boxes())
          work.upcoming = Upcoming::InImage(
              a.problem.source(), a.problem.dtype, args.source(),
              a.tiling.PatchOffset(a.tiling.BoxAt(next), PixelDims(a.conv.source)),
              a.tiling.patch_sizes());
      }
      const std::int64_t slab_start = work.slab * a.slab_results;
      work.channels = {block * a.block_results, std::min({(block + 1) * a.block_results,
                                                          a.slab_results, channels - slab_start})};
      const std::int64_t channel = slab_start + work.channels.begin;
      void* result = Advance(args.result, OffsetOf(a.conv.result, work.box, channel));
      work.tile = a.writes_in_place ? result : memory + tile_;
      work.epilogue = EpilogueOf(args, work.box, channel);
      a.Compute(work);
      Epilogue rest = work.epilogue;
      if (a.fuses_epilogue)
        rest = IsQuick(rest.activation)
                   ? Epilogue()
                   : Epilogue{.activation = rest.activation, .slope = rest.slope};
      if (a.writes_in_place && rest.empty()) return;
      UnpackBlock({a.problem.dtype, work.channels.end - work.channels.begin, a.conv.result.channel,
                   work.box.sizes, PixelDims(a.conv.result), a.tile_strides,
                   a.problem.residual().strides.channel, PixelDims(a.problem.residual().strides),
                   a.streams_result},
                  work.tile, result, rest);
    });
    if (a.streams_result) FinishStreaming();
  }

  std::span<const std::span<Site>> ListSites(const Box& box, std::byte* memory) const {
    const TiledConv& a = *algorithm_;
    auto* sites = reinterpret_cast<Site*>(memory + sites_);
    auto* const first = reinterpret_cast<std::span<Site>*>(memory + phases_);
    auto* last = first;
    ForEachIndex(a.tiling.phases(), [&](const BoxDims& phase) {
      sites += std::construct_at(
                   last++, a.tiling.ListSites(box, phase, a.patch_strides, a.tile_strides, sites))
                   ->size();
    });
    return {first, last};
  }

  const void* Patch(const ConvArgs& args, const TiledConv::Work& work, void* patch) const {
    const TiledConv& a = *algorithm_;
    const std::int64_t size = SizeOf(a.problem.dtype);
    const std::int64_t channel = work.slab * a.slab_sources;
    const std::byte* source = Advance(args.source(), channel * a.conv.source.channel * size);
    if (a.reads_in_place)
      return source + a.tiling.PatchOffset(work.box, PixelDims(a.conv.source)) * size;
    LoadPatch(a.tiling, work.box, a.problem.dtype, a.conv.source, source,
              std::min(a.slab_sources, a.conv.groups * a.conv.source_channels - channel),
              a.patch_pitch, patch, a.pairing);
    return patch;
  }

  // In bytes.
  std::int64_t OffsetOf(const ConvDims& strides, const Box& box, std::int64_t channel) const {
    return (Dot(box.first, PixelDims(strides)) + channel * strides.channel) *
           SizeOf(algorithm_->problem.dtype);
  }

  Epilogue EpilogueOf(const ConvArgs& args, const Box& box, std::int64_t channel) const {
    const ConvProblem& problem = algorithm_->problem;
    Epilogue epilogue = problem.epilogue;
    if (epilogue.has_bias)
      epilogue.bias = Advance(args.bias, OffsetOf({.channel = epilogue.bias_stride}, box, channel));
    if (epilogue.has_residual)
      epilogue.residual =
          Advance(args.residual, OffsetOf(problem.residual().strides, box, channel));
    return epilogue;
  }

  std::shared_ptr<const TiledConv> algorithm_;
  std::shared_ptr<const void> packed_filter_;
  // Offsets in a task's memory.
  std::int64_t patch_;
  std::int64_t tile_;
  std::int64_t sites_;
  std::int64_t phases_;
  std::int64_t scratch_;
  std::int64_t task_bytes_;
};

}  // namespace

Upcoming Upcoming::InImage(const ConvTensor& image, DType dtype, const void* data,
                           std::int64_t offset, const BoxDims& sizes) {
  const BoxDims strides = PixelDims(image.strides);
  const std::int64_t span = Dot(sizes, strides) - Dot({1, 1, 1, 1}, strides) + image.sizes.channel;
  if (image.strides.channel != 1 || span <= 0 || span > 2 * Volume(sizes) * image.sizes.channel)
    return {};
  return {Advance(data, offset * SizeOf(dtype)), span * SizeOf(dtype)};
}

bool TiledConv::CanWriteInPlace(int lanes) const {
  // An epilogue would read back what was streamed.
  return !IsHalf(problem.dtype) &&
         (streams_result ? problem.epilogue.empty() : !problem.epilogue.has_residual) &&
         conv.result.channel == 1 && slab_results % lanes == 0 &&
         conv.groups * conv.result_channels % lanes == 0;
}

void TiledConv::FuseIfPossible(bool rounds) {
  const Epilogue& epilogue = problem.epilogue;
  // Another activation would meet rounded sums.
  const bool suits = problem.dtype == DType::kFloat32 ||
                     (rounds && IsHalf(problem.dtype) && IsQuick(epilogue.activation));
  fuses_epilogue = suits && conv.result.channel == 1 && problem.residual().strides == conv.result &&
                   (!epilogue.has_bias || epilogue.bias_stride == 1);
  writes_in_place = fuses_epilogue;
  // An activation would read back what was streamed.
  if (fuses_epilogue && !IsQuick(epilogue.activation)) streams_result = false;
}

bool TiledConv::CanReadInPlace() const { return IsSourceAsPatch() && !tiling.has_padding(); }

bool TiledConv::IsSourceAsPatch() const {
  const auto is_even = [](std::int64_t stride) { return stride % 2 == 0; };
  return conv.source.channel == 1 &&
         (pairing == Pairing::kNone ? !IsHalf(problem.dtype)
                                    : is_even(conv.source_channels) &&
                                          std::ranges::all_of(PixelDims(conv.source), is_even));
}

void TiledConv::Cut(const std::function<bool()>& fits) {
  if (reads_in_place) tiling.KeepDense();
  tiling.CutUntil([&] { return fits() && HasEnoughItems(*this); });
  Balance(*this, fits);
  tasks = static_cast<int>(std::min<std::int64_t>(tasks, items()));
  patch_strides =
      reads_in_place ? PixelDims(conv.source) : PackedStrides(tiling.patch_sizes(), patch_pitch);
  if (reads_in_place && pairing != Pairing::kNone) {
    for (std::int64_t& stride : patch_strides) stride /= 2;
  }
  tile_strides =
      writes_in_place ? PixelDims(conv.result) : PackedStrides(tiling.tile_sizes(), tile_pitch);
}

ConvProblem WithOneAxis(ConvProblem problem) {
  const std::array images = {&problem.input, &problem.output, &problem.residual_layout};
  problem.residual_layout = problem.residual();
  const auto is_even = [](const ConvTensor* image) {
    const auto& [sizes, strides] = std::tie(image->sizes.spatial, image->strides.spatial);
    return strides[1] == sizes[2] * strides[2] && strides[0] == sizes[1] * strides[1];
  };
  if (!problem.shape.is_pointwise() || !std::ranges::all_of(images, is_even)) return problem;
  const std::int64_t pixels = problem.shape.input_pixels();
  for (ConvTensor* image : images) image->sizes.spatial = {1, 1, pixels};
  problem.shape.axes = {};
  problem.shape.axes[2].input = problem.shape.axes[2].output = pixels;
  return problem;
}

const char* TiledConvObstacle(const ConvProblem& problem) {
  if (problem.pass == ConvPass::kFilterGrad) return "it does not compute filter gradients";
  if (PhasedConv(problem).phases() > Tiling::kMaxPhases) return "the strides make too many phases";
  return nullptr;
}

ConvOffer OfferTiledConv(std::shared_ptr<const TiledConv> algorithm) {
  const Estimate estimate = EstimateFor(*algorithm);
  auto kernel = std::make_shared<TiledConvKernel>(std::move(algorithm));
  if (kernel->task_bytes() > kMaxScratchBytes)
    return ConvOffer::Decline("one window is too large for a task's scratch");
  return ConvOffer::Accept(std::move(kernel), estimate);
}

}  // namespace phi::inline v1::cpu
