#include "phi/kernels/cpu/simd/winograd_gather.h"

#include "phi/kernels/cpu/simd/brick.h"
#include "phi/kernels/cpu/simd/product.h"

namespace phi::inline v1::cpu {

using namespace winograd;

WinogradGather::WinogradGather(const ConvProblem& given, int threads)
    : GatherAlgorithm(given, threads),
      width_(PanelWidth<float>(gather.result_channels)),
      panels_(CeilDiv(gather.result_channels, width_)),
      depth_(given.shape.axes[0].taps),
      matrix_size_(depth_ * gather.source_channels * width_),
      squares_(given.shape, tiling) {
  block_results = tile_pitch = width_;
  filter_parts = gather.groups * panels_;
  filter_bytes = CheckedMultiply(filter_parts * kPoints * matrix_size_, sizeof(float));
  needs_sites = false;
}

void WinogradGather::PackFilter(std::int64_t part, const void* filter, void* packed) const {
  constexpr std::int64_t kSources = 16;
  alignas(64) float taps[kTaps * kTaps][kSources][kProductVectors * kLanes];
  const ConvDims& strides = gather.filter;
  const std::int64_t first = part % panels_ * width_;
  const std::int64_t channels = std::min(width_, gather.result_channels - first);
  const bool flipped = problem.pass == ConvPass::kInputGrad;
  for (std::int64_t z = 0; z < depth_; ++z) {
    for (std::int64_t start = 0; start < gather.source_channels; start += kSources) {
      const std::int64_t count = std::min(kSources, gather.source_channels - start);
      const std::int64_t offset = part / panels_ * gather.filter_group + first * strides.outer +
                                  start * strides.channel + z * strides.spatial[0];
      constexpr std::int64_t kPitch = kProductVectors * kLanes;
      LoadBrick({problem.dtype,
                 channels,
                 strides.outer,
                 {1, count, kTaps, kTaps},
                 {0, strides.channel, strides.spatial[1], strides.spatial[2]},
                 {0, kPitch, kTaps * kSources * kPitch, kSources * kPitch}},
                Advance(filter, offset * SizeOf(problem.dtype)), taps, ChannelTail::kZeroFilled);
      for (std::int64_t source = 0; source < count; ++source) {
        float* to = static_cast<float*>(packed) + part * kPoints * matrix_size_ +
                    (z * gather.source_channels + start + source) * width_;
        const std::int64_t step = (flipped ? -kSources : kSources) * kPitch;
        for (std::int64_t channel = 0; channel < channels; channel += kLanes)
          Transform<FilterTransform>(&taps[flipped ? kTaps * kTaps - 1 : 0][source][channel],
                                     {kTaps * step, step}, to + channel,
                                     {kInputs * matrix_size_, matrix_size_});
      }
    }
  }
}

void WinogradGather::TransformProducts(const Work& work, const float* products,
                                       std::int64_t point_stride) const {
  const std::int64_t columns = work.channels.end - work.channels.begin;
  squares_.ForEach(work.box, work.box.cells[1], [&](const BoxDims& at, std::int64_t /*in_plane*/) {
    float* const to = static_cast<float*>(work.tile) + Dot(at, tile_strides);
    for (std::int64_t channel = 0; channel < columns; channel += kLanes)
      Transform<OutputTransform>(products + channel, {kInputs * point_stride, point_stride},
                                 to + channel, squares_.StepsIn(tile_strides));
    products += width_;
  });
}

}  // namespace phi::inline v1::cpu
