#pragma once

#include <string_view>
#include <vector>

#include "phi/core/attributes.h"
#include "phi/core/context.h"
#include "phi/core/list.h"
#include "phi/core/tensor.h"

namespace phi::inline v1 {

/// Runs an op. There is one pointer for each of its outputs: a defined tensor is written, an
/// undefined one is allocated, and null leaves that output out. Bad arguments change no output.
/// The tensors of an input or output that is a list come one after another.
PHI_API void Call(Context& context, std::string_view op, List<Input> inputs,
                  List<Attribute> attributes, List<Tensor*> outputs);

/// Runs an op, and allocates all of its outputs.
PHI_API std::vector<Tensor> Call(Context& context, std::string_view op, List<Input> inputs,
                                 List<Attribute> attributes = {});

}  // namespace phi::inline v1
