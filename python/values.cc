#include "python/values.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

namespace phi::python {
namespace {

// Of the numbers that Python has built in.
std::optional<Scalar> FromBuiltIn(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (PyComplex_Check(value.ptr())) return nb::cast<std::complex<double>>(value);
  if (!nb::isinstance<nb::int_>(value)) return std::nullopt;
  std::int64_t integer = 0;
  if (!nb::try_cast(value, integer)) RejectValue("an integer", "within 64 bits", value);
  return integer;
}

// The frameworks' dtypes print as "float16", "torch.float16" or "paddle.float16".
std::optional<DType> FrameworkDType(nb::handle value) {
  const nb::str text(value.is_type() ? nb::getattr(value, "__name__") : nb::borrow(value));
  std::string_view name = text.c_str();
  name.remove_prefix(name.rfind('.') + 1);
  const auto* dtype =
      std::ranges::find(kAllDTypes, name, [](DType each) { return ToString(each); });
  return dtype != kAllDTypes.end() ? std::optional(*dtype) : std::nullopt;
}

// It holds integers unless an item is a float.
std::optional<AttributeValue> ToList(nb::handle value) {
  if (PySequence_Check(value.ptr()) == 0 || nb::isinstance<nb::str>(value)) return std::nullopt;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  for (const nb::handle item : value) {
    const std::optional<Scalar> number = ToScalar(item);
    if (!number || (number->dtype() != DType::kInt64 && number->dtype() != DType::kFloat64))
      return std::nullopt;
    if (number->dtype() == DType::kInt64) integers.push_back(number->integer());
    reals.push_back(number->real());
  }
  return integers.size() == reals.size() ? AttributeValue(integers) : AttributeValue(reals);
}

template <class T>
nb::tuple TupleOf(std::span<const T> items) {
  nb::list values;
  for (const T item : items) values.append(item);
  return nb::tuple(values);
}

}  // namespace

void RejectValue(const std::string& what, const char* expected, nb::handle value) {
  throw InvalidArgumentError(what + " must be " + expected + ", got " + nb::repr(value).c_str());
}

std::optional<Scalar> ToScalar(nb::handle value) {
  if (const std::optional<Scalar> number = FromBuiltIn(value)) return number;
  if (value.is_type()) return std::nullopt;
  if (nb::hasattr(value, "ndim")) {
    if (value.attr("ndim").not_equal(nb::int_(0)) || !nb::hasattr(value, "item"))
      return std::nullopt;
    if (const std::optional<Scalar> number = FromBuiltIn(value.attr("item")())) return number;
  }
  if (PyIndex_Check(value.ptr()) != 0) return FromBuiltIn(nb::int_(value));
  const nb::module_ numbers = nb::module_::import_("numbers");
  if (!nb::isinstance(value, numbers.attr("Number"))) return std::nullopt;
  const auto number = nb::cast<std::complex<double>>(nb::builtins()["complex"](value));
  const bool is_complex = nb::isinstance(value, numbers.attr("Complex")) &&
                          !nb::isinstance(value, numbers.attr("Real"));
  return is_complex ? Scalar(number) : Scalar(number.real());
}

DType ToDType(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return ParseDType(nb::cast<std::string_view>(value));
  if (const std::optional<DType> dtype = FrameworkDType(value)) return *dtype;
  RejectValue("a dtype", "one that the library has", value);
}

Dims ToDims(const char* what, nb::handle value) {
  const std::optional<AttributeValue> list = ToList(value);
  if (!list || !list->holds_integers()) RejectValue(what, "a list of integers", value);
  return Dims(list->integers());
}

AttributeValue ToAttribute(const AttributeDef& def, nb::handle value) {
  const auto reject = [&](const char* expected) {
    RejectValue("attribute '" + def.name + "'", expected, value);
  };
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string_view>(value);
  if (def.type == AttributeType::kName) {
    const std::optional<DType> dtype = FrameworkDType(value);
    if (!dtype) reject("a string, or a dtype that the library has");
    return *dtype;
  }
  if (!IsListOrTuple(value)) {
    if (const std::optional<Scalar> number = ToScalar(value)) return *number;
  }
  std::optional<AttributeValue> list = ToList(value);
  if (!list) reject("a number, a string or a list of numbers");
  return *std::move(list);
}

nb::object ToObject(const AttributeValue& value) {
  if (value.holds_integers()) return TupleOf(value.integers());
  if (value.holds_reals()) return TupleOf(value.reals());
  if (std::holds_alternative<std::string>(value.value())) return nb::cast(value.name());
  const Scalar& number = value.number();
  switch (KindOf(number.dtype())) {
    case DTypeKind::kBool:
      return nb::bool_(number.integer() != 0);
    case DTypeKind::kInteger:
      return nb::int_(number.integer());
    case DTypeKind::kFloat:
      return nb::float_(number.real());
    default:
      return nb::cast(std::complex(number.real(), number.imag()));
  }
}

nb::tuple ToTuple(const Dims& dims) { return TupleOf<std::int64_t>(dims); }

}  // namespace phi::python
