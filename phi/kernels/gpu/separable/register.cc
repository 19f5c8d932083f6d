#include "phi/kernels/gpu/register.h"

#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/gpu/separable/kernels.h"

namespace phi::inline v1::gpu {
namespace {

std::unique_ptr<const PlanesKernel> MakeFold(const Separable& problem, bool locates) {
  // Where a row of the source serves few of the result's, a gather has more loads in flight.
  std::unique_ptr<const PlanesKernel> direct = MakeDirectFold(problem, locates);
  if (direct && problem.axes[1].sources() > problem.axes[1].results()) return direct;
  if (auto streamed = MakeStreamedFold(problem)) return streamed;
  if (auto planar = locates ? nullptr : MakePlanarFold(problem)) return planar;
  if (auto stretching = locates ? nullptr : MakeStretchingFold(problem)) return stretching;
  if (auto sliding = locates ? nullptr : MakeSlidingFold(problem)) return sliding;
  if (direct) return direct;
  std::unique_ptr<const PlanesKernel> tiled = MakeTiledFold(problem, locates);
  return tiled ? std::move(tiled) : MakeTeamFold(problem, locates);
}

std::unique_ptr<const PlanesKernel> MakeAnyRoute(const Separable& problem) {
  std::unique_ptr<const PlanesKernel> planar = MakePlanarRoute(problem);
  return planar ? std::move(planar) : MakeRoute(problem);
}

std::shared_ptr<const Kernel> MakeSeparable(const Problem& problem, Context& /*context*/) {
  const auto mask_bytes =
      static_cast<std::int64_t>(std::min<std::size_t>(problem.workspace_limit / 2, 64 << 20));
  return MakeSeparableKernel(problem,
                             {.fold = MakeFold, .route = MakeAnyRoute, .mask_bytes = mask_bytes});
}

}  // namespace

void RegisterSeparableKernels(Registry& registry) {
  AddCandidates(registry, Backend::kGpu, "separable", SeparableOps(), kFloatDTypes, MakeSeparable);
}

}  // namespace phi::inline v1::gpu
