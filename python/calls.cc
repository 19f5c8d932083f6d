#include "python/calls.h"

#include "python/arguments.h"
#include "python/operands.h"
#include "python/values.h"

namespace phi::python {
namespace {

// The operands of one run.
class Invocation {
 public:
  explicit Invocation(const Arguments& arguments)
      : arguments_(arguments),
        operands_(arguments.inputs.size() + (arguments.outputs ? arguments.outputs->size() : 0)) {
    inputs_.reserve(arguments.inputs.size());
    for (const nb::handle input : arguments.inputs) AddInput(input);
    if (arguments.outputs) {
      for (const nb::handle output : *arguments.outputs) outputs_.push_back(AddOutput(output));
    }
    operands_.Place(arguments.context);
  }

  Operands& operands() { return operands_; }
  List<Input> inputs() const { return inputs_; }
  List<Tensor*> outputs() const { return outputs_; }

  /// Makes these the outputs of a call that was given none.
  void Adopt(std::vector<Tensor> outputs) {
    adopted_ = std::move(outputs);
    for (Tensor& output : adopted_) outputs_.push_back(&output);
  }

  nb::object Results() const {
    const std::vector<OutputDef>& defs = arguments_.op.outputs;
    const auto entry = [&](std::size_t index) -> nb::object {
      if (!defs[index].is_list) return ResultAt(index);
      nb::list list;
      for (std::size_t i = index; i < outputs_.size(); ++i) list.append(ResultAt(i));
      return list;
    };
    if (defs.size() == 1) return entry(0);
    nb::list results;
    for (std::size_t i = 0; i < defs.size(); ++i) results.append(entry(i));
    return nb::tuple(results);
  }

 private:
  void AddInput(nb::handle input) {
    if (input.is_none()) {
      inputs_.emplace_back(std::nullopt);
    } else if (IsTensor(input)) {
      inputs_.emplace_back(operands_.Add(input, /*is_written=*/false));
    } else if (const std::optional<Scalar> number = ToScalar(input)) {
      inputs_.emplace_back(*number);
    } else {
      RejectValue(arguments_.op.name + ": input " + std::to_string(inputs_.size()),
                  "a DLPack tensor, a number or None", input);
    }
  }

  Tensor* AddOutput(nb::handle given) {
    if (given.is_none()) return &operands_.Add({}, /*is_written=*/true);
    if (nb::isinstance<Skip>(given)) return nullptr;
    if (IsTensor(given)) return &operands_.Add(given, /*is_written=*/true);
    RejectValue(arguments_.op.name + ": out", "a DLPack tensor, None or SKIP, or a tuple of those",
                given);
  }

  nb::object ResultAt(std::size_t index) const {
    if (outputs_[index] == nullptr || !outputs_[index]->defined()) return nb::none();
    if (arguments_.outputs && !(*arguments_.outputs)[index].is_none())
      return (*arguments_.outputs)[index];
    return nb::cast(operands_.ResultOf(*outputs_[index]));
  }

  const Arguments& arguments_;
  Operands operands_;
  std::vector<Input> inputs_;
  std::vector<Tensor*> outputs_;
  std::vector<Tensor> adopted_;
};

}  // namespace

nb::object CallOp(std::string_view op, const nb::args& positional, const nb::kwargs& keywords) {
  const CallScope scope;
  const Arguments arguments(GlobalRegistry().FindOp(op), positional, keywords);
  Invocation call(arguments);
  call.operands().Run([&](Context& context) {
    if (arguments.outputs) {
      Call(context, op, call.inputs(), arguments.attributes, call.outputs());
    } else {
      call.Adopt(Call(context, op, call.inputs(), arguments.attributes));
    }
  });
  return call.Results();
}

nb::object RunPlan(const Plan& plan, const nb::args& positional, const nb::kwargs& keywords) {
  const CallScope scope;
  const Arguments arguments(GlobalRegistry().FindOp(plan.signature().op), positional, keywords);
  if (!arguments.attributes.empty())
    throw InvalidArgumentError("a plan's attributes are fixed, got '" +
                               std::string(arguments.attributes[0].name) + "'");
  Invocation call(arguments);
  if (!arguments.outputs) call.Adopt(std::vector<Tensor>(plan.outputs().size()));
  call.operands().Run([&](Context& context) { plan.Run(context, call.inputs(), call.outputs()); });
  return call.Results();
}

}  // namespace phi::python
