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
  constexpr Recipe kRecipe = {.op = "elementwise_chain",
                              .read_masks = {(1U << kMaxChainInputs) - 1}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    AddElementwiseCandidate(
        registry, backend, dtype, kRecipe,
        [make](const IterationSpace& space, const Problem& problem, Context& context) {
          const std::string& expression = problem.attributes.at("expression").name();
          return make(space, ParseChain(expression, problem.inputs.size()), context);
        });
  }
}

}  // namespace phi::inline v1
