// The steps of a call that come before a kernel is selected. Internal.
#pragma once

#include <vector>

#include "phi/api/signature.h"
#include "phi/core/context.h"
#include "phi/core/op.h"
#include "phi/core/text.h"

namespace phi::inline v1 {

struct ResolvedCall {
  /// With an entry for each tensor of a list.
  const OpDef* op = nullptr;
  /// It keeps `op`, if that has lists.
  std::shared_ptr<const OpDef> expanded_op;
  Device device;
  DType dtype = DType::kFloat32;
  AttributeMap attributes;
  /// As the caller has them, one for each of the op's.
  std::vector<TensorMeta> inputs;
  std::vector<TensorMeta> outputs;
  /// As they would be, had the caller asked for no layout.
  std::vector<TensorMeta> inferred_outputs;
  /// For each input: its dtype after mixed precision, and then after promotion.
  std::vector<DType> mixed_dtypes;
  std::vector<DType> promoted_dtypes;
};

/// Defaults, then mixed precision, then promotion, then infermeta. Accepts unknown dims.
ResolvedCall Resolve(const Signature& signature, const ContextOptions& options);

/// Runs `body`, and adds the op and the problem string to any Error that it throws.
template <class Describe, class Body>
decltype(auto) WithProblemInErrors(const Describe& describe, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    const Signature& signature = describe();
    Annotate(error, signature.op + ": ", "\n  problem: " + ToString(signature));
    throw;
  }
}

}  // namespace phi::inline v1
