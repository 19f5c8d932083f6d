// Direct convolution, as an implicit GEMM of a patch's windows by packed panels of the filter.
//
// It serves any forward pass or input gradient. The microkernel reads each window where it lies in
// the patch, so there is no im2col copy, and taps that meet only padding are left out.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/direct/tap_regions.h"
#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/gemm/chunks.h"
#include "phi/kernels/cpu/gemm/pairs.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

constexpr std::int64_t kMinSlabChannels = 32;
// Each box fetches a filter that overflows the cache, so it may overflow too until it has so many.
constexpr std::int64_t kMinCells = 256;

// In place, as Terms::kInterleaved takes a panel of one or two vectors.
[[maybe_unused]] void InterleaveRows(float* panel, std::int64_t rows, std::int64_t width) {
  for (; rows > 0; rows -= 2, panel += 2 * width) {
    const std::array first = {Load(panel), Load(panel + width)};
    const std::array last = {Load(panel + width - kLanes), Load(panel + 2 * width - kLanes)};
    if (width > kLanes) Store(panel + 2 * kLanes, Interleave<0>(last));
    Store(panel, Interleave<0>(first));
    Store(panel + kLanes, Interleave<1>(first));
  }
}

template <class Real, Terms kKind = Terms::kReals>
class Direct final : public TiledConv {
 public:
  Direct(const ConvProblem& given, int threads)
      : TiledConv(WithOneAxis(given), threads),
        tap_terms_(CeilDiv(conv.source_channels, kPairs ? 2 : 1)),
        width_(PanelWidth<Real>(conv.result_channels)),
        panels_(CeilDiv(conv.result_channels, width_)),
        panel_size_(given.shape.taps() * tap_terms_ * width_),
        regions_(TapRegionsOf(tiling, given.shape.taps(), CostOfRegion())) {
    if (kPairs) pairing = Pairing::kChannels;
    patch_pitch = tap_terms_;
    // The cache holds the filter's current part, its next part, a patch and a tile.
    const std::int64_t room = CoreCacheBytes() / std::int64_t{sizeof(Real)};
    const bool is_on_tiles = kPairs && MayUseAmx();
    const std::int64_t filter_room = room / 6;
    // Tiles gain more from whole sums, which they round on their way out.
    const std::int64_t chunk_room = is_on_tiles ? room / 3 : filter_room;
    const std::int64_t phase_size = CeilDiv(panel_size_, conv.phases());
    // A small image has too few boxes for every task, so they share its channels too.
    const std::int64_t least_blocks = CeilDiv(
        tasks, conv.groups * std::max<std::int64_t>(Volume(tiling.cells()) / kMinBoxCells, 1));
    block_results = tile_pitch =
        width_ * EvenPart(panels_, std::clamp<std::int64_t>(filter_room / phase_size, 1,
                                                            CeilDiv(panels_, least_blocks)));
    // A patch of several small groups has whole cache lines of each pixel.
    if (panels_ * panel_size_ <= filter_room / 4 && conv.groups > 1) {
      slab_groups_ =
          EvenPart(conv.groups,
                   CeilDiv(kMinSlabChannels, std::min(conv.source_channels, conv.result_channels)));
      slab_sources *= slab_groups_;
      patch_pitch *= slab_groups_;
      block_results = slab_results *= slab_groups_;
      tile_pitch = RoundUp(
          slab_results - conv.result_channels + RoundUp(conv.result_channels, kLanesOf<Real>),
          kLanesOf<Real>);
    }
    reads_in_place = CanReadInPlace() ||
                     (regions_.are_inside && IsSourceAsPatch() && SuitsDensePatch(given.shape));
    if (kPairs) {
      if (given.shape.taps() * tap_terms_ <= chunk_room / width_) FuseIfPossible(/*rounds=*/true);
    } else if (conv.result_channels % kLanesOf<Real> == 0 ||
               (slab_groups_ == 1 && !streams_result)) {
      // Part of a vector cannot be streamed, and small groups would store little else.
      FuseIfPossible(/*rounds=*/false);
      writes_in_place |= CanWriteInPlace(kLanesOf<Real>);
    }
    filter_parts = conv.groups * panels_;
    filter_bytes = CheckedMultiply(filter_parts * panel_size_, sizeof(Real));
    // A filter that stays in the cache needs no large box to pay for fetching it.
    // Tiles outrun the memory, so they take smaller boxes, whose patch is still near when read.
    const std::int64_t box_room =
        (panels_ * panel_size_ <= filter_room ? room / 5 : room / 2) / (is_on_tiles ? 3 : 1);
    Cut([&] {
      const std::int64_t size = CachedPixels(tiling, given.shape, reads_in_place) * patch_pitch +
                                Volume(tiling.tile_sizes()) * tile_pitch;
      const bool is_least = Volume(tiling.extents()) <= kMinCells && panels_ * panel_size_ > room;
      return size <= (is_least ? 4 * room : box_room);
    });
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      // Tiles take whole vectors of terms best.
      chunks_.push_back(ChunksOf(SumOf(phase), chunk_room / width_,
                                 kPairs         ? kLanes
                                 : kInterleaved ? 2
                                                : 1));
    });
    if (regions_.list.empty()) return;
    needs_sites = false;
    scratch_bytes = Volume(tiling.extents()) * std::int64_t{sizeof(Site)} +
                    (given.shape.taps() + 1) * std::int64_t{sizeof(Segment)};
  }

  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    Real* const panel = static_cast<Real*>(packed) + part * panel_size_;
    PackBlock(PanelLayout(part), Advance(filter, PanelStart(part) * SizeOf(problem.dtype)), panel,
              ChannelTail::kZeroFilled);
    if constexpr (kInterleaved) InterleaveRows(panel, panel_size_ / width_, width_);
  }

  std::function<void(const void*, void*)> FilterUnpacker() const override {
    if (IsHalf(problem.dtype) || kInterleaved) return nullptr;
    return std::bind_front(&Direct::UnpackFilter, this);
  }

  std::string PackedLayout() const override { return kInterleaved ? "interleaved" : "panels"; }

  double PackingCycles() const override {
    return Times(filter_parts) * MoveCycles(PanelLayout(0)) + FarCycles(filter_bytes);
  }

  double BoxCycles() const override {
    double segments = 0;
    for (const std::vector<Chunk>& chunks : chunks_) segments += Times(SegmentsIn(chunks));
    const double phases = Times(chunks_.size());
    const double terms = Times(problem.shape.taps(), tap_terms_) * regions_.share;
    return Times(slab_groups_, phases) * CyclesAs<kKind, Real>(Volume(tiling.extents()),
                                                               conv.result_channels, terms / phases,
                                                               segments / phases);
  }

  // A group's last vector may run into the next group's results, which are written after it.
  void Compute(const Work& work) const override {
    for (std::int64_t group = 0; group * conv.result_channels < work.channels.end; ++group)
      ComputeGroup(work, group);
  }

 private:
  static constexpr bool kPairs = kKind == Terms::kBFloat16Pairs;
  static constexpr bool kInterleaved = kKind == Terms::kInterleaved;

  RegionCost CostOfRegion() const {
    constexpr double kCallCycles = 600;
    const std::int64_t vectors = width_ / kLanesOf<Real>;
    return {kPairs && MayUseAmx() ? 32 : std::max<std::int64_t>(8 / vectors, 4),
            kCallCycles / Times(tap_terms_, vectors, 0.5)};
  }

  // `group` counts from the slab's first.
  void ComputeGroup(const Work& work, std::int64_t group) const {
    const std::int64_t columns =
        std::min(work.channels.end - work.channels.begin, conv.result_channels);
    const Real* block =
        static_cast<const Real*>(work.filter) +
        ((work.slab * slab_groups_ + group) * panels_ + work.channels.begin / width_) * panel_size_;
    const std::int64_t group_start =
        group * conv.result_channels * (fuses_epilogue ? SizeOf(problem.dtype) : sizeof(Real));
    const auto of_group = [&](const void* first) {
      return first != nullptr ? reinterpret_cast<const Real*>(Advance(first, group_start))
                              : nullptr;
    };
    GemmArgs<Real> product{static_cast<const Real*>(work.patch) + group * tap_terms_,
                           1,
                           block,
                           width_,
                           panel_size_,
                           reinterpret_cast<Real*>(Advance(work.tile, group_start)),
                           columns};
    product.ends_exactly = writes_in_place && columns % kLanesOf<Real> != 0;
    product.rounds = kPairs && fuses_epilogue;
    // A filter that stays in the cache leaves the prefetches free for the next box.
    const bool fetches_source = blocks() == 1 && chunks_[0].size() == 1 && work.upcoming.bytes > 0;
    for (std::size_t phase = 0; phase < chunks_.size(); ++phase) {
      if (fetches_source) {
        const Range part =
            Share(work.upcoming.bytes, std::ssize(chunks_), static_cast<std::int64_t>(phase));
        product.upcoming = Advance(work.upcoming.start, part.begin);
        product.upcoming_bytes = part.end - part.begin;
      }
      if (regions_.list.empty()) product.rows = work.sites[phase];
      product.adds_to_c = false;
      product.streams = work.streams && chunks_[phase].size() == 1;
      for (const Chunk& chunk : chunks_[phase]) {
        product.segments = chunk;
        if (fuses_epilogue) {
          const bool is_last = &chunk == &chunks_[phase].back();
          product.residual = of_group(work.epilogue.residual);
          product.bias = is_last ? of_group(work.epilogue.bias) : nullptr;
          product.activate =
              is_last ? QuickActivation::Of(work.epilogue.activation) : QuickActivation();
        }
        if (!fetches_source && chunks_.size() == 1 && filter_parts * chunks_[0].size() > 1 &&
            !chunk.empty()) {
          // With one phase, the packed filter is read from start to end.
          const std::int64_t end = (chunk.back().b_row + chunk.back().length) * width_ +
                                   (CeilDiv(columns, width_) - 1) * panel_size_;
          product.upcoming = block + end;
          product.upcoming_bytes =
              (end - chunk.front().b_row * width_) * std::int64_t{sizeof(Real)};
        }
        regions_.list.empty() ? MultiplyAs<kKind>(product) : MultiplyByRegion(work, product);
        product.adds_to_c = true;
      }
    }
  }

  void UnpackFilter(const void* packed, void* filter) const {
    for (std::int64_t part = 0; part < filter_parts; ++part) {
      const BlockLayout panel = PanelLayout(part);
      const Real* const from = static_cast<const Real*>(packed) + part * panel_size_;
      Real* const to = static_cast<Real*>(filter) + PanelStart(part);
      ForEachIndex({1, panel.sizes[1], panel.sizes[2], panel.sizes[3]}, [&](const BoxDims& tap) {
        CopyTile(sizeof(Real), TileAt(from + Dot(tap, panel.scratch_strides), width_),
                 TileAt(to + Dot(tap, panel.strides), panel.strides[0], panel.channel_stride),
                 panel.sizes[0], panel.channels);
      });
    }
  }

  // In the filter.
  std::int64_t PanelStart(std::int64_t part) const {
    return part / panels_ * conv.filter_group + part % panels_ * width_ * conv.filter.outer;
  }

  BlockLayout PanelLayout(std::int64_t part) const {
    const std::int64_t columns = std::min(width_, conv.result_channels - part % panels_ * width_);
    BlockLayout panel{problem.dtype, columns, conv.filter.outer, PixelDims(problem.filter.sizes),
                      PixelDims(conv.filter)};
    panel.scratch_strides = PackedStrides(panel.sizes, tap_terms_ * width_);
    std::tie(panel.sizes[0], panel.strides[0], panel.scratch_strides[0]) =
        std::tuple(conv.source_channels, conv.filter.channel, width_);
    if (kPairs) panel.pairing = Pairing::kOuter;
    return panel;
  }

  // Leaves out the taps that meet only padding.
  void MultiplyByRegion(const Work& work, const GemmArgs<Real>& whole) const {
    GemmArgs<Real> part = whole;
    const std::int64_t cell_bytes = CeilDiv(whole.upcoming_bytes, Volume(work.box.cells));
    auto* const sites = static_cast<Site*>(work.scratch);
    auto* const segments = reinterpret_cast<Segment*>(sites + Volume(tiling.extents()));
    for (const TapRegion& region : regions_.list) {
      part.segments = {segments,
                       std::ranges::copy_if(whole.segments, segments, [&](const Segment& segment) {
                         return region.has_tap[segment.b_row / tap_terms_];
                       }).out};
      const auto [first, sizes] = region.Within(work.box);
      part.upcoming_bytes = cell_bytes * Volume(sizes);
      // A later chunk that has none of the region's taps may still have to finish its sums.
      if (!part.segments.empty() || !part.adds_to_c || part.bias != nullptr ||
          part.activate.is_active()) {
        part.rows = ListSites(first, sizes, sites);
        MultiplyAs<kKind>(part);
      }
      part.upcoming = Advance(part.upcoming, part.upcoming_bytes);
    }
  }

  std::span<const Site> ListSites(const BoxDims& first, const BoxDims& sizes, Site* sites) const {
    const BoxDims steps = tiling.CellSteps(patch_strides);
    Site* next = sites;
    ForEachIndex(sizes, [&](const BoxDims& at) {
      *next++ = {Dot(first, steps) + Dot(at, steps),
                 Dot(first, tile_strides) + Dot(at, tile_strides)};
    });
    return {sites, next};
  }

  // A region takes or leaves each tap, so then taps are not joined.
  Chunk SumOf(const BoxDims& phase) const {
    std::vector<Site> taps = tiling.TapsOf(phase, patch_strides);
    std::ranges::sort(taps, {}, &Site::result);
    Chunk sum;
    for (const Site& tap : taps) {
      const Segment terms{tap.source, tap.result * tap_terms_, tap_terms_};
      regions_.list.empty() ? Append(sum, terms) : sum.push_back(terms);
    }
    return sum;
  }

  std::int64_t slab_groups_ = 1;
  /// The elements of the patch that a group reads at each tap.
  std::int64_t tap_terms_;
  std::int64_t width_;
  /// Of one group.
  std::int64_t panels_;
  std::int64_t panel_size_;
  TapRegions regions_;
  /// For each phase.
  std::vector<std::vector<Chunk>> chunks_;
};

}  // namespace

ConvOffer OfferDirect(const ConvProblem& problem, Context& context) {
  if (problem.pass == ConvPass::kFilterGrad) return OfferDirectFilterGrad(problem, context);
  if (const char* obstacle = TiledConvObstacle(problem)) return ConvOffer::Decline(obstacle);
  const int threads = context.options().threads;
  if (problem.dtype == DType::kFloat64)
    return OfferTiledConv(std::make_shared<Direct<double>>(problem, threads));
  if (const PhasedConv conv(problem);
      conv.result_channels <= kMaxNarrowColumns && conv.source_channels % 2 == 0)
    return OfferTiledConv(std::make_shared<Direct<float, kNarrowTerms>>(problem, threads));
  return OfferTiledConv(std::make_shared<Direct<float>>(problem, threads));
}

ConvOffer OfferDirectBFloat16(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = PairsObstacle(problem.dtype, context))
    return ConvOffer::Decline(obstacle);
  if (problem.pass == ConvPass::kFilterGrad) return OfferPairedFilterGrad(problem, context);
  if (const char* obstacle = TiledConvObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (problem.shape.groups > 1 && PhasedConv(problem).source_channels % 2 != 0)
    return ConvOffer::Decline("each of several groups has an odd number of channels to add up");
  return OfferTiledConv(
      std::make_shared<Direct<float, kPairsIfCompiled>>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
