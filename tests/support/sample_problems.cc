#include "tests/support/sample_problems.h"

#include <algorithm>

namespace phi::testing {
namespace {

constexpr std::int64_t kChannels = 8;

bool Has(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

Dims ShapeOf(std::string_view op, std::string_view input) {
  if (Has(input, "scale")) return {1};
  if (input == "bias" || input.starts_with("norm_")) return {kChannels};
  if (!Has(op, "conv")) return {kChannels, kChannels};
  const bool is_filter = Has(input, "filter");
  const bool is_result = Has(input, "out") || Has(input, "residual");
  const std::int64_t size = is_filter ? 3 : !is_result ? 7 : Has(op, "transpose") ? 9 : 5;
  Dims shape = Dims::Filled(2 + op[op.find("conv") + 4] - '0', size);
  shape[0] = is_filter ? kChannels : 2;
  shape[1] = kChannels;
  return shape;
}

Signature SampleOf(const OpDef& op, DType dtype, Device device) {
  Signature signature{op.name};
  for (const InputDef& input : op.inputs) {
    const DType fixed = input.name == "condition" ? DType::kBool : DType::kInt8;
    const DType own = input.role == InputRole::kFixed   ? fixed
                      : input.role == InputRole::kScale ? DType::kFloat32
                                                        : dtype;
    if (input.name != "zero_point")
      signature.inputs.push_back({own, ShapeOf(op.name, input.name), {}, device});
  }
  return signature;
}

}  // namespace

std::vector<Signature> SampleProblems(Device device) {
  std::vector<Signature> problems;
  for (const std::string& op : GlobalRegistry().OpNames()) {
    const std::vector<RegisteredCandidate> candidates = GlobalRegistry().Candidates(op);
    int count = 0;
    for (const DType dtype : {DType::kFloat32, DType::kInt8, DType::kFloat16}) {
      if (std::ranges::count(candidates, dtype, &RegisteredCandidate::dtype) > 0 && count++ < 2)
        problems.push_back(SampleOf(GlobalRegistry().FindOp(op), dtype, device));
    }
  }
  return problems;
}

std::vector<Attribute> AsArguments(const AttributeMap& attributes) {
  std::vector<Attribute> arguments;
  for (const auto& [name, value] : attributes) arguments.push_back({name, value});
  return arguments;
}

}  // namespace phi::testing
