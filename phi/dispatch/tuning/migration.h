// Brings the entries of older tuning files up to date. Internal.
#pragma once

#include "phi/dispatch/tuning/table_state.h"

namespace phi::inline v1 {

inline constexpr int kTuningFormat = 2;

/// Each entry then stands for the same problem, and names the same kernel, as when it was written.
TuningEntries Migrated(TuningEntries entries, int format);

}  // namespace phi::inline v1
