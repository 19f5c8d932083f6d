#include "phi/kernels/cpu/conv/direct/tap_regions.h"

#include <set>
#include <utility>

#include "phi/kernels/cpu/runtime/estimate.h"

namespace phi::inline v1::cpu {
namespace {

constexpr std::int64_t kMaxTaps = 27;
// Boxes cut regions, which then end on short tiles and list their own cells.
constexpr std::int64_t kCutCells = 4;
// The most of all the products that regions may leave, to be worth having.
constexpr double kMaxShareInside = 0.9;
constexpr double kMaxShareMerged = 0.95;
// A region seldom ends on a whole tile.
constexpr double kRaggedCells = 0.5;

// Along one dim, wherever a tap enters or leaves the image.
std::vector<TapRegion> Cut(const TapRegion& region, const Tiling& tiling, int dim) {
  const TiledAxis& axis = tiling[dim];
  const std::vector<TiledAxis::Tap>& taps = axis.phases.front();
  const auto reach = [&](const TiledAxis::Tap& tap) {
    return Inside(tap.offset, axis.stride, axis.cells(), axis.source_size);
  };
  std::set<std::int64_t> ends = {axis.cells()};
  for (const TiledAxis::Tap& tap : taps) ends.insert({reach(tap).begin, reach(tap).end});
  ends.erase(0);
  std::int64_t inner_taps = 1;
  for (int inner = dim + 1; inner < kBoxDims; ++inner)
    inner_taps *= std::ssize(tiling[inner].phases.front());
  std::vector<TapRegion> parts;
  std::int64_t begin = 0;
  for (const std::int64_t end : ends) {
    TapRegion& part = parts.emplace_back(region);
    part.cells[dim] = {begin, end};
    for (const TiledAxis::Tap& tap : taps) {
      if (reach(tap).begin <= begin && end <= reach(tap).end) continue;
      for (std::int64_t i = 0; i < std::ssize(part.has_tap); ++i) {
        if (i / inner_taps % std::ssize(taps) == tap.index) part.has_tap[i] = false;
      }
    }
    begin = end;
  }
  return parts;
}

// For one image, where so many cells cost price(cells, taps).
template <class Price>
double Total(const std::vector<TapRegion>& regions, const Price& price) {
  double total = 0;
  for (const TapRegion& region : regions) {
    std::int64_t cells = 1;
    for (int dim = 1; dim < kBoxDims; ++dim)
      cells *= region.cells[dim].end - region.cells[dim].begin;
    total += price(cells, std::ranges::count(region.has_tap, true));
  }
  return total;
}

// Makes each cut that pays(whole, parts).
template <class Pays>
std::vector<TapRegion> CutAll(const TapRegion& image, const Tiling& tiling, const Pays& pays) {
  std::vector<TapRegion> regions = {image};
  for (int dim = 1; dim < kBoxDims; ++dim) {
    for (const TapRegion& whole : std::exchange(regions, {})) {
      std::vector<TapRegion> parts = Cut(whole, tiling, dim);
      if (!pays(whole, parts)) parts = {whole};
      regions.insert(regions.end(), parts.begin(), parts.end());
    }
  }
  return regions;
}

}  // namespace

std::pair<BoxDims, BoxDims> TapRegion::Within(const Box& box) const {
  BoxDims first;
  BoxDims sizes;
  for (int dim = 0; dim < kBoxDims; ++dim) {
    first[dim] = std::max<std::int64_t>(cells[dim].begin - box.first_cell[dim], 0);
    sizes[dim] = std::max<std::int64_t>(
        std::min(cells[dim].end - box.first_cell[dim], box.cells[dim]) - first[dim], 0);
  }
  return {first, sizes};
}

TapRegions TapRegionsOf(const Tiling& tiling, std::int64_t filter_taps, RegionCost cost) {
  std::int64_t taps = 1;
  for (int dim = 0; dim < kBoxDims; ++dim) taps *= std::ssize(tiling[dim].phases.front());
  if (taps != filter_taps || taps > kMaxTaps || Volume(tiling.phases()) > 1) return {};
  TapRegion image{{}, std::vector<bool>(taps, true)};
  for (int dim = 0; dim < kBoxDims; ++dim) image.cells[dim] = {0, tiling[dim].cells()};
  const double all = Total({image}, Times<std::int64_t, std::int64_t>);

  std::vector<TapRegion> regions = CutAll(image, tiling, [](const auto&...) { return true; });
  double used = Total(regions, [](std::int64_t cells, std::int64_t count) {
    return Times(cells + kCutCells, count);
  });
  if (used <= kMaxShareInside * all)
    return {.list = regions, .are_inside = true, .share = used / all};

  // A small image's corners are too few to pay, so they go with an edge, and meet some padding.
  const auto price = [&](std::int64_t cells, std::int64_t count) {
    return Times(std::max(cells, cost.least_cells) + kRaggedCells, count) + cost.overhead;
  };
  regions = CutAll(image, tiling, [&](const TapRegion& whole, const std::vector<TapRegion>& parts) {
    return Total(parts, price) < Total({whole}, price);
  });
  used = Total(regions, price);
  if (used <= kMaxShareMerged * all) return {.list = regions, .share = used / all};
  return {};
}

}  // namespace phi::inline v1::cpu
