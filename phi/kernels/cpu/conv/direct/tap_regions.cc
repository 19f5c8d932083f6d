#include "phi/kernels/cpu/conv/direct/tap_regions.h"

#include <set>
#include <utility>

#include "phi/kernels/cpu/runtime/estimate.h"

namespace phi::inline v1::cpu {
namespace {

constexpr std::int64_t kMaxTaps = 27;
// In each box a region ends on a short tile, and lists its own cells. That costs about so many.
constexpr std::int64_t kRegionCells = 4;
constexpr double kMinSaving = 0.1;

// Cuts each region along one more dim.
std::vector<TapRegion> Cut(const std::vector<TapRegion>& regions, const TiledAxis& axis, int dim) {
  const std::vector<TiledAxis::Tap>& taps = axis.phases.front();
  const auto reach = [&](const TiledAxis::Tap& tap) {
    return Inside(tap.offset, axis.stride, axis.cells(), axis.source_size);
  };
  std::set<std::int64_t> ends = {axis.cells()};
  for (const TiledAxis::Tap& tap : taps) ends.insert({reach(tap).begin, reach(tap).end});
  ends.erase(0);
  std::vector<TapRegion> parts;
  for (const TapRegion& region : regions) {
    std::int64_t begin = 0;
    for (const std::int64_t end : ends) {
      TapRegion& part = parts.emplace_back(
          TapRegion{region.cells, std::vector<bool>(region.has_tap.size() * taps.size())});
      part.cells[dim] = {begin, end};
      for (std::size_t outer = 0; outer < region.has_tap.size(); ++outer) {
        for (const TiledAxis::Tap& tap : taps)
          part.has_tap[outer * taps.size() + tap.index] =
              region.has_tap[outer] && reach(tap).begin <= begin && end <= reach(tap).end;
      }
      begin = end;
    }
  }
  return parts;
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

std::vector<TapRegion> TapRegionsOf(const Tiling& tiling, std::int64_t filter_taps) {
  std::int64_t taps = 1;
  for (int dim = 0; dim < kBoxDims; ++dim) taps *= std::ssize(tiling[dim].phases.front());
  if (taps != filter_taps || taps > kMaxTaps || Volume(tiling.phases()) > 1) return {};
  std::vector<TapRegion> regions = {{{}, {true}}};
  for (int dim = 0; dim < kBoxDims; ++dim) regions = Cut(regions, tiling[dim], dim);
  return ShareOfTapsUsed(tiling, regions) <= 1 - kMinSaving ? regions : std::vector<TapRegion>{};
}

double ShareOfTapsUsed(const Tiling& tiling, const std::vector<TapRegion>& regions) {
  if (regions.empty()) return 1;
  BoxDims cells = tiling.cells();
  cells[0] = 1;
  double used = 0;
  for (const TapRegion& region : regions)
    used += Times(Volume(region.Within({{}, cells}).second) + kRegionCells,
                  std::ranges::count(region.has_tap, true));
  return used / Times(Volume(cells), regions.front().has_tap.size());
}

}  // namespace phi::inline v1::cpu
