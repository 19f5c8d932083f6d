// Every elementwise op that is made of functors.
#pragma once

#include "phi/kernels/funcs/arithmetic_functors.h"
#include "phi/kernels/funcs/binary_grad_functors.h"
#include "phi/kernels/funcs/logic_functors.h"
#include "phi/kernels/funcs/unary_functors.h"
#include "phi/kernels/funcs/unary_grad_functors.h"

namespace phi::inline v1::functors {

template <class Visit>
void ListElementwiseOps(const Visit& visit) {
  ListArithmeticOps(visit);
  ListLogicOps(visit);
  ListUnaryOps(visit);
  ListUnaryGradOps(visit);
  ListArithmeticGradOps(visit);
  ListOtherBinaryGradOps(visit);
}

}  // namespace phi::inline v1::functors
