// A multiprocessor is bound by its blocks' work, or by how long each wave of them takes alone.
#include "phi/kernels/gpu/conv/igemm_multistage/estimate.h"

#include <cmath>

#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/conv/estimate.h"

namespace phi::inline v1::gpu::multistage {
namespace {

// To issue the copies of one line.
double LineCycles(const Operand& factor, DType dtype) {
  if (factor.width * SizeOf(dtype) == kVecBytes) return 1.7;
  return IsShifted(factor, dtype) ? 10 : 5.8;
}

// The rows or columns that exist in an average tile.
double Filled(const Space& space, int extent) {
  return space.count / Times(CeilDiv(space.count, extent));
}

}  // namespace

double Cycles(const Params& params, const Tile& tile, DType dtype, bool allow_tf32,
              std::int64_t blocks, int resident) {
  constexpr double kL2BytesPerCycle = 35;
  constexpr double kStartCycles = 1300;
  constexpr double kCopyLatency = 1900;
  constexpr double kStepLatency = 330;
  constexpr double kClusterLatency = 1750;
  const Speeds speeds = Speeds::Current();
  const Product& product = params.product;
  const int cluster = 1 << params.cluster_log2;
  const double area = Times(tile.rows, tile.columns);

  double terms = 0;
  for (const Phase& phase : std::span(product.phases).first(product.phase_count))
    terms += phase.terms.count;
  terms /= Times(product.phase_count, params.parts.value, cluster);
  const double line = kLineBytes / Times(SizeOf(dtype));
  const double steps = std::max(std::ceil(terms / line), 1.0);
  const double products = IsHalf(dtype) ? 2 * area * line / speeds.tensor_flops
                          : allow_tf32  ? 12 * area * terms / steps / speeds.tensor_flops
                                        : 3.2 * area * terms / steps / speeds.float_flops;
  const double copies = tile.rows * LineCycles(product.a, dtype) +
                        tile.columns * LineCycles(product.b, dtype) +
                        (product.phases[0].terms.is_linear ? 0 : 1.35 * tile.threads);
  const double traffic = (Filled(product.rows, tile.rows) + Filled(product.columns, tile.columns)) *
                         kLineBytes / kL2BytesPerCycle;
  // Only wgmma leaves the threads free to copy meanwhile.
  const double step =
      Overlapped(IsHalf(dtype) ? Overlapped(products, copies) : products + copies, traffic);
  const double store = area * (0.11 + 0.26 / product.result.width + (cluster > 1 ? 0.14 : 0));

  const double each = Times(CeilDiv(blocks, ProcessorsForClusters(speeds.processors, cluster)));
  const double alone =
      kStartCycles + (cluster > 1 ? kClusterLatency : 0) +
      steps * Overlapped(kCopyLatency / params.lead, kStepLatency + products + copies);
  // Large clusters wait for room where the parts of a filter gradient fill the GPU.
  const double crowding = params.parts.value > 1 && cluster > 2 ? 1 + 0.04 * cluster : 1;
  return crowding * Overlapped(each * (steps * step + store), std::ceil(each / resident) * alone);
}

}  // namespace phi::inline v1::gpu::multistage
