#include "phi/graph/passes/unflatten.h"

#include <numeric>

#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

// On a GPU, other products would make the copies that they were spared.
bool MayReadInPlace(const Program& program, const Node& product, Device device) {
  constexpr std::int64_t kLongestSide = 256;
  const auto is_small = [&](ValueId factor) {
    const Dims& shape = program.shape(factor);
    return shape.size() == 3 && std::max(shape[1], shape[2]) <= kLongestSide;
  };
  return !device.is_cuda() || (IsHalf(program.dtype(product.output())) &&
                               is_small(product.inputs[0]) && is_small(product.inputs[1]));
}

class Unflattener {
 public:
  explicit Unflattener(Program& program) : program_(program) {}

  ValueId operator()(const Node& product) const {
    const Dims& result = program_.shape(product.output());
    const auto is_stack = [&](ValueId value) {
      const Dims& shape = program_.shape(value);
      return shape.size() == 3 && shape[0] == result[0] && NumElements(shape) > 0;
    };
    const auto factors = std::span(product.inputs).first(2);
    if (!std::ranges::all_of(factors, is_stack) ||
        std::ranges::count(product.inputs, kNoValue) != std::ssize(product.inputs) - 2)
      return kNoValue;
    for (const ValueId factor : factors) {
      const ValueId stack = Untransposed(factor);
      const Dims& given = program_.shape(BeforeReshape(stack));
      if (given.size() <= 3 || ShapeLike(stack, given) != given) continue;
      const ValueId whole = AddLike(
          program_, product, {Unflattened(factors[0], given), Unflattened(factors[1], given)});
      return Reshaped(program_, whole, result);
    }
    return kNoValue;
  }

 private:
  ValueId Untransposed(ValueId stack) const {
    const Node* view = program_.ProducerOf(stack);
    const bool turns = view != nullptr && view->op == kTranspose &&
                       view->attributes.at("order").list() == Dims{0, 2, 1};
    return turns ? view->inputs[0] : stack;
  }

  ValueId BeforeReshape(ValueId value) const {
    const Node* view = program_.ProducerOf(value);
    return view != nullptr && view->op == kReshape ? view->inputs[0] : value;
  }

  // The stack's matrices, with the batch dims of `model`.
  Dims ShapeLike(ValueId stack, Dims model) const {
    std::copy_backward(program_.shape(stack).begin() + 1, program_.shape(stack).end(), model.end());
    return model;
  }

  ValueId Unflattened(ValueId factor, const Dims& model) const {
    const ValueId stack = Untransposed(factor);
    const Dims shape = ShapeLike(stack, model);
    const ValueId before = BeforeReshape(stack);
    const ValueId whole =
        program_.shape(before) == shape ? before : ReshapedAtOnce(program_, stack, shape);
    if (stack == factor) return whole;
    Dims order = shape;
    std::iota(order.begin(), order.end(), 0);
    std::iter_swap(order.end() - 2, order.end() - 1);
    return program_.Add(kTranspose, {whole}, {{"order", order}});
  }

  Program& program_;
};

}  // namespace

ValueId UnflattenProduct(Program& program, const Node& product, Device device) {
  return MayReadInPlace(program, product, device) ? Unflattener(program)(product) : kNoValue;
}

}  // namespace phi::inline v1::graph
