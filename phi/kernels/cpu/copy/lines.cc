// concat, split and padding of packed tensors, a line at a time.
//
// A copy for each part or border would pass over the whole tensor once for each, and use only some
// of every page and cache line. These kernels write each line whole.
#include <cstring>

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/copy.h"
#include "phi/kernels/common/elementwise/host_scalars.h"
#include "phi/kernels/common/elementwise/iteration_space.h"
#include "phi/kernels/cpu/register.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {
namespace {

// Shorter runs are quicker as strided copies, and fewer lines share out badly.
constexpr std::int64_t kLeastRunBytes = 64;
constexpr std::int64_t kLeastLines = 32;

bool IsPacked(const TensorMeta& x) {
  return x.is_tensor() && NumElements(x.shape) > 0 && SameLayout(x, Validated(DenseLike(x)));
}

// Whether both are packed, with their dims in one order.
bool LieAlike(const TensorMeta& part, const TensorMeta& whole) {
  return part.rank() == whole.rank() && IsPacked(part) &&
         SameLayout(part,
                    Validated(DenseLike({part.dtype, part.shape, whole.strides, part.device})));
}

int TasksToMove(const TensorMeta& x, const Context& context) {
  return TasksFor(0, Times(2, NumElements(x.shape)), context.options().threads);
}

// The shortest line to pad, and the longest element.
constexpr std::int64_t kPieceBytes = sizeof(ElementBytes);

template <std::int64_t kStep>
void CopyInSteps(std::byte* to, const std::byte* from, std::int64_t bytes) {
  for (std::int64_t i = 0; i < bytes - kStep; i += kStep) {
    asm("" : "+r"(i));  // Or else the loop becomes a call of memcpy.
    std::memcpy(to + i, from + i, kStep);
  }
  std::memcpy(to + bytes - kStep, from + bytes - kStep, kStep);
}

// memcpy is slow on short runs, above all if they land a little past their sources within a page.
PHI_INLINE void CopyRun(std::byte* to, const std::byte* from, std::int64_t bytes) {
  constexpr std::int64_t kLongBytes = 4096;
  if (bytes < kPieceBytes || bytes > kLongBytes) return void(std::memcpy(to, from, bytes));
  if (bytes < kLeastRunBytes) return CopyInSteps<kPieceBytes>(to, from, bytes);
  CopyInSteps<kLeastRunBytes>(to, from, bytes);
}

void CopyRuns(std::byte* to, std::int64_t to_pitch, const std::byte* from, std::int64_t from_pitch,
              std::int64_t bytes, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) CopyRun(to + i * to_pitch, from + i * from_pitch, bytes);
}

/// A line of the whole is a run of each part.
class Interleave final : public Kernel {
 public:
  static Offer Prepare(const Problem& problem, Context& context, bool joins) {
    const TensorMeta& whole = joins ? problem.outputs[0] : problem.inputs.back();
    const std::vector<TensorMeta>& parts = joins ? problem.inputs : problem.outputs;
    if (!IsPacked(whole) ||
        !std::ranges::all_of(parts, [&](const TensorMeta& part) { return LieAlike(part, whole); }))
      return Offer::Decline("it takes packed tensors that lie alike");
    const int dim = AxisOf(whole, problem.attributes);
    const std::int64_t step = whole.strides[dim] * SizeOf(whole.dtype);
    const std::int64_t line_bytes = whole.shape[dim] * step;
    if (whole.shape[dim] == 1 || line_bytes < kLeastRunBytes * std::ssize(parts))
      return Offer::Decline("its lines are short");
    const auto kernel = std::make_shared<Interleave>();
    kernel->lines_ = NumElements(whole.shape) * SizeOf(whole.dtype) / line_bytes;
    if (kernel->lines_ < kLeastLines) return Offer::Decline("its lines are few");
    for (const TensorMeta& part : parts) kernel->runs_.push_back(part.shape[dim] * step);
    kernel->line_bytes_ = line_bytes;
    kernel->tasks_ = TasksToMove(whole, context);
    kernel->joins_ = joins;
    return Offer::Accept(kernel);
  }

  void Run(const KernelArgs& args) const override {
    ParallelRanges(args.context, tasks_, lines_, [&](int /*task*/, Range lines) {
      // Short lines go several together, so that each part has a tight loop.
      constexpr std::int64_t kBytesTogether = 1024;
      const std::int64_t together = CeilDiv(kBytesTogether, line_bytes_);
      for (std::int64_t line = lines.begin; line < lines.end; line += together) {
        const std::int64_t count = std::min(together, lines.end - line);
        std::int64_t place = line * line_bytes_;
        for (std::size_t part = 0; part < runs_.size(); place += runs_[part++]) {
          const std::int64_t run = runs_[part];
          if (joins_) {
            CopyRuns(Advance(args.outputs[0], place), line_bytes_,
                     Advance(args.inputs[part], line * run), run, run, count);
          } else {
            CopyRuns(Advance(args.outputs[part], line * run), run,
                     Advance(args.inputs.back(), place), line_bytes_, run, count);
          }
        }
      }
    });
  }

 private:
  /// In bytes.
  std::vector<std::int64_t> runs_;
  std::int64_t line_bytes_ = 0;
  std::int64_t lines_ = 0;
  int tasks_ = 1;
  bool joins_ = false;
};

/// A line runs along the innermost dim that is padded, and a cell is all that lies inside that.
class PadLines final : public Kernel {
 public:
  static Offer Prepare(const Problem& problem, Context& context) {
    const TensorMeta& x = problem.inputs[0];
    const TensorMeta& out = problem.outputs[0];
    const Padding padding(x, problem.attributes);
    if (!IsPacked(out) || !LieAlike(x, out))
      return Offer::Decline("it takes a packed tensor that lies as the result");
    const auto crops = [](std::int64_t width) { return width < 0; };
    if (std::ranges::any_of(problem.attributes.at("paddings").integers(), crops))
      return Offer::Decline("it does not crop");
    const auto kernel = std::make_shared<PadLines>();
    std::vector<Axis>& axes = kernel->axes_;
    for (int dim = 0; dim < x.rank(); ++dim) {
      if (out.shape[dim] > 1)
        axes.push_back({x.shape[dim], padding.before[dim], out.shape[dim],
                        x.strides[dim] * SizeOf(x.dtype), out.strides[dim] * SizeOf(x.dtype)});
    }
    std::ranges::sort(axes, {}, &Axis::padded_stride);
    axes.erase(axes.begin(), std::ranges::find_if(axes, [](const Axis& axis) {
                 return axis.padded_size > axis.size;
               }));
    if (axes.empty() || axes[0].size * axes[0].padded_stride < kPieceBytes)
      return Offer::Decline("its lines are short");
    kernel->lines_ =
        NumElements(out.shape) * SizeOf(x.dtype) / axes[0].padded_stride / axes[0].padded_size;
    if (kernel->lines_ < kLeastLines) return Offer::Decline("its lines are few");
    kernel->mode_ = padding.mode;
    if (padding.mode == PadMode::kConstant) {
      const Scalar value = problem.attributes.at("pad_value").number();
      RequireFits("pad_value", value, x.dtype);
      const ElementBytes element = Encode(value, x.dtype);
      for (std::int64_t i = 0; i < kPieceBytes; i += SizeOf(x.dtype))
        std::memcpy(&kernel->filler_[i], &element, SizeOf(x.dtype));
    }
    kernel->tasks_ = TasksToMove(out, context);
    return Offer::Accept(kernel);
  }

  void Run(const KernelArgs& args) const override {
    ParallelRanges(args.context, tasks_, lines_, [&](int /*task*/, Range lines) {
      if (mode_ == PadMode::kConstant) return Surround(args, lines);
      // A copy of a constant size is no call.
      switch (const std::int64_t cell = axes_[0].padded_stride) {
        case 2:
          return Repeat(args, lines, std::integral_constant<std::int64_t, 2>());
        case 4:
          return Repeat(args, lines, std::integral_constant<std::int64_t, 4>());
        default:
          return Repeat(args, lines, cell);
      }
    });
  }

 private:
  static constexpr std::int64_t kNowhere = -1;

  // The constant fills each gap between two lines of x.
  void Surround(const KernelArgs& args, Range lines) const {
    const Axis along = axes_[0];
    const std::int64_t cell = along.padded_stride;
    const auto filler = filler_;
    std::byte* gap = Advance(args.outputs[0], lines.begin * along.padded_size * cell);
    ForEachLine(args, lines, [&](const std::byte* from, std::byte* to) {
      to += along.before * cell;
      // What it writes past the gap is then copied over.
      for (; gap < to; gap += kPieceBytes) std::memcpy(gap, filler.data(), kPieceBytes);
      CopyRun(to, from, along.size * cell);
      gap = to + along.size * cell;
    });
    const std::byte* const end = Advance(args.outputs[0], lines.end * along.padded_size * cell);
    for (; end - gap > kPieceBytes; gap += kPieceBytes)
      std::memcpy(gap, filler.data(), kPieceBytes);
    std::memcpy(gap, filler.data(), end - gap);
  }

  template <class Bytes>
  void Repeat(const KernelArgs& args, Range lines, Bytes cell) const {
    const Axis along = axes_[0];
    const PadMode mode = mode_;
    ForEachLine(args, lines, [&](const std::byte* from, std::byte* to) {
      const auto fill = [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i)
          std::memcpy(to + i * cell, from + along.Source(i, mode) * cell, cell);
      };
      fill(0, along.before);
      CopyRun(to + along.before * cell, from, along.size * cell);
      fill(along.before + along.size, along.padded_size);
    });
  }

  // Calls visit(from, to) for each of the result's `lines` that has one of x. Stepping from one to
  // the next costs no division.
  template <class Visit>
  void ForEachLine(const KernelArgs& args, Range lines, const Visit& visit) const {
    const Axis down = axes_[1];
    const PadMode mode = mode_;
    for (std::int64_t plane = lines.begin / down.padded_size; plane * down.padded_size < lines.end;
         ++plane) {
      const std::int64_t source = SourceOf(plane);
      if (source == kNowhere) continue;
      const std::byte* const from = Advance(args.inputs[0], source);
      const std::int64_t first = plane * down.padded_size;
      std::byte* const to = Advance(args.outputs[0], first * down.padded_stride);
      const std::int64_t end = std::min(lines.end - first, down.padded_size);
      for (std::int64_t y = std::max<std::int64_t>(lines.begin - first, 0); y < end; ++y) {
        if (const std::int64_t row = down.Source(y, mode); row != kNowhere)
          visit(from + row * down.stride, to + y * down.padded_stride);
      }
    }
  }

  struct Axis {
    std::int64_t Source(std::int64_t position, PadMode mode) const {
      const std::int64_t i = position - before;
      if (i >= 0 && i < size) return i;
      if (mode == PadMode::kConstant) return kNowhere;
      if (mode == PadMode::kReflect) return i < 0 ? -i : 2 * (size - 1) - i;
      if (mode == PadMode::kCircular) return i < 0 ? i + size : i - size;
      return i < 0 ? 0 : size - 1;
    }

    std::int64_t size;
    std::int64_t before;
    std::int64_t padded_size;
    /// In bytes.
    std::int64_t stride;
    std::int64_t padded_stride;
  };

  std::int64_t SourceOf(std::int64_t plane) const {
    std::int64_t offset = 0;
    for (const Axis& axis : std::span(axes_).subspan(2)) {
      const std::int64_t position = axis.Source(plane % axis.padded_size, mode_);
      if (position == kNowhere) return kNowhere;
      offset += position * axis.stride;
      plane /= axis.padded_size;
    }
    return offset;
  }

  /// From the lines' own outwards.
  std::vector<Axis> axes_;
  std::int64_t lines_ = 0;
  PadMode mode_ = PadMode::kConstant;
  /// The constant, over and over.
  std::array<std::byte, kPieceBytes> filler_ = {};
  int tasks_ = 1;
};

}  // namespace

void RegisterLineCopyKernels(Registry& registry) {
  const auto add = [&](List<const char*> ops, const auto& prepare) {
    for (const char* op : ops) {
      for (const DType dtype : kAllDTypes)
        registry.AddCandidate({op, Backend::kCpu, dtype}, {"lines", prepare, /*priority=*/1});
    }
  };
  const auto interleave = [](bool joins) {
    return [joins](const Problem& problem, Context& context) {
      return Interleave::Prepare(problem, context, joins);
    };
  };
  add({"concat", "split_grad", "split_with_num_grad"}, interleave(/*joins=*/true));
  add({"split", "split_with_num", "concat_grad"}, interleave(/*joins=*/false));
  add({"pad", "pad3d"}, PadLines::Prepare);
}

}  // namespace phi::inline v1::cpu
