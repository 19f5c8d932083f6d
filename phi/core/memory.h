// Allocation through an Allocator. Internal.
#pragma once

#include <memory>

#include "phi/core/device.h"

namespace phi::inline v1 {

/// Memory that goes back to `allocator` with its last reference. Throws ResourceExhaustedError.
std::shared_ptr<void> AllocateShared(const std::shared_ptr<Allocator>& allocator, std::size_t bytes,
                                     Device device, Stream stream);

/// Whether MakeDefaultAllocator made it.
bool IsDefault(const Allocator& allocator);

}  // namespace phi::inline v1
