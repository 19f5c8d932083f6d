#include <algorithm>
#include <iostream>
#include <set>

#include "phi/core/text.h"
#include "tools/commands.h"

namespace phi::tools {
namespace {

template <class Range, class Describe>
std::string Listed(const Range& items, const Describe& describe,
                   std::string_view separator = ", ") {
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), describe);
  return texts.empty() ? "none" : Join(texts, separator);
}

std::string InputNames(const OpDef& op) {
  return Listed(op.inputs, [](const InputDef& input) {
    return input.name + (input.is_list ? "[]" : "") + (input.optional ? "?" : "");
  });
}

std::string OutputsOf(const OpDef& op) {
  return Listed(op.outputs,
                [](const OutputDef& output) { return output.name + (output.is_list ? "[]" : ""); });
}

std::string AttributesOf(const OpDef& op) {
  return Listed(
      op.attributes,
      [](const AttributeDef& def) { return StrCat(def.name, "=", def.default_value); }, " ");
}

// A whole kind goes by its name.
std::string Described(const std::set<DType>& dtypes) {
  if (dtypes.size() == kAllDTypes.size()) return "all";
  constexpr std::array kKinds = {"bool", "integers", "floats", "complex"};
  std::vector<std::string> names;
  for (const DType dtype : dtypes) {
    const bool has_kind = std::ranges::all_of(kAllDTypes, [&](DType other) {
      return KindOf(other) != KindOf(dtype) || dtypes.contains(other);
    });
    names.emplace_back(has_kind ? kKinds[static_cast<int>(KindOf(dtype))] : ToString(dtype));
  }
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return Join(names);
}

template <class Filter>
std::string DTypesOf(const OpDef& op, const Filter& counts) {
  std::set<DType> dtypes;
  for (const RegisteredCandidate& entry : GlobalRegistry().Candidates(op.name)) {
    if (counts(entry)) dtypes.insert(entry.dtype);
  }
  return Described(dtypes);
}

}  // namespace

void ListOps() {
  for (const std::string& name : GlobalRegistry().OpNames()) {
    const OpDef& op = GlobalRegistry().FindOp(name);
    std::cout << name << '(' << InputNames(op) << ") -> " << OutputsOf(op) << '\n';
  }
}

void ShowOp(std::string_view name) {
  const OpDef& op = GlobalRegistry().FindOp(name);
  std::cout << op.name << ": " << op.summary
            << "\n  aliases: " << Listed(op.aliases, std::identity())
            << "\n  inputs: " << InputNames(op) << "\n  outputs: " << OutputsOf(op)
            << "\n  attributes: " << AttributesOf(op)
            << "\n  samples: " << Listed(op.samples, std::identity(), "; ")
            << "\n  candidates, in the order in which they are tried:\n";
  std::vector<RegisteredCandidate> entries = GlobalRegistry().Candidates(op.name);
  std::ranges::stable_sort(entries, {},
                           [](const RegisteredCandidate& entry) { return entry.backend.device; });
  const auto name_of = [](const RegisteredCandidate& entry) {
    return StrCat(entry.backend.name, " ", entry.candidate->name, " (priority ",
                  entry.candidate->priority, ")");
  };
  std::set<std::string> shown;
  for (const RegisteredCandidate& entry : entries) {
    if (!shown.insert(name_of(entry)).second) continue;
    std::cout << "    " << name_of(entry) << ": "
              << DTypesOf(op,
                          [&](const RegisteredCandidate& other) {
                            return name_of(other) == name_of(entry);
                          })
              << '\n';
  }
}

void PrintReference() {
  // Ops that differ only in name share a row.
  std::vector<std::pair<std::string, std::vector<std::string>>> rows;
  for (const std::string& name : GlobalRegistry().OpNames()) {
    const OpDef& op = GlobalRegistry().FindOp(name);
    const std::string dtypes = DTypesOf(
        op, [](const RegisteredCandidate& entry) { return entry.backend == Backend::kCpu; });
    const std::string cells =
        Join(std::array{InputNames(op), OutputsOf(op), AttributesOf(op), dtypes}, " | ");
    auto row = std::ranges::find(rows, cells, [](const auto& each) { return each.first; });
    if (row == rows.end()) row = rows.insert(row, {cells, {}});
    row->second.push_back(
        StrCat("`", name, "`", op.aliases.empty() ? "" : " (" + Join(op.aliases) + ")"));
  }
  std::cout
      << "# Op reference\n\n"
         "`phi-ops reference` prints this page from the registry, and [ops.md](ops.md) says what "
         "the ops compute.\n"
         "Aliases are in brackets, `?` marks an optional input, and attributes are shown with "
         "their defaults.\n"
         "The dtypes are those of the kernels, after promotion, on the CPU and the GPU alike.\n\n"
         "| Ops | Inputs | Outputs | Attributes | Dtypes |\n|-|-|-|-|-|\n";
  for (const auto& [cells, names] : rows)
    std::cout << "| " << Join(names) << " | " << cells << " |\n";
}

}  // namespace phi::tools
