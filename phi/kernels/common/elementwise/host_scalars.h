// What a host scalar means beside a tensor whose dtype cannot hold it.
#pragma once

#include "phi/core/kernel.h"
#include "phi/kernels/common/elementwise/functor.h"

namespace phi::inline v1 {

/// Throws if `dtype` is an integer and `value`, the operand or attribute `name`, is out of its
/// range.
void RequireFits(std::string_view name, const Scalar& value, DType dtype);

using KernelMaker = std::function<std::shared_ptr<const Kernel>(const Problem& problem)>;

/// `make`'s kernel, given the problem's scalars as `use` says.
std::shared_ptr<const Kernel> MakeWithScalars(const Problem& problem, ScalarUse use,
                                              const KernelMaker& make);

}  // namespace phi::inline v1
