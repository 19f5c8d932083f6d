// Direct convolution, as an implicit GEMM of a patch's windows by packed panels of the filter.
//
// It serves any forward pass or input gradient. The microkernel reads each window where it lies in
// the patch, so there is no im2col copy, and taps that meet only padding are left out.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/direct/tap_regions.h"
#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

template <class Real>
class Direct final : public TiledConv {
 public:
  Direct(const ConvProblem& given, int threads)
      : TiledConv(given, threads),
        width_(PanelWidth<Real>(conv.result_channels)),
        panels_(CeilDiv(conv.result_channels, width_)),
        panel_size_(given.shape.taps() * conv.source_channels * width_),
        regions_(TapRegionsOf(tiling, given.shape.taps())) {
    // The cache holds the filter's current part, its next part, a patch and a tile.
    const std::int64_t room = CoreCacheBytes() / std::int64_t{sizeof(Real)};
    const std::int64_t filter_room = room / 6;
    const std::int64_t phase_size = CeilDiv(panel_size_, conv.phases());
    block_results = tile_pitch =
        width_ * EvenPart(panels_, std::max<std::int64_t>(filter_room / phase_size, 1));
    reads_in_place =
        CanReadInPlace() || (!regions_.empty() && !IsHalf(given.dtype) && conv.source.channel == 1);
    writes_in_place = CanWriteInPlace(kLanesOf<Real>);
    filter_parts = conv.groups * panels_;
    filter_bytes = CheckedMultiply(filter_parts * panel_size_, sizeof(Real));
    // A filter that stays in the cache needs no large box to pay for fetching it.
    const std::int64_t box_room = panels_ * panel_size_ <= filter_room ? room / 5 : room / 2;
    Cut([&] {
      return CachedPixels(tiling, given.shape, reads_in_place) * patch_pitch +
                 Volume(tiling.tile_sizes()) * tile_pitch <=
             box_room;
    });
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      chunks_.push_back(ChunksOf(phase, filter_room / width_));
    });
    if (regions_.empty()) return;
    needs_sites = false;
    scratch_bytes = Volume(tiling.extents()) * std::int64_t{sizeof(Site)} +
                    (given.shape.taps() + 1) * std::int64_t{sizeof(Segment)};
  }

  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    const std::int64_t first = part % panels_ * width_;
    BoxDims sizes = PixelDims(problem.filter.sizes);
    BoxDims strides = PixelDims(conv.filter);
    BoxDims packed_strides = PackedStrides(sizes, conv.source_channels * width_);
    std::tie(sizes[0], strides[0], packed_strides[0]) =
        std::tuple(conv.source_channels, conv.filter.channel, width_);
    PackBlock({problem.dtype, std::min(width_, conv.result_channels - first), conv.filter.outer,
               sizes, strides, packed_strides},
              Advance(filter, (part / panels_ * conv.filter_group + first * conv.filter.outer) *
                                  SizeOf(problem.dtype)),
              static_cast<Real*>(packed) + part * panel_size_, ChannelTail::kZeroFilled);
  }

  void Compute(const Work& work) const override {
    const std::int64_t columns = work.channels.end - work.channels.begin;
    const Real* block = static_cast<const Real*>(work.filter) +
                        (work.slab * panels_ + work.channels.begin / width_) * panel_size_;
    GemmArgs<Real> product{static_cast<const Real*>(work.patch), 1,      block, width_, panel_size_,
                           static_cast<Real*>(work.tile),        columns};
    // A filter that stays in the cache leaves the prefetches free for the next box.
    const bool fetches_source = blocks() == 1 && chunks_[0].size() == 1 && work.upcoming.bytes > 0;
    for (std::size_t phase = 0; phase < chunks_.size(); ++phase) {
      if (fetches_source) {
        const Range part =
            Share(work.upcoming.bytes, std::ssize(chunks_), static_cast<std::int64_t>(phase));
        product.upcoming = Advance(work.upcoming.start, part.begin);
        product.upcoming_bytes = part.end - part.begin;
      }
      if (regions_.empty()) product.rows = work.sites[phase];
      product.adds_to_c = false;
      product.streams = work.streams && chunks_[phase].size() == 1;
      for (const Chunk& chunk : chunks_[phase]) {
        product.segments = chunk;
        if (!fetches_source && chunks_.size() == 1 && filter_parts * chunks_[0].size() > 1 &&
            !chunk.empty()) {
          // With one phase, the packed filter is read from start to end.
          const std::int64_t end = (chunk.back().b_row + chunk.back().length) * width_ +
                                   (CeilDiv(columns, width_) - 1) * panel_size_;
          product.upcoming = block + end;
          product.upcoming_bytes =
              (end - chunk.front().b_row * width_) * std::int64_t{sizeof(Real)};
        }
        regions_.empty() ? Multiply(product) : MultiplyByRegion(work, product);
        product.adds_to_c = true;
      }
    }
  }

 private:
  using Chunk = std::vector<Segment>;

  // Leaves out the taps that meet only padding.
  void MultiplyByRegion(const Work& work, const GemmArgs<Real>& whole) const {
    GemmArgs<Real> part = whole;
    part.upcoming_bytes = CeilDiv(whole.upcoming_bytes, std::ssize(regions_));
    auto* const sites = static_cast<Site*>(work.scratch);
    auto* const segments = reinterpret_cast<Segment*>(sites + Volume(tiling.extents()));
    for (const TapRegion& region : regions_) {
      const auto [first, sizes] = region.Within(work.box);
      part.rows = ListSites(first, sizes, sites);
      part.segments = {segments,
                       std::ranges::copy_if(whole.segments, segments, [&](const Segment& segment) {
                         return region.has_tap[segment.b_row / conv.source_channels];
                       }).out};
      Multiply(part);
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

  // A phase's sum, in parts of about equal length and at most `most_terms`.
  std::vector<Chunk> ChunksOf(const BoxDims& phase, std::int64_t most_terms) const {
    std::vector<Site> taps = tiling.TapsOf(phase, patch_strides);
    std::ranges::sort(taps, {}, &Site::result);
    const std::int64_t channels = conv.source_channels;
    const std::int64_t terms = std::max<std::int64_t>(std::ssize(taps) * channels, 1);
    const std::int64_t chunk_terms = EvenPart(terms, most_terms);
    std::vector<Chunk> chunks(CeilDiv(terms, chunk_terms));
    std::int64_t done = 0;
    for (const Site& tap : taps) {
      for (std::int64_t channel = 0; channel < channels;) {
        const Segment next{tap.source + channel, tap.result * channels + channel,
                           std::min(channels - channel, chunk_terms - done % chunk_terms)};
        Chunk& chunk = chunks[done / chunk_terms];
        if (regions_.empty() && !chunk.empty() && chunk.back().a + chunk.back().length == next.a &&
            chunk.back().b_row + chunk.back().length == next.b_row) {
          chunk.back().length += next.length;
        } else {
          chunk.push_back(next);
        }
        channel += next.length;
        done += next.length;
      }
    }
    return chunks;
  }

  std::int64_t width_;
  /// Of one group.
  std::int64_t panels_;
  std::int64_t panel_size_;
  std::vector<TapRegion> regions_;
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
  return OfferTiledConv(std::make_shared<Direct<float>>(problem, threads));
}

}  // namespace phi::inline v1::cpu
