#include "phi/phi.h"

#undef PHI_VERSION_MAJOR
#undef PHI_VERSION_MINOR
#define PHI_VERSION_MAJOR 0
#define PHI_VERSION_MINOR 9

PHI_PLUGIN(registry) { registry.AddOp({}); }
