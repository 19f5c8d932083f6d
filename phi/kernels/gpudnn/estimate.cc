// cuDNN as an implicit GEMM on whole tiles. Its first engine is now and then several times slower
// than its best, so this errs on the slow side.
#include "phi/kernels/gpudnn/estimate.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "phi/kernels/gpu/conv/estimate.h"

namespace phi::inline v1::gpudnn {
namespace {

constexpr std::int64_t kTile = 64;

// Whether it packs several narrow groups into one tile.
bool JoinsGroups(const ConvShape& shape) {
  const std::int64_t width = shape.group_in_channels();
  return shape.groups > 1 && width == shape.group_out_channels() && width < kTile &&
         std::has_single_bit<std::uint64_t>(width);
}

// With the channels that fill up its tiles.
double PaddedFlops(const ConvProblem& problem, bool has_tensor_cores) {
  const ConvShape& shape = problem.shape;
  std::int64_t groups = shape.groups;
  std::int64_t sources = shape.group_in_channels();
  std::int64_t results = shape.group_out_channels();
  if (problem.pass == ConvPass::kInputGrad) std::swap(sources, results);
  if (JoinsGroups(shape)) {
    groups = CeilDiv(groups * sources, kTile);
    sources = results = kTile;
  }
  const std::int64_t tile = has_tensor_cores ? kTile : kTile / 2;
  // The few channels of a first layer share a tile with their taps.
  const std::int64_t terms = sources <= 4
                                 ? RoundUp(4 * shape.taps(), tile)
                                 : shape.taps() * RoundUp(sources, has_tensor_cores ? kTile : 8);
  return Times(2, groups, shape.batch, shape.output_pixels(), RoundUp(results, tile), terms);
}

// With few results its large tiles leave multiprocessors idle, though not as many as they could.
double LastWavePenalty(const ConvProblem& problem, int processors) {
  const double waves = Times(problem.result().elements()) / Times(4, kTile, kTile, processors);
  return std::min(std::sqrt(std::ceil(waves) / waves), 2.0);
}

}  // namespace

double EngineSeconds(const ConvProblem& problem, bool allow_tf32, double slowdown) {
  const ConvShape& shape = problem.shape;
  const gpu::Speeds speeds = gpu::Speeds::Current();
  const bool has_tensor_cores =
      IsHalf(problem.dtype) || (problem.dtype == DType::kFloat32 && allow_tf32);
  const bool filter_grad = problem.pass == ConvPass::kFilterGrad;
  const double products =
      (IsHalf(problem.dtype) || (has_tensor_cores && !filter_grad) ? 1.7 : 2.2) *
      (filter_grad ? 1.2 : 1) * PaddedFlops(problem, has_tensor_cores) /
      speeds.FlopsPerSecond(problem.dtype, allow_tf32) *
      (filter_grad ? 1 : LastWavePenalty(problem, speeds.processors));
  const double terms = filter_grad
                           ? Times(shape.batch, shape.output_pixels())
                           : Times(problem.source().sizes.channel / shape.groups, shape.taps());
  const double seconds = gpu::Overlapped(
      gpu::Overlapped(products, 1.2 * gpu::LeastBytes(problem) / speeds.bytes_per_second),
      speeds.SumSeconds(terms));
  // Its fast engines need channels in whole vectors, and are for 2-D images of one group.
  const bool has_vecs = std::gcd(shape.group_in_channels(), shape.group_out_channels()) *
                            SizeOf(problem.dtype) % 16 ==
                        0;
  const bool has_phases = problem.pass == ConvPass::kInputGrad && shape.taps() > 1 &&
                          shape.input_pixels() > 2 * shape.output_pixels();
  const double handicap = (!has_tensor_cores ? 1
                           : has_vecs        ? slowdown
                                             : std::max(slowdown, 7.0)) *
                          (has_phases ? 1.4 : 1) * (shape.groups > 1 ? 1.4 : 1) *
                          (shape.axes[0].is_trivial() ? 1 : 1.2);
  const double start = !has_tensor_cores ? 20e-6 : !has_vecs ? 8e-6 : filter_grad ? 5e-6 : 6.5e-6;
  // Other groups that make no whole vectors may each get launches of their own.
  const double launches = has_vecs || JoinsGroups(shape) ? 1 : Times(shape.groups);
  const bool splits = filter_grad && terms > gpu::kLongestSum;
  return launches * start + handicap * seconds + (splits ? speeds.PassSeconds(0) : 0);
}

}  // namespace phi::inline v1::gpudnn
