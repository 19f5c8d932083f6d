// The default source of GPU memory: CUDA's stream-ordered allocator, but for graphs.
//
// In a capture that allocator would add nodes to the graph, and a graph whose output is still in
// use could then be launched only once. So a graph gets plain memory, which it owns.
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "phi/core/cuda/cuda.h"
#include "phi/core/cuda/status.h"

namespace phi::inline v1::cuda {
namespace {

void* NullIfFull(cudaError_t status, void* const& data) {
  if (status != cudaErrorMemoryAllocation) {
    Check(status, "allocate memory");
    return data;
  }
  cudaGetLastError();
  return nullptr;
}

// Empty pools, for later allocators. None is ever destroyed, since CUDA 13's driver can deadlock if
// that happens while other threads wait for a stream.
class SparePools {
 public:
  static SparePools& Get() {
    static auto* const kSpare = new SparePools;
    return *kSpare;
  }

  cudaMemPool_t Take(int device) {
    const std::scoped_lock lock(mutex_);
    std::vector<cudaMemPool_t>& pools = by_device_[device];
    cudaMemPool_t pool = nullptr;
    if (!pools.empty()) {
      pool = pools.back();
      pools.pop_back();
      return pool;
    }
    // So that giving it back cannot fail.
    pools.reserve(++made_);
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    Check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
    return pool;
  }

  void GiveBack(int device, cudaMemPool_t pool) {
    const std::scoped_lock lock(mutex_);
    by_device_[device].push_back(pool);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<cudaMemPool_t>> by_device_;
  std::size_t made_ = 0;
};

// A CUDA memory pool on the current GPU.
//
// Memory must be freed on its stream, which the caller may have destroyed by then. So it waits here
// until the stream shows itself again, in the next request.
class StreamPool {
 public:
  explicit StreamPool(int device) : device_(device) {
    std::size_t free = 0;
    std::size_t total = 0;
    Check(cudaMemGetInfo(&free, &total), "describe the GPU");
    max_idle_bytes_ = total / 4;
    pool_ = SparePools::Get().Take(device);
    cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &max_idle_bytes_);
  }
  ~StreamPool() { SparePools::Get().GiveBack(device_, pool_); }
  StreamPool(const StreamPool&) = delete;
  StreamPool& operator=(const StreamPool&) = delete;

  void* Allocate(std::size_t bytes, Stream stream, QueueId queue) {
    FreeWaiting(stream, queue);
    void* data = nullptr;
    const auto ask = [&] {
      return NullIfFull(cudaMallocFromPoolAsync(&data, bytes, pool_, Native(stream)), data);
    };
    if (ask() != nullptr) return data;
    Drain();
    return ask();
  }

  void Deallocate(void* data, std::size_t bytes, Stream stream, QueueId queue) {
    waiting_[queue].push_back({data, bytes});
    waiting_bytes_ += bytes;
    // A huge block that went back on its stream would stay in the pool until the caller next waits.
    if (waiting_bytes_ > max_idle_bytes_ || waiting_.size() > kMaxWaitingStreams) return Drain();
    const bool cannot_be_destroyed =
        stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
    if (cannot_be_destroyed) FreeWaiting(stream, QueueOf(stream));
  }

  /// Gives all the memory that is not in use back to the GPU.
  void Drain() {
    AwaitAllStreams();
    for (const auto& [queue, blocks] : waiting_) {
      for (const Block& block : blocks) cudaFree(block.data);
    }
    waiting_.clear();
    waiting_bytes_ = 0;
    cudaMemPoolTrimTo(pool_, 0);
  }

 private:
  struct Block {
    void* data;
    std::size_t bytes;
  };
  static constexpr std::size_t kMaxWaitingStreams = 64;

  void FreeWaiting(Stream stream, QueueId queue) {
    const auto found = waiting_.find(queue);
    if (found == waiting_.end()) return;
    for (const Block& block : found->second) {
      cudaFreeAsync(block.data, Native(stream));
      waiting_bytes_ -= block.bytes;
    }
    waiting_.erase(found);
  }

  int device_;
  cudaMemPool_t pool_ = nullptr;
  std::uint64_t max_idle_bytes_;
  std::map<QueueId, std::vector<Block>> waiting_;
  std::size_t waiting_bytes_ = 0;
};

// Memory for captured work. What one stream of a capture gives back, it may take again.
class GraphMemory {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t bytes;
  };

  Block Allocate(std::size_t bytes, Device device, Stream stream, QueueId queue) {
    std::erase_if(spare_, [](const auto& entry) { return entry.second.expired(); });
    if (const auto fit = spare_.lower_bound({queue, bytes});
        fit != spare_.end() && fit->first.first == queue) {
      const auto taken = spare_.extract(fit);
      return {taken.mapped().lock(), taken.key().second};
    }
    void* data = nullptr;
    if (NullIfFull(cudaMalloc(&data, bytes), data) == nullptr) return {};
    const std::shared_ptr<void> memory(data, [](void* unused) {
      const RelaxedCapture relaxed;
      cudaFree(unused);
    });
    KeepUntilDone(device, stream, memory);
    return {memory, bytes};
  }

  void Deallocate(const Block& block, QueueId queue) {
    spare_.emplace(std::pair(queue, block.bytes), block.memory);
  }

 private:
  std::multimap<std::pair<QueueId, std::size_t>, std::weak_ptr<void>> spare_;
};

class GpuAllocator final : public Allocator {
 public:
  ~GpuAllocator() override {
    for (auto& entry : pools_) OnDevice(Device::Cuda(entry.first), [&] { entry.second.Drain(); });
  }

  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    const DeviceGuard guard(device);
    const RelaxedCapture relaxed;
    const std::scoped_lock lock(mutex_);
    Lease lease{QueueOf(stream)};
    void* data = nullptr;
    if (lease.queue.capture) {
      lease.captured = graph_memory_.Allocate(bytes, device, stream, lease.queue);
      data = lease.captured.memory.get();
    } else {
      StreamPool& pool = pools_.try_emplace(device.index, device.index).first->second;
      data = pool.Allocate(bytes, stream, lease.queue);
    }
    if (data != nullptr) leases_.emplace(data, std::move(lease));
    return data;
  }

  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    const std::scoped_lock lock(mutex_);
    const Lease lease = std::move(leases_.extract(data).mapped());
    OnDevice(device, [&] {
      if (lease.queue.capture) return graph_memory_.Deallocate(lease.captured, lease.queue);
      pools_.at(device.index).Deallocate(data, bytes, stream, lease.queue);
    });
  }

 private:
  struct Lease {
    QueueId queue;
    GraphMemory::Block captured = {};
  };

  // If CUDA fails here, as it does once the process is exiting, the memory merely stays allocated.
  template <class Body>
  static void OnDevice(Device device, const Body& body) noexcept try {
    const DeviceGuard guard(device);
    const RelaxedCapture relaxed;
    body();
  } catch (const std::exception&) {
  }

  std::mutex mutex_;
  std::unordered_map<void*, Lease> leases_;
  std::map<int, StreamPool> pools_;
  GraphMemory graph_memory_;
};

}  // namespace

std::unique_ptr<Allocator> MakeAllocator() { return std::make_unique<GpuAllocator>(); }

}  // namespace phi::inline v1::cuda
