// The compiler's driver: passes, layouts, kernels and then memory. Internal.
#pragma once

#include "phi/graph/executable.h"
#include "phi/graph/program.h"

namespace phi::inline v1::graph {

void CheckOptions(const GraphOptions& options);

/// `settings`, with the GPU, stream, allocator and threads of `lender`.
ContextOptions Borrowing(ContextOptions settings, Context& lender);

std::shared_ptr<const Executable> Compile(Context& context, Program program,
                                          List<TensorMeta> inputs,
                                          List<std::optional<TensorMeta>> outputs,
                                          const GraphOptions& options);

}  // namespace phi::inline v1::graph
