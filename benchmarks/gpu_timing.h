#pragma once

#include <functional>

#include "phi/phi.h"

namespace phi::benchmarks {

/// The stream that CaptureReplay gives to its context.
Stream ReplayStream();

/// Captures what `enqueue` runs on `context`. The function returned replays it, and gives the
/// seconds taken.
std::function<double()> CaptureReplay(Context& context, const std::function<void()>& enqueue);

/// Launches a kernel that does nothing.
void LaunchBareKernel(Stream stream);

}  // namespace phi::benchmarks
