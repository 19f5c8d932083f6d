// Plans, and the other work that needs a call's description but not its data.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

/// Of a tensor, a TensorMeta or a number.
TensorMeta MetaOf(nb::handle operand, const std::string& what);

void BindPlanning(nb::module_& module);

}  // namespace phi::python
