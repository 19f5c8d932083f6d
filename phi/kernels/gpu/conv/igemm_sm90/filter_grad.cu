// The filter gradient of 3x3 windows on Hopper, with both images streamed through shared memory.
//
// A block sums 64 output channels by 64 input channels of all nine taps, over boxes that are 8
// pixels wide. Each of its three warpgroups has one row of taps, whose inputs are the same patch
// read from three neighbouring lines. Narrow groups share a block, and what lies between them is
// dropped.
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/wgmma.cuh"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/launched_kernel.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/shortlist.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kTaps = 3;
constexpr int kThreads = kTaps * 128;
constexpr int kChannels = 64;
constexpr int kWidth = 8;
constexpr int kLineBytes = TensorMap::kLineBytes;
constexpr int kRowBytes = kWidth * kLineBytes;
constexpr int kMinStages = 3;
constexpr int kMaxStages = 8;
constexpr int kBarrierBytes = 2 * kMaxStages * 8;

struct Params {
  void Bind(const ConvImages& images) {
    input.Bind(images.source);
    output.Bind(images.tiled);
  }

  /// Both as [width, batch, height, depth], innermost first.
  TensorMap input;
  TensorMap output;
  BoxDivisor boxes;
  IntDims extents;
  std::array<int, kConvAxes> paddings;
  int depth_dilation;

  /// [bundle of groups, block of its output channels, block of its input channels, depth tap].
  BoxDivisor jobs;
  Divisor job_count;
  int bundle_inputs;
  int bundle_outputs;
  int group_inputs;
  Divisor group_outputs;
  int outputs;
  int filter_elements;

  /// A stage holds a box of the output gradient, and then its patch.
  int stages;
  int stage_bytes;
  int box_bytes;
  int patch_bytes;
  /// In the patch: from row to row, and from tap to tap.
  int row_bytes;
  int y_tap_bytes;
  int x_tap_bytes;

  Epilogue epilogue;
  const void* filter;
  /// [part][output channel][tap][input channel].
  void* workspace;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kLaunchBound = kThreads;

struct Job {
  __device__ Job(const Params& params, int index) {
    const auto [bundle, output_block, input_block, tap] = params.jobs.Split(index);
    first_output = bundle * params.bundle_outputs + output_block * kChannels;
    end_output = min((bundle + 1) * params.bundle_outputs, params.outputs);
    first_input = bundle * params.bundle_inputs + input_block * kChannels;
    depth_tap = tap;
  }

  int first_output;
  int end_output;
  int first_input;
  int depth_tap;
};

__device__ __forceinline__ void StoreSums(const Params& params, const Job& job, int part, int warp,
                                          const warpgroup::Sums& sums) {
  const int lane = threadIdx.x % kWarpSize;
  const int taps = params.jobs.inner[2].value * kTaps * kTaps;
  const int first_tap = (job.depth_tap * kTaps + warp / 4) * kTaps;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int output = job.first_output + warp % 4 * 16 + half * 8 + lane / 4;
    if (output >= job.end_output) continue;
    const int first_input =
        job.first_input + lane % 4 * 2 - params.group_outputs.Divide(output) * params.group_inputs;
    float* const to = static_cast<float*>(params.workspace) +
                      std::int64_t{part} * params.filter_elements +
                      (output * taps + first_tap) * params.group_inputs;
#pragma unroll
    for (int group = 0; group < kTaps * kChannels / 8; ++group) {
      const int column = group * 8;
      const int input = first_input + column % kChannels;
      if (static_cast<unsigned>(input) < params.group_inputs)
        StorePack(to + column / kChannels * params.group_inputs + input,
                  Pack<float, 2>{sums[group * 4 + half * 2], sums[group * 4 + half * 2 + 1]});
    }
  }
}

template <class T>
__device__ __forceinline__ void SumBoxes(const Params& params) {
  extern __shared__ __align__(kRowBytes) std::byte shared[];
  auto& ring = *reinterpret_cast<Ring<kMaxStages>*>(shared + params.stages * params.stage_bytes);
  static_assert(sizeof(ring) == kBarrierBytes);
  int part = blockIdx.x;
  const Job job(params, params.job_count.Split(part));
  const int parts = params.job_count.Divide(gridDim.x);
  // The shuffle tells the compiler that the warp agrees.
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  if (threadIdx.x == 0) {
    ring.Reset(/*copies=*/2, /*readers=*/kThreads / kWarpSize);
    PublishSharedMemory();
  }
  __syncthreads();
  AwaitPriorKernels();

  // A warp of its own for the copies would leave the others too few registers.
  int next = part;
  RingCursor writing;
  const auto copy_next = [&] {
    if (threadIdx.x != 0 || next >= params.boxes.count) return;
    IntDims at = params.boxes.Split(next);
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim) at[dim] *= params.extents[dim];
    const auto [n, z, y, x] = at;
    ring.AwaitFree(writing);
    std::byte* const stage = shared + writing.stage * params.stage_bytes;
    Barrier& full = ring.full[writing.stage];
    full.Copy(stage, params.output, {job.first_output, x, n, y, z}, params.box_bytes);
    full.Copy(stage + params.box_bytes, params.input,
              {job.first_input, x - params.paddings[2], n, y - params.paddings[1],
               z + job.depth_tap * params.depth_dilation - params.paddings[0]},
              params.patch_bytes);
    writing.Advance(params.stages);
    next += parts;
  };
  for (int stage = 0; stage < params.stages; ++stage) copy_next();

  warpgroup::Sums sums = {};
  warpgroup::Pin(sums);
  RingCursor reading;
  int last_stage = -1;
#pragma unroll 1
  for (int index = part; index < params.boxes.count;
       index += parts, reading.Advance(params.stages)) {
    ring.AwaitFull(reading);
    const std::uint32_t stage = SharedAddress(shared) + reading.stage * params.stage_bytes;
    std::uint64_t a = warpgroup::DescribeLines(stage, kRowBytes);
    std::uint64_t b =
        warpgroup::DescribeLines(stage + params.box_bytes + warp / 4 * params.y_tap_bytes,
                                 params.row_bytes, params.x_tap_bytes);
#pragma unroll 1
    for (int done = 0; done < params.box_bytes; done += 2 * kRowBytes,
             a += 2 * kRowBytes / kVecBytes, b += 2 * params.row_bytes / kVecBytes) {
      warpgroup::Begin();
      warpgroup::MultiplyAdd<T, kTaps * kChannels, /*kLinesOfAAreTerms=*/true>(a, b, sums);
      warpgroup::Commit();
    }
    warpgroup::Await<1>();
    if (last_stage >= 0) {
      if (threadIdx.x % kWarpSize == 0) ring.free[last_stage].Arrive();
      copy_next();
    }
    last_stage = reading.stage;
  }
  warpgroup::Await<0>();
  warpgroup::Pin(sums);
  StoreSums(params, job, part, warp, sums);
}
#else
constexpr int kLaunchBound = kWarpSize;

template <class T>
__device__ void SumBoxes(const Params&) {}
#endif

template <class T>
__global__ void __launch_bounds__(kLaunchBound, 1)
    Sm90FilterGrad(const __grid_constant__ Params params) {
  SumBoxes<T>(params);
}

KernelFunction<Params> FunctionOf(DType dtype) {
  return dtype == DType::kFloat16 ? Sm90FilterGrad<Float16> : Sm90FilterGrad<BFloat16>;
}

class Planner {
 public:
  explicit Planner(const ConvProblem& problem) : problem_(problem), shape_(problem.shape) {
    const std::int64_t groups = std::clamp<std::int64_t>(
        kChannels / std::max(shape_.group_in_channels(), shape_.group_out_channels()), 1,
        shape_.groups);
    bundle_inputs_ = groups * shape_.group_in_channels();
    bundle_outputs_ = groups * shape_.group_out_channels();
    jobs_ = {CeilDiv(shape_.groups, groups), CeilDiv(bundle_outputs_, kChannels),
             CeilDiv(bundle_inputs_, kChannels), shape_.axes[0].taps};
  }

  ConvOffer Offer() const {
    if (std::gcd(std::gcd(bundle_inputs_, bundle_outputs_),
                 std::gcd(shape_.in_channels, shape_.out_channels)) %
                8 !=
            0 ||
        shape_.group_in_channels() % 2 != 0)
      return ConvOffer::Decline("its channels do not make whole vectors");
    Shortlist<BoxDims> shortlist;
    for (const std::int64_t items : {1, 2, 4, 8}) {
      // A product takes two rows.
      for (std::int64_t height = CeilDiv(4, items); items * height <= 32; ++height) {
        const BoxDims extents = {items, 1, height, kWidth};
        if (items * height % 2 == 0 && Stages(extents) >= kMinStages)
          shortlist.Consider(Stages(extents), Cost(extents), extents);
      }
    }
    return shortlist.Offer(
        problem_.tuning, "a patch does not fit in shared memory",
        [&](const BoxDims& extents, double cost) { return Build(extents, cost); });
  }

 private:
  BoxDims PatchOf(BoxDims extents) const {
    for (const int dim : {2, 3}) extents[dim] += shape_.axes[dim - 1].window() - 1;
    return extents;
  }
  std::int64_t StageBytes(const BoxDims& extents) const {
    return RoundUp((Volume(extents) + Volume(PatchOf(extents))) * kLineBytes, kRowBytes);
  }
  int Stages(const BoxDims& extents) const {
    return static_cast<int>(std::min<std::int64_t>(
        (limits_.shared_bytes_per_block - kBarrierBytes) / StageBytes(extents), kMaxStages));
  }
  BoxDims BoxCounts(const BoxDims& extents) const {
    BoxDims counts;
    std::ranges::transform(PixelDims(problem_.output.sizes), extents, counts.begin(), CeilDiv);
    return counts;
  }
  std::int64_t Parts(const BoxDims& extents) const {
    return EvenPart(Volume(BoxCounts(extents)),
                    std::clamp<std::int64_t>(limits_.processors / Volume(jobs_), 1,
                                             SplitK::MostParts(problem_)));
  }

  // In a multiprocessor's cycles. The first box's copy is not hidden.
  double Cost(const BoxDims& extents) const {
    const double copying = static_cast<double>(StageBytes(extents)) / 20;
    const double products = 18.0 * static_cast<double>(Volume(extents)) + 300;
    return static_cast<double>(CeilDiv(Volume(BoxCounts(extents)), Parts(extents))) *
               (std::max(copying, products) + 0.2 * std::min(copying, products)) +
           copying;
  }

  static TensorMap MapOf(const ConvTensor& image, const BoxDims& extents) {
    const auto dim = [&](int i) {
      return TensorMap::Dim{PixelDims(image.sizes)[i], PixelDims(image.strides)[i], extents[i], 1};
    };
    return {SizeOf(DType::kFloat16), image.sizes.channel, {dim(3), dim(0), dim(2), dim(1)}};
  }

  ConvOffer Build(const BoxDims& extents, double cost) const {
    const auto& [z, y, x] = shape_.axes;
    const BoxDims patch = PatchOf(extents);
    const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
    const Params params{.input = MapOf(problem_.input, patch),
                        .output = MapOf(problem_.output, extents),
                        .boxes = BoxDivisor(BoxCounts(extents)),
                        .extents = ToInts(extents),
                        .paddings = {narrow(z.padding), narrow(y.padding), narrow(x.padding)},
                        .depth_dilation = narrow(z.dilation),
                        .jobs = BoxDivisor(jobs_),
                        .job_count = Divisor(Volume(jobs_)),
                        .bundle_inputs = narrow(bundle_inputs_),
                        .bundle_outputs = narrow(bundle_outputs_),
                        .group_inputs = narrow(shape_.group_in_channels()),
                        .group_outputs = Divisor(shape_.group_out_channels()),
                        .outputs = narrow(shape_.out_channels),
                        .filter_elements = narrow(problem_.filter.elements()),
                        .stages = Stages(extents),
                        .stage_bytes = narrow(StageBytes(extents)),
                        .box_bytes = narrow(Volume(extents) * kLineBytes),
                        .patch_bytes = narrow(Volume(patch) * kLineBytes),
                        .row_bytes = narrow(patch[3] * kLineBytes),
                        .y_tap_bytes = narrow(y.dilation * patch[0] * patch[3] * kLineBytes),
                        .x_tap_bytes = narrow(x.dilation * kLineBytes)};
    const Launch<Params> launch(FunctionOf(problem_.dtype), Grid(Parts(extents) * Volume(jobs_)),
                                kThreads, params.stages * params.stage_bytes + kBarrierBytes);
    LaunchedKernel kernel(problem_, params, launch,
                          Times(0.85, CeilDiv(Volume(jobs_), limits_.processors), cost),
                          Join(extents, "x"));
    kernel.ReduceParts(problem_, Parts(extents));
    return kernel.Offer();
  }

  const ConvProblem& problem_;
  const ConvShape& shape_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  std::int64_t bundle_inputs_;
  std::int64_t bundle_outputs_;
  BoxDims jobs_;
};

}  // namespace

ConvOffer OfferIgemmSm90FilterGrad(const ConvProblem& problem, Context& context) {
  const auto& [z, y, x] = problem.shape.axes;
  if (y.taps != kTaps || x.taps != kTaps || std::max({z.stride, y.stride, x.stride}) > 1)
    return ConvOffer::Decline("of filter gradients, it takes 3x3 windows with stride 1");
  return OfferStaged(
      problem, context,
      {.input = ChannelOrder::kLast, .output = ChannelOrder::kLast, .takes_slices = true},
      [](const ConvProblem& staged) {
        if (SplitK::MostParts(staged) < 1)
          return ConvOffer::Decline("its sums do not fit in the workspace limit");
        // It pads the output gradient with zeros.
        return WithNanRepair(staged, Planner(staged).Offer());
      });
}

}  // namespace phi::inline v1::gpu
