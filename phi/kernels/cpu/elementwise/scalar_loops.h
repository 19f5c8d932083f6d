// Loops for the dtypes that are not computed in float32. The compiler vectorises the simple ones.
#pragma once

#include "phi/kernels/cpu/elementwise/inner_loop.h"

namespace phi::inline v1::cpu {

template <class F, class T, int... kIndex>
void ApplyToBlocks(const LoopArgs& given, std::int64_t blocks,
                   std::integer_sequence<int, kIndex...> /*reads*/) {
  using Result = StoredType<F, decltype(F::Apply(ArgumentType<F, T, kIndex>{}...))>;
  for (std::int64_t block = 0; block < blocks; ++block) {
    const auto at = [&](const LoopOperand& operand) { return operand.data + block * operand.step; };
    [out = reinterpret_cast<Result*>(at(given.result))](const auto*... in) {
    // An output may be an input, but only element for element.
#pragma GCC ivdep
      for (int i = 0; i < kBlock; ++i) out[i] = static_cast<Result>(F::Apply(in[i]...));
    }(reinterpret_cast<const ArgumentType<F, T, kIndex>*>(at(given.arguments[kIndex]))...);
  }
}

template <class F, class T>
void ScalarLoop(const LoopArgs& args, std::int64_t blocks) {
  ApplyToBlocks<F, T>(args, blocks, typename F::Reads{});
}

template <class To>
struct ConvertTo : Functor<kEveryDType, 0> {
  template <class From>
  PHI_INLINE static To Apply(From x) {
    return Convert<To>(x);
  }
};

}  // namespace phi::inline v1::cpu
