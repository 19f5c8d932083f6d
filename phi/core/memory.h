// Allocation through an Allocator. Internal.
#pragma once

#include <memory>

#include "phi/core/device.h"

namespace phi::inline v1 {

/// Memory that goes back to `allocator` with its last reference. Throws ResourceExhaustedError.
std::shared_ptr<void> AllocateShared(const std::shared_ptr<Allocator>& allocator, std::size_t bytes,
                                     Device device, Stream stream);

/// malloc keeps the pages of freed blocks for later ones, which no weights' will fit. So once these
/// add up to a few megabytes, it is told to give them back.
void NoteFreedForGood(std::int64_t bytes);

/// Whether MakeDefaultAllocator made it.
bool IsDefault(const Allocator& allocator);

}  // namespace phi::inline v1
