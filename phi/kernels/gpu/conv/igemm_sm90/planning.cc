// Chooses the phases, patches, boxes and pipeline stages of the Hopper implicit GEMM, by an
// estimate of its cycles.
#include <cmath>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/igemm_sm90/axis.h"
#include "phi/kernels/gpu/conv/igemm_sm90/kernel.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/shortlist.h"

namespace phi::inline v1::gpu {
namespace {

using Params = Sm90Params;
constexpr int kGroupRows = Params::kGroupRows;
constexpr int kLineBytes = Params::kLineBytes;
constexpr int kVecChannels = Params::kVecChannels;
/// The lines that a product reads side by side.
constexpr int kGroup = 8;
constexpr int kPackThreads = 256;
constexpr std::int64_t kMaxPackedBytes = 1 << 30;

// How a box's cells become columns.
enum class Order : std::uint8_t {
  /// Every line of the patch is a column, and the width is innermost.
  kRows,
  /// The same with the batch innermost, so that a box of one row has no margin between its columns.
  kItems,
  /// The box is at most kGroup wide, and the columns skip the rest of each row.
  kStrip
};

// What a design decides before it has a box: the phases, the patches and the channels of a block.
struct Scheme {
  std::array<Sm90Axis, kBoxDims> axes;
  DType dtype;
  /// The result's channels are not neighbours.
  bool transposes;
  int rows = 0;
  BoxDims margins = {};
  std::int64_t phases = 1;
  /// Summed over the phases.
  std::int64_t steps = 1;
  std::int64_t patches = 1;
  std::int64_t bundle_sources = 0;
  std::int64_t bundle_results = 0;
  std::int64_t bundle_blocks = 0;
  std::int64_t blocks = 0;

  std::int64_t fold() const { return axes.back().fold; }
  std::int64_t chunk() const { return kLineBytes / SizeOf(dtype); }
  std::int64_t chunks() const { return CeilDiv(bundle_sources, chunk()); }
  std::int64_t packed_bytes() const { return blocks * steps * chunks() * rows * kLineBytes; }
};

struct Design {
  const Scheme* scheme;
  Order order;
  BoxDims extents;
  // The rest follows from those.
  BoxDims line_steps = {};
  BoxDims column_steps = {};
  int columns = 0;
  int group_lines = kGroup;
  int patch_lines = 0;
  int patch_stages = 2;
  int weight_stages = 2;

  int patch_pitch() const { return static_cast<int>(RoundUp(patch_lines, kGroup)) * kLineBytes; }
  int weights_offset() const { return patch_stages * patch_pitch(); }
  int tile_offset() const { return weights_offset() + weight_stages * scheme->rows * kLineBytes; }
  int barriers_offset() const {
    if (IsHalf(scheme->dtype)) return tile_offset() + 2 * columns * kLineBytes;
    return tile_offset() + 2 * columns * int{sizeof(Params::Destination)} +
           (scheme->transposes ? Params::kBufferBytes : 0);
  }
  int shared_bytes() const { return barriers_offset() + Params::kBarrierBytes; }
  /// How many steps ahead of the products each ring can run.
  double patch_lead() const {
    return (patch_stages - 1.0) * static_cast<double>(scheme->steps) /
           static_cast<double>(scheme->patches);
  }
  double weight_lead() const { return weight_stages - 1; }

  /// The dims of a patch or a tile, innermost first.
  std::array<int, kBoxDims> dims() const {
    return order == Order::kItems ? std::array{0, 3, 2, 1} : std::array{3, 0, 2, 1};
  }

  BoxDims box_counts() const {
    BoxDims counts;
    for (int dim = 0; dim < kBoxDims; ++dim)
      counts[dim] = CeilDiv(scheme->axes[dim].cells, extents[dim]);
    return counts;
  }
};

// Returns false if the box has too many columns.
bool AssignColumns(Design& design) {
  const Scheme& scheme = *design.scheme;
  std::int64_t lines = 1;
  for (const int dim : design.dims()) {
    design.line_steps[dim] = lines;
    lines *= design.extents[dim] + scheme.margins[dim];
  }
  design.column_steps = design.line_steps;
  if (design.order == Order::kStrip) {
    design.group_lines = static_cast<int>(design.line_steps[0]);
    for (const int dim : {0, 1, 2})
      design.column_steps[dim] = design.line_steps[dim] / design.group_lines * kGroup;
  }
  const std::int64_t span =
      Dot(design.extents, design.column_steps) - Dot({1, 1, 1, 1}, design.column_steps) + 1;
  const std::int64_t columns =
      RoundUp(CeilDiv(span, scheme.rows == kGroupRows ? 2 : 1), Params::kColumnStep);
  if (columns > Params::kMaxColumns || lines > 1 << 12) return false;
  design.columns = std::max(static_cast<int>(columns), Params::kMinColumns);
  design.patch_lines = static_cast<int>(lines);
  return true;
}

// Gives each next stage to the ring that is less far ahead. Returns false if the rings do not fit.
bool AssignStages(Design& design, int limit) {
  if (design.shared_bytes() > limit) return false;
  const auto grow = [&](int& stages) {
    if (++stages <= Params::kMaxStages && design.shared_bytes() <= limit) return true;
    --stages;
    return false;
  };
  while (design.patch_lead() < design.weight_lead()
             ? grow(design.patch_stages) || grow(design.weight_stages)
             : grow(design.weight_stages) || grow(design.patch_stages)) {
  }
  // Columns past the box read whatever follows the patch, which must still be shared memory.
  const std::int64_t reach = Dot(design.scheme->margins, design.line_steps) +
                             2 * design.columns / kGroup * design.group_lines;
  return design.weights_offset() - design.patch_pitch() + reach * kLineBytes <=
         design.shared_bytes();
}

class Planner {
 public:
  explicit Planner(const ConvProblem& problem) : problem_(problem), conv_(problem) {
    const Tiling tiling(problem);
    const ConvAxis& x = problem.shape.axes.back();
    const bool can_fold = problem.pass == ConvPass::kInputGrad && x.dilation == 1 &&
                          IsHalf(problem.dtype) &&
                          (x.stride == 2 || x.stride == 4 || x.stride == 8);
    // The taps of the axes from `shared` on share patches.
    for (int shared = 1; shared <= kBoxDims; ++shared) {
      std::array<Sm90Axis, kBoxDims> axes;
      for (int dim = 0; dim < kBoxDims; ++dim)
        axes[dim] = Sm90Axis::Phased(tiling[dim], dim >= shared);
      if (shared < kBoxDims && axes[shared].Margin() == 0) continue;
      AddSchemes(axes);
      if (!can_fold) continue;
      axes.back() = Sm90Axis::Folded(x);
      AddSchemes(axes);
    }
  }

  ConvOffer Offer() const {
    Shortlist<Design> shortlist;
    for (const Scheme& scheme : schemes_) {
      for (const Order order : {Order::kRows, Order::kItems, Order::kStrip}) {
        if (order == Order::kRows || scheme.margins.back() > 0)
          ConsiderBoxes({&scheme, order, {1, 1, 1, 1}}, kBoxDims - 1, shortlist);
      }
    }
    return shortlist.Offer(problem_.tuning,
                           "no way to cut it fits in shared memory and the workspace limit",
                           [&](const Design& design, double cost) { return Build(design, cost); });
  }

 private:
  void AddSchemes(const std::array<Sm90Axis, kBoxDims>& axes) {
    Scheme scheme{axes, problem_.dtype, problem_.result().strides.channel != 1};
    for (int dim = 0; dim < kBoxDims; ++dim) {
      scheme.margins[dim] = axes[dim].Margin();
      scheme.phases *= std::ssize(axes[dim].phases);
      scheme.steps *= axes[dim].Taps();
      scheme.patches *= axes[dim].Patches();
    }
    if (scheme.steps == 0 || scheme.steps > Params::kMaxSteps) return;
    for (const int rows : {2 * kGroupRows, kGroupRows}) {
      scheme.rows = rows;
      const std::int64_t channels = rows / scheme.fold();
      const std::int64_t groups =
          std::clamp<std::int64_t>(channels / conv_.result_channels, 1, conv_.groups);
      scheme.bundle_sources = groups * conv_.source_channels;
      scheme.bundle_results = groups * conv_.result_channels;
      scheme.bundle_blocks = CeilDiv(scheme.bundle_results, channels);
      scheme.blocks = CeilDiv(conv_.groups, groups) * scheme.bundle_blocks;
      if (scheme.bundle_sources * SizeOf(scheme.dtype) % kVecBytes == 0 &&
          scheme.packed_bytes() <= static_cast<std::int64_t>(std::min<std::size_t>(
                                       kMaxPackedBytes, problem_.workspace_limit)))
        schemes_.push_back(scheme);
    }
  }

  // Tries the even cuts of `dim` and the dims outside it, whose extents are still 1.
  void ConsiderBoxes(Design design, int dim, Shortlist<Design>& shortlist) const {
    const Sm90Axis& axis = design.scheme->axes[dim];
    const std::int64_t most =
        std::min(dim == kBoxDims - 1 && design.order == Order::kStrip ? kGroup : axis.cells,
                 TensorMap::kMaxSpan / axis.stride - design.scheme->margins[dim]);
    for (std::int64_t extent = std::min(most, 2 * Params::kMaxColumns / Volume(design.extents)),
                      tried = 0;
         extent >= 1; extent -= std::max<std::int64_t>(1, extent / 16)) {
      design.extents[dim] = extent = EvenPart(axis.cells, extent);
      if (!AssignColumns(design)) continue;
      if (dim > 0) {
        ConsiderBoxes(design, dim - 1, shortlist);
        continue;
      }
      Consider(design, shortlist);
      if (design.columns == Params::kMinColumns || ++tried == 4) break;
    }
  }

  void Consider(Design design, Shortlist<Design>& shortlist) const {
    const auto family =
        static_cast<int>((design.scheme - schemes_.data()) * 3 + static_cast<int>(design.order)) *
            4 +
        (design.columns - 1) / 64;
    // Most designs lose on their products alone.
    if (!shortlist.MayTake(family, Waves(design) * ProductCycles(design), problem_.tuning)) return;
    if (AssignStages(design, limits_.shared_bytes_per_block) && Tiles(design) <= INT32_MAX / 2)
      shortlist.Consider(family, Cost(design) + (problem_.tuning ? 0 : Stalls(design)), design);
  }

  static std::int64_t Tiles(const Design& design) {
    return Volume(design.box_counts()) * design.scheme->phases * design.scheme->blocks;
  }
  double Waves(const Design& design) const {
    return static_cast<double>(CeilDiv(Tiles(design), limits_.processors));
  }

  static bool HasVecs(const Scheme& scheme, const ConvTensor& image) {
    const auto is_whole = [](std::int64_t channels) { return channels % kVecChannels == 0; };
    return image.strides.channel == 1 && std::ranges::all_of(PixelDims(image.strides), is_whole) &&
           is_whole(scheme.bundle_results) && is_whole(image.sizes.channel);
  }

  // The box of the result whose positions are the tile's columns, if there is one. Columns that are
  // dropped must fall outside the image.
  std::optional<BoxDims> ResultBox(const Design& design) const {
    const Scheme& scheme = *design.scheme;
    const auto takes_boxes = [&](const ConvTensor& image) {
      for (int dim = 0; dim < kBoxDims; ++dim) {
        if (PixelDims(image.strides)[dim] < (PixelDims(image.sizes)[dim] > 1 ? 1 : 0)) return false;
      }
      return HasVecs(scheme, image);
    };
    if (!IsHalf(scheme.dtype) || scheme.phases > 1 || scheme.fold() > 1 || PadsWindows(scheme) ||
        (conv_.groups > 1 && scheme.bundle_results % scheme.rows != 0) ||
        !takes_boxes(problem_.result()) ||
        (problem_.epilogue.has_residual && !takes_boxes(problem_.residual())))
      return std::nullopt;
    BoxDims box = design.extents;
    const std::array<int, kBoxDims> dims = design.dims();
    std::int64_t outside = Volume(design.extents);
    for (int i = 0; i < kBoxDims; ++i) {
      const int dim = dims[i];
      outside /= design.extents[dim];
      if (outside > 1) box[dim] = design.column_steps[dims[i + 1]] / design.column_steps[dim];
      if (scheme.axes[dim].result_step != 1 ||
          (box[dim] > design.extents[dim] && design.extents[dim] < scheme.axes[dim].cells))
        return std::nullopt;
    }
    return Volume(box) * scheme.rows <= 2 * kGroupRows * design.columns ? std::optional(box)
                                                                        : std::nullopt;
  }

  // For a tile of an average phase.
  static double ProductCycles(const Design& design) {
    const Scheme& scheme = *design.scheme;
    return static_cast<double>(scheme.steps * RoundUp(scheme.bundle_sources, scheme.chunk() / 2) *
                               (design.columns + 8)) *
           4 / Times(scheme.chunk(), scheme.phases);
  }

  // In a multiprocessor's cycles.
  double Cost(const Design& design) const {
    constexpr double kL2BytesPerCycle = 38;
    constexpr double kCopyLatency = 1300;
    constexpr double kEpilogueCycles = 500;
    const Scheme& scheme = *design.scheme;
    const double chunks = static_cast<double>(scheme.chunks()) / static_cast<double>(scheme.phases);
    const double waiting =
        chunks * static_cast<double>(scheme.steps) *
        std::max(kCopyLatency / design.weight_lead(),
                 (kCopyLatency + design.patch_lines * kLineBytes / kL2BytesPerCycle) /
                     design.patch_lead());
    const double stores = Times(Volume(design.extents), scheme.rows, SizeOf(scheme.dtype)) *
                          Scatter(design) / kL2BytesPerCycle;
    // No product runs while floats are stored.
    const double products =
        std::max(ProductCycles(design), waiting) + kEpilogueCycles +
        (IsHalf(scheme.dtype) ? 0 : stores * (problem_.epilogue.has_residual ? 2 : 1));
    const double traffic =
        chunks *
            static_cast<double>(scheme.steps * scheme.rows + scheme.patches * design.patch_lines) *
            kLineBytes / kL2BytesPerCycle +
        stores;
    return Waves(design) * (std::max(products, traffic) + 0.15 * std::min(products, traffic)) +
           stores;
  }

  // Where a step's barriers, or the store warps, take longer than the rest of a tile does. Tuning
  // leaves this out, since it must go on offering the designs that tuning files name.
  double Stalls(const Design& design) const {
    constexpr double kStepCycles = 420;
    constexpr double kStoredLineCycles = 17;
    const Scheme& scheme = *design.scheme;
    const double steps = kStepCycles * Times(scheme.steps, scheme.chunks()) / Times(scheme.phases);
    const bool stores_vecs =
        IsHalf(scheme.dtype) && problem_.result().strides.channel == 1 && !ResultBox(design);
    const double lines = Times(Volume(design.extents), scheme.rows / kGroupRows);
    const double stores = stores_vecs ? kStoredLineCycles * lines * (Waves(design) - 1) : 0;
    return std::max(std::max(Waves(design) * steps, stores) - Cost(design), 0.0);
  }

  // What no design changes: filling the pipelines, and storing channels that make no whole vectors.
  double SharedCycles() const {
    constexpr double kStartCycles = 4000;
    const ConvTensor& result = problem_.result();
    const bool scatters = IsHalf(problem_.dtype) && result.strides.channel == 1 &&
                          result.sizes.channel % kVecChannels != 0;
    return kStartCycles + (scatters ? Times(1.2, result.elements()) / limits_.processors : 0);
  }

  // The cost of a stored byte, where whole lines of channels cost 1.
  double Scatter(const Design& design) const {
    const Sm90Axis& x = design.scheme->axes.back();
    if (problem_.result().strides.channel == 1)
      return std::max(1.0, 48.0 * static_cast<double>(x.fold) / design.scheme->rows);
    const std::int64_t run =
        design.extents[3] * x.fold * (design.extents[3] == x.cells ? design.extents[2] : 1);
    return (1.5 + 32.0 / static_cast<double>(run)) * static_cast<double>(x.result_step) *
           (design.order == Order::kItems ? 1.25 : 1);
  }

  void ListSteps(const Design& design, Params& p) const {
    const auto& axes = design.scheme->axes;
    static_assert(2 * kMaxWindow <= INT16_MAX);
    const auto narrow = [](std::int64_t value) { return static_cast<std::int16_t>(value); };
    Params::Phase* phase = p.phases.data();
    ForEachIndex(
        {1, std::ssize(axes[1].phases), std::ssize(axes[2].phases), std::ssize(axes[3].phases)},
        [&](const BoxDims& index) {
          const Sm90Axis::Phase& zs = axes[1].phases[index[1]];
          const Sm90Axis::Phase& ys = axes[2].phases[index[2]];
          const Sm90Axis::Phase& xs = axes[3].phases[index[3]];
          const int first = p.step_count;
          ForEachIndex(
              {1, std::ssize(zs.taps), std::ssize(ys.taps), std::ssize(xs.taps)},
              [&](const BoxDims& tap) {
                const auto& z = zs.taps[tap[1]];
                const auto& y = ys.taps[tap[2]];
                const auto& x = xs.taps[tap[3]];
                const std::int64_t line = Dot({0, z.shift, y.shift, x.shift}, design.line_steps);
                p.steps[p.step_count++] = {{narrow(z.origin), narrow(y.origin), narrow(x.origin)},
                                           narrow(line),
                                           line == 0,
                                           narrow(x.index),
                                           static_cast<int>(z.index * conv_.filter.spatial[0] +
                                                            y.index * conv_.filter.spatial[1])};
              });
          std::stable_sort(p.steps.begin() + first, p.steps.begin() + p.step_count,
                           [](const auto& a, const auto& b) { return a.origin < b.origin; });
          *phase++ = {narrow(first),
                      narrow(p.step_count - first),
                      {narrow(zs.first), narrow(ys.first), narrow(xs.first)}};
        });
  }

  // A box of a channels-last filter lands as the packed weights do, so they need not be made.
  // Lines that straddle L2's would cost more than the packing does.
  bool IsFilterReadable() const {
    if (problem_.pass != ConvPass::kForward || conv_.groups > 1 || conv_.filter.channel != 1 ||
        conv_.source_channels * SizeOf(problem_.dtype) % kLineBytes != 0)
      return false;
    std::int64_t stride = conv_.source_channels;
    for (int axis = kConvAxes - 1; axis >= 0; --axis) {
      const std::int64_t taps = problem_.shape.axes[axis].taps;
      if (taps > 1 && conv_.filter.spatial[axis] != stride) return false;
      stride *= taps;
    }
    return conv_.filter.outer == stride;
  }

  void DescribeFilter(const Scheme& scheme, Params& p) const {
    const ConvDims& strides = conv_.filter;
    // Each digit's stride in the filter, its size, and its place in Params::digits.
    std::array<std::array<std::int64_t, 3>, 3> digits = {
        {{std::abs(strides.channel), kLineBytes / kVecBytes / 2, 0},
         {std::abs(strides.spatial[2]), scheme.steps, 1},
         {std::abs(strides.outer), scheme.rows, 2}}};
    std::ranges::sort(digits);
    std::int64_t below = 1;
    for (const auto& [stride, size, place] : digits) {
      p.digits[place] = {Divisor(below), Divisor(size)};
      below *= size;
    }
    p.chunk_pairs = Divisor(below);
    p.packed_vecs = static_cast<int>(scheme.packed_bytes() / kVecBytes);
    p.group_sources = Divisor(conv_.source_channels);
    p.group_results = Divisor(conv_.result_channels);
    p.filter_group_stride = static_cast<int>(conv_.filter_group);
    p.filter_source_stride = static_cast<int>(strides.channel);
    p.filter_result_stride = static_cast<int>(strides.outer);
    p.filter_x_stride = static_cast<int>(strides.spatial[2]);
    p.x_taps = static_cast<int>(problem_.shape.axes.back().taps);
    p.may_read_filter = IsFilterReadable();
    if (!p.may_read_filter) return;
    const std::int64_t sources = conv_.source_channels;
    const std::int64_t taps = problem_.shape.taps();
    p.filter_map = TensorMap(SizeOf(problem_.dtype), sources,
                             {{{taps, sources, 1, 1},
                               {conv_.result_channels, taps * sources, scheme.rows, 1},
                               {1, 0, 1, 1},
                               {1, 0, 1, 1}}});
  }

  void DescribeImages(const Design& design, Params& p) const {
    const Scheme& scheme = *design.scheme;
    const auto map_of = [&](const ConvTensor& image, const BoxDims& box, const BoxDims& steps) {
      std::array<TensorMap::Dim, kBoxDims> dims;
      std::ranges::transform(design.dims(), dims.begin(), [&](int dim) {
        return TensorMap::Dim{PixelDims(image.sizes)[dim], PixelDims(image.strides)[dim], box[dim],
                              steps[dim]};
      });
      return TensorMap(SizeOf(problem_.dtype), image.sizes.channel, dims);
    };
    BoxDims patch;
    BoxDims source_steps;
    for (int dim = 0; dim < kBoxDims; ++dim) {
      patch[dim] = design.extents[dim] + scheme.margins[dim];
      source_steps[dim] = scheme.axes[dim].stride;
    }
    p.batch_is_innermost = design.order == Order::kItems;
    p.source = map_of(problem_.source(), patch, source_steps);
    BoxDims pixels;
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const Sm90Axis& axis = scheme.axes[dim];
      p.source_steps[dim] = static_cast<int>(design.extents[dim] * axis.stride);
      p.pixel_steps[dim] = static_cast<int>(axis.result_step);
      pixels[dim] = design.extents[dim] * axis.fold;
    }
    p.pixels = BoxDivisor(pixels);
    p.extents = ToInts(pixels);
    p.column_steps = ToInts(design.column_steps);
    p.result_sizes = ToInts(PixelDims(problem_.result().sizes));
    const std::optional<BoxDims> box = ResultBox(design);
    p.moves_boxes = box.has_value();
    p.box_bytes = box ? static_cast<int>(Volume(*box)) * kLineBytes : 0;
    const auto describe = [&](const ConvTensor& image) {
      return Params::Image{box ? map_of(image, *box, {1, 1, 1, 1}) : TensorMap(), nullptr,
                           ToInts(PixelDims(image.strides)),
                           static_cast<int>(image.strides.channel), HasVecs(scheme, image)};
    };
    p.result = describe(problem_.result());
    if (problem_.epilogue.has_residual) p.residual = describe(problem_.residual());
  }

  ConvOffer Build(const Design& design, double cost) const {
    const Scheme& scheme = *design.scheme;
    const std::int64_t grid = std::min<std::int64_t>(Tiles(design), limits_.processors);
    Params params{.boxes = BoxDivisor(design.box_counts()),
                  .tiles = static_cast<int>(Tiles(design)),
                  .jobs = Divisor(scheme.phases * scheme.blocks),
                  .grid = Divisor(grid),
                  .phase_count = Divisor(scheme.phases),
                  .bundle_blocks = Divisor(scheme.bundle_blocks),
                  .bundle_sources = static_cast<int>(scheme.bundle_sources),
                  .bundle_results = static_cast<int>(scheme.bundle_results),
                  .results = static_cast<int>(conv_.groups * conv_.result_channels),
                  .chunks = static_cast<int>(scheme.chunks()),
                  .rows = scheme.rows,
                  .columns = design.columns,
                  .group_bytes = design.group_lines * kLineBytes,
                  .fold_log2 = std::countr_zero<std::uint64_t>(scheme.fold()),
                  .patch_bytes = design.patch_lines * kLineBytes,
                  .patch_pitch = design.patch_pitch(),
                  .patch_stages = design.patch_stages,
                  .weight_stages = design.weight_stages,
                  .weights_offset = design.weights_offset(),
                  .tile_offset = design.tile_offset(),
                  .barriers_offset = design.barriers_offset()};
    DescribeImages(design, params);
    DescribeFilter(scheme, params);
    ListSteps(design, params);
    LaunchedKernel kernel(
        problem_, params,
        Launch<Params>(Sm90Function(problem_.dtype), Grid(grid), Params::kThreads,
                       design.shared_bytes()),
        cost + SharedCycles(),
        StrCat(Join(design.extents, "x"), "/",
               std::array{"rows", "items", "strip"}[static_cast<int>(design.order)], "/",
               scheme.rows, "x", design.columns, "/", scheme.patches, "x", scheme.fold()));
    kernel.PackFilterWith({PackSm90WeightsFunction(problem_.dtype),
                           Grid(CeilDiv(params.packed_vecs, kPackThreads)), kPackThreads},
                          scheme.packed_bytes(), /*is_rare=*/params.may_read_filter);
    return PadsWindows(scheme) ? WithNanRepair(problem_, kernel.Offer()) : kernel.Offer();
  }

  // Whether an added zero of the weights meets an element of the source.
  bool PadsWindows(const Scheme& scheme) const {
    // Products take half chunks, so a bundle may read into the next one.
    const bool overruns = conv_.groups > 1 && scheme.bundle_sources % (scheme.chunk() / 2) != 0;
    return scheme.bundle_sources > conv_.source_channels || overruns ||
           problem_.shape.axes.back().taps % scheme.fold() != 0;
  }

  const ConvProblem& problem_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  PhasedConv conv_;
  std::vector<Scheme> schemes_;
};

}  // namespace

void Sm90Params::Bind(const ConvImages& images) {
  source.Bind(images.source);
  for (auto [image, data] :
       {std::pair(&result, images.tiled), std::pair(&residual, images.residual)}) {
    if (data == nullptr) continue;
    image->data = const_cast<void*>(data);
    image->has_vecs = image->has_vecs && IsAligned(data, kVecBytes);
    moves_boxes = moves_boxes && image->has_vecs;
    if (moves_boxes) image->map.Bind(data);
  }
}

bool Sm90Params::BindFilterInPlace() {
  reads_filter = may_read_filter && IsAligned(filter, kVecBytes);
  if (reads_filter) filter_map.Bind(filter);
  return reads_filter;
}

ConvOffer OfferIgemmSm90(const ConvProblem& problem, Context& context) {
  const bool is_tf32 = problem.dtype == DType::kFloat32 && context.options().allow_tf32;
  if (!IsHalf(problem.dtype) && (!is_tf32 || problem.pass == ConvPass::kFilterGrad))
    return ConvOffer::Decline("it takes 16-bit floats, and TF32 but for filter gradients");
  if (!HasHopperCode(reinterpret_cast<const void*>(Sm90Function(problem.dtype)), Params::kThreads))
    return ConvOffer::Decline("it needs a Hopper GPU, and a build for sm_90a");
  if (const char* obstacle = SharedTileObstacle(problem)) return ConvOffer::Decline(obstacle);
  const ConvShape& shape = problem.shape;
  if (problem.source().sizes.channel * SizeOf(problem.dtype) % kVecBytes != 0)
    return ConvOffer::Decline("the channels that it reads are not whole vectors");
  if (shape.groups > 1 && shape.groups == shape.in_channels)
    return ConvOffer::Decline("it is depthwise");
  if (problem.pass == ConvPass::kFilterGrad) return OfferIgemmSm90FilterGrad(problem, context);
  if (PhasedConv(problem).phases() > Params::kMaxPhases ||
      shape.taps() > Params::kMaxSteps * TensorMap::kMaxStep ||
      std::ranges::any_of(shape.axes,
                          [](const ConvAxis& axis) { return axis.stride > TensorMap::kMaxStep; }))
    return ConvOffer::Decline("there are too many phases or taps, or a stride is too large");
  Demands demands{.fuses_epilogue = true, .takes_slices = true};
  (problem.pass == ConvPass::kForward ? demands.input : demands.output) = ChannelOrder::kLast;
  return OfferStaged(problem, context, demands,
                     [](const ConvProblem& staged) { return Planner(staged).Offer(); });
}

}  // namespace phi::inline v1::gpu
