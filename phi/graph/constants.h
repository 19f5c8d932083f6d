// Constant folding: a node that reads only constants is computed once, when a step needs it.
// Internal.
#pragma once

#include <mutex>

#include "phi/graph/program.h"
#include "phi/graph/weights.h"

namespace phi::inline v1::graph {

/// Computes constants on the host, whatever the options and the allocator of the caller's context.
class Evaluator {
 public:
  explicit Evaluator(Context& caller);

  /// With these strides, or row-major.
  Tensor Compute(const Program& program, ValueId value, const Dims& strides = {});
  /// Of a constant that has one element.
  double NumberOf(Program& program, ValueId value) {
    return *Compute(program, program.Cast(value, DType::kFloat64)).data<const double>();
  }

 private:
  Tensor WithStrides(const Tensor& tensor, const Dims& strides);
  Tensor View(const Node& view, const Tensor& input);

  Context context_;
};

/// The constants that plans hold, by how each was computed. So plans for different shapes share
/// their folded weights, and the forms that those are packed in. Safe to share between threads.
class ConstantPool {
 public:
  /// The value's elements, with the strides and device of `wanted`. They last as long as a plan
  /// holds them, so no graph keeps memory from the allocator of a context that planned it.
  std::shared_ptr<Weights> Get(Context& context, Evaluator& evaluator, const Program& program,
                               ValueId value, const TensorMeta& wanted);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Weights>> held_;
};

}  // namespace phi::inline v1::graph
