// phi_kernels.PackedWeights.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

void BindPackedWeights(nb::module_& module);

}  // namespace phi::python
