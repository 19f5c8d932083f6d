#include "tests/support/sample_problems.h"

#include <algorithm>

namespace phi::testing {
namespace {

Signature Retyped(const OpDef& op, Signature signature, DType dtype) {
  const std::vector<InputDef> defs = InputsOf(op, signature.inputs.size());
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (defs[i].role == InputRole::kData || defs[i].role == InputRole::kFollower)
      signature.inputs[i].dtype = dtype;
  }
  return signature;
}

}  // namespace

std::vector<Signature> SampleProblems(Device device) {
  std::vector<Signature> problems;
  for (const std::string& name : GlobalRegistry().OpNames()) {
    const OpDef& op = GlobalRegistry().FindOp(name);
    const auto sample = [&](std::size_t i) {
      return ParseProblem(name + " device=" + ToString(device) + " " + op.samples.at(i));
    };
    const std::vector<RegisteredCandidate> candidates = GlobalRegistry().Candidates(name);
    int count = 0;
    for (const DType dtype : {DType::kFloat32, DType::kInt8, DType::kFloat16}) {
      if (std::ranges::count(candidates, dtype, &RegisteredCandidate::dtype) > 0 && count++ < 2)
        problems.push_back(Retyped(op, sample(0), dtype));
    }
    for (std::size_t i = 1; i < op.samples.size(); ++i) problems.push_back(sample(i));
  }
  return problems;
}

std::vector<Attribute> AsArguments(const AttributeMap& attributes) {
  std::vector<Attribute> arguments;
  for (const auto& [name, value] : attributes) arguments.push_back({name, value});
  return arguments;
}

}  // namespace phi::testing
