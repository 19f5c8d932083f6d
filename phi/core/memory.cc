#include "phi/core/memory.h"

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>
#include <new>
#include <unordered_map>

#include "phi/core/arithmetic.h"
#include "phi/core/cuda.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// cudaFree waits for the device, so freed blocks are kept for the stream that they were used on,
// where stream order makes their reuse safe.
class CudaBlockCache {
 public:
  ~CudaBlockCache() {
    Trim(0);
    for (const Block& block : captured_) cuda::Free(block.data);
  }

  void* Allocate(std::size_t bytes, Stream stream) {
    // Eight sizes an octave, so that shapes that vary a little share blocks.
    const std::size_t granule = std::max<std::size_t>(std::bit_floor(bytes) / 8, 512);
    bytes = (bytes + granule - 1) / granule * granule;
    const std::scoped_lock lock(mutex_);
    // A graph may replay on any stream at any time, so its memory is its own for good.
    const bool capturing = cuda::IsCapturing(stream);
    const auto idle = std::ranges::find_if(
        idle_, [&](const Block& block) { return block.bytes == bytes && block.stream == stream; });
    if (idle != idle_.end() && !capturing) {
      idle_bytes_ -= bytes;
      in_use_.splice(in_use_.begin(), idle_, idle);
      return idle->data;
    }
    std::list<Block> fresh = {{nullptr, bytes, stream}};
    void*& data = fresh.front().data;
    data = cuda::Allocate(bytes);
    if (data == nullptr && !capturing) {
      Trim(0);
      data = cuda::Allocate(bytes);
    }
    if (data == nullptr) return nullptr;
    std::list<Block>& home = capturing ? captured_ : in_use_;
    home.splice(home.begin(), fresh);
    return data;
  }

  void Deallocate(void* data) {
    const std::scoped_lock lock(mutex_);
    const auto block = std::ranges::find(in_use_, data, &Block::data);
    if (block == in_use_.end()) return;
    idle_bytes_ += block->bytes;
    idle_.splice(idle_.begin(), in_use_, block);
    Trim(std::max(kMaxIdleBytes, block->bytes));
  }

 private:
  struct Block {
    void* data;
    std::size_t bytes;
    Stream stream;
  };
  static constexpr std::size_t kMaxIdleBytes = std::size_t{2} << 30;
  static constexpr std::size_t kMaxIdleBlocks = 1024;

  void Trim(std::size_t max_bytes) {
    while (idle_bytes_ > max_bytes || idle_.size() > kMaxIdleBlocks) {
      cuda::Free(idle_.back().data);
      idle_bytes_ -= idle_.back().bytes;
      idle_.pop_back();
    }
  }

  std::mutex mutex_;
  // Newest first, which is also the likeliest to be asked for.
  std::list<Block> in_use_;
  std::list<Block> idle_;
  std::list<Block> captured_;
  std::size_t idle_bytes_ = 0;
};

class DefaultAllocator final : public Allocator {
 public:
  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    if (!device.is_cuda()) return ::operator new(bytes, HostAlignment(bytes), std::nothrow);
    const cuda::DeviceGuard guard(device);
    return cuda_blocks_.Allocate(bytes, stream);
  }

  void Deallocate(void* data, std::size_t bytes, Device device,
                  Stream /*stream*/) noexcept override {
    if (device.is_cuda()) return cuda_blocks_.Deallocate(data);
    ::operator delete(data, HostAlignment(bytes));
  }

 private:
  // Cache-line alignment takes malloc's slow path, which a small tensor would not earn back.
  static std::align_val_t HostAlignment(std::size_t bytes) {
    return std::align_val_t{bytes < 1024 ? 16U : 64U};
  }

  CudaBlockCache cuda_blocks_;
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
