// Direct convolution on planes: vectors run along the pixels, and each weight is broadcast.
//
// It serves any forward pass or input gradient. It wins where the images are channels-first, since
// nothing is transposed; where a group has too few channels to fill a vector; and where a large
// filter meets a small image, since the filter is read where it lies.
#include "phi/kernels/cpu/conv/planar/planar.h"

namespace phi::inline v1::cpu::planar {
namespace {

class Planar final : public ConvKernel {
 public:
  Planar(const ConvProblem& problem, std::shared_ptr<const Tiling> tiling, const Design& design,
         int tasks)
      : problem_(problem),
        tiling_(std::move(tiling)),
        schedule_(problem, *tiling_, design),
        tasks_(static_cast<int>(std::min<std::int64_t>(tasks, schedule_.items))),
        packs_(MustPack(problem)),
        weights_(schedule_.conv.filter),
        group_step_(schedule_.conv.filter_group) {
    const PhasedConv& conv = schedule_.conv;
    if (packs_) {
      weights_ = ConvTensor::Packed(
                     {conv.result_channels, conv.source_channels, problem.filter.sizes.spatial},
                     ChannelOrder::kLast)
                     .strides;
      group_step_ = conv.result_channels * conv.source_channels * problem.shape.taps();
    }
    ForEachIndex(tiling_->phases(), [&](const BoxDims& phase) {
      terms_.push_back(
          {ListTerms(phase, design.chunk), ListTerms(phase, conv.source_channels % design.chunk)});
    });
    const std::int64_t strip =
        PlanarVectors(EvenPart(design.block_rows, kMicrokernelRows)) * kLanes;
    const std::int64_t runs = std::min(design.chunk * schedule_.planes.count(), kMaxTerms);
    // With one row of tiles, no pixel is read again.
    block_columns_ = design.block_rows <= kMicrokernelRows
                         ? schedule_.columns
                         : std::max<std::int64_t>(kFirstCacheFloats / (runs * strip), 1) * strip;
    WorkspaceLayout layout;
    patch_ = layout.Reserve(schedule_.patch_floats() * kFloatBytes);
    tile_ = layout.Reserve((schedule_.tile_floats() + kLanes) * kFloatBytes);
    bias_ = layout.Reserve(RoundUp(schedule_.tile_rows(), kLanes) * kFloatBytes);
    scratch_ = {tasks_, layout};
  }

  void Run(const ConvArgs& args) const override {
    const void* filter = packed_filter_ ? packed_filter_.get() : args.filter;
    if (packs_ && !packed_filter_) {
      filter = Advance(args.workspace, scratch_.bytes());
      Pack(args.context, args.filter, BufferAt<float>(args.workspace, scratch_.bytes()));
    }
    const ItemQueues queues(args.workspace, tasks_, schedule_.items);
    ParallelRanges(args.context, tasks_, tasks_, [&](int task, Range) {
      Work work{args, static_cast<const float*>(filter), scratch_.Of(args.workspace, task)};
      queues.Drain(task, [&](std::int64_t item) { Compute(work, item); });
    });
  }

  std::size_t workspace_bytes() const override {
    return scratch_.bytes() + (packs_ && !packed_filter_ ? filter_bytes() : 0);
  }
  std::string variant() const override { return kIsaName; }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    if (!packs_) return nullptr;
    const auto kernel = std::make_shared<Planar>(*this);
    kernel->packed_filter_ = packer.Pack(filter_bytes(), [&](void* packed) {
      Pack(packer.context(), filter, static_cast<float*>(packed));
    });
    return kernel;
  }

 private:
  struct Work {
    const ConvArgs& args;
    const float* filter;
    std::byte* scratch;
    std::int64_t box_index = -1;
    Box box = {};
    Range groups = {};
    /// Within each group.
    Range rows = {};
    /// Among the result's channels.
    std::int64_t first_channel = 0;
    std::int64_t channels = 0;
  };

  std::int64_t filter_bytes() const { return problem_.filter.elements() * kFloatBytes; }

  // In the order of the weights in memory.
  std::vector<Term> ListTerms(const BoxDims& phase, std::int64_t channels) const {
    std::vector<Term> taps = {{0, 0}};
    for (int dim = 1; dim < kBoxDims; ++dim) {
      for (const Term& outer : std::exchange(taps, {})) {
        for (const auto [index, offset] : (*tiling_)[dim].phases[phase[dim]])
          taps.push_back({outer.weight + index * weights_.spatial[dim - 1],
                          outer.pixels + schedule_.planes.PlaceOf(dim, offset)});
      }
    }
    std::vector<Term> terms(taps.size() * channels);
    const bool by_tap = HasChannelsInnermost(problem_);
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap)
        terms[by_tap ? tap * channels + channel : channel * std::ssize(taps) + tap] = {
            taps[tap].weight + channel * weights_.channel,
            taps[tap].pixels + channel * schedule_.planes.pitch()};
    }
    return terms;
  }

  void Pack(Context& context, const void* filter, float* packed) const {
    const PhasedConv& conv = schedule_.conv;
    const std::int64_t rows = 4 * kLanes;
    const std::int64_t parts = CeilDiv(conv.result_channels, rows);
    ParallelRanges(context, tasks_, conv.groups * parts, [&](int, Range range) {
      for (std::int64_t part = range.begin; part < range.end; ++part) {
        const std::int64_t group = part / parts;
        const std::int64_t row = part % parts * rows;
        PackBlock(FilterLayout(problem_, std::min(rows, conv.result_channels - row)),
                  Advance(filter, (group * conv.filter_group + row * conv.filter.outer) *
                                      SizeOf(problem_.dtype)),
                  packed + group * group_step_ + row * weights_.outer, ChannelTail::kExact);
      }
    });
  }

  void Compute(Work& work, std::int64_t item) const {
    const auto& design = schedule_.design;
    const auto& conv = schedule_.conv;
    const auto take = [&](std::int64_t count, std::int64_t size, std::int64_t end) {
      const std::int64_t first = std::exchange(item, item / count) % count * size;
      return Range{first, std::min(first + size, end)};
    };
    work.rows = take(schedule_.blocks, design.block_rows, conv.result_channels);
    work.groups = take(schedule_.slabs, design.slab_groups, conv.groups);
    work.first_channel = work.groups.begin * conv.result_channels + work.rows.begin;
    work.channels = (work.groups.end - work.groups.begin) * (work.rows.end - work.rows.begin);
    if (std::exchange(work.box_index, item) != item) {
      work.box = tiling_->BoxAt(item);
      schedule_.planes.Clear(work.box, design.slab_groups * design.chunk,
                             BufferAt<float>(work.scratch, patch_));
    }
    const Epilogue& epilogue = problem_.epilogue;
    if (epilogue.has_bias) {
      PackBlock({problem_.dtype, work.channels, epilogue.bias_stride, {1, 1, 1, 1}},
                Advance(work.args.bias,
                        work.first_channel * epilogue.bias_stride * SizeOf(problem_.dtype)),
                work.scratch + bias_, ChannelTail::kZeroFilled);
    }
    std::size_t index = 0;
    ForEachIndex(tiling_->phases(), [&](const BoxDims& phase) {
      for (std::int64_t first = 0; first < conv.source_channels; first += design.chunk) {
        const Range chunk = {first, std::min(first + design.chunk, conv.source_channels)};
        if (index == 0 || design.chunk < conv.source_channels) LoadChunk(work, chunk);
        for (std::int64_t group = work.groups.begin; group < work.groups.end; ++group)
          AddChunk(work, group, chunk, terms_[index][chunk.end - first < design.chunk ? 1 : 0]);
      }
      if (!schedule_.writes_in_place) StoreTile(work, phase);
      ++index;
    });
  }

  void LoadChunk(const Work& work, Range chunk) const {
    const PhasedConv& conv = schedule_.conv;
    const std::int64_t first = work.groups.begin * conv.source_channels + chunk.begin;
    schedule_.planes.Load(
        work.box, problem_.dtype, conv.source,
        Advance(work.args.source(), first * conv.source.channel * SizeOf(problem_.dtype)),
        (work.groups.end - work.groups.begin) * (chunk.end - chunk.begin),
        BufferAt<float>(work.scratch, patch_));
  }

  void AddChunk(const Work& work, std::int64_t group, Range chunk,
                std::span<const Term> terms) const {
    const auto& [design, conv] = std::tie(schedule_.design, schedule_.conv);
    const Epilogue& epilogue = problem_.epilogue;
    const bool in_place = schedule_.writes_in_place;
    const std::int64_t first_row = (group - work.groups.begin) * design.block_rows;
    const std::int64_t pitch = in_place ? conv.result.channel : schedule_.tile_pitch;
    const std::int64_t corner =
        Dot(work.box.first, PixelDims(conv.result)) + (work.first_channel + first_row) * pitch;
    float* const result = in_place ? static_cast<float*>(work.args.result) + corner
                                   : BufferAt<float>(work.scratch, tile_) + first_row * pitch;
    const float* const pixels =
        BufferAt<float>(work.scratch, patch_) +
        (group - work.groups.begin) * design.chunk * schedule_.planes.pitch();
    const float* addend = chunk.begin > 0 ? result
                          : in_place && epilogue.has_residual
                              ? static_cast<const float*>(work.args.residual) + corner
                              : nullptr;
    PlanarProduct product{.weights = work.filter + group * group_step_ +
                                     work.rows.begin * weights_.outer +
                                     chunk.begin * weights_.channel,
                          .weight_pitch = weights_.outer,
                          .pitch = pitch,
                          .rows = work.rows.end - work.rows.begin};
    const std::int64_t columns = Volume(work.box.cells);
    do {
      product.terms = terms.first(terms.empty() ? 0 : EvenPart(std::ssize(terms), kMaxTerms));
      terms = terms.subspan(product.terms.size());
      const bool is_last = terms.empty() && chunk.end == conv.source_channels;
      const bool activates = is_last && ActivatesInTile();
      if (is_last && epilogue.has_bias)
        product.bias = BufferAt<float>(work.scratch, bias_) + first_row;
      if (activates) product.activate = QuickActivation::Of(epilogue.activation);
      for (std::int64_t column = 0; column < columns; column += block_columns_) {
        product.columns = std::min(block_columns_, columns - column);
        product.pixels = pixels + column;
        product.result = result + column;
        product.addend = addend != nullptr ? addend + column : nullptr;
        Multiply(product);
        if (activates && !IsQuick(epilogue.activation))
          Activate(epilogue, nullptr, product.result, product.rows, pitch, product.columns);
      }
      addend = result;
    } while (!terms.empty());
  }

  // Otherwise the residual is still to be added.
  bool ActivatesInTile() const {
    return schedule_.writes_in_place || !problem_.epilogue.has_residual;
  }

  void StoreTile(const Work& work, const BoxDims& phase) const {
    BoxDims sizes;
    BoxDims first;
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const std::int64_t period = (*tiling_)[dim].period;
      sizes[dim] = (work.box.sizes[dim] - phase[dim] + period - 1) / period;
      first[dim] = work.box.first[dim] + phase[dim];
    }
    if (Volume(sizes) == 0) return;
    const auto offset = [&](const ConvDims& strides) {
      return (Dot(first, PixelDims(strides)) + work.first_channel * strides.channel) *
             SizeOf(problem_.dtype);
    };
    Epilogue rest;
    if (!ActivatesInTile()) {
      rest = problem_.epilogue;
      rest.residual = Advance(work.args.residual, offset(problem_.residual().strides));
    }
    UnpackBlock(schedule_.TileLayout(problem_, *tiling_, work.channels, sizes),
                work.scratch + tile_, Advance(work.args.result, offset(schedule_.conv.result)),
                rest);
  }

  ConvProblem problem_;
  std::shared_ptr<const Tiling> tiling_;
  Schedule schedule_;
  int tasks_;
  bool packs_;
  /// The strides of the filter that is multiplied: `outer` steps over rows.
  ConvDims weights_;
  std::int64_t group_step_;
  /// For each phase: of a whole chunk, and of a shorter last one.
  std::vector<std::array<std::vector<Term>, 2>> terms_;
  std::int64_t block_columns_;
  std::shared_ptr<const void> packed_filter_;
  TaskScratch scratch_;
  // Offsets in a task's scratch.
  std::int64_t patch_;
  std::int64_t tile_;
  std::int64_t bias_;
};

}  // namespace

std::shared_ptr<const ConvKernel> MakeKernel(const ConvProblem& problem,
                                             std::shared_ptr<const Tiling> tiling,
                                             const Design& design, int tasks) {
  return std::make_shared<Planar>(problem, std::move(tiling), design, tasks);
}

}  // namespace phi::inline v1::cpu::planar
