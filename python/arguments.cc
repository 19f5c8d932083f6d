#include "python/arguments.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace phi::python {
namespace {

[[noreturn]] void RejectValue(const std::string& what, const char* expected, nb::handle value) {
  throw InvalidArgumentError(what + " must be " + expected + ", got " + nb::repr(value).c_str());
}

std::optional<Scalar> ToScalar(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (PyIndex_Check(value.ptr()) != 0) {
    std::int64_t integer = 0;
    if (!nb::try_cast(value, integer)) RejectValue("an integer", "within 64 bits", value);
    return integer;
  }
  if (PyComplex_Check(value.ptr())) return nb::cast<std::complex<double>>(value);
  if (double real = 0; nb::try_cast(value, real)) return real;
  return std::nullopt;
}

AttributeValue ToAttribute(std::string_view name, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string_view>(value);
  if (std::vector<std::int64_t> list; nb::try_cast(value, list)) return Dims(list);
  if (const std::optional<Scalar> number = ToScalar(value)) return *number;
  RejectValue("attribute '" + std::string(name) + "'", "a number, a string or a list of integers",
              value);
}

SharedContext& ContextFor(nb::handle given, const nb::args& tensors) {
  if (nb::isinstance<SharedContext>(given)) return nb::cast<SharedContext&>(given);
  if (!given.is_none()) RejectValue("context", "a phi_kernels.Context", given);
  for (const nb::handle tensor : tensors) {
    if (IsTensor(tensor)) return DefaultContext(DeviceOf(tensor));
  }
  return DefaultContext(Device::Cpu());
}

}  // namespace

Arguments::Arguments(std::string_view op, const nb::args& tensors, const nb::kwargs& keywords)
    : op_(op) {
  nb::handle context = Py_None;
  nb::handle out = Py_None;
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "context") {
      context = value;
    } else if (name == "out") {
      out = value;
    } else {
      attributes_.push_back({name, ToAttribute(name, value)});
    }
  }
  context_ = &ContextFor(context, tensors);
  for (const nb::handle tensor : tensors) AddInput(tensor);
  AddOutputs(out);
}

void Arguments::AddInput(nb::handle input) {
  if (input.is_none()) {
    inputs_.emplace_back(std::nullopt);
  } else if (IsTensor(input)) {
    inputs_.emplace_back(tensors_.emplace_back(Import(input, context_->context.stream(), false)));
  } else if (const std::optional<Scalar> number = ToScalar(input)) {
    inputs_.emplace_back(*number);
  } else {
    RejectValue(std::string(op_) + ": input " + std::to_string(inputs_.size()),
                "a DLPack tensor, a number or None", input);
  }
}

void Arguments::AddOutputs(nb::handle out) {
  if (out.is_none()) {
    given_outputs_.assign(GlobalRegistry().FindOp(op_).outputs.size(), nb::none());
  } else if (nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out)) {
    for (const nb::handle each : out) given_outputs_.push_back(nb::borrow(each));
  } else {
    given_outputs_.push_back(nb::borrow(out));
  }
  for (const nb::object& given : given_outputs_) {
    if (nb::isinstance<Skip>(given)) {
      outputs_.push_back(nullptr);
    } else if (given.is_none()) {
      outputs_.push_back(&tensors_.emplace_back());
    } else if (IsTensor(given)) {
      outputs_.push_back(&tensors_.emplace_back(Import(given, context_->context.stream(), true)));
    } else {
      RejectValue(std::string(op_) + ": out", "a DLPack tensor, None or SKIP, or a tuple of those",
                  given);
    }
  }
}

nb::object Arguments::Results() const {
  nb::list results;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i] == nullptr || !outputs_[i]->defined()) {
      results.append(nb::none());
    } else {
      results.append(given_outputs_[i].is_none()
                         ? nb::cast(OwnedTensor{*outputs_[i], context_->context.stream()})
                         : given_outputs_[i]);
    }
  }
  return results.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
}

}  // namespace phi::python
