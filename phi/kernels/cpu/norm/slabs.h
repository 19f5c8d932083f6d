// How a channel norm's tensor is cut: into slabs that share no statistics, and those into runs.
#pragma once

#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

/// Whole sets of channels, of one sample or, for a batch norm, of all.
struct Slab {
  std::int64_t sample;
  std::int64_t first_channel;
  std::int64_t channels;
};

/// Consecutive elements, few enough to stay in the first-level cache.
struct NormRun {
  std::int64_t offset;
  std::int64_t size;
  /// The first one's channel within the slab. Interleaved elements go through the columns from the
  /// first, and others are part of a row or whole rows.
  std::int64_t column;
};

class Slabs {
 public:
  Slabs(const ChannelNorm& norm, int lanes, int threads);

  std::int64_t count() const { return count_; }
  int tasks() const { return tasks_; }
  /// All the tasks work on one slab at a time.
  bool are_shared() const { return are_shared_; }
  /// How many of them turn a shared slab's sums into coefficients.
  int settlers() const { return settlers_; }
  /// A slab's channels. If they are interleaved and few, those of several pixels.
  std::int64_t columns() const { return columns_; }
  std::int64_t run_size() const { return run_size_; }

  Slab At(std::int64_t index) const;
  std::int64_t RunsOf(const Slab& slab) const {
    return runs_per_row_ * samples_ * CeilDiv(RowsOf(slab), rows_per_run_);
  }

  template <class Visit>
  void ForEachRun(const Slab& slab, Range runs, const Visit& visit) const {
    if (runs.begin == runs.end) return;
    const std::int64_t rows = RowsOf(slab);
    const std::int64_t bundles = CeilDiv(rows, rows_per_run_);
    std::int64_t piece = runs.begin % runs_per_row_;
    std::int64_t row = runs.begin / runs_per_row_ % bundles * rows_per_run_;
    std::int64_t sample = slab.sample + runs.begin / runs_per_row_ / bundles;
    for (std::int64_t run = runs.begin; run < runs.end; ++run) {
      const std::int64_t first = piece * run_size_;
      const std::int64_t left = std::min(rows_per_run_, rows - row) * row_size_ - first;
      visit(NormRun{sample * sample_size_ + (slab.first_channel + row) * row_size_ + first,
                    std::min(run_size_, left), row});
      if (++piece < runs_per_row_) continue;
      piece = 0;
      row += rows_per_run_;
      if (row < rows) continue;
      row = 0;
      ++sample;
    }
  }

 private:
  std::int64_t RowsOf(const Slab& slab) const { return interleaved_ ? 1 : slab.channels; }

  bool interleaved_;
  std::int64_t channels_;
  /// In a slab.
  std::int64_t samples_;
  std::int64_t slab_channels_;
  std::int64_t sample_size_;
  /// A row is one channel of a sample, or an interleaved sample.
  std::int64_t row_size_;
  std::int64_t columns_;
  std::int64_t run_size_;
  /// At least one of these is 1.
  std::int64_t runs_per_row_;
  std::int64_t rows_per_run_ = 1;
  std::int64_t count_;
  int tasks_;
  int settlers_;
  bool are_shared_;
};

}  // namespace phi::inline v1::cpu
