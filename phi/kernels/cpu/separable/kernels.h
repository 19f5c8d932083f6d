// Pooling and resampling, for one instruction set.
#pragma once

#include "phi/kernels/common/window/separable_kernel.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

std::shared_ptr<const Kernel> MakeSeparable(const Problem& problem, Context& context);

std::unique_ptr<const PlanesKernel> MakeFold(const Separable& problem, bool locates, int threads);
/// The same fold, or null unless the channels are first and their planes small and many.
std::unique_ptr<const PlanesKernel> MakeSmallPlanes(const Separable& problem, bool locates,
                                                    int threads);
/// The gradient of maxima, of a transposed problem.
std::unique_ptr<const PlanesKernel> MakeScatter(const Separable& problem, int threads);

template <class Real>
void Tabulate(const Separable& problem, Context& context, int tasks, void* workspace) {
  constexpr std::int64_t kEntriesPerTask = 1024;
  const auto sharers =
      static_cast<int>(std::clamp<std::int64_t>(problem.entries() / kEntriesPerTask, 1, tasks));
  ParallelRanges(context, sharers, problem.entries(), [&](int /*task*/, Range entries) {
    for (std::int64_t entry = entries.begin; entry < entries.end; ++entry)
      problem.Tabulate<Real>(workspace, entry);
  });
}

}  // namespace phi::inline v1::cpu
