// A 1x1 filter times channels-first images. Vectors run along the pixels, so no image is
// transposed.
#include "phi/kernels/common/window/phases.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/gemm/pairs.h"
#include "phi/kernels/cpu/runtime/makespan.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

constexpr std::int64_t kLineFloats = kLineBytes / kFloatBytes;
/// The pixels of a channel that are multiplied at a time.
constexpr std::int64_t kStripPixels = kMicrokernelVectors * kLanes;
constexpr std::int64_t kMaxTerms = 512;
constexpr std::int64_t kMaxRows = 128 * kMicrokernelRows;
/// Fewer rows would not pay for a copy of their strip.
constexpr std::int64_t kMinRowsToCopy = 5 * kMicrokernelRows;

// The rows of the product are result channels, and its terms are source channels or pairs of them.
template <Terms kKind>
class Pointwise final : public ConvKernel {
  static constexpr bool kPairs = kKind == Terms::kBFloat16Pairs;
  static constexpr int kTermChannels = kPairs ? 2 : 1;
  static constexpr DType kDType = kPairs ? DType::kBFloat16 : DType::kFloat32;
  using T = std::conditional_t<kPairs, BFloat16, float>;

 public:
  Pointwise(const ConvProblem& problem, int threads)
      : conv_(problem),
        epilogue_(problem.epilogue),
        residual_strides_(problem.residual().strides),
        pixels_(problem.shape.input_pixels()),
        strips_(CeilDiv(pixels_, kStripPixels)),
        terms_(conv_.source_channels / kTermChannels),
        chunk_(EvenPart(terms_, kMaxTerms)),
        blocks_(CeilDiv(conv_.result_channels, kMaxRows)),
        tasks_(TasksFor(problem, threads)),
        streams_(kVectorsStreamWell && IsWorthStreaming(problem, tasks_)),
        filter_is_packed_(problem.pass == ConvPass::kForward &&
                          problem.filter.IsPacked(ChannelOrder::kFirst)) {
    // Narrower strips cost less than more blocks, each of which copies its strip again.
    while (!SharesEvenly(items(), tasks_) &&
           CeilDiv(pixels_, kLanes) >= (strips_ + 1) * std::max(kMicrokernelVectors - 1, 2))
      ++strips_;
    while (!SharesEvenly(items(), tasks_) && conv_.result_channels / blocks_ >= 3 * kMinRowsToCopy)
      ++blocks_;
    tasks_ = static_cast<int>(std::min<std::int64_t>(tasks_, items()));
    WorkspaceLayout layout;
    panel_ = layout.Reserve(chunk_ * kStripPixels * kFloatBytes);
    tile_ = layout.Reserve(CeilDiv(conv_.result_channels, blocks_) * kStripPixels * kFloatBytes);
    bias_ = layout.Reserve(kPairs ? kMaxRows * kFloatBytes : 0);
    scratch_ = {tasks_, layout};
  }

  void Run(const ConvArgs& args) const override {
    const void* filter = held_filter_ ? held_filter_.get() : args.filter;
    if (!filter_is_packed_) {
      T* const packed = BufferAt<T>(args.workspace, scratch_.bytes());
      Pack(args.context, filter, packed);
      filter = packed;
    }
    scratch_.ForEach(args.context, args.workspace, items(),
                     [&](std::int64_t index, std::byte* scratch) {
                       Compute(args, static_cast<const float*>(filter), ItemAt(index), scratch);
                     });
  }

  std::size_t workspace_bytes() const override {
    return scratch_.bytes() + (filter_is_packed_ ? 0 : filter_bytes());
  }
  std::string variant() const override { return kIsaName; }

  Estimate estimate() const {
    const std::int64_t rows = CeilDiv(conv_.result_channels, blocks_);
    const std::int64_t vectors = CeilDiv(pixels_, kLanes);
    const double chunks = Times(CeilDiv(terms_, chunk_));
    const double copying =
        rows < kMinRowsToCopy && !kPairs ? 0 : Times(conv_.source_channels, vectors);
    const double storing = Times(rows) * (FusesEpilogue() ? 2 : Times(vectors, 3));
    const double image = chunks * ProductCycles<float>(rows, pixels_, Times(chunk_), 1) + copying +
                         storing + Times(strips_, 100);
    double cycles = image * Times(items() / strips_);
    if (AreFew(items(), tasks_)) {
      std::vector<double> costs(items());
      for (std::int64_t i = 0; i < items(); ++i)
        costs[i] = Times(ItemAt(i).rows, ItemAt(i).width());
      cycles *= Imbalance(costs, tasks_);
    }
    return EstimateOf(cycles, tasks_, tasks_, filter_is_packed_ ? 0 : Times(filter_bytes(), 0.15));
  }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    const auto kernel = std::make_shared<Pointwise>(*this);
    kernel->held_filter_ = packer.Pack(filter_bytes(), [&](void* packed) {
      Pack(packer.context(), filter, static_cast<T*>(packed));
    });
    kernel->filter_is_packed_ = true;
    return kernel;
  }

 private:
  // A block of one group's result channels, on one strip of an image.
  struct Item {
    std::int64_t OffsetIn(const ConvDims& strides, std::int64_t channel) const {
      return image * strides.outer + channel * strides.channel + first_pixel;
    }
    std::int64_t width() const { return RoundUp(pixels, kLanes); }

    std::int64_t image;
    std::int64_t first_pixel;
    std::int64_t pixels;
    std::int64_t first_term;
    std::int64_t first_row;
    std::int64_t rows;
  };

  bool FusesEpilogue() const {
    // A 16-bit result can hold only finished values.
    return (!epilogue_.has_residual || residual_strides_ == conv_.result) &&
           (!kPairs || (chunk_ == terms_ && IsQuick(epilogue_.activation)));
  }
  std::int64_t items() const { return conv_.groups * blocks_ * conv_.batch * strips_; }
  std::int64_t filter_bytes() const {
    return conv_.groups * conv_.result_channels * terms_ * kFloatBytes;
  }

  Item ItemAt(std::int64_t index) const {
    const auto take = [&](std::int64_t count) {
      return std::exchange(index, index / count) % count;
    };
    const Range vectors = Share(CeilDiv(pixels_, kLanes), strips_, take(strips_));
    const std::int64_t image = take(conv_.batch);
    const Range rows = Share(conv_.result_channels, blocks_, take(blocks_));
    return {.image = image,
            .first_pixel = vectors.begin * kLanes,
            .pixels = std::min(vectors.end * kLanes, pixels_) - vectors.begin * kLanes,
            .first_term = index * conv_.source_channels,
            .first_row = index * conv_.result_channels + rows.begin,
            .rows = rows.end - rows.begin};
  }

  // Into one row-major matrix for each group.
  void Pack(Context& context, const void* filter, T* packed) const {
    const std::int64_t terms = conv_.source_channels;
    ParallelRanges(context, tasks_, conv_.result_channels, [&](int, Range rows) {
      const T* from = static_cast<const T*>(filter) + rows.begin * conv_.filter.outer;
      for (std::int64_t group = 0; group < conv_.groups && rows.begin < rows.end; ++group) {
        CopyTile(
            sizeof(T),
            TileAt(from + group * conv_.filter_group, conv_.filter.outer, conv_.filter.channel),
            TileAt(packed + (group * conv_.result_channels + rows.begin) * terms, terms),
            rows.end - rows.begin, terms);
      }
    });
  }

  void Compute(const ConvArgs& args, const float* filter, const Item& item,
               std::byte* scratch) const {
    const std::int64_t term_step = kTermChannels * conv_.source.channel;
    const std::int64_t width = item.width();
    const T* const source =
        static_cast<const T*>(args.source()) + item.OffsetIn(conv_.source, item.first_term);
    const std::int64_t corner = item.OffsetIn(conv_.result, item.first_row);
    T* const result = static_cast<T*>(args.result) + corner;
    const bool reads_in_place =
        !kPairs && item.pixels == width && item.rows < kMinRowsToCopy && term_step != 0;
    const bool writes_in_place = (kPairs || item.pixels == width) && FusesEpilogue();
    float* const panel = BufferAt<float>(scratch, panel_);

    std::array<Site, kMaxRows> sites;
    for (std::int64_t row = 0; row < item.rows; ++row)
      sites[row] = {row * terms_, row * (writes_in_place ? conv_.result.channel : width)};
    Segment segment{};
    GemmArgs<float> product{
        .a = filter + item.first_row * terms_,
        .a_step = 1,
        .panel_width = width,
        .c = writes_in_place ? reinterpret_cast<float*>(result) : BufferAt<float>(scratch, tile_),
        .columns = item.pixels,
        .rows = std::span(sites).first(item.rows),
        .segments = {&segment, 1},
        .streams = streams_ && writes_in_place && chunk_ == terms_ &&
                   IsQuick(epilogue_.activation) && IsAligned(result, kLineBytes) &&
                   conv_.result.channel % kLineFloats == 0,
        .b_step = reads_in_place ? term_step : width,
        .rounds = kPairs && writes_in_place};
    if (writes_in_place && epilogue_.has_residual)
      product.residual =
          reinterpret_cast<const float*>(static_cast<const T*>(args.residual) + corner);
    for (; segment.a < terms_; segment.a += chunk_) {
      segment.length = std::min(chunk_, terms_ - segment.a);
      const T* const chunk = source + segment.a * term_step;
      if (!reads_in_place) CopyStrip(chunk, item, segment.length, panel);
      product.b = reads_in_place ? reinterpret_cast<const float*>(chunk) : panel;
      const bool is_last = segment.a + chunk_ >= terms_;
      if (is_last && epilogue_.has_bias)
        product.row_bias = Elements<float>(args.bias, kDType)
                               .Read(item.first_row, item.rows, BufferAt<float>(scratch, bias_));
      if (is_last && writes_in_place) product.activate = QuickActivation::Of(epilogue_.activation);
      MultiplyAndFetch(product, is_last ? source + item.pixels : chunk + chunk_ * term_step);
      product.adds_to_c = true;
    }
    if (!writes_in_place) {
      StoreTile(args, item, product.c, result);
    } else if (!IsQuick(epilogue_.activation)) {
      Activate(epilogue_, nullptr, product.c, item.rows, conv_.result.channel, width);
    }
    if (streams_) FinishStreaming();
  }

  // Planes that lie a power of two apart would share a few cache sets.
  void CopyStrip(const T* from, const Item& item, std::int64_t terms, float* to) const {
    const auto [plane, pixels] = std::pair(conv_.source.channel, item.pixels);
    for (; terms > 0; --terms, from += kTermChannels * plane) {
      for (std::int64_t i = 0; i < pixels; i += kLanes, to += kLanes) {
        auto words = std::bit_cast<BitVec>(LoadFirst(from + i, pixels - i));
        if (kPairs)
          words = words >> 16 | std::bit_cast<BitVec>(LoadFirst(from + plane + i, pixels - i));
        StoreBits(to, words);
      }
    }
  }

  // The processor's prefetcher cannot follow so many planes. So each of the first tiles fetches a
  // line of each plane of the `next` strip.
  void MultiplyAndFetch(GemmArgs<float> product, const T* next) const {
    constexpr std::int64_t kLinePixels = kLineBytes / sizeof(T);
    constexpr std::int64_t kLines = CeilDiv(kStripPixels, kLinePixels);
    std::span<const Site> rest = product.rows;
    product.upcoming_step = kTermChannels * conv_.source.channel * std::int64_t{sizeof(T)};
    for (std::int64_t i = 0; i < kTermChannels * kLines && !rest.empty(); ++i) {
      product.upcoming = next + i / kLines * conv_.source.channel + i % kLines * kLinePixels;
      product.rows = rest.first(std::min<std::size_t>(kMicrokernelRows, rest.size()));
      Multiply<float, kKind>(product);
      rest = rest.subspan(product.rows.size());
      if (product.row_bias != nullptr) product.row_bias += product.rows.size();
    }
    product.upcoming_step = 0;
    product.rows = rest;
    Multiply<float, kKind>(product);
  }

  // As a block whose channels are the strip's pixels.
  void StoreTile(const ConvArgs& args, const Item& item, float* tile, T* result) const {
    Epilogue epilogue = epilogue_;  // The bias is in the tile already, so it stays unbound.
    if (epilogue.has_residual)
      epilogue.residual =
          static_cast<const T*>(args.residual) + item.OffsetIn(residual_strides_, item.first_row);
    UnpackBlock({.dtype = kDType,
                 .channels = item.pixels,
                 .channel_stride = 1,
                 .sizes = {1, 1, 1, item.rows},
                 .strides = {0, 0, 0, conv_.result.channel},
                 .scratch_strides = {0, 0, 0, item.width()},
                 .residual_channel_stride = 1,
                 .residual_strides = {0, 0, 0, residual_strides_.channel},
                 .streams = streams_},
                tile, result, epilogue);
  }

  PhasedConv conv_;
  Epilogue epilogue_;
  ConvDims residual_strides_;
  // Of one image.
  std::int64_t pixels_;
  std::int64_t strips_;
  std::int64_t terms_;
  /// The terms that are multiplied at a time.
  std::int64_t chunk_;
  /// Of one group's rows.
  std::int64_t blocks_;
  int tasks_;
  bool streams_;
  bool filter_is_packed_;
  std::shared_ptr<const void> held_filter_;
  TaskScratch scratch_;
  // Offsets in a task's scratch.
  std::int64_t panel_;
  std::int64_t tile_;
  std::int64_t bias_;
};

template <Terms kKind>
ConvOffer Offer(const ConvProblem& problem, int threads) {
  const auto kernel = std::make_shared<Pointwise<kKind>>(problem, threads);
  return ConvOffer::Accept(kernel, kernel->estimate());
}

bool HasWholePlanes(const ConvTensor& image) {
  return image.strides.spatial ==
         ConvTensor::Packed(image.sizes, ChannelOrder::kFirst).strides.spatial;
}

}  // namespace

ConvOffer OfferPointwise(const ConvProblem& problem, Context& context) {
  if (problem.pass == ConvPass::kFilterGrad)
    return ConvOffer::Decline("it does not compute filter gradients");
  if (!problem.shape.is_pointwise())
    return ConvOffer::Decline("it takes 1x1 filters, with no stride or padding");
  if (!HasWholePlanes(problem.input) || !HasWholePlanes(problem.output) ||
      !HasWholePlanes(problem.residual()))
    return ConvOffer::Decline("it takes images whose channels are each one run of pixels");
  if (problem.epilogue.has_bias && problem.epilogue.bias_stride != 1 &&
      problem.result().sizes.channel > 1)
    return ConvOffer::Decline("it takes a packed bias");
  const int threads = context.options().threads;
  if (problem.dtype == DType::kFloat32) return Offer<Terms::kReals>(problem, threads);
  if (PairsObstacle(problem.dtype, context) != nullptr || MayUseAmx() ||
      PhasedConv(problem).source_channels % 2 != 0)
    return ConvOffer::Decline(
        "it takes float32, or pairs of bfloat16 channels where there is no AMX");
  return Offer<kPairsIfCompiled>(problem, threads);
}

}  // namespace phi::inline v1::cpu
