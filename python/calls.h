// Running an op or a plan on Python's objects.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

/// Both give the one output, or a tuple. What was given in `out=` comes back as it is.
nb::object CallOp(std::string_view op, const nb::args& positional, const nb::kwargs& keywords);
nb::object RunPlan(const Plan& plan, const nb::args& positional, const nb::kwargs& keywords);

}  // namespace phi::python
