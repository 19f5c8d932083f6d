// The GPU's kernels for pooling, resampling and their gradients.
#pragma once

#include "phi/kernels/common/window/separable_kernel.h"

namespace phi::inline v1::gpu {

/// A thread for each vector of a result's channels. Null unless they make whole vectors, and the
/// windows are small and overlap little.
std::unique_ptr<const PlanesKernel> MakeDirectFold(const Separable& problem, bool locates);
/// A thread for each column of a band of rows. Null unless the windows are small.
std::unique_ptr<const PlanesKernel> MakeSlidingFold(const Separable& problem);
/// The same, for a vector of columns. Null unless the channels lie first, and rows grow to whole
/// ones.
std::unique_ptr<const PlanesKernel> MakeStretchingFold(const Separable& problem);
/// The same, through shared memory. Null unless the channels lie first, in rows that need that.
std::unique_ptr<const PlanesKernel> MakePlanarFold(const Separable& problem);
/// One axis after another, through shared memory. Null if a window is too large for that.
std::unique_ptr<const PlanesKernel> MakeTiledFold(const Separable& problem, bool locates);
/// The same, for a volume whose windows shrink it and overlap in pairs. Null for any other.
std::unique_ptr<const PlanesKernel> MakeStreamedFold(const Separable& problem);
/// A team of threads for each result, which suits large windows.
std::unique_ptr<const PlanesKernel> MakeTeamFold(const Separable& problem, bool locates);
/// The gradient of maxima, of a transposed problem.
std::unique_ptr<const PlanesKernel> MakeRoute(const Separable& problem);
/// The same, through shared memory. Null unless the channels lie first, and few windows overlap.
std::unique_ptr<const PlanesKernel> MakePlanarRoute(const Separable& problem);

}  // namespace phi::inline v1::gpu
