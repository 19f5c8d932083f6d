// Winograd along one axis, for filters with stride 1 that are not 3x3: audio, 1x7, 5x5 and the
// like. It takes about half the products.
#include "phi/core/text.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/conv/winograd/strips.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

// The packed filter is [group][block][point][panel][piece][source channel][column].
template <int kPieceTaps>
class OneAxisWinograd final : public TiledConv {
  using Input = typename LineTransforms<kPieceTaps>::Input;
  using Filter = typename LineTransforms<kPieceTaps>::Filter;
  using Output = typename LineTransforms<kPieceTaps>::Output;
  static constexpr int kLinePoints = Input::kTo;

 public:
  OneAxisWinograd(const ConvProblem& given, int threads)
      : TiledConv(given, threads),
        strips_(given.shape, tiling),
        width_(PanelWidth<float>(conv.result_channels)),
        panels_(CeilDiv(conv.result_channels, width_)),
        panel_size_(strips_.pieces() * conv.source_channels * width_) {
    const std::int64_t room = CoreCacheBytes() / kFloatBytes;
    // A tile of rows meets a block's panels in turn, so those stay in the cache together.
    block_panels_ = EvenPart(
        panels_, std::clamp<std::int64_t>(room / 12 / panel_size_, 1, kMaxBlockChannels / width_));
    block_results = tile_pitch = block_panels_ * width_;
    patch_pitch = RoundUp(conv.source_channels, kLanes);
    filter_parts = conv.groups * panels_;
    filter_bytes = CheckedMultiply(conv.groups * blocks() * kLinePoints * block_panels_,
                                   panel_size_ * kFloatBytes);
    needs_sites = false;
    // A filter that does not stay in the cache is fetched for each box, so then a box is worth
    // overflowing the cache for.
    const std::int64_t least_strips =
        (filter_bytes / conv.groups <= CoreCacheBytes() / 2 ? 4 : 12) * kMicrokernelRows;
    Cut([&] {
      const std::int64_t size =
          Volume(tiling.patch_sizes()) * patch_pitch +
          kLinePoints * (strips_.in_patch() * patch_pitch + 2 * strips_.in_box() * tile_pitch);
      return size <= room / 2 ||
             (strips_.in_box() <= least_strips && size * kFloatBytes <= kMaxScratchBytes / 2);
    });
    source_stride_ = Spread(strips_.in_patch() * patch_pitch);
    product_stride_ = Spread(strips_.in_box() * tile_pitch);
    scratch_bytes = kLinePoints * (source_stride_ + product_stride_) * kFloatBytes +
                    (1 + kOutputs) * strips_.in_box() * std::int64_t{sizeof(Site)};
    pieces_ = strips_.ListPieces(conv.filter);
    Chunk sum;
    for (std::int64_t i = 0; i < std::ssize(pieces_); ++i)
      Append(sum,
             {pieces_[i].source * patch_pitch, i * conv.source_channels, conv.source_channels});
    chunks_ = ChunksOfPoint(sum);
  }

  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    alignas(64) FilterChunk chunk = {};
    const std::int64_t panel = part % panels_;
    float* to = static_cast<float*>(packed) + BlockStart(part / panels_, panel / block_panels_) +
                panel % block_panels_ * panel_size_;
    for (const Strips::Piece& piece : pieces_) {
      if (piece.taps < kPieceTaps) std::memset(chunk, 0, sizeof(chunk));
      for (std::int64_t start = 0; start < conv.source_channels; start += kChunkSources) {
        const std::int64_t count = LoadChunk(filter, part, piece, start, chunk);
        for (std::int64_t source = 0; source < count; ++source, to += width_) {
          for (std::int64_t channel = 0; channel < width_; channel += kLanes)
            TransformLine<Filter>(&chunk[0][source][channel], kChunkSources * kChunkPitch,
                                  to + channel, block_panels_ * panel_size_);
        }
      }
    }
  }

  std::string PackedLayout() const override {
    std::string text = StrCat("blocks of ", block_panels_);
    for (const Strips::Piece& piece : pieces_)
      text += StrCat(" ", piece.first, ":", piece.step, ":", piece.taps);
    return text;
  }

  double PackingCycles() const override {
    return Times(filter_parts, panel_size_ / kLanes, 5 * kPieceTaps + kLineCycles) +
           FarCycles(filter_bytes);
  }

  double BoxCycles() const override {
    const double transforms =
        Times(strips_.in_patch(), kLineCycles * Times(patch_pitch / kLanes) + 15) +
        Times(strips_.in_box(), blocks(), kLineCycles * Times(tile_pitch / kLanes) + 50);
    const double products =
        kLinePoints * ProductCycles<float>(strips_.in_box(), conv.result_channels,
                                           Times(panel_size_ / width_), Times(SegmentsIn(chunks_)));
    return transforms + std::max(products, FarCycles(filter_bytes / conv.groups));
  }

  void Compute(const Work& work) const override {
    auto* const sources = static_cast<float*>(work.scratch);
    float* const products = sources + kLinePoints * source_stride_;
    auto* const rows = reinterpret_cast<Site*>(products + kLinePoints * product_stride_);
    Site* const spare = rows + strips_.in_box();
    if (work.is_new_patch)
      strips_.TransformPatch<Input>(work.box, static_cast<const float*>(work.patch), patch_strides,
                                    conv.source_channels, sources, source_stride_);
    Site* end = rows;
    strips_.ForEach(work.box, [&](const BoxDims& /*at*/, std::int64_t place, std::int64_t) {
      *end = {place * patch_pitch, (end - rows) * tile_pitch};
      ++end;
    });
    const std::int64_t point_size = block_panels_ * panel_size_;
    GemmArgs<float> product{.a = sources,
                            .a_step = 1,
                            .b = static_cast<const float*>(work.filter) +
                                 BlockStart(work.slab, work.channels.begin / block_results),
                            .panel_width = width_,
                            .panel_stride = panel_size_,
                            .c = products,
                            .columns = work.channels.end - work.channels.begin,
                            .rows = {rows, end},
                            .upcoming_bytes = point_size * kFloatBytes};
    for (int point = 0; point < kLinePoints; ++point, product.a += source_stride_,
             product.b += point_size, product.c += product_stride_) {
      product.upcoming = product.b + point_size;
      MultiplyChunks(product, chunks_);
    }
    if (const std::span doubted = Finish(work, products, spare); !doubted.empty())
      ComputeDirectly(work, doubted);
  }

 private:
  static constexpr std::int64_t kChunkSources = 16;
  static constexpr std::int64_t kChunkPitch = kMicrokernelVectors * kLanes;
  static constexpr std::int64_t kMaxBlockChannels = 64;
  /// A piece's weights between a few source channels and a panel.
  using FilterChunk = float[kPieceTaps][kChunkSources][kChunkPitch];

  std::int64_t BlockStart(std::int64_t group, std::int64_t block) const {
    return (group * blocks() + block) * kLinePoints * block_panels_ * panel_size_;
  }

  // Returns how many source channels it has, from `first` on.
  std::int64_t LoadChunk(const void* filter, std::int64_t part, const Strips::Piece& piece,
                         std::int64_t first, FilterChunk& chunk) const {
    const ConvDims& strides = conv.filter;
    const std::int64_t column = part % panels_ * width_;
    const std::int64_t count = std::min(kChunkSources, conv.source_channels - first);
    const std::int64_t offset = part / panels_ * conv.filter_group + column * strides.outer +
                                first * strides.channel + piece.first;
    PackBlock({problem.dtype,
               std::min(width_, conv.result_channels - column),
               strides.outer,
               {1, 1, count, piece.taps},
               {0, 0, strides.channel, piece.step},
               {0, 0, kChunkPitch, kChunkSources * kChunkPitch}},
              Advance(filter, offset * SizeOf(problem.dtype)), chunk, ChannelTail::kZeroFilled);
    return count;
  }

  // Fills the tile, and lists the pixels that are in doubt.
  std::span<Site> Finish(const Work& work, const float* products, Site* doubted) const {
    const std::int64_t columns = work.channels.end - work.channels.begin;
    const std::int64_t step = strips_.StepIn(tile_strides);
    Site* end = doubted;
    strips_.ForEach(work.box, [&](const BoxDims& at, std::int64_t /*place*/, std::int64_t count) {
      const std::int64_t result = Dot(at, tile_strides);
      float* const to = static_cast<float*>(work.tile) + result;
      IntVec largest = {};
      for (std::int64_t channel = 0; channel < columns; channel += kLanes)
        largest = Larger(largest, TransformLine<Output>(products + channel, product_stride_,
                                                        to + channel, step));
      products += tile_pitch;
      Jury<Output, 1> jury(largest, (1U << count) - 1);
      for (std::int64_t channel = 0; channel < columns && jury.doubted() != 0; channel += kLanes)
        jury.Hear(to + channel, {0, step});
      for (unsigned rest = jury.doubted(); rest != 0; rest &= rest - 1) {
        const int i = std::countr_zero(rest);
        *end++ = {Dot(at, patch_strides) + i * strips_.StepIn(patch_strides), result + i * step};
      }
    });
    return {doubted, end};
  }

  // It packs as it goes, a chunk at a time, so that clean data pays for no second copy of the
  // filter.
  void ComputeDirectly(const Work& work, std::span<Site> pixels) const {
    alignas(64) FilterChunk chunk;
    std::array<Segment, kPieceTaps> segments;
    for (std::int64_t column = work.channels.begin; column < work.channels.end; column += width_) {
      GemmArgs<float> product{.a_step = 1,
                              .b = chunk[0][0],
                              .panel_width = width_,
                              .c = static_cast<float*>(work.tile) + column - work.channels.begin,
                              .columns = std::min(width_, work.channels.end - column),
                              .rows = pixels,
                              .b_step = kChunkPitch};
      const auto is_open = [&](const Site& pixel) {
        const float* const sums = product.c + pixel.result;
        return std::any_of(sums, sums + product.columns, [](float x) { return !std::isnan(x); });
      };
      for (const Strips::Piece& piece : pieces_) {
        product.a = static_cast<const float*>(work.patch) + Dot(piece.pixel, patch_strides);
        product.segments = std::span(segments).first(piece.taps);
        for (std::int64_t start = 0; start < conv.source_channels && !product.rows.empty();
             start += kChunkSources) {
          const std::int64_t count = LoadChunk(
              work.args.filter, work.slab * panels_ + column / width_, piece, start, chunk);
          for (int tap = 0; tap < kPieceTaps; ++tap)
            segments[tap] = {tap * strips_.StepIn(patch_strides) + start, tap * kChunkSources,
                             count};
          Multiply(product);
          product.adds_to_c = true;
          // A sum that has become NaN stays so.
          const std::span open = pixels.first(product.rows.size());
          product.rows = {open.begin(), std::partition(open.begin(), open.end(), is_open)};
        }
      }
    }
  }

  Strips strips_;
  std::int64_t width_;
  /// Of one group, and of one block.
  std::int64_t panels_;
  std::int64_t block_panels_;
  /// One point's weights for one panel.
  std::int64_t panel_size_;
  /// From one point to the next, in the transformed patch and in the products.
  std::int64_t source_stride_;
  std::int64_t product_stride_;
  std::vector<Strips::Piece> pieces_;
  std::vector<Chunk> chunks_;
};

const char* OneAxisObstacle(const ConvProblem& problem, const ContextOptions& options) {
  const ConvShape& shape = problem.shape;
  const ConvAxis& axis = shape.axes[Strips::AxisOf(shape)];
  if (options.strict) return "the context is strict";
  if (problem.dtype == DType::kFloat64) return "it computes in float32";
  if (axis.taps < kTaps || std::ranges::count(shape.axes, 1, &ConvAxis::stride) != kConvAxes)
    return "it takes three taps or more along an axis, with stride 1";
  if (shape.taps() > 1024) return "a window has over 1024 taps";
  if (!SuitsDensePatch(shape)) return "a window spans too many pixels";
  if (std::min(shape.group_in_channels(), shape.group_out_channels()) < kMinChannels)
    return "there are too few channels to pay for the transforms";
  // The packed filter is twice as large, and few results would wait for it.
  if (std::min(axis.input, axis.output) <= 2 * axis.dilation ||
      shape.batch * shape.output_pixels() < 100)
    return "the image is too small";
  return nullptr;
}

}  // namespace

ConvOffer OfferOneAxisWinograd(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = OneAxisObstacle(problem, context.options()))
    return ConvOffer::Decline(obstacle);
  const int threads = context.options().threads;
  if (problem.pass == ConvPass::kFilterGrad)
    return WithDirectFallback(OfferFilterGrad(MakeOneAxisWinogradFilterGrad(problem, threads)),
                              problem, context);
  return Strips::WithPieceTaps(problem.shape, [&](auto taps) {
    return OfferTiledConv(std::make_shared<OneAxisWinograd<taps>>(problem, threads));
  });
}

}  // namespace phi::inline v1::cpu
