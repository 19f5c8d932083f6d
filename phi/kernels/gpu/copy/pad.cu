// An image's padding and its gradient, in one launch, where strided copies would take up to 27.
//
// A thread goes down a few rows of one column. Its lanes stay coalesced however the border shifts
// the rows, and the gradient adds each pixel's copies before it rounds.
#include "phi/core/arithmetic.h"
#include "phi/infermeta/copy.h"
#include "phi/infermeta/image.h"
#include "phi/kernels/common/elementwise/host_scalars.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/lookahead.cuh"
#include "phi/kernels/gpu/register.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kAxes = 3;

struct Axis {
  /// A position `at` in a border copies `slope * at + offset`, which is -1 for the constant.
  struct Border {
    int slope;
    int offset;
  };

  Axis() = default;
  Axis(std::int64_t own_size, std::int64_t first, std::int64_t padded_size, PadMode mode)
      : size(static_cast<int>(own_size)),
        before(static_cast<int>(first)),
        padded(static_cast<int>(padded_size)) {
    if (mode == PadMode::kReflect) borders = {{{-1, 0}, {-1, 2 * (size - 1)}}};
    if (mode == PadMode::kReplicate) borders = {{{0, 0}, {0, size - 1}}};
    if (mode == PadMode::kCircular) borders = {{{1, size}, {1, -size}}};
  }

  __device__ __forceinline__ int SourceOf(int position) const {
    const int at = position - before;
    const int early = borders[0].slope * at + borders[0].offset;
    const int late = borders[1].slope * at + borders[1].offset;
    return at < 0 ? early : at < size ? at : late;
  }

  /// Calls `visit` with each padded position that copies `at`. `visits_own` includes its own.
  template <class Visit>
  __device__ __forceinline__ void ForEachCopy(int at, PadMode mode, bool visits_own,
                                              const Visit& visit) const {
    const int own = at + before;
    const int end = before + size;
    const bool repeats = mode == PadMode::kReplicate;
    const bool reflects = mode == PadMode::kReflect;
    // A run of repeats is next to the pixel itself, and any other copy is one in each border.
    const int early = reflects ? before - at : own - size;
    const int late = reflects ? 2 * (end - 1) - own : own + size;
    const bool mirrors = reflects || mode == PadMode::kCircular;
    const int first = repeats && at == 0 ? 0 : own;
    const int last = repeats && at == size - 1 ? padded - 1 : own;
    const bool has_early = mirrors && early >= 0 && early < before;
    const bool has_late = mirrors && late >= end && late < padded;
#pragma unroll 1
    for (int i = first - has_early; i <= last + has_late; ++i) {
      if (i != own || visits_own) visit(i < first ? early : i > last ? late : i);
    }
  }

  int size = 1;
  int before = 0;
  int padded = 1;
  std::array<Border, 2> borders = {{{0, -1}, {0, -1}}};
};

struct Params {
  Axis axes[kAxes];
  PadMode mode;
  /// A thread's index is its channels, column, rows, slice and plane, in these radices.
  Divisor radices[4];
  int planes;
  double value;
  std::int64_t source_bytes;
  const void* source;
  void* result;
};

template <class T, int kWidth, bool kGradient>
__global__ void __launch_bounds__(kThreads, !kGradient    ? 8
                                            : kWidth == 1 ? 6
                                                          : 3)
    Pad(const __grid_constant__ Params params) {
  constexpr int kRows = kWidth == 1 ? 8 : 4;
  using Elements = Pack<T, kWidth>;
  using Raw = Word<sizeof(Elements)>;
  const Axis& z_axis = params.axes[0];
  const Axis& y_axis = params.axes[1];
  const Axis& x_axis = params.axes[2];
  [[maybe_unused]] const PadMode mode = params.mode;
  const int packs = params.radices[0].value;
  int plane = blockIdx.x * kThreads + threadIdx.x;
  const int pack = params.radices[0].Split(plane);
  const int x = params.radices[1].Split(plane);
  const int top = params.radices[2].Split(plane) * kRows;
  const int z = params.radices[3].Split(plane);
  PrefetchAhead(params.source, params.source_bytes);
  AwaitPriorKernels();
  if (plane >= params.planes) return;
  const auto column_of = [&](int Axis::*size, int slice, int column) {
    return (((plane * z_axis.*size + slice) * y_axis.*size) * x_axis.*size + column) * packs + pack;
  };
  constexpr int Axis::*kSources = kGradient ? &Axis::padded : &Axis::size;
  constexpr int Axis::*kResults = kGradient ? &Axis::size : &Axis::padded;
  const int rows = min(kRows, y_axis.*kResults - top);
  const auto load = [&](int column, int y) {
    return static_cast<const Raw*>(
        params.source)[static_cast<unsigned>(column + y * (x_axis.*kSources * packs))];
  };

  Raw results[kRows];
  if constexpr (kGradient) {
    Pack<ComputeType<T>, kWidth> sums[kRows] = {};
    const auto add = [&](int row, const Raw& raw) {
      const auto terms = Widen(BitCast<Elements>(raw));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[row][i] += terms[i];
    };
    const bool is_inside =
        top > max(y_axis.before, y_axis.padded - y_axis.size - y_axis.before) &&
        top + kRows < y_axis.size - max(y_axis.before, y_axis.padded - y_axis.size - y_axis.before);
    z_axis.ForEachCopy(z, mode, /*visits_own=*/true, [&](int slice) {
      x_axis.ForEachCopy(x, mode, /*visits_own=*/true, [&](int position) {
        const int column = column_of(kSources, slice, position);
#pragma unroll
        for (int row = 0; row < kRows; ++row)
          results[row] = load(column, top + min(row, rows - 1) + y_axis.before);
#pragma unroll
        for (int row = 0; row < kRows; ++row) add(row, results[row]);
        if (is_inside) return;
#pragma unroll 1  // Or the few threads near an edge would set the registers of all.
        for (int row = 0; row < rows; ++row) {
          y_axis.ForEachCopy(top + row, mode, /*visits_own=*/false, [&](int y) {
            const Raw copy = load(column, y);
#pragma unroll
            for (int each = 0; each < kRows; ++each) add(each, each == row ? copy : Raw{});
          });
        }
      });
    });
#pragma unroll
    for (int row = 0; row < kRows; ++row) results[row] = BitCast<Raw>(Narrow<T>(sums[row]));
  } else {
    Elements constant;
#pragma unroll
    for (T& element : constant.elements) element = Convert<T>(params.value);
    const int slice = z_axis.SourceOf(z);
    const int position = x_axis.SourceOf(x);
    const int column = column_of(kSources, slice, position);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int y = y_axis.SourceOf(top + min(row, rows - 1));
      results[row] = BitCast<Raw>(constant);
      if ((slice | position | y) >= 0) results[row] = load(column, y);
    }
  }
  Raw* const to = static_cast<Raw*>(params.result) + column_of(kResults, z, x);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row < rows)
      to[static_cast<unsigned>((top + row) * (x_axis.*kResults * packs))] = results[row];
  }
}

template <class T, bool kGradient>
class PadKernel final : public Kernel {
 public:
  PadKernel(const Params& params, std::int64_t channels) : scalar_(Plan<1>(params, channels)) {
    constexpr int kWidth = kVecBytes / sizeof(T);
    if (channels % kWidth == 0) vector_ = Plan<kWidth>(params, channels);
  }

  void Run(const KernelArgs& args) const override {
    const Planned& planned = vector_ && AreAligned({args.inputs.back(), args.outputs[0]}, kVecBytes)
                                 ? *vector_
                                 : scalar_;
    Params params = planned.params;
    params.source = args.inputs.back();
    params.result = args.outputs[0];
    planned.launch(args.context.stream(), params);
  }

 private:
  struct Planned {
    Params params;
    Launch<Params> launch;
  };

  template <int kWidth>
  static Planned Plan(Params params, std::int64_t channels) {
    const auto size = [&](int axis) {
      return kGradient ? params.axes[axis].size : params.axes[axis].padded;
    };
    std::int64_t threads = params.planes;
    Divisor* next = params.radices;
    for (const std::int64_t radix :
         {channels / kWidth, std::int64_t{size(2)}, CeilDiv(size(1), kWidth == 1 ? 8 : 4),
          std::int64_t{size(0)}}) {
      *next++ = Divisor(radix);
      threads *= radix;
    }
    return {params, {Pad<T, kWidth, kGradient>, Grid(CeilDiv(threads, kThreads)), kThreads}};
  }

  Planned scalar_;
  std::optional<Planned> vector_;
};

Offer OfferPad(const Problem& problem, Context& /*context*/) {
  // One thread adds all the repeats of a corner.
  constexpr std::int64_t kMaxRepeats = 1 << 10;
  const bool is_gradient = !problem.op->forward_op.empty();
  const Padding padding(problem.inputs[0], problem.attributes);
  const Image image(problem.inputs[0], problem.attributes);
  const TensorMeta& small = is_gradient ? problem.outputs[0] : problem.inputs[0];
  const TensorMeta& large = is_gradient ? problem.inputs[1] : problem.outputs[0];
  if (NumElements(small.shape) == 0 || NumElements(large.shape) > INT32_MAX / 2 ||
      std::min(std::ranges::min(padding.before), std::ranges::min(padding.after)) < 0)
    return Offer::Decline("the image is empty, cropped, or too large for 32-bit offsets");
  if (!SameLayout(small, image.Like(small.dtype, small.shape)) ||
      !SameLayout(large, padding.result))
    return Offer::Decline("the images are not packed in one order");

  Params params{.mode = padding.mode,
                .planes = static_cast<int>(image.samples() *
                                           (image.channels_innermost ? 1 : image.channels())),
                .value = problem.attributes.at("pad_value").number().real(),
                .source_bytes = ByteRangeOf(problem.inputs.back()).size()};
  std::int64_t repeats = 1;
  for (int i = 0; i < image.sizes.size(); ++i) {
    const int dim = image.first_spatial_dim() + i;
    params.axes[kAxes - image.sizes.size() + i] =
        Axis(small.shape[dim], padding.before[dim], large.shape[dim], padding.mode);
    repeats *= large.shape[dim] - small.shape[dim] + 1;
  }
  if (is_gradient && padding.mode == PadMode::kReplicate && repeats > kMaxRepeats)
    return Offer::Decline("its border is too wide");
  // A sequence has one row, so a thread goes down its planes.
  if (image.sizes.size() == 1) {
    const int planes = std::exchange(params.planes, 1);
    params.axes[1] = Axis(planes, 0, planes, padding.mode);
  }
  if (!is_gradient && padding.mode == PadMode::kConstant)
    RequireFits("pad_value", problem.attributes.at("pad_value").number(), problem.dtype);
  const std::int64_t channels = image.channels_innermost ? image.channels() : 1;
  return WithFloatType(problem.dtype, [&]<class T>(T) {
    if (is_gradient) return Offer::Accept(std::make_shared<PadKernel<T, true>>(params, channels));
    return Offer::Accept(std::make_shared<PadKernel<T, false>>(params, channels));
  });
}

}  // namespace

void RegisterPadKernels(Registry& registry) {
  for (const char* op : {"pad3d", "pad3d_grad"}) {
    for (const DType dtype : kFloatDTypes)
      registry.AddCandidate({op, Backend::kGpu, dtype}, {"columns", OfferPad, /*priority=*/1});
  }
}

}  // namespace phi::inline v1::gpu
