#pragma once

#include "python/dlpack.h"

namespace phi::python {

void BindGraph(nb::module_& module);
void BindCompiledGraph(nb::module_& module);

}  // namespace phi::python
