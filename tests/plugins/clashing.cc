#include "phi/phi.h"

PHI_PLUGIN(registry) {
  phi::OpDef copy = registry.FindOp("relu");
  copy.name = "relu_copy";
  registry.AddOp(copy);
  registry.AddOp(registry.FindOp("relu"));
}
