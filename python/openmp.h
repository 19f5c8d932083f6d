// Runs a context's tasks on the OpenMP threads that the process has already.
#pragma once

#include "phi/phi.h"

namespace phi::python {

/// Throws NotFoundError unless some library has loaded an OpenMP runtime for all to see.
ParallelFor OpenMpThreads(int threads);

}  // namespace phi::python
