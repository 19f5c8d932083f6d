// The packed depthwise kernels for groups of one channel, with filters of any size.
//
// A run of cells slides along each row of taps, so that an input is loaded once for the whole row.
#include "phi/kernels/cpu/conv/depthwise/packed.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kMaxRowTaps = 7;
constexpr std::array kAllRuns = {1, 3, 4, 5, 7, 8, 10, 14};
/// Those whose sums fit in the registers, beside a row of taps.
constexpr std::span kRuns = std::span(kAllRuns).first(kRegisters == 32 ? 8 : 5);

struct TapRow {
  std::int64_t source;
  std::int64_t weights;
  std::int64_t taps;
  /// Its source row, from the cell's.
  std::int64_t y;
};

struct Slide {
  std::span<const TapRow> rows;
  /// From cell to cell, and from tap to tap.
  std::int64_t source_step;
  std::int64_t result_step;
  std::int64_t weight_step;
  bool streams;
};

template <int kRun, int kTaps>
PHI_INLINE void AddRows(const Slide& slide, const TapRow*& row, const float* patch,
                        const float* filter, Vec (&sums)[kRun]) {
  const TapRow* const end = slide.rows.data() + slide.rows.size();
  const std::int64_t step = slide.source_step;
  do {
    Vec weights[kTaps];
#pragma GCC unroll 8
    for (int tap = 0; tap < kTaps; ++tap)
      weights[tap] = Load(filter + row->weights + tap * slide.weight_step);
    const float* from = patch + row->source;
#pragma GCC unroll 24
    for (int i = 0; i < kRun + kTaps - 1; ++i) {
      const Vec input = Load(from);
      from += step;
      KeepStepping(from);
#pragma GCC unroll 8
      for (int tap = 0; tap < kTaps; ++tap) {
        if (i >= tap && i - tap < kRun)
          sums[i - tap] = MultiplyAdd(input, weights[tap], sums[i - tap]);
      }
    }
    ++row;
  } while (row != end && row->taps == kTaps);
}

template <int kRun>
void SumRun(const Slide& slide, const float* patch, const float* filter, float* tile) {
  Vec sums[kRun] = {};
  for (const TapRow* row = slide.rows.data(); row != slide.rows.data() + slide.rows.size();) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
      static_cast<void>(((row->taps == kIndex + 1 &&
                          (AddRows<kRun, kIndex + 1>(slide, row, patch, filter, sums), true)) ||
                         ...));
    }
    (std::make_integer_sequence<int, kMaxRowTaps>{});
  }
  const auto [step, streams] = std::pair(slide.result_step, slide.streams);
#pragma GCC unroll 16
  for (int cell = 0; cell < kRun; ++cell, tile += step)
    streams ? Stream(tile, sums[cell]) : Store(tile, sums[cell]);
}

// The place in kRuns of the run that covers `cells` in the least time.
int BestRun(std::int64_t cells) {
  const auto cost = [&](int run) {
    return run > cells ? INT64_MAX : CeilDiv(cells, run) * (run + 4);
  };
  return static_cast<int>(std::ranges::min_element(kRuns, {}, cost) - kRuns.begin());
}

class Depthwise final : public DepthwisePackedBase<1> {
 public:
  Depthwise(const ConvProblem& given, int threads) : DepthwisePackedBase(given, threads) {
    const auto& filter = given.filter.sizes.spatial;
    const auto place = [&](int dim, const TiledAxis::Tap& tap) {
      return tiling[dim].PatchIndex(tap.offset) * patch_strides[dim];
    };
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      std::vector<TapRow>& rows = rows_.emplace_back();
      // A patch that is not dense has a run for each tap, so nothing slides.
      for (const auto& row : tiling[3].TapRows(phase[3], tiling[3].is_dense() ? kMaxRowTaps : 1)) {
        if (row.size() > 1) weight_step_ = (row[1].index - row[0].index) * kLanes;
        for (const TiledAxis::Tap& z : tiling[1].phases[phase[1]]) {
          for (const TiledAxis::Tap& y : tiling[2].phases[phase[2]])
            rows.push_back({place(1, z) + place(2, y) + place(3, row[0]),
                            ((z.index * filter[1] + y.index) * filter[2] + row[0].index) * kLanes,
                            std::ssize(row), y.offset});
        }
      }
      scratch_bytes = std::max(scratch_bytes, std::ssize(rows) * std::int64_t{sizeof(TapRow)});
    });
  }

  void Compute(const Work& work) const override {
    static constexpr auto kSumRun = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      return std::array{SumRun<kRuns[kIndex]>...};
    }
    (std::make_integer_sequence<int, kRuns.size()>{});
    const std::int64_t period = tiling[3].period;
    const float* const filter = SlabFilter(work);
    Slide slide{{},
                tiling.CellSteps(patch_strides)[3],
                period * tile_strides[3],
                weight_step_,
                work.streams};
    for (std::int64_t phase = 0; phase < std::ssize(rows_); ++phase) {
      const std::span<const Site> sites = work.sites[phase];
      if (sites.empty()) continue;
      const std::int64_t cells = CeilDiv(work.box.sizes[3] - phase % period, period);
      const int run = BestRun(cells);
      for (std::int64_t row = 0; row < std::ssize(sites); row += cells) {
        slide.rows = RowsInImage(work, phase, row / cells);
        for (std::int64_t cell = 0; cell < cells; cell += kRuns[run]) {
          // The last run starts early, and repeats some cells.
          const Site& site = sites[row + std::min<std::int64_t>(cell, cells - kRuns[run])];
          for (std::int64_t channel = 0; channel < work.channels.end; channel += kLanes) {
            kSumRun[run](slide, static_cast<const float*>(work.patch) + site.source + channel,
                         filter + channel / kLanes * vector_size,
                         static_cast<float*>(work.tile) + site.result + channel);
          }
        }
      }
    }
  }

  double BoxCycles() const override {
    const BoxDims extents = tiling.extents();
    const int run = kRuns[BestRun(extents[3])];
    double products = 0;
    for (const std::vector<TapRow>& rows : rows_) {
      for (const TapRow& row : rows)
        products += 0.5 * Times(std::max(run * row.taps, run + 2 * row.taps)) + 3;
    }
    const double cycles = products * ShareInside(tiling[2]) + Times(rows_.size(), run + 30);
    return Times(CeilDiv(slab_results, kLanes)) *
           (Times(Volume(extents) / extents[3], CeilDiv(extents[3], run), cycles) +
            WaitCycles(problem, tiling, tasks));
  }

 private:
  // A large filter on a small image has many rows of taps that meet only padding.
  std::span<const TapRow> RowsInImage(const Work& work, std::int64_t phase,
                                      std::int64_t row) const {
    const TiledAxis& axis = tiling[2];
    const std::int64_t height =
        CeilDiv(work.box.sizes[2] - phase / tiling[3].period % axis.period, axis.period);
    const std::int64_t y = (work.box.first_cell[2] + row % height) * axis.stride;
    if (y + axis.offsets.front() >= 0 && y + axis.offsets.back() < axis.source_size)
      return rows_[phase];
    auto* const kept = static_cast<TapRow*>(work.scratch);
    return {kept, std::ranges::copy_if(rows_[phase], kept, [&](const TapRow& taps) {
                    return y + taps.y >= 0 && y + taps.y < axis.source_size;
                  }).out};
  }

  /// For each phase.
  std::vector<std::vector<TapRow>> rows_;
  std::int64_t weight_step_ = 0;
};

}  // namespace

std::shared_ptr<const TiledConv> MakeDepthwise(const ConvProblem& problem, int threads) {
  return std::make_shared<Depthwise>(problem, threads);
}

}  // namespace phi::inline v1::cpu
