#pragma once

#include "phi/phi.h"

namespace phi::testing {

/// Passes requests on to the default allocator, counting them, and refuses the large ones.
class WatchedAllocator final : public Allocator {
 public:
  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    if (requests++ == refused_request || bytes > largest_allowed) return nullptr;
    ++allocations;
    live_bytes += bytes;
    peak_bytes = std::max(peak_bytes, live_bytes);
    return inner_->Allocate(bytes, device, stream);
  }

  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    live_bytes -= bytes;
    inner_->Deallocate(data, bytes, device, stream);
  }

  std::size_t largest_allowed = SIZE_MAX;
  /// Counted from 0.
  std::size_t refused_request = SIZE_MAX;
  std::size_t requests = 0;
  std::size_t allocations = 0;
  std::size_t live_bytes = 0;
  std::size_t peak_bytes = 0;

 private:
  std::shared_ptr<Allocator> inner_ = Context().options().allocator;
};

}  // namespace phi::testing
