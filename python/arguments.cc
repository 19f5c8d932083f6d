#include "python/arguments.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

namespace phi::python {
namespace {

[[noreturn]] void RejectValue(const std::string& what, const char* expected, nb::handle value) {
  throw InvalidArgumentError(what + " must be " + expected + ", got " + nb::repr(value).c_str());
}

[[noreturn]] void RejectAttribute(std::string_view name, nb::handle value) {
  RejectValue("attribute '" + std::string(name) + "'", "a number, a string or a list of integers",
              value);
}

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

// A number keeps its kind, whichever of Python's conversions it happens to allow.
std::optional<Scalar> ToScalar(nb::handle value) {
  if (const std::optional<Scalar> number = FromBuiltIn(value)) return number;
  if (nb::hasattr(value, "ndim")) {
    if (value.attr("ndim").not_equal(nb::int_(0))) return std::nullopt;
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

AttributeValue ToAttribute(std::string_view name, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string_view>(value);
  if (!nb::isinstance<nb::tuple>(value) && !nb::isinstance<nb::list>(value)) {
    if (const std::optional<Scalar> number = ToScalar(value)) return *number;
    if (PySequence_Check(value.ptr()) == 0) RejectAttribute(name, value);
  }
  Dims list;
  for (const nb::handle item : value) {
    const std::optional<Scalar> number = ToScalar(item);
    if (!number || number->dtype() != DType::kInt64) RejectAttribute(name, value);
    list.push_back(number->integer());
  }
  return list;
}

nb::object GivenOutputs(const nb::kwargs& keywords) {
  const nb::handle out =
      keywords.size() > 0 ? PyDict_GetItemString(keywords.ptr(), "out") : nullptr;
  if (!out || out.is_none()) return {};
  return nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out) ? nb::tuple(out)
                                                                         : nb::make_tuple(out);
}

}  // namespace

Arguments::Arguments(std::string_view op, const nb::args& tensors, const nb::kwargs& keywords)
    : op_(op),
      given_outputs_(GivenOutputs(keywords)),
      outputs_(given_outputs_ ? nb::len(given_outputs_)
                              : GlobalRegistry().FindOp(op).outputs.size()),
      operands_(tensors.size() + outputs_.size()) {
  SharedContext* context = nullptr;
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "context") {
      if (!value.is_none() && !nb::try_cast(value, context))
        RejectValue("context", "a phi_kernels.Context", value);
    } else if (name != "out") {
      attributes_.push_back({name, ToAttribute(name, value)});
    }
  }
  inputs_.reserve(tensors.size());
  for (const nb::handle tensor : tensors) AddInput(tensor);
  for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = AddOutput(GivenOutput(i));
  operands_.Place(context);
}

void Arguments::AddInput(nb::handle input) {
  if (input.is_none()) {
    inputs_.emplace_back(std::nullopt);
  } else if (IsTensor(input)) {
    inputs_.emplace_back(operands_.Add(input, /*is_written=*/false));
  } else if (const std::optional<Scalar> number = ToScalar(input)) {
    inputs_.emplace_back(*number);
  } else {
    RejectValue(std::string(op_) + ": input " + std::to_string(inputs_.size()),
                "a DLPack tensor, a number or None", input);
  }
}

nb::handle Arguments::GivenOutput(std::size_t index) const {
  return given_outputs_ ? PyTuple_GET_ITEM(given_outputs_.ptr(), index) : Py_None;
}

Tensor* Arguments::AddOutput(nb::handle given) {
  if (given.is_none()) return &operands_.Add({}, /*is_written=*/true);
  if (nb::isinstance<Skip>(given)) return nullptr;
  if (IsTensor(given)) return &operands_.Add(given, /*is_written=*/true);
  RejectValue(std::string(op_) + ": out", "a DLPack tensor, None or SKIP, or a tuple of those",
              given);
}

nb::object Arguments::Results() const {
  const auto result = [&](std::size_t i) -> nb::object {
    if (outputs_[i] == nullptr || !outputs_[i]->defined()) return nb::none();
    return GivenOutput(i).is_none() ? nb::cast(operands_.ResultOf(*outputs_[i]))
                                    : nb::borrow(GivenOutput(i));
  };
  if (outputs_.size() == 1) return result(0);
  nb::list results;
  for (std::size_t i = 0; i < outputs_.size(); ++i) results.append(result(i));
  return nb::tuple(results);
}

}  // namespace phi::python
