#pragma once

// The library is built with hidden visibility; this marks what it exports.
// The static library exports nothing, so that two frameworks can each embed their own.
#ifdef PHI_BUILDING_STATIC
#define PHI_API
#else
#define PHI_API __attribute__((visibility("default")))
#endif
