#include "phi/core/memory.h"

#include <new>

#include "phi/core/cuda/cuda.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

class DefaultAllocator final : public Allocator {
 public:
  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    if (!device.is_cuda()) return ::operator new(bytes, HostAlignment(bytes), std::nothrow);
    return gpu_->Allocate(bytes, device, stream);
  }

  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    if (device.is_cuda()) return gpu_->Deallocate(data, bytes, device, stream);
    ::operator delete(data, HostAlignment(bytes));
  }

 private:
  // Cache-line alignment takes malloc's slow path, which a small tensor would not earn back.
  static std::align_val_t HostAlignment(std::size_t bytes) {
    return std::align_val_t{bytes < 1024 ? 16U : 64U};
  }

  std::unique_ptr<Allocator> gpu_ = cuda::MakeAllocator();
};

}  // namespace

std::shared_ptr<Allocator> MakeDefaultAllocator() { return std::make_shared<DefaultAllocator>(); }

std::shared_ptr<void> AllocateShared(const std::shared_ptr<Allocator>& allocator, std::size_t bytes,
                                     Device device, Stream stream) {
  void* data = allocator->Allocate(bytes, device, stream);
  if (data == nullptr)
    throw ResourceExhaustedError(StrCat("the allocator refused ", bytes, " bytes on ", device));
  return {data, [=](void* memory) { allocator->Deallocate(memory, bytes, device, stream); }};
}

}  // namespace phi::inline v1
