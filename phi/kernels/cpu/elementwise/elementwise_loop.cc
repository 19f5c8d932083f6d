// The CPU's elementwise engine: it walks tiles, packs the operands that need it, and calls an inner
// loop.
#include "phi/kernels/cpu/elementwise/elementwise_loop.h"

#include <atomic>
#include <cstring>

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/copy/copy_tile.h"

namespace phi::inline v1::cpu {
namespace {

// Rounds `count` consecutive sums into a strided output.
void StoreSums(const std::byte* sums, std::int64_t count, DType dtype, std::byte* out,
               std::int64_t stride) {
  VisitDType(dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    using Sum = std::conditional_t<kIsComplex<T>, Complex<double>, double>;
    if constexpr (!std::integral<T>) {
      for (std::int64_t i = 0; i < count; ++i)
        reinterpret_cast<T*>(out)[i * stride] = Convert<T>(reinterpret_cast<const Sum*>(sums)[i]);
    }
  });
}

}  // namespace

// One task's part of a walk.
class ElementwiseLoop::Walker {
 public:
  Walker(const ElementwiseLoop& walk, const KernelArgs& args, int task)
      : walk_(walk), dims_(walk.space_.dims), args_(args), task_(task) {
    for (const Lane& lane : walk.inputs_) {
      const SpaceOperand& operand = walk.space_.operands[lane.operand];
      loaded_[lane.operand] = nullptr;
      if (operand.is_tensor()) continue;
      const bool is_scalar = operand.kind == SpaceOperand::Kind::kScalar;
      constants_[lane.operand] =
          is_scalar ? Encode(*static_cast<const Scalar*>(args.inputs[lane.operand]), lane.dtype)
                    : operand.constant;
    }
    for (const Output& output : walk.outputs_) {
      if (output.summation == Summation::kPerTask)
        std::memset(Sums(output), 0, PerTaskBytes(walk.space_, output.operand, 1));
    }
  }

  void Walk(Range groups) {
    for (std::int64_t group = groups.begin; group < groups.end; ++group) {
      for (std::int64_t step = 0; step < walk_.tiles_per_group_; ++step) {
        MoveTo(group * walk_.tiles_per_group_ + step);
        for (const Lane& lane : walk_.inputs_) Load(lane);
        for (const Output& output : walk_.outputs_) Compute(output);
        for (const Output& output : walk_.outputs_)
          Deliver(output, step == 0, step == walk_.tiles_per_group_ - 1);
      }
    }
    // Streaming stores are not ordered by the release that ends a task.
    if (walk_.streaming_) std::atomic_thread_fence(std::memory_order_seq_cst);
  }

 private:
  void MoveTo(std::int64_t tile) {
    for (const int dim : walk_.order_) {
      position_[dim] = tile % walk_.tile_counts_[dim] * walk_.extents_[dim];
      tile /= walk_.tile_counts_[dim];
    }
    cols_ = std::min(walk_.extents_[0], dims_[0].size - position_[0]);
    rows_ = std::min(walk_.extents_[1], dims_[1].size - position_[1]);
  }

  TileView TensorTile(int operand) {
    const SpaceOperand& source = walk_.space_.operands[operand];
    if (!source.is_tensor()) return {constants_[operand].bytes.data(), 0, 0};
    std::int64_t offset = 0;
    for (const int dim : walk_.order_) offset += position_[dim] * dims_[dim].strides[operand];
    void* data = operand < kFirstResult ? const_cast<void*>(args_.inputs[operand])
                                        : args_.outputs[operand - kFirstResult];
    return {Advance(data, offset * SizeOf(source.dtype)), dims_[1].strides[operand],
            dims_[0].strides[operand]};
  }

  TileView BufferTile(const Lane& lane) { return {arena_.data() + lane.buffer, cols_, 1}; }

  std::byte* Sums(const Output& output) {
    if (output.summation == Summation::kPerTile) return arena_.data() + output.sums;
    return Advance(args_.workspace,
                   output.sums + task_ * PerTaskBytes(walk_.space_, output.operand, 1));
  }

  void Load(const Lane& lane) {
    TileView& view = views_[lane.operand] = TensorTile(lane.operand);
    if (lane.access != Access::kBuffered) return;
    Extent& extent = loaded_extents_[lane.operand];
    if (loaded_[lane.operand] != view.data || extent.cols != cols_ || extent.rows < rows_) {
      CopyTile(lane.size, view, BufferTile(lane), rows_, cols_);
      loaded_[lane.operand] = view.data;
      extent = {rows_, cols_};
    }
    view = BufferTile(lane);
  }

  LoopOperand RowOf(const Lane& lane, std::int64_t row) {
    const TileView& view = views_[lane.operand];
    std::byte* data = view.data + row * view.row_stride * lane.size;
    if (lane.access != Access::kSplat) return {data, kBlock * lane.size, lane.dtype};
    if (loaded_[lane.operand] != data)
      CopyTile(lane.size, {data, 0, 0}, BufferTile(lane), 1, kBlock);
    loaded_[lane.operand] = data;
    return {arena_.data() + lane.buffer, 0, lane.dtype};
  }

  void Compute(const Output& output) {
    views_[output.operand] =
        output.access == Access::kDirect ? TensorTile(output.operand) : BufferTile(output);
    const std::int64_t count = walk_.flat_ ? rows_ * cols_ : cols_;
    for (std::int64_t row = 0; row < (walk_.flat_ ? 1 : rows_); ++row) {
      LoopArgs args;
      for (const Lane& lane : walk_.inputs_) args.arguments[lane.operand] = RowOf(lane, row);
      args.result = RowOf(output, row);
      args.streaming =
          walk_.streaming_ && output.access == Access::kDirect && IsAligned(args.result.data, 64);
      if (count >= kBlock) output.loop(args, count / kBlock);
      if (count % kBlock != 0) ComputeTail(output, args, count / kBlock, count % kBlock);
    }
  }

  // Pads the last elements to a block, so that nothing past them is read or written.
  void ComputeTail(const Output& output, LoopArgs& args, std::int64_t blocks, std::int64_t count) {
    for (const Lane& lane : walk_.inputs_) {
      LoopOperand& argument = args.arguments[lane.operand];
      if (argument.step == 0) continue;
      std::byte* padded = tails_[lane.operand].data();
      std::memset(padded, 0, argument.step);
      std::memcpy(padded, argument.data + blocks * argument.step, count * lane.size);
      argument.data = padded;
    }
    std::byte* destination =
        std::exchange(args.result.data, tails_.back().data()) + blocks * args.result.step;
    args.streaming = false;
    output.loop(args, 1);
    std::memcpy(destination, args.result.data, count * output.size);
  }

  void Deliver(const Output& output, bool starts_group, bool ends_group) {
    if (output.access == Access::kDirect) return;
    if (output.summation == Summation::kNone)
      return CopyTile(output.size, BufferTile(output), TensorTile(output.operand), rows_, cols_);

    const std::int64_t col_stride = output.sum_strides[0];
    const std::int64_t row_stride = output.sum_strides[1];
    const std::int64_t rows = row_stride != 0 ? rows_ : 1;
    const std::int64_t cols = col_stride != 0 ? cols_ : 1;
    const int sum_size = SumSize(output.dtype);
    std::byte* sums = Sums(output);
    if (output.summation == Summation::kPerTask) {
      for (const int dim : walk_.order_)
        sums += position_[dim] * output.sum_strides[dim] * sum_size;
    } else if (starts_group) {
      std::memset(sums, 0, ((rows - 1) * row_stride + cols) * sum_size);
    }
    walk_.accumulate_(BufferTile(output).data, rows_, cols_, sums, row_stride, col_stride);
    if (output.summation == Summation::kPerTask || !ends_group) return;

    const TileView out = TensorTile(output.operand);
    const DType dtype = walk_.space_.operands[output.operand].dtype;
    for (std::int64_t row = 0; row < rows; ++row) {
      StoreSums(sums + row * row_stride * sum_size, cols, dtype,
                out.data + row * out.row_stride * SizeOf(dtype), out.col_stride);
    }
  }

  struct Extent {
    std::int64_t rows;
    std::int64_t cols;
  };

  const ElementwiseLoop& walk_;
  const std::vector<SpaceDim>& dims_;
  const KernelArgs& args_;
  int task_;
  std::array<std::int64_t, kMaxRank> position_ = {};
  std::int64_t rows_ = 0;
  std::int64_t cols_ = 0;
  // The rest is written before it is read; clearing it would cost a small call more than its work.
  std::array<TileView, kSpaceOperands> views_;
  /// The source of what each argument's buffer holds.
  std::array<const std::byte*, kMaxArguments> loaded_;
  std::array<Extent, kMaxArguments> loaded_extents_;
  std::array<ElementBytes, kMaxArguments> constants_;
  alignas(64)
      std::array<std::array<std::byte, kBlock * sizeof(ElementBytes)>, kMaxArguments + 1> tails_;
  alignas(64) std::array<std::byte, kArenaBytes> arena_;
};

void ElementwiseLoop::Run(const KernelArgs& args) const {
  ParallelRanges(args.context, tasks_, groups_,
                 [&](int task, Range groups) { Walker(*this, args, task).Walk(groups); });
  for (const Output& output : outputs_) {
    if (output.summation == Summation::kPerTask) StorePerTaskSums(output, args);
  }
}

void ElementwiseLoop::StorePerTaskSums(const Output& output, const KernelArgs& args) const {
  const std::int64_t count = space_.SizeOf(output.operand);
  const std::int64_t task_doubles = PerTaskBytes(space_, output.operand, 1) / 8;
  const int sum_size = SumSize(output.dtype);
  auto* totals = reinterpret_cast<double*>(Advance(args.workspace, output.sums));
  for (int task = 1; task < tasks_; ++task) {
    for (std::int64_t i = 0; i < task_doubles; ++i) totals[i] += totals[task * task_doubles + i];
  }

  const DType dtype = space_.operands[output.operand].dtype;
  const auto inner = std::ranges::find_if(
      space_.dims, [&](const SpaceDim& dim) { return dim.strides[output.operand] != 0; });
  const SpaceDim run = inner == space_.dims.end() ? SpaceDim{} : *inner;
  for (std::int64_t first = 0; first < count; first += run.size) {
    std::int64_t offset = 0;
    for (int dim = 0; dim < std::ssize(space_.dims); ++dim) {
      if (output.sum_strides[dim] != 0)
        offset += first / output.sum_strides[dim] % space_.dims[dim].size *
                  space_.dims[dim].strides[output.operand];
    }
    StoreSums(Advance(totals, first * sum_size), run.size, dtype,
              Advance(args.outputs[output.operand - kFirstResult], offset * SizeOf(dtype)),
              run.strides[output.operand]);
  }
}

}  // namespace phi::inline v1::cpu
