// Every elementwise op that is made of functors.
#pragma once

#include "phi/kernels/common/elementwise/activation_functors.h"
#include "phi/kernels/common/elementwise/arithmetic_functors.h"
#include "phi/kernels/common/elementwise/binary_grad_functors.h"
#include "phi/kernels/common/elementwise/logic_functors.h"
#include "phi/kernels/common/elementwise/math_functors.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/common/elementwise/unary_grad_functors.h"

namespace phi::inline v1::functors {

template <class Visit>
void ListElementwiseOps(const Visit& visit) {
  ListArithmeticOps(visit);
  ListLogicOps(visit);
  ListUnaryOps(visit);
  ListUnaryGradOps(visit);
  ListMathOps(visit);
  ListActivationOps(visit);
  ListArithmeticGradOps(visit);
  ListOtherBinaryGradOps(visit);
}

}  // namespace phi::inline v1::functors
