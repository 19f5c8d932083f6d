#pragma once

#include <span>

#include "phi/phi.h"

namespace runtime {

/// Hands out one block of memory from front to back. Only the newest piece can be taken back.
class Arena final : public phi::Allocator {
 public:
  /// `memory` is aligned to 256 bytes.
  Arena(std::span<std::byte> memory, phi::Device device) : memory_(memory), device_(device) {}

  void* Allocate(std::size_t bytes, phi::Device device, phi::Stream /*stream*/) override {
    if (device != device_ || Rounded(bytes) > memory_.size() - used_) return nullptr;
    ++allocations_;
    used_ += Rounded(bytes);
    return memory_.data() + used_ - Rounded(bytes);
  }

  void Deallocate(void* data, std::size_t bytes, phi::Device /*device*/,
                  phi::Stream /*stream*/) noexcept override {
    if (static_cast<std::byte*>(data) + Rounded(bytes) == memory_.data() + used_)
      used_ -= Rounded(bytes);
  }

  std::size_t used() const { return used_; }
  std::size_t allocations() const { return allocations_; }

 private:
  static std::size_t Rounded(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

  std::span<std::byte> memory_;
  phi::Device device_;
  std::size_t used_ = 0;
  std::size_t allocations_ = 0;
};

}  // namespace runtime
