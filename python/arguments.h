// A Python call's arguments, as the library takes them.
#pragma once

#include "python/operands.h"

namespace phi::python {

/// The type of phi_kernels.SKIP, which leaves an output out.
struct Skip {};

class Arguments {
 public:
  /// `keywords` holds context=, out= and the attributes.
  Arguments(std::string_view op, const nb::args& tensors, const nb::kwargs& keywords);

  Operands& operands() { return operands_; }
  List<Input> inputs() const { return inputs_; }
  List<Attribute> attributes() const { return attributes_; }
  List<Tensor*> outputs() const { return outputs_; }
  Signature signature() const { return SignatureOf(op_, inputs_, attributes_, outputs_); }

  /// After the run: the one output, or a tuple. What was given in out= comes back as it is.
  nb::object Results() const;

 private:
  void AddInput(nb::handle input);
  nb::handle GivenOutput(std::size_t index) const;
  Tensor* AddOutput(nb::handle given);

  CallScope scope_;
  std::string_view op_;
  /// One entry for each output, or null if all are to be allocated.
  nb::object given_outputs_;
  std::vector<Tensor*> outputs_;
  Operands operands_;
  std::vector<Input> inputs_;
  std::vector<Attribute> attributes_;
};

}  // namespace phi::python
