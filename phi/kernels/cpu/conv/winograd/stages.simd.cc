#include "phi/kernels/cpu/conv/winograd/stages.h"

#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

const ConvTensor& SourceOf(const ConvProblem& problem) {
  return problem.pass == ConvPass::kInputGrad ? problem.output : problem.input;
}

std::int64_t PatchBytes(const Tiling& tiling, std::int64_t channels) {
  return Volume(tiling.patch_sizes()) * channels * kFloatBytes;
}

}  // namespace

bool SuitsStages(const ConvProblem& problem, int threads) {
  // From here on, a task's own squares pay for its pass over the filter.
  constexpr std::int64_t kMaxSquaresPerTask = 48;
  const ConvShape& shape = problem.shape;
  const int tasks = TasksFor(problem, threads);
  const std::int64_t matrix_size = problem.filter.elements() / (kTaps * kTaps);
  const std::int64_t squares = shape.batch * shape.output_pixels() / (kOutputs * kOutputs);
  const std::int64_t channels = shape.in_channels + shape.out_channels;
  if (shape.groups > 1 || tasks == 1 || squares > kMaxSquaresPerTask * tasks ||
      channels > tasks * kMaxScratchBytes / (squares * kPoints * kFloatBytes) ||
      matrix_size <= CoreCacheBytes() / (kPoints * kFloatBytes))
    return false;
  // A filter gradient's sums pass between the cores too, so they must not dwarf the images.
  return problem.pass != ConvPass::kFilterGrad || matrix_size <= 3 * squares * channels;
}

bool StagedSource::Fits(const ConvProblem& problem, const Tiling& tiling, int tasks) {
  constexpr std::int64_t kItemsPerTask = 4;
  constexpr std::int64_t kWidth = kMicrokernelVectors * kLanes;
  const std::int64_t parts =
      CeilDiv(std::min(problem.shape.in_channels, problem.shape.out_channels), kWidth);
  return PatchBytes(tiling, kWidth) <= CoreCacheBytes() / 4 &&
         tiling.boxes() * parts >= kItemsPerTask * tasks;
}

StagedSource::StagedSource(const ConvProblem& problem, const Tiling& tiling, const Squares& squares)
    : source_(SourceOf(problem)),
      dtype_(problem.dtype),
      tiling_(tiling),
      squares_(squares),
      part_channels_(PanelWidth<float>(source_.sizes.channel)),
      parts_(CeilDiv(source_.sizes.channel, part_channels_)),
      box_stride_(squares.in_patch() * part_channels_),
      part_stride_(tiling.boxes() * box_stride_) {
  for (std::int64_t index = 0; index < tiling.boxes(); ++index) {
    first_squares_.push_back(std::ssize(offsets_));
    const Box box = tiling.BoxAt(index);
    squares.ForEach(box, box.cells[1], [&](const BoxDims& at, std::int64_t in_plane) {
      offsets_.push_back(index * box_stride_ +
                         squares.SourceIndex(at[0], at[1], in_plane) * part_channels_);
    });
  }
}

void StagedSource::Transform(std::int64_t item, const void* source, void* patch,
                             float* points) const {
  const std::int64_t index = item / parts_;
  const std::int64_t part = item % parts_;
  const std::int64_t channel = part * part_channels_;
  const Box box = tiling_.BoxAt(index);
  LoadPatch(tiling_, box, dtype_, source_.strides,
            Advance(source, channel * source_.strides.channel * SizeOf(dtype_)),
            std::min(part_channels_, source_.sizes.channel - channel), part_channels_, patch);
  squares_.TransformPatch(box, static_cast<const float*>(patch),
                          PackedStrides(tiling_.patch_sizes(), part_channels_),
                          points + part * part_stride_ + index * box_stride_, point_stride());
}

std::int64_t StagedSource::patch_bytes() const { return PatchBytes(tiling_, part_channels_); }

std::int64_t StagedSource::OffsetOf(const TiledAxis::Tap& tap, std::int64_t channel) const {
  return channel / part_channels_ * part_stride_ + channel % part_channels_ +
         squares_.SourceIndex(0, tiling_[1].PatchIndex(tap.offset), 0) * part_channels_;
}

}  // namespace phi::inline v1::cpu
