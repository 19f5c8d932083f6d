// A Python call's arguments, as the library takes them.
#pragma once

#include <deque>

#include "python/context.h"

namespace phi::python {

/// The type of phi_kernels.SKIP, which leaves an output out.
struct Skip {};

class Arguments {
 public:
  /// `keywords` holds context=, out= and the attributes.
  Arguments(std::string_view op, const nb::args& tensors, const nb::kwargs& keywords);

  SharedContext& context() const { return *context_; }
  List<Input> inputs() const { return inputs_; }
  List<Attribute> attributes() const { return attributes_; }
  List<Tensor*> outputs() const { return outputs_; }
  Signature signature() const { return SignatureOf(op_, inputs_, attributes_, outputs_); }

  /// After the run: the one output, or a tuple. What was given in out= comes back as it is.
  nb::object Results() const;

 private:
  void AddInput(nb::handle input);
  void AddOutputs(nb::handle out);

  std::string_view op_;
  SharedContext* context_ = nullptr;
  // A deque, since inputs and outputs point into it.
  std::deque<Tensor> tensors_;
  std::vector<Input> inputs_;
  std::vector<Attribute> attributes_;
  std::vector<Tensor*> outputs_;
  std::vector<nb::object> given_outputs_;
};

}  // namespace phi::python
