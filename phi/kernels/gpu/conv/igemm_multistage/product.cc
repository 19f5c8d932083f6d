#include "phi/kernels/gpu/conv/igemm_multistage/product.h"

#include "phi/kernels/common/window/phases.h"
#include "phi/kernels/gpu/arch/sizes.h"

namespace phi::inline v1::gpu::multistage {
namespace {

using Point = std::array<std::int64_t, kConvAxes>;

// What the roles are given to.
enum Index : std::uint8_t { kPixels, kChannels, kWindow };

constexpr std::int64_t kMaxCount = INT32_MAX / 2;
constexpr int kMaxStoreWidth = 4;

std::int64_t Volume(const Point& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

// How an index moves through a tensor: by a stride for its plain digit, and by coordinates for its
// volume.
struct Walk {
  std::int64_t plain = 0;
  Point volume = {};
};

struct View {
  ConvTensor tensor;
  std::array<Walk, 3> walks;
  std::int64_t group_stride;
  /// The coordinates where each phase starts.
  std::vector<Point> origins;
  Index contiguous;
};

// The stride from each pixel to the next, if there is just one.
std::optional<std::int64_t> FlatStride(const Point& sizes, const Point& strides) {
  std::optional<std::int64_t> unit;
  std::int64_t below = 1;
  for (int axis = kConvAxes - 1; axis >= 0; below *= sizes[axis--]) {
    if (sizes[axis] == 1) continue;
    if (!unit) unit = strides[axis];
    if (strides[axis] != *unit * below) return std::nullopt;
  }
  return unit;
}

bool HasContiguousChannels(const ConvTensor& tensor) {
  return tensor.strides.channel == 1 || tensor.sizes.channel == 1;
}

// Windows break a run of pixels up, so an image under them must have contiguous channels.
bool HasContiguousPixels(const ConvTensor& image, bool is_windowed) {
  return !is_windowed && FlatStride(image.sizes.spatial, image.strides.spatial) == 1;
}

class Builder {
 public:
  explicit Builder(const ConvProblem& problem) : problem_(problem), conv_(problem) {
    for (std::int64_t index = 0; index < conv_.phases(); ++index)
      phases_.push_back(conv_.Phase(index));
    cells_ = Gather(phases_.front(), [](const AxisPhase& p) { return p.axis.output; });
    for (const auto& phase : phases_)
      taps_.push_back(Gather(phase, [](const AxisPhase& p) { return p.axis.taps; }));
  }

  std::optional<Product> Build() {
    const bool filter_grad = problem_.pass == ConvPass::kFilterGrad;
    const View source = SourceView();
    const View filter = FilterView();
    const View tiled = TiledView(filter_grad ? problem_.output : problem_.result());
    const View residual = filter_grad ? filter : TiledView(problem_.residual());
    const bool source_is_a = !filter_grad && problem_.result().strides.channel == 1;
    indices_ = filter_grad   ? std::array{kChannels, kWindow, kPixels}
               : source_is_a ? std::array{kPixels, kChannels, kWindow}
                             : std::array{kChannels, kPixels, kWindow};
    const View& a = filter_grad ? tiled : source_is_a ? source : filter;
    const View& b = source_is_a ? filter : source;
    const View& result = filter_grad ? filter : tiled;
    pixels_are_linear_ =
        PixelStride(source) && PixelStride(tiled) && (filter_grad || PixelStride(residual));
    pads_[a.contiguous] = pads_[b.contiguous] = true;

    Product product{.rows = SpaceOf(indices_[kRows], 0),
                    .columns = SpaceOf(indices_[kColumns], 0),
                    .channels = source_is_a ? kColumns : kRows,
                    .source_is_a = source_is_a,
                    .phase_count = static_cast<int>(phases_.size())};
    for (std::size_t phase = 0; phase < phases_.size(); ++phase)
      product.phases[phase].terms = SpaceOf(indices_[kTerms], phase);
    product.a = Describe(a, product, &Phase::a);
    product.b = Describe(b, product, &Phase::b);
    product.result = Describe(result, product, &Phase::result);
    product.residual = Describe(residual, product, &Phase::residual);
    product.result.width = std::min(StoreWidth(result), StoreWidth(residual));
    return fits_ ? std::optional(product) : std::nullopt;
  }

 private:
  template <class Member>
  static Point Gather(const std::array<AxisPhase, kConvAxes>& phase, const Member& member) {
    return {member(phase[0]), member(phase[1]), member(phase[2])};
  }

  template <class Member>
  std::vector<Point> OfEachPhase(const Member& member) const {
    std::vector<Point> points;
    points.reserve(phases_.size());
    for (const auto& phase : phases_) points.push_back(Gather(phase, member));
    return points;
  }

  View SourceView() const {
    const ConvTensor& tensor = problem_.source();
    const auto& phase = phases_.front();
    return {tensor,
            {{{conv_.source.outer, Gather(phase, [](const AxisPhase& p) { return p.axis.stride; })},
              {},
              {conv_.source.channel,
               Gather(phase, [](const AxisPhase& p) { return p.axis.dilation; })}}},
            conv_.source_channels * conv_.source.channel,
            OfEachPhase([](const AxisPhase& p) { return -p.axis.padding; }),
            HasContiguousPixels(tensor, !problem_.shape.is_pointwise()) ? kPixels : kWindow};
  }

  View FilterView() const {
    return {problem_.filter,
            {{{},
              {conv_.filter.outer},
              {conv_.filter.channel,
               Gather(phases_.front(), [](const AxisPhase& p) { return p.tap_step; })}}},
            conv_.filter_group,
            OfEachPhase([](const AxisPhase& p) { return p.first_tap; }),
            problem_.pass == ConvPass::kInputGrad ? kChannels : kWindow};
  }

  // The image that has a pixel for each window.
  View TiledView(const ConvTensor& tensor) const {
    return {tensor,
            {{{tensor.strides.outer,
               Gather(phases_.front(), [](const AxisPhase& p) { return p.step; })},
              {tensor.strides.channel},
              {}}},
            conv_.result_channels * tensor.strides.channel,
            OfEachPhase([](const AxisPhase& p) { return p.first; }),
            HasContiguousPixels(tensor, /*is_windowed=*/false) ? kPixels : kChannels};
  }

  std::int64_t PlainSize(Index index) const {
    return std::array{conv_.batch, conv_.result_channels, conv_.source_channels}[index];
  }
  Point VolumeOf(Index index, std::size_t phase) const {
    return std::array{cells_, Point{1, 1, 1}, taps_[phase]}[index];
  }
  static Point StridesOf(const View& view, Index index) {
    Point strides = view.walks[index].volume;
    for (int axis = 0; axis < kConvAxes; ++axis) strides[axis] *= view.tensor.strides.spatial[axis];
    return strides;
  }

  // How far the coordinates along an axis stray from the tensor, at either end.
  std::int64_t Overhang(const View& view, int axis) const {
    std::int64_t overhang = 0;
    for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
      std::int64_t least = view.origins[phase][axis];
      std::int64_t most = least;
      for (const Index index : {kPixels, kWindow}) {
        const std::int64_t span = std::max<std::int64_t>(VolumeOf(index, phase)[axis] - 1, 0) *
                                  view.walks[index].volume[axis];
        (span < 0 ? least : most) += span;
      }
      overhang = std::max({overhang, -least, most + 1 - view.tensor.sizes.spatial[axis]});
    }
    return overhang;
  }
  bool Strays(const View& view) const {
    return Overhang(view, 0) + Overhang(view, 1) + Overhang(view, 2) > 0;
  }

  // The stride from each pixel to the next through the whole batch, if there is just one.
  std::optional<std::int64_t> PixelStride(const View& view) const {
    const std::int64_t item = view.walks[kPixels].plain;
    if (Strays(view)) return std::nullopt;
    if (Volume(cells_) == 1) return item;
    const auto stride = FlatStride(cells_, StridesOf(view, kPixels));
    return stride && (conv_.batch == 1 || item == *stride * Volume(cells_)) ? stride : std::nullopt;
  }

  bool IsLinear(Index index) const {
    if (index == kPixels) return pixels_are_linear_;
    return index == kChannels ||
           std::ranges::all_of(taps_, [](const Point& taps) { return Volume(taps) <= 1; });
  }

  Space SpaceOf(Index index, std::size_t phase) {
    const Point volume = VolumeOf(index, phase);
    const bool is_linear = IsLinear(index);
    const bool volume_is_inner = index == kPixels;
    const std::int64_t elements = PlainSize(index) * Volume(volume);
    const std::int64_t inner = InnerSize(index);
    const std::int64_t pitch = pads_[index] && !is_linear ? RoundUp(inner, VecElements()) : inner;
    const std::int64_t count = elements / inner * pitch;
    fits_ = fits_ && std::max(count, pitch) <= kMaxCount;
    const auto divisor = [](std::int64_t size) {
      return Divisor(std::clamp<std::int64_t>(size, 1, kMaxCount));
    };
    return {static_cast<int>(count), is_linear,          volume_is_inner,   static_cast<int>(inner),
            divisor(pitch),          divisor(volume[2]), divisor(volume[1])};
  }

  std::int64_t InnerSize(Index index) const {
    if (index != kPixels) return PlainSize(index);
    return Volume(cells_) * (pixels_are_linear_ ? conv_.batch : 1);
  }

  std::int64_t VecElements() const { return kVecBytes / SizeOf(problem_.dtype); }

  // What every run along `contiguous` starts at a multiple of, up to `most`.
  int Alignment(const View& view, Index contiguous, std::int64_t most) const {
    if (conv_.groups > 1) most = std::gcd(most, view.group_stride);
    for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
      for (const Index index : {kPixels, kChannels, kWindow}) {
        const bool runs_on = index == contiguous && (index != kPixels || pixels_are_linear_);
        if (!runs_on && PlainSize(index) > 1) most = std::gcd(most, view.walks[index].plain);
        if (index == kPixels && index == contiguous) continue;
        for (int axis = 0; axis < kConvAxes; ++axis) {
          if (VolumeOf(index, phase)[axis] > 1) most = std::gcd(most, StridesOf(view, index)[axis]);
        }
      }
      for (int axis = 0; axis < kConvAxes; ++axis)
        most = std::gcd(most, view.origins[phase][axis] * view.tensor.strides.spatial[axis]);
    }
    return static_cast<int>(most);
  }

  int StoreWidth(const View& view) const {
    const Index index = indices_[kColumns];
    const bool is_contiguous =
        index == kPixels ? !Strays(view) && FlatStride(cells_, StridesOf(view, index)) == 1
                         : view.walks[index].plain == 1 && PlainSize(index) > 1;
    return is_contiguous ? Alignment(view, index, std::gcd(InnerSize(index), kMaxStoreWidth)) : 1;
  }

  Operand Describe(const View& view, Product& product, Site Phase::*origin) {
    Operand operand{.group_stride = static_cast<int>(view.group_stride),
                    .sizes = Operand::kExists,
                    .top_bits = Operand::kExists,
                    .width = Alignment(view, view.contiguous,
                                       std::gcd(VecElements(), InnerSize(view.contiguous))),
                    .is_k_major = view.contiguous == indices_[kTerms]};
    // One position along each axis.
    std::array<Site, kConvAxes> units = {};
    int bits = 0;
    for (int axis = 0; axis < kConvAxes; ++axis) {
      units[axis].offset = static_cast<std::uint32_t>(view.tensor.strides.spatial[axis]);
      const std::int64_t size = view.tensor.sizes.spatial[axis];
      const std::int64_t overhang = Overhang(view, axis);
      if (overhang == 0) continue;
      const int first_bit = bits;
      bits += static_cast<int>(std::bit_width<std::uint64_t>(size + overhang)) + 1;
      fits_ = fits_ && bits < 32;
      if (!fits_) return operand;
      units[axis].position = 1U << first_bit;
      operand.sizes += static_cast<std::uint32_t>(size) << first_bit;
      operand.top_bits += 1U << (bits - 1);
    }
    for (const Role role : {kRows, kColumns, kTerms}) {
      const Index index = indices_[role];
      const Walk& walk = view.walks[index];
      Steps& steps = operand.steps[role];
      steps.plain.offset = static_cast<std::uint32_t>(
          index == kPixels && pixels_are_linear_ ? PixelStride(view).value_or(0) : walk.plain);
      for (int axis = 0; axis < kConvAxes; ++axis)
        steps.volume[axis] = units[axis] * static_cast<int>(walk.volume[axis]);
    }
    for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
      Site& site = product.phases[phase].*origin = {0, operand.top_bits - Operand::kExists};
      for (int axis = 0; axis < kConvAxes; ++axis)
        site = site + units[axis] * static_cast<int>(view.origins[phase][axis]);
    }
    return operand;
  }

  const ConvProblem& problem_;
  PhasedConv conv_;
  std::vector<std::array<AxisPhase, kConvAxes>> phases_;
  /// The first phase has the most pixels, and the others take as many.
  Point cells_;
  std::vector<Point> taps_;
  /// By role.
  std::array<Index, 3> indices_ = {};
  /// By index: whether a factor is contiguous along it.
  std::array<bool, 3> pads_ = {};
  bool pixels_are_linear_ = false;
  bool fits_ = true;
};

}  // namespace

ConvProblem Subsampled(ConvProblem problem) {
  if (problem.pass == ConvPass::kInputGrad) return problem;
  for (int i = 0; i < kConvAxes; ++i) {
    ConvAxis& axis = problem.shape.axes[i];
    if (axis.taps > 1 || axis.padding != 0 || axis.overhang() > 0) continue;
    if (axis.output > 1) problem.input.strides.spatial[i] *= axis.stride;
    problem.input.sizes.spatial[i] = axis.output;
    axis = {.input = axis.output, .output = axis.output};
  }
  return problem;
}

Demands DemandsOf(const ConvProblem& problem) {
  Demands demands{.fuses_epilogue = true};
  const auto demand = [](const ConvTensor& tensor, bool is_windowed) {
    return HasContiguousChannels(tensor) || HasContiguousPixels(tensor, is_windowed)
               ? std::nullopt
               : std::optional(ChannelOrder::kLast);
  };
  const bool has_windows = !problem.shape.is_pointwise();
  if (problem.pass != ConvPass::kInputGrad) demands.input = demand(problem.input, has_windows);
  if (problem.pass != ConvPass::kForward)
    demands.output = demand(problem.output, has_windows && problem.pass == ConvPass::kInputGrad);
  demands.filter = demand(problem.filter, /*is_windowed=*/true);
  return demands;
}

std::optional<Product> ProductOf(const ConvProblem& problem) {
  if (PhasedConv(problem).phases() > kMaxPhases) return std::nullopt;
  return Builder(problem).Build();
}

}  // namespace phi::inline v1::gpu::multistage
