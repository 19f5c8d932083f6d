// Python's numbers, lists and dtypes as the library's, and back.
#pragma once

#include "python/dlpack.h"

namespace phi::python {

[[noreturn]] void RejectValue(const std::string& what, const char* expected, nb::handle value);

inline bool IsListOrTuple(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

/// Nothing if it is no number. A number keeps its kind, whichever conversions it happens to allow.
std::optional<Scalar> ToScalar(nb::handle value);
/// From a name, or a dtype of NumPy, PyTorch or Paddle.
DType ToDType(nb::handle value);
Dims ToDims(const char* what, nb::handle value);

AttributeValue ToAttribute(const AttributeDef& def, nb::handle value);
nb::object ToObject(const AttributeValue& value);
nb::tuple ToTuple(const Dims& dims);

}  // namespace phi::python
