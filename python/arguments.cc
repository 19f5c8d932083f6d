#include "python/arguments.h"

#include <nanobind/stl/string_view.h>

#include "python/values.h"

namespace phi::python {
namespace {

// Puts the items of the list at `index` in its place.
void Splice(std::vector<nb::object>& objects, std::size_t index, const std::string& what) {
  const nb::object list = objects[index];
  if (!IsListOrTuple(list) || nb::len(list) == 0)
    RejectValue(what, "a list of one or more tensors", list);
  auto place = objects.erase(objects.begin() + static_cast<std::ptrdiff_t>(index));
  for (const nb::handle item : list) place = objects.insert(place, nb::borrow(item)) + 1;
}

}  // namespace

Arguments::Arguments(const OpDef& definition, const nb::args& positional,
                     const nb::kwargs& keywords)
    : op(definition) {
  inputs.reserve(op.inputs.size());
  std::size_t attribute = 0;
  for (const nb::handle value : positional) {
    if (inputs.size() < op.inputs.size()) {
      inputs.push_back(nb::borrow(value));
    } else if (attribute < op.attributes.size()) {
      AddAttribute(op.attributes[attribute++].name, value);
    } else {
      throw InvalidArgumentError(
          op.name + " takes at most " + std::to_string(op.inputs.size() + op.attributes.size()) +
          " arguments by position, got " + std::to_string(positional.size()));
    }
  }
  for (const auto [key, value] : keywords) AddKeyword(nb::cast<std::string_view>(key), value);
  FlattenInputs();
}

void Arguments::AddAttribute(std::string_view name, nb::handle value) {
  const auto def = std::ranges::find(op.attributes, name, &AttributeDef::name);
  if (def == op.attributes.end()) {
    attributes.push_back({name, {}});  // The library ignores it, or says what is wrong.
  } else if (!value.is_none()) {
    attributes.push_back({name, ToAttribute(*def, value)});
  }
}

void Arguments::AddKeyword(std::string_view name, nb::handle value) {
  if (name == "context") {
    if (!value.is_none() && !nb::try_cast(value, context))
      RejectValue("context", "a phi_kernels.Context", value);
    return;
  }
  if (name == "out") return SetOutputs(value);
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto def = std::ranges::find(op.inputs, name, &InputDef::name);
  if (def == op.inputs.end()) return AddAttribute(name, value);
  const auto index = static_cast<std::size_t>(def - op.inputs.begin());
  inputs.resize(std::max(inputs.size(), index + 1));
  if (inputs[index])
    throw InvalidArgumentError(op.name + ": input '" + def->name + "' is given twice");
  inputs[index] = nb::borrow(value);
}

void Arguments::SetOutputs(nb::handle out) {
  if (out.is_none()) return;
  const bool ends_in_list = op.outputs.back().is_list;
  std::vector<nb::object>& given = outputs.emplace();
  if (IsListOrTuple(out) && !(ends_in_list && op.outputs.size() == 1)) {
    for (const nb::handle each : out) given.push_back(nb::borrow(each));
  } else {
    given.push_back(nb::borrow(out));
  }
  if (ends_in_list && given.size() == op.outputs.size())
    Splice(given, given.size() - 1, op.name + ": output '" + op.outputs.back().name + "'");
}

void Arguments::FlattenInputs() {
  const auto list = std::ranges::find_if(op.inputs, &InputDef::is_list);
  if (list != op.inputs.end()) inputs.resize(op.inputs.size());
  for (nb::object& input : inputs) {
    if (!input) input = nb::none();
  }
  if (list != op.inputs.end())
    Splice(inputs, list - op.inputs.begin(), op.name + ": input '" + list->name + "'");
}

}  // namespace phi::python
