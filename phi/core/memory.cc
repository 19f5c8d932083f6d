#include "phi/core/memory.h"

#include <sys/mman.h>

#include <new>

#include "phi/core/cuda/cuda.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

class DefaultAllocator final : public Allocator {
 public:
  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    if (!device.is_cuda()) return AllocateOnHost(bytes);
    return gpu_->Allocate(bytes, device, stream);
  }

  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    if (device.is_cuda()) return gpu_->Deallocate(data, bytes, device, stream);
    ::operator delete(data, HostAlignment(bytes));
  }

 private:
  // From this size on, malloc maps fresh pages each time. Faulting them in one by one would take
  // several times as long as the op that writes them.
  static constexpr std::size_t kMappedBytes = 32 << 20;
  static constexpr std::size_t kHugePageBytes = 2 << 20;

  // Cache-line alignment takes malloc's slow path, which a small tensor would not earn back.
  static std::align_val_t HostAlignment(std::size_t bytes) {
    return std::align_val_t{bytes >= kMappedBytes ? kHugePageBytes : (bytes < 1024 ? 16U : 64U)};
  }

  static void* AllocateOnHost(std::size_t bytes) {
    void* data = ::operator new(bytes, HostAlignment(bytes), std::nothrow);
    if (data != nullptr && bytes >= kMappedBytes) madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }

  std::unique_ptr<Allocator> gpu_ = cuda::MakeAllocator();
};

}  // namespace

std::shared_ptr<Allocator> MakeDefaultAllocator() { return std::make_shared<DefaultAllocator>(); }

bool IsDefault(const Allocator& allocator) {
  return dynamic_cast<const DefaultAllocator*>(&allocator) != nullptr;
}

std::shared_ptr<void> AllocateShared(const std::shared_ptr<Allocator>& allocator, std::size_t bytes,
                                     Device device, Stream stream) {
  void* data = allocator->Allocate(bytes, device, stream);
  if (data == nullptr)
    throw ResourceExhaustedError(StrCat("the allocator refused ", bytes, " bytes on ", device));
  return {data, [=](void* memory) { allocator->Deallocate(memory, bytes, device, stream); }};
}

}  // namespace phi::inline v1
