#include <array>

#include "phi/phi.h"

extern "C" float SumOfWindow() {
  std::array<float, 4> values = {1, 2, 3, 4};
  phi::Context context;
  const phi::Tensor x(values.data(), {phi::DType::kFloat32, {1, 1, 2, 2}});
  try {
    phi::Call(context, "no_such_op", {x});
  } catch (const phi::NotFoundError&) {
    return *phi::Conv2d(context, x, x).data<float>();
  }
  return 0;
}
