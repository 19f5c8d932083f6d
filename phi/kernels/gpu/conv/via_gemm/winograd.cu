// F(4x4, 3x3) in float32: a matrix product for each of the 36 points and each bundle of groups.
// Depth taps join the channels. Narrow groups share a bundle, with zeros between their weights.
#include "phi/kernels/common/conv/winograd.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/via_gemm/lowering.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {
namespace {

using winograd::kInputs;
using winograd::kOutputs;
using winograd::kPoints;

constexpr int kThreads = 128;
/// So many neighbouring channels of a square judge its results together. A matrix has no fewer.
constexpr int kJury = winograd::kMinChannels;

struct FloatMath {
  using Value = float;
  PHI_INLINE static float Broadcast(float x) { return x; }
  PHI_INLINE static float MultiplyAdd(float a, float b, float c) { return fmaf(a, b, c); }
};
using Transforms = winograd::Transforms<FloatMath>;

// Between squares of an image or a filter, and matrices [point][bundle][part][square][depth
// tap][channel].
struct Params {
  /// Of one part of all the bundles, and of one matrix.
  int elements;
  Divisor matrix;
  /// The parts are added.
  int parts = 1;
  Divisor channels;
  /// That it takes to cover the channels.
  Divisor juries;
  bool joins_groups;
  Divisor depth_taps = Divisor(1);
  BoxDivisor squares;
  IntDims sizes;
  IntDims strides;
  int channel_stride;
  int bundle_stride;
  /// For a filter: the dim of its outer channel, and the sizes of one group's two channel dims.
  int outer_dim = 0;
  Divisor group_outer = Divisor(INT32_MAX);
  Divisor group_inner = Divisor(INT32_MAX);
  /// The tensor's position of the first square, and its offset.
  IntDims origin = {};
  int first = 0;
  std::array<Divisor, kConvAxes> dilations = {Divisor(1), Divisor(1), Divisor(1)};

  const float* from;
  float* to;
  Epilogue epilogue;
};

// One channel of one square.
class Square {
 public:
  __device__ Square(const Params& params, int index) : params_(params), bundle_(index) {
    index = params.matrix.Split(bundle_);
    channel_ = params.channels.Split(index);
    const int depth_tap = params.depth_taps.Split(index);
    at_ = params.squares.Split(index);
    int group = channel_;
    offset_ = params.first + bundle_ * params.bundle_stride +
              params.group_inner.Split(group) * params.channel_stride;
    is_in_group_ = group == params.group_outer.Divide(params.outer_dim == 0 ? at_[0] : at_[1]);
    at_[1] += depth_tap * params.dilations[0].value + params.origin[1];
#pragma unroll
    for (int dim = 2; dim < kBoxDims; ++dim) {
      const Divisor& dilation = params.dilations[dim - 1];
      const int phase = dilation.Split(at_[dim]);
      at_[dim] = at_[dim] * kOutputs * dilation.value + phase + params.origin[dim];
    }
  }

  __device__ int bundle() const { return bundle_; }
  __device__ int channel() const { return bundle_ * params_.channels.value + channel_; }

  // Returns false outside the tensor.
  __device__ __forceinline__ bool Find(int y, int x, int& offset) const {
    const IntDims at = {at_[0], at_[1], at_[2] + y * params_.dilations[1].value,
                        at_[3] + x * params_.dilations[2].value};
    bool exists = is_in_group_;
    unsigned sum = offset_;  // It may wrap outside.
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim) {
      exists = exists && static_cast<unsigned>(at[dim]) < params_.sizes[dim];
      sum += static_cast<unsigned>(at[dim]) * params_.strides[dim];
    }
    offset = static_cast<int>(sum);
    return exists;
  }

 private:
  const Params& params_;
  int bundle_;
  int channel_;
  int offset_;
  bool is_in_group_;
  IntDims at_;
};

// Applies `T` down the columns and along the rows.
template <class T, class Read, class Write>
__device__ __forceinline__ void Transform(const Read& read, const Write& write) {
  Transforms::Line<T::kTo> columns[T::kFrom];
#pragma unroll
  for (int x = 0; x < T::kFrom; ++x) {
    Transforms::Line<T::kFrom> column;
#pragma unroll
    for (int y = 0; y < T::kFrom; ++y) column[y] = read(y, x);
    columns[x] = T::Apply(column);
  }
#pragma unroll
  for (int y = 0; y < T::kTo; ++y) {
    Transforms::Line<T::kFrom> row;
#pragma unroll
    for (int x = 0; x < T::kFrom; ++x) row[x] = columns[x][y];
    write(y, T::Apply(row));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) ToPoints(const __grid_constant__ Params params) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const Square square(params, index);
  AwaitPriorKernels();
  if (index >= params.elements) return;
  Transform<T>(
      [&](int y, int x) {
        int offset = 0;
        return square.Find(y, x, offset) ? params.from[offset] : 0;
      },
      [&](int y, const auto& row) {
#pragma unroll
        for (int x = 0; x < kInputs; ++x)
          params.to[(y * kInputs + x) * params.elements + index] = row[x];
      });
}

// A bit for each result that the rounding errors of the points may have swamped.
template <class T, int kSize>
__device__ __forceinline__ unsigned Distrusted(const Params& params, const float (&points)[kPoints],
                                               const Pack<float, kSize>& results, unsigned exist) {
  const auto below = [&](float least) {
    unsigned mask = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) mask |= fabsf(results[i]) >= least ? 0 : 1U << i;
    return mask;
  };
  int own = 0;
#pragma unroll
  for (const float point : points) own = max(own, __float_as_int(point) & winograd::kMagnitudeBits);
  const unsigned jury = ((1U << kJury) - 1) << (threadIdx.x % kWarpSize / kJury * kJury);
  const float largest = __int_as_float(__reduce_max_sync(jury, own));
  const unsigned mask = __reduce_and_sync(jury, below(winograd::LeastTrusted<T>(largest)));
  if (!params.joins_groups) return mask & exist;
  // A far larger group would vouch for anything, so one channel's word counts if it is beyond
  // chance.
  const unsigned tiny = below(winograd::LeastTrusted<T>(__int_as_float(own)) / 32) & exist;
  return (mask & exist) | (__popc(tiny) >= 4 ? tiny : 0);
}

template <class T>
__global__ void __launch_bounds__(kThreads) FromPoints(const __grid_constant__ Params params) {
  constexpr int kResults = T::kTo * T::kTo;
  // A row's last jury moves back to fit, and does not store what the one before it has.
  int row = (blockIdx.x * kThreads + threadIdx.x) / kJury;
  const int first_own = params.juries.Split(row) * kJury;
  const int column = min(first_own, params.channels.value - kJury) + threadIdx.x % kJury;
  const int index = row * params.channels.value + column;
  const Square square(params, index);
  AwaitPriorKernels();
  if (index >= params.elements) return;
  const float* const first =
      params.from + index + square.bundle() * (params.parts - 1) * params.matrix.value;
  float points[kPoints] = {};
#pragma unroll 1
  for (int part = 0; part < params.parts; ++part) {
#pragma unroll
    for (int point = 0; point < kPoints; ++point)
      points[point] += first[point * params.parts * params.elements + part * params.matrix.value];
  }
  Pack<float, kResults> results;
  Transform<T>([&](int y, int x) { return points[y * kInputs + x]; },
               [&](int y, const auto& line) {
#pragma unroll
                 for (int x = 0; x < T::kTo; ++x) results[y * T::kTo + x] = line[x];
               });
  int offsets[kResults];
  unsigned exist = 0;
#pragma unroll
  for (int i = 0; i < kResults; ++i)
    exist |= square.Find(i / T::kTo, i % T::kTo, offsets[i]) ? 1U << i : 0;
  const unsigned distrusted = Distrusted<T>(params, points, results, exist);
  if (column < first_own) return;
  RaiseAlarmIf(distrusted != 0, params.epilogue.alarm);
  const float bias = BiasOf<float>(params.epilogue, square.channel());
#pragma unroll
  for (int i = 0; i < kResults; ++i) results[i] += (distrusted >> i & 1) != 0 ? NAN : bias;
  const auto for_each_result = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kResults; ++i) {
      if ((exist >> i & 1) != 0) visit(results[i], offsets[i]);
    }
  };
  if (const auto* residual = static_cast<const float*>(params.epilogue.residual))
    for_each_result([&](float& result, int offset) { result += residual[offset]; });
  Activate(params.epilogue, results);
  for_each_result([&](float result, int offset) { params.to[offset] = result; });
}

// The fewest groups that make a matrix worth a product, and divide the groups.
std::int64_t BundledGroups(const ConvShape& shape) {
  constexpr std::int64_t kMinChannels = 32;
  std::int64_t groups = std::min(
      CeilDiv(kMinChannels, std::min(shape.group_in_channels(), shape.group_out_channels())),
      shape.groups);
  while (shape.groups % groups != 0) --groups;
  return groups;
}

class Planner {
 public:
  explicit Planner(const ConvProblem& problem)
      : problem_(problem), conv_(problem), phase_(conv_.Phase(0)) {
    squares_ = {conv_.batch, phase_[0].axis.output};
    for (int axis = 1; axis < kConvAxes; ++axis)
      squares_[axis + 1] =
          winograd::SquaresAlong(phase_[axis].axis.output, phase_[axis].axis.dilation);
    rows_ = Volume(squares_);
    groups_ = BundledGroups(problem.shape);
    bundles_ = conv_.groups / groups_;
    results_ = groups_ * conv_.result_channels;
    depth_ = phase_[0].axis.taps * groups_ * conv_.source_channels;
    if (problem.pass != ConvPass::kFilterGrad) return;
    // The sum over the squares is cut into enough parts to fill the GPU.
    const std::int64_t tiles = kPoints * bundles_ * CeilDiv(results_, 64) * CeilDiv(depth_, 128);
    parts_ = std::clamp<std::int64_t>(4 * CurrentDeviceLimits().processors / tiles, 1,
                                      CeilDiv(rows_, 256));
    // The transform magnifies the rounding error of a long sum.
    parts_ = std::max(parts_, CeilDiv(rows_, 1024));
    rows_ = RoundUp(rows_, parts_);
  }

  ConvOffer Offer(Context& context) const {
    if (std::max({rows_ * depth_, rows_ * results_, parts_ * results_ * depth_}) >
        INT32_MAX / 2 / kPoints / bundles_)
      return ConvOffer::Decline("its matrices are too large for 32-bit offsets");
    Params source = ImageParams(problem_.source(), depth_);
    source.depth_taps = Divisor(phase_[0].axis.taps);
    for (int axis = 0; axis < kConvAxes; ++axis)
      source.origin[axis + 1] = static_cast<int>(-phase_[axis].axis.padding);
    const Lowering::Pass inputs = Forward<Transforms::Input>(source);
    const Params tiled = ImageParams(TiledImage(problem_), results_);
    if (problem_.pass == ConvPass::kFilterGrad) {
      const std::int64_t part = rows_ / parts_;
      return OfferLowered(problem_, context,
                          {{DType::kFloat32,
                            kPoints * bundles_ * parts_,
                            results_,
                            depth_,
                            part,
                            {1, results_, part * results_},
                            {depth_, 1, part * depth_},
                            {depth_, 1, results_ * depth_}},
                           Forward<Transforms::OutputGrad>(tiled),
                           inputs,
                           Inverse<Transforms::FilterGrad>(FilterParams())});
    }
    const MatrixStrides filter = problem_.pass == ConvPass::kForward
                                     ? MatrixStrides{1, depth_, results_ * depth_}
                                     : MatrixStrides{results_, 1, results_ * depth_};
    return OfferLowered(problem_, context,
                        {{DType::kFloat32,
                          kPoints * bundles_,
                          rows_,
                          results_,
                          depth_,
                          {depth_, 1, rows_ * depth_},
                          filter,
                          {results_, 1, rows_ * results_}},
                         inputs,
                         Forward<Transforms::Filter>(FilterParams()),
                         Inverse<Transforms::Output>(tiled)});
  }

 private:
  static Lowering::Pass PassOf(KernelFunction<Params> function, std::int64_t threads,
                               const Params& params) {
    return Lowering::Pass::Of(
        std::int64_t{params.elements} * params.parts * kPoints * sizeof(float),
        Launch<Params>(function, Grid(CeilDiv(threads, kThreads)), kThreads), params);
  }

  template <class T>
  static Lowering::Pass Forward(const Params& params) {
    return PassOf(ToPoints<T>, params.elements, params);
  }

  template <class T>
  Lowering::Pass Inverse(Params params) const {
    params.juries = Divisor(CeilDiv(params.channels.value, kJury));
    params.joins_groups = groups_ > 1;
    return PassOf(FromPoints<T>,
                  params.elements / params.channels.value * params.juries.value * kJury, params);
  }

  Params ImageParams(const ConvTensor& image, std::int64_t columns) const {
    return {
        .elements = static_cast<int>(bundles_ * rows_ * columns),
        .matrix = Divisor(rows_ * columns),
        .channels = Divisor(image.sizes.channel / bundles_),
        .squares = BoxDivisor(squares_),
        .sizes = ToInts(PixelDims(image.sizes)),
        .strides = ToInts(PixelDims(image.strides)),
        .channel_stride = static_cast<int>(image.strides.channel),
        .bundle_stride = static_cast<int>(image.sizes.channel / bundles_ * image.strides.channel),
        .dilations = {Divisor(phase_[0].axis.dilation), Divisor(phase_[1].axis.dilation),
                      Divisor(phase_[2].axis.dilation)}};
  }

  // The filter's inner channel stays innermost, so an input gradient's matrices are the transposes.
  Params FilterParams() const {
    BoxDims sizes = PixelDims(problem_.filter.sizes);
    BoxDims strides = PixelDims(problem_.filter.strides);
    sizes[0] /= bundles_;
    const std::int64_t bundle_stride = sizes[0] * strides[0];
    std::int64_t first = 0;
    for (int axis = 0; axis < kConvAxes; ++axis) {
      first += phase_[axis].first_tap * strides[axis + 1];
      strides[axis + 1] *= phase_[axis].tap_step;
    }
    if (problem_.pass == ConvPass::kInputGrad) {
      std::swap(sizes[0], sizes[1]);
      std::swap(strides[0], strides[1]);
    }
    return {.elements = static_cast<int>(bundles_ * results_ * depth_),
            .matrix = Divisor(results_ * depth_),
            .parts = static_cast<int>(parts_),
            .channels = Divisor(groups_ * problem_.filter.sizes.channel),
            .squares = BoxDivisor({sizes[0], sizes[1], 1, 1}),
            .sizes = ToInts(sizes),
            .strides = ToInts(strides),
            .channel_stride = static_cast<int>(problem_.filter.strides.channel),
            .bundle_stride = static_cast<int>(bundle_stride),
            .outer_dim = problem_.pass == ConvPass::kInputGrad ? 1 : 0,
            .group_outer = Divisor(problem_.shape.group_out_channels()),
            .group_inner = Divisor(problem_.shape.group_in_channels()),
            .first = static_cast<int>(first)};
  }

  const ConvProblem& problem_;
  PhasedConv conv_;
  std::array<AxisPhase, kConvAxes> phase_;
  BoxDims squares_;
  std::int64_t rows_;
  /// Of one bundle.
  std::int64_t groups_;
  std::int64_t results_;
  std::int64_t depth_;
  std::int64_t bundles_;
  std::int64_t parts_ = 1;
};

}  // namespace

ConvOffer OfferWinograd(const ConvProblem& problem, Context& context) {
  const ConvShape& shape = problem.shape;
  if (problem.dtype != DType::kFloat32 || context.options().allow_tf32 ||
      shape.groups == shape.in_channels)
    return ConvOffer::Decline("it takes float32 without TF32, and no depthwise filter");
  const std::int64_t channels =
      BundledGroups(shape) * std::min(shape.group_in_channels(), shape.group_out_channels());
  if (const char* obstacle = winograd::Obstacle(problem, context.options(), channels))
    return ConvOffer::Decline(obstacle);
  if (const char* obstacle = SharedTileObstacle(problem)) return ConvOffer::Decline(obstacle);
  return OfferStaged(
      problem, context,
      {ChannelOrder::kLast, std::nullopt, ChannelOrder::kLast, /*fuses_epilogue=*/true},
      [&](const ConvProblem& staged) {
        return WithNanRepair(staged, Planner(staged).Offer(context));
      });
}

}  // namespace phi::inline v1::gpu
