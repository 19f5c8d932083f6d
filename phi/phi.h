// The whole public interface.
#pragma once

#include "phi/api/call.h"
#include "phi/api/conv.h"
#include "phi/api/global_registry.h"
#include "phi/api/gradients.h"
#include "phi/api/matmul.h"
#include "phi/api/normalize.h"
#include "phi/api/ops.h"
#include "phi/api/packed_weights.h"
#include "phi/api/plan.h"
#include "phi/api/plugin.h"
#include "phi/api/quantize.h"
#include "phi/api/tuning_table.h"
#include "phi/core/error.h"
#include "phi/infermeta/mixed_precision.h"
#include "phi/infermeta/promotion.h"
