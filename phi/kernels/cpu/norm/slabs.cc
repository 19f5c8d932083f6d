#include "phi/kernels/cpu/norm/slabs.h"

#include <numeric>

#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {

Slabs::Slabs(const ChannelNorm& norm, int lanes, int threads)
    : interleaved_(norm.interleaved),
      channels_(norm.channels),
      samples_(norm.spans_batch ? norm.samples : 1),
      sample_size_(norm.channels * norm.pixels),
      row_size_(norm.interleaved ? sample_size_ : norm.pixels) {
  constexpr std::int64_t kRunElements = 2048;
  const auto tasks_for = [&](std::int64_t elements) {
    return TasksFor(0, 3 * static_cast<double>(elements), threads);
  };
  tasks_ = tasks_for(norm.samples * sample_size_);
  if (interleaved_) {
    slab_channels_ = columns_ = channels_;
    // Whole vectors, and enough of them, unless the image is too small to repay setting them up.
    const std::int64_t whole = std::lcm<std::int64_t>(channels_, 2 * lanes);
    if (whole <= kRunElements / 4 && 16 * whole <= sample_size_) columns_ = whole;
    run_size_ = columns_ * std::max<std::int64_t>(kRunElements / columns_, 4);
  } else {
    // Short rows go several together, so that memory is read in long stretches. Those of a run fill
    // vectors of sums.
    const std::int64_t sets = std::max<std::int64_t>(channels_ / norm.group, 1);
    const std::int64_t fitting = kRunElements / std::max<std::int64_t>(row_size_, 1);
    rows_per_run_ = fitting > lanes ? fitting / lanes * lanes : std::max<std::int64_t>(fitting, 1);
    slab_channels_ = columns_ =
        norm.group * std::clamp(rows_per_run_ / norm.group, {1}, CeilDiv(sets, tasks_));
    run_size_ = kRunElements;
  }
  runs_per_row_ = CeilDiv(row_size_, run_size_);
  count_ = (norm.spans_batch ? 1 : norm.samples) * CeilDiv(channels_, slab_channels_);
  const int sharers = tasks_for(samples_ * slab_channels_ * norm.pixels);
  // Sharing has the tasks wait for one another within each slab, so it must save a fifth.
  are_shared_ = 5 * count_ < 4 * CeilDiv(count_, tasks_) * sharers;
  if (are_shared_) tasks_ = sharers;
  // A channel's divisions take as long as so many elements.
  constexpr std::int64_t kChannelCost = 32;
  settlers_ = std::min(tasks_, tasks_for(kChannelCost * slab_channels_));
}

Slab Slabs::At(std::int64_t index) const {
  const std::int64_t per_sample = CeilDiv(channels_, slab_channels_);
  const std::int64_t first = index % per_sample * slab_channels_;
  return {index / per_sample, first, std::min(slab_channels_, channels_ - first)};
}

}  // namespace phi::inline v1::cpu
