// A Python call's arguments, matched with an op's definition.
#pragma once

#include "python/context.h"

namespace phi::python {

/// The type of phi_kernels.SKIP, which leaves an output out.
struct Skip {};

struct Arguments {
  /// Inputs and then attributes come by position or by keyword. An underscore may follow a keyword,
  /// for names that Python or `out=` has taken.
  Arguments(const OpDef& definition, const nb::args& positional, const nb::kwargs& keywords);

  const OpDef& op;
  /// Each tensor of a list has its own place, here and in `outputs`.
  std::vector<nb::object> inputs;
  std::vector<Attribute> attributes;
  /// From `out=`. Nothing if all are to be allocated.
  std::optional<std::vector<nb::object>> outputs;
  SharedContext* context = nullptr;

 private:
  void AddAttribute(std::string_view name, nb::handle value);
  void AddKeyword(std::string_view name, nb::handle value);
  void SetOutputs(nb::handle out);
  void FlattenInputs();
};

}  // namespace phi::python
