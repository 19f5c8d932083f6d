// What the backends' interpreters of elementwise_chain share.
#pragma once

#include "phi/infermeta/chain.h"
#include "phi/kernels/common/elementwise/iteration_space.h"

namespace phi::inline v1 {

static_assert(kMaxChainInputs <= kMaxArguments);

using ChainFactory = std::shared_ptr<const Kernel> (*)(const IterationSpace& space,
                                                       const std::vector<ChainStep>& steps,
                                                       Context& context);

inline void AddChainCandidates(Registry& registry, Backend backend, ChainFactory make) {
  const auto add = [&](const char* op, DType dtype) {
    AddElementwiseCandidate(
        registry, backend, dtype, {.op = op, .read_masks = {(1U << kMaxChainInputs) - 1}},
        [make](const IterationSpace& space, const Problem& problem, Context& context) {
          const std::string& expression = problem.attributes.at("expression").name();
          return make(space, ParseChain(expression, problem.inputs.size()), context);
        });
  };
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16})
    add("elementwise_chain", dtype);
  add("quantized_chain", DType::kFloat32);
}

}  // namespace phi::inline v1
