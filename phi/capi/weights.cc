#include "phi/capi/boundary.h"

using namespace phi::capi;

phi_status phi_weights_create(phi_context* context, const phi_tensor* value,
                              phi_weights** weights) {
  return Guarded([&] {
    NonNull(weights, "weights");
    *weights = new phi_weights{{ContextOf(context), TensorOf(*NonNull(value, "value"))}};
  });
}

void phi_weights_destroy(phi_weights* weights) { delete weights; }

phi_status phi_weights_tensor(const phi_weights* weights, phi_tensor* input) {
  return Guarded([&] {
    const phi::TensorMeta& meta = NonNull(weights, "weights")->weights.meta();
    *NonNull(input, "input") = {const_cast<phi_weights*>(weights),
                                ToC(meta.dtype),
                                meta.rank(),
                                meta.shape.begin(),
                                meta.strides.begin(),
                                ToC(meta.device),
                                PHI_PACKED};
  });
}
