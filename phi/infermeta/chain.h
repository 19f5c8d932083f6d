// The expression of elementwise_chain. Internal.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

inline constexpr int kMaxChainInputs = 6;
inline constexpr int kMaxChainSteps = 16;
inline constexpr int kMaxChainArity = 3;

/// An op that a chain can call. Its arguments are the op's inputs, and then `attributes`.
struct ChainFunction {
  const char* op;
  int inputs = 1;
  std::array<const char*, 2> attributes = {};
  /// A bool attribute of the op, and the value that it must have.
  const char* flag = nullptr;
  bool when = true;

  constexpr int arity() const {
    return inputs + (attributes[0] != nullptr ? 1 : 0) + (attributes[1] != nullptr ? 1 : 0);
  }
};

inline constexpr auto kChainFunctions = std::to_array<ChainFunction>({
    {"add", 2},
    {"subtract", 2},
    {"multiply", 2},
    {"divide", 2},
    {"maximum", 2},
    {"minimum", 2},
    {"scale", 1, {"scale", "bias"}, "bias_after_scale"},
    {"clip", 1, {"min", "max"}},
    {"abs"},
    {"square"},
    {"reciprocal"},
    {"sqrt"},
    {"rsqrt"},
    {"exp"},
    {"log"},
    {"erf"},
    {"floor"},
    {"relu"},
    {"relu6"},
    {"leaky_relu", 1, {"negative_slope"}},
    {"sigmoid"},
    {"tanh"},
    {"silu"},
    {"gelu", 1, {}, "approximate", false},
    {"hardswish"},
    {"hardsigmoid", 1, {"slope", "offset"}},
    {"softplus", 1, {"beta", "threshold"}},
    {"mish", 1, {"threshold"}},
    {"elu", 1, {"alpha"}},
    {"relu_grad", 2},
    {"relu6_grad", 2},
    {"leaky_relu_grad", 2, {"negative_slope"}},
    {"sigmoid_grad", 2},
    {"tanh_grad", 2},
    {"silu_grad", 3},
    {"gelu_grad", 2, {}, "approximate", false},
    {"hardswish_grad", 2},
    {"dequantize_affine", 3},
    {"quantize_affine", 3},
});

struct ChainOperand {
  enum class Kind : std::uint8_t { kNone, kInput, kStep, kNumber };

  Kind kind = Kind::kNone;
  int index = 0;
  float number = 0;
};

struct ChainStep {
  /// Its place in kChainFunctions.
  int function;
  std::array<ChainOperand, kMaxChainArity> operands;
};

/// The calls of an expression over so many inputs, in order. The last gives the result.
std::vector<ChainStep> ParseChain(std::string_view expression, std::size_t inputs);

TensorMeta InferChain(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferSummedChain(List<TensorMeta> inputs, const AttributeMap& attributes);
TensorMeta InferQuantizedChain(List<TensorMeta> inputs, const AttributeMap& attributes);

}  // namespace phi::inline v1
