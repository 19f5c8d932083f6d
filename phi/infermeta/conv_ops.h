// The convolution ops, which the definitions and every backend's registration both walk. Internal.
#pragma once

#include <string>
#include <vector>

#include "phi/infermeta/conv.h"

namespace phi::inline v1 {

enum class ConvRole : std::uint8_t {
  /// (input, filter) -> out
  kPlain,
  /// (input, filter, bias?, residual_data?) -> out
  kFused,
  /// (input, filter, out_grad) -> input_grad, filter_grad
  kGrad,
  /// (input, filter, grad_out, grad_input_grad?, grad_filter_grad?) -> input_grad, filter_grad,
  /// grad_out_grad
  kDoubleGrad,
};

struct ConvOp {
  std::string name;
  /// The name of the op whose role is kPlain.
  std::string family;
  ConvKind kind;
  ConvRole role;
};

const std::vector<ConvOp>& ConvOps();

/// The outputs of `op`. Accepts unknown dims.
std::vector<TensorMeta> InferConvOp(const ConvOp& op, List<TensorMeta> inputs,
                                    const AttributeMap& attributes);

}  // namespace phi::inline v1
