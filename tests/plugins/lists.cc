#include "tests/support/list_ops.h"

PHI_PLUGIN(registry) { phi::testing::AddListOps(registry); }
