// Chooses an elementwise loop's tiles, and which operands are used where they lie.
#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/elementwise/elementwise_loop.h"

namespace phi::inline v1::cpu {
namespace {

// Rows shorter than this are not worth a loop call each.
constexpr std::int64_t kShortRow = 512;
// Less work than this does not pay for waking a thread.
constexpr std::int64_t kElementsPerTask = 8 << 10;
constexpr std::int64_t kBufferedTile = 4 << 10;
constexpr std::int64_t kDirectTile = 16 << 10;
// An output of this size would push itself out of most last-level caches.
constexpr std::int64_t kStreamingBytes = std::int64_t{24} << 20;
constexpr std::int64_t kCacheLine = 64;

int TaskCount(const IterationSpace& space, int threads) {
  return static_cast<int>(std::clamp<std::int64_t>(space.size() / kElementsPerTask, 1, threads));
}

// A tile spans the first two dims. If those are tiny, it would take longer to start than to do.
void LengthenTinyTiles(std::vector<SpaceDim>& dims) {
  constexpr std::int64_t kTinyTile = 64;
  if (dims.size() < 3 || dims[0].size * dims[1].size >= kTinyTile) return;
  std::iter_swap(dims.begin() + 1,
                 std::ranges::max_element(dims.begin() + 1, dims.end(), {}, &SpaceDim::size));
}

}  // namespace

ElementwiseLoop::ElementwiseLoop(IterationSpace space, const std::vector<LoopOutput>& outputs,
                                 AccumulateFunction accumulate, int threads)
    : space_(std::move(space)), accumulate_(accumulate) {
  const int transposed = space_.TransposedDim();
  if (transposed != 0) std::swap(space_.dims[1], space_.dims[transposed]);
  LengthenTinyTiles(space_.dims);
  flat_ = space_.dims.size() > 1 && space_.dims[0].size < (transposed != 0 ? kBlock : kShortRow);
  space_.dims.resize(std::max<std::size_t>(space_.dims.size(), 2));

  for (int operand = 0; operand < kFirstResult; ++operand) {
    if (space_.operands[operand].kind != SpaceOperand::Kind::kUnused)
      inputs_.push_back(MakeLane(operand));
  }
  AddOutputs(outputs);
  ShapeTiles(transposed != 0);
  OrderTiles();
  tasks_ = static_cast<int>(std::min<std::int64_t>(TaskCount(space_, threads), groups_));
  LayOutBuffers();
}

std::int64_t ElementwiseLoop::PerTaskBytes(const IterationSpace& space, int operand, int threads) {
  return TaskCount(space, threads) *
         RoundUp(space.SizeOf(operand) * SumSize(space.operands[operand].dtype),
                 WorkspaceLayout::kAlignment);
}

ElementwiseLoop::Lane ElementwiseLoop::MakeLane(int operand) const {
  const SpaceDim& cols = space_.dims[0];
  const std::int64_t col_stride = cols.strides[operand];
  const std::int64_t row_stride = space_.dims[1].strides[operand];
  const DType dtype = space_.operands[operand].dtype;
  Lane lane{operand, Access::kBuffered, dtype, SizeOf(dtype)};
  if (col_stride == 1 && (!flat_ || row_stride == cols.size)) lane.access = Access::kDirect;
  if (col_stride == 0 && (!flat_ || row_stride == 0) && operand < kFirstResult)
    lane.access = Access::kSplat;
  return lane;
}

void ElementwiseLoop::AddOutputs(std::vector<LoopOutput> outputs) {
  std::stable_partition(outputs.begin(), outputs.end(), [](const LoopOutput& output) {
    return output.summation != Summation::kNone;
  });
  for (const LoopOutput& given : outputs) {
    Output output{MakeLane(given.operand), given.loop, given.summation};
    if (given.summation != Summation::kNone) {
      output.dtype = ComputeDType(output.dtype);
      output.size = SizeOf(output.dtype);
    }
    if (given.summation != Summation::kNone || &given != &outputs.back())
      output.access = Access::kBuffered;
    outputs_.push_back(output);
  }
  const Output& last = outputs_.back();
  streaming_ = last.access == Access::kDirect && space_.size() * last.size >= kStreamingBytes;
}

void ElementwiseLoop::ShapeTiles(bool transposed) {
  std::int64_t bytes_per_element = 0;
  std::int64_t free_bytes = kArenaBytes;
  const auto count = [&](const Lane& lane) {
    if (lane.access == Access::kBuffered) bytes_per_element += lane.size;
    if (lane.access != Access::kDirect) free_bytes -= kBlock * lane.size + kCacheLine;
  };
  std::ranges::for_each(inputs_, count);
  for (const Output& output : outputs_) {
    count(output);
    if (output.summation == Summation::kPerTile) bytes_per_element += SumSize(output.dtype);
  }
  std::int64_t elements = bytes_per_element == 0 ? kDirectTile : free_bytes / bytes_per_element;
  if (bytes_per_element > 0 && !transposed) elements = std::min(elements, kBufferedTile);

  // A transposed tile is about square, so that both layouts are read in long runs.
  const std::int64_t longest =
      transposed ? std::max<std::int64_t>(2 * kBlock, elements / space_.dims[1].size) : elements;
  const std::int64_t cols =
      flat_ ? space_.dims[0].size : std::min(space_.dims[0].size, longest / kBlock * kBlock);
  std::int64_t rows = std::max<std::int64_t>(elements / cols, 1);
  // Whole blocks if a tile is flat, and whole cache lines if it is transposed.
  const std::int64_t granule =
      std::min<std::int64_t>(flat_ ? kBlock : 16, std::bit_floor<std::uint64_t>(rows));
  rows = std::min(rows / granule * granule, space_.dims[1].size);

  extents_.fill(1);
  extents_[0] = cols;
  extents_[1] = rows;
}

void ElementwiseLoop::OrderTiles() {
  const auto per_tile = std::ranges::find(outputs_, Summation::kPerTile, &Output::summation);
  const auto is_grouped = [&](int dim) {
    return per_tile != outputs_.end() && space_.dims[dim].strides[per_tile->operand] == 0;
  };
  for (int dim = 0; dim < std::ssize(space_.dims); ++dim) {
    tile_counts_[dim] = CeilDiv(space_.dims[dim].size, extents_[dim]);
    if (tile_counts_[dim] > 1) order_.push_back(dim);
    (is_grouped(dim) ? tiles_per_group_ : groups_) *= tile_counts_[dim];
  }
  std::stable_partition(order_.begin(), order_.end(), is_grouped);
}

void ElementwiseLoop::LayOutBuffers() {
  const std::int64_t tile = extents_[0] * extents_[1];
  std::int64_t used = 0;
  const auto take = [&](std::int64_t bytes) {
    return std::exchange(used, used + RoundUp(bytes, kCacheLine));
  };
  const auto place = [&](Lane& lane) {
    if (lane.access != Access::kDirect)
      lane.buffer = take((lane.access == Access::kSplat ? kBlock : tile) * lane.size);
  };
  std::ranges::for_each(inputs_, place);

  WorkspaceLayout workspace;
  for (Output& output : outputs_) {
    place(output);
    if (output.summation == Summation::kNone) continue;
    const bool per_tile = output.summation == Summation::kPerTile;
    std::int64_t count = 1;
    for (int dim = 0; dim < std::ssize(space_.dims); ++dim) {
      if (space_.dims[dim].strides[output.operand] == 0) continue;
      output.sum_strides[dim] = count;
      count *= per_tile ? extents_[dim] : space_.dims[dim].size;
    }
    output.sums = per_tile ? take(count * SumSize(output.dtype))
                           : workspace.Reserve(tasks_ * PerTaskBytes(space_, output.operand, 1));
  }
  workspace_bytes_ = workspace.size();
}

}  // namespace phi::inline v1::cpu
