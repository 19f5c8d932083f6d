// The library's errors as Python's.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

void BindErrors(nb::module_& module);

}  // namespace phi::python
