// Plans, and the other work that needs a call's description but not its data.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

void BindPlanning(nb::module_& module);

}  // namespace phi::python
