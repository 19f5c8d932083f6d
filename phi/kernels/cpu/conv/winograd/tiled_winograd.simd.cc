#include "phi/kernels/cpu/conv/winograd/tiled_winograd.h"

#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {

using namespace winograd;

TiledWinograd::TiledWinograd(const ConvProblem& given, int threads)
    : TiledConv(given, threads),
      width_(PanelWidth<float>(conv.result_channels)),
      panels_(CeilDiv(conv.result_channels, width_)),
      depth_(given.shape.axes[0].taps),
      matrix_size_(depth_ * conv.source_channels * width_),
      squares_(given.shape, tiling) {
  block_results = tile_pitch = width_;
  filter_parts = conv.groups * panels_;
  filter_bytes = CheckedMultiply(filter_parts * kPoints * matrix_size_, sizeof(float));
  needs_sites = false;
}

void TiledWinograd::LoadChunk(const void* filter, std::int64_t panel, std::int64_t depth_tap,
                              Range sources, FilterChunk& chunk) const {
  const ConvDims& strides = conv.filter;
  const std::int64_t first = panel % panels_ * width_;
  const std::int64_t offset = panel / panels_ * conv.filter_group + first * strides.outer +
                              sources.begin * strides.channel + depth_tap * strides.spatial[0];
  PackBlock({problem.dtype,
             std::min(width_, conv.result_channels - first),
             strides.outer,
             {1, sources.end - sources.begin, kTaps, kTaps},
             {0, strides.channel, strides.spatial[1], strides.spatial[2]},
             {0, kChunkPitch, kTaps * kChunkSources * kChunkPitch, kChunkSources * kChunkPitch}},
            Advance(filter, offset * SizeOf(problem.dtype)), chunk, ChannelTail::kZeroFilled);
}

void TiledWinograd::PackFilter(std::int64_t part, const void* filter, void* packed) const {
  alignas(64) FilterChunk chunk;
  const std::int64_t channels = std::min(width_, conv.result_channels - part % panels_ * width_);
  const bool flipped = problem.pass == ConvPass::kInputGrad;
  const std::int64_t step = (flipped ? -kChunkSources : kChunkSources) * kChunkPitch;
  for (std::int64_t z = 0; z < depth_; ++z) {
    for (std::int64_t start = 0; start < conv.source_channels; start += kChunkSources) {
      const std::int64_t count = std::min(kChunkSources, conv.source_channels - start);
      LoadChunk(filter, part, z, {start, start + count}, chunk);
      for (std::int64_t source = 0; source < count; ++source) {
        float* to = static_cast<float*>(packed) + part * kPoints * matrix_size_ +
                    (z * conv.source_channels + start + source) * width_;
        for (std::int64_t channel = 0; channel < channels; channel += kLanes)
          Transform<FilterTransform>(&chunk[flipped ? kTaps * kTaps - 1 : 0][source][channel],
                                     {kTaps * step, step}, to + channel,
                                     {kInputs * matrix_size_, matrix_size_});
      }
    }
  }
}

double TiledWinograd::PackingCycles() const {
  constexpr double kLoadCycles = 5 * kTaps * kTaps;
  return Times(filter_parts, matrix_size_ / kLanes, kLoadCycles + kTransformCycles) +
         FarCycles(filter_bytes);
}

double TiledWinograd::TransformCycles() const {
  return kTransformCycles * (Times(squares_.in_patch(), CeilDiv(conv.source_channels, kLanes)) +
                             Times(squares_.in_box(), CeilDiv(conv.result_channels, kLanes)));
}

std::int64_t TiledWinograd::finishing_bytes() const {
  return Volume(tiling.patch_sizes()) * kChunkSources * kFloatBytes +
         Volume(tiling.tile_sizes()) * std::int64_t{sizeof(Site)};
}

void TiledWinograd::Finish(const Work& work, const float* products, std::int64_t point_stride,
                           void* scratch) const {
  const std::int64_t columns = work.channels.end - work.channels.begin;
  const Steps steps = squares_.StepsIn(tile_strides);
  const BoxDims chunk_strides = PackedStrides(tiling.patch_sizes(), kChunkSources);
  auto* const patch = static_cast<float*>(scratch);
  auto* const doubted = reinterpret_cast<Site*>(patch + tiling[0].extent * chunk_strides[0]);
  Site* end = doubted;
  squares_.ForEach(work.box, work.box.cells[1], [&](const BoxDims& at, std::int64_t /*in_plane*/) {
    float* const to = static_cast<float*>(work.tile) + Dot(at, tile_strides);
    IntVec largest = {};
    for (std::int64_t channel = 0; channel < columns; channel += kLanes)
      largest = Larger(largest, Transform<OutputTransform>(products + channel,
                                                           {kInputs * point_stride, point_stride},
                                                           to + channel, steps));
    products += width_;
    Jury<OutputTransform> jury(largest, squares_.PositionsInside(work.box, at));
    for (std::int64_t channel = 0; channel < columns && jury.doubted() != 0; channel += kLanes)
      jury.Hear(to + channel, steps);
    for (unsigned rest = jury.doubted(); rest != 0; rest &= rest - 1) {
      const BoxDims pixel = squares_.PixelAt(at, std::countr_zero(rest));
      *end++ = {Dot(pixel, chunk_strides), Dot(pixel, tile_strides)};
    }
  });
  if (end != doubted) ComputeDirectly(work, {doubted, end}, patch);
}

// It packs as it goes, a chunk at a time, so that clean data pays for no second copy of the filter.
void TiledWinograd::ComputeDirectly(const Work& work, std::span<Site> pixels, float* patch) const {
  alignas(64) FilterChunk chunk;
  const BoxDims strides = PackedStrides(tiling.patch_sizes(), kChunkSources);
  std::array<Segment, kTaps * kTaps> segments;
  GemmArgs<float> product{.a = patch,
                          .a_step = 1,
                          .b = chunk[0][0],
                          .panel_width = width_,
                          .panel_stride = 0,
                          .c = static_cast<float*>(work.tile),
                          .columns = work.channels.end - work.channels.begin,
                          .segments = segments,
                          .b_step = kChunkPitch};
  const auto is_all_nan = [&](const Site& pixel) {
    const float* const sums = product.c + pixel.result;
    return std::all_of(sums, sums + product.columns, [](float sum) { return std::isnan(sum); });
  };
  for (std::int64_t start = 0; start < conv.source_channels && !pixels.empty();
       start += kChunkSources) {
    const std::int64_t count = std::min(kChunkSources, conv.source_channels - start);
    const std::int64_t offset = (work.slab * slab_sources + start) * conv.source.channel;
    LoadPatch(tiling, work.box, problem.dtype, conv.source,
              Advance(work.args.source(), offset * SizeOf(problem.dtype)), count, kChunkSources,
              patch);
    product.rows = pixels;
    for (const TiledAxis::Tap& z : tiling[1].phases[0]) {
      LoadChunk(work.args.filter, work.slab * panels_ + work.channels.begin / width_, z.index,
                {start, start + count}, chunk);
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        const TiledAxis::Tap& y = tiling[2].phases[0][tap / kTaps];
        const TiledAxis::Tap& x = tiling[3].phases[0][tap % kTaps];
        segments[tap] = {Dot({0, tiling[1].PatchIndex(z.offset), tiling[2].PatchIndex(y.offset),
                              tiling[3].PatchIndex(x.offset)},
                             strides),
                         (y.index * kTaps + x.index) * kChunkSources, count};
      }
      Multiply(product);
      product.adds_to_c = true;
    }
    // A sum that has become NaN stays so.
    pixels = {pixels.begin(), std::remove_if(pixels.begin(), pixels.end(), is_all_nan)};
  }
}

}  // namespace phi::inline v1::cpu
