#include "phi/kernels/common/window/tiling.h"

#include <cmath>
#include <utility>

#include "phi/core/arithmetic.h"

namespace phi::inline v1 {
namespace {

// Starting a row of a patch costs about as much as copying this many pixels.
constexpr std::int64_t kRowCost = 12;
// Part of a step takes as long as a whole one, so that cut comes last.
constexpr double kShortStepCost = 1e6;

TiledAxis DescribeAxis(const PhasedAxis& phased, std::int64_t result_size) {
  const AxisPhase first = phased[0];
  TiledAxis axis{first.axis.input,  result_size, std::min(first.step, result_size),
                 first.axis.stride, {},          {}};
  for (std::int64_t index = 0; index < phased.phases(); ++index) {
    const AxisPhase phase = phased[index];
    auto& taps = axis.phases.emplace_back();
    for (std::int64_t tap = 0; tap < phase.axis.taps; ++tap) {
      taps.push_back(
          {phase.first_tap + tap * phase.tap_step, tap * phase.axis.dilation - phase.axis.padding});
      axis.offsets.push_back(taps.back().offset);
    }
  }
  if (axis.offsets.empty()) axis.offsets.push_back(0);
  std::ranges::sort(axis.offsets);
  axis.offsets.erase(std::unique(axis.offsets.begin(), axis.offsets.end()), axis.offsets.end());
  axis.extent = axis.cells();
  return axis;
}

// The next smaller extent that cuts the axis evenly.
std::int64_t SmallerExtent(const TiledAxis& axis) {
  const std::int64_t most = axis.extent - std::max<std::int64_t>(1, axis.extent / 8);
  const std::int64_t step = most >= axis.extent_step ? axis.extent_step : 1;
  return EvenPart(CeilDiv(axis.cells(), step), most / step) * step;
}

}  // namespace

std::int64_t TiledAxis::PatchIndex(std::int64_t offset) const {
  return is_dense() ? offset - offsets.front()
                    : (std::ranges::lower_bound(offsets, offset) - offsets.begin()) * extent;
}

std::vector<std::vector<TiledAxis::Tap>> TiledAxis::TapRows(std::int64_t phase, int most) const {
  std::vector<std::vector<Tap>> chains;
  for (const Tap& tap : phases[phase]) {
    const auto chain = std::ranges::find(chains, tap.offset - stride,
                                         [](const auto& taps) { return taps.back().offset; });
    (chain != chains.end() ? *chain : chains.emplace_back()).push_back(tap);
  }
  std::vector<std::vector<Tap>> rows;
  for (const auto& chain : chains) {
    const std::int64_t length = EvenPart(std::ssize(chain), most);
    for (std::int64_t first = 0; first < std::ssize(chain); first += length)
      rows.emplace_back(chain.begin() + first,
                        chain.begin() + std::min(first + length, std::ssize(chain)));
  }
  return rows;
}

TiledAxis::Run TiledAxis::RunOf(std::int64_t run, std::int64_t first_cell,
                                std::int64_t cell_count) const {
  const std::int64_t source = first_cell * stride + offsets[run];
  return is_dense() ? Run{0, source, 1, Reach(cell_count)}
                    : Run{run * extent, source, stride, cell_count};
}

Tiling::Tiling(const ConvProblem& problem) : filter_sizes_(PixelDims(problem.filter.sizes)) {
  const PhasedConv conv(problem);
  const ConvDims& result =
      (problem.pass == ConvPass::kInputGrad ? problem.input : problem.output).sizes;
  axes_[0] = {.source_size = conv.batch, .result_size = conv.batch, .extent = conv.batch};
  for (int axis = 0; axis < kConvAxes; ++axis)
    axes_[1 + axis] = DescribeAxis(conv.axes[axis], result.spatial[axis]);
}

void Tiling::WidenCells(int axis, std::int64_t size) {
  TiledAxis& widened = axes_[1 + axis];
  widened.period = widened.stride = size;
  widened.offsets.push_back(widened.offsets.back() + size - 1);
  widened.extent = widened.cells();
  widened.must_be_dense = true;
}

void Tiling::SetExtents(const BoxDims& extents) {
  for (int dim = 0; dim < kBoxDims; ++dim) axes_[dim].extent = extents[dim];
}

std::int64_t Tiling::PatchOffset(const Box& box, const BoxDims& strides) const {
  std::int64_t offset = 0;
  for (int dim = 0; dim < kBoxDims; ++dim)
    offset += axes_[dim].RunOf(0, box.first_cell[dim], 1).source * strides[dim];
  return offset;
}

void Tiling::KeepDense() {
  for (TiledAxis& axis : axes_) axis.must_be_dense = true;
}

void Tiling::CutUntil(const std::function<bool()>& fits) {
  const auto copied_per_cell = [&] {
    BoxDims sizes = patch_sizes();
    sizes.back() += kRowCost;
    return static_cast<double>(Volume(sizes)) / static_cast<double>(Volume(extents()));
  };
  while (!fits()) {
    TiledAxis* best = nullptr;
    double least = INFINITY;
    const double before = copied_per_cell();
    for (TiledAxis& axis : axes_) {
      if (axis.extent == 1 || axis.must_be_whole) continue;
      const std::int64_t extent = std::exchange(axis.extent, SmallerExtent(axis));
      const double growth =
          (copied_per_cell() - before) /
              std::log(static_cast<double>(extent) / static_cast<double>(axis.extent)) +
          (axis.extent < axis.extent_step ? kShortStepCost : 0);
      axis.extent = extent;
      if (growth < least - 1e-9) std::tie(best, least) = std::pair(&axis, growth);
    }
    if (best == nullptr) return;
    best->extent = SmallerExtent(*best);
  }
}

std::int64_t Tiling::boxes() const {
  return Volume(Each([](const TiledAxis& axis) { return CeilDiv(axis.cells(), axis.extent); }));
}

Box Tiling::BoxAt(std::int64_t index) const {
  Box box;
  for (int dim = kBoxDims - 1; dim >= 0; --dim) {
    const TiledAxis& axis = axes_[dim];
    const std::int64_t count = CeilDiv(axis.cells(), axis.extent);
    box.first_cell[dim] = index % count * axis.extent;
    box.cells[dim] = std::min(axis.extent, axis.cells() - box.first_cell[dim]);
    box.first[dim] = box.first_cell[dim] * axis.period;
    box.sizes[dim] = std::min(axis.extent * axis.period, axis.result_size - box.first[dim]);
    index /= count;
  }
  return box;
}

BoxDims Tiling::patch_sizes() const { return Each(&TiledAxis::patch_size); }
BoxDims Tiling::tile_sizes() const {
  return Each([](const TiledAxis& axis) { return axis.extent * axis.period; });
}
BoxDims Tiling::phases() const {
  return Each([](const TiledAxis& axis) { return std::ssize(axis.phases); });
}

BoxDims Tiling::CellSteps(const BoxDims& patch_strides) const {
  BoxDims steps;
  for (int dim = 0; dim < kBoxDims; ++dim) steps[dim] = axes_[dim].cell_step() * patch_strides[dim];
  return steps;
}

std::vector<Site> Tiling::TapsOf(const BoxDims& phase, const BoxDims& patch_strides) const {
  std::vector<Site> taps = {{0, 0}};
  for (int dim = 1; dim < kBoxDims; ++dim) {
    const TiledAxis& axis = axes_[dim];
    for (const Site& outer : std::exchange(taps, {})) {
      for (const auto [index, offset] : axis.phases[phase[dim]])
        taps.push_back({outer.source + axis.PatchIndex(offset) * patch_strides[dim],
                        outer.result * filter_sizes_[dim] + index});
    }
  }
  return taps;
}

std::span<Site> Tiling::ListSites(const Box& box, const BoxDims& phase,
                                  const BoxDims& patch_strides, const BoxDims& tile_strides,
                                  Site* sites) const {
  BoxDims counts;
  BoxDims result_steps;
  for (int dim = 0; dim < kBoxDims; ++dim) {
    counts[dim] = (box.sizes[dim] - phase[dim] + axes_[dim].period - 1) / axes_[dim].period;
    result_steps[dim] = axes_[dim].period * tile_strides[dim];
  }
  const BoxDims source_steps = CellSteps(patch_strides);
  const std::int64_t first = Dot(phase, tile_strides);
  Site* next = sites;
  ForEachIndex(counts, [&](const BoxDims& cell) {
    *next++ = {Dot(cell, source_steps), first + Dot(cell, result_steps)};
  });
  return {sites, next};
}

}  // namespace phi::inline v1
