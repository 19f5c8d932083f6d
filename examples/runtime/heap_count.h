#pragma once

#include <cstddef>

namespace runtime {

/// How often any thread or library has called operator new.
std::size_t HeapAllocations();

}  // namespace runtime
