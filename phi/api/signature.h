#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "phi/core/attributes.h"
#include "phi/core/list.h"
#include "phi/core/tensor.h"

namespace phi::inline v1 {

/// A call without its data.
struct Signature {
  std::string op;
  /// Optional inputs at the end may be dropped.
  std::vector<TensorMeta> inputs = {};
  AttributeMap attributes = {};
  /// For each output: the layout to write, TensorMeta::Absent() to leave it out, or std::nullopt
  /// for the layout that the op infers. Those not listed are inferred.
  std::vector<std::optional<TensorMeta>> outputs = {};
};

/// The signature of a Call with these arguments.
PHI_API Signature SignatureOf(std::string_view op, List<Input> inputs,
                              List<Attribute> attributes = {}, List<Tensor*> outputs = {});

/// The problem string, such as "add device=cpu x=float32[2,3] y=scalar:int64 axis=-1".
PHI_API std::string ToString(const Signature& signature);
PHI_API Signature ParseProblem(std::string_view problem);

}  // namespace phi::inline v1
