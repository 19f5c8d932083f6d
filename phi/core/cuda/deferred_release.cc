// KeepUntilDone. CUDA's own callbacks may not call CUDA, which a destructor is likely to do, so a
// thread of ours does the waiting and the destroying.
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

#include "phi/core/cuda/cuda.h"
#include "phi/core/cuda/status.h"

namespace phi::inline v1 {
namespace {

struct Kept {
  Device device;
  std::shared_ptr<const void> owner;
  std::function<void()> await = [] {};
};

// One entry is a list of its own, so that handing it over cannot fail.
using KeptList = std::list<Kept>;

class Releaser {
 public:
  /// Never destroyed, since a graph may be destroyed after main().
  static Releaser& Get() {
    static auto* const kReleaser = new Releaser;
    return *kReleaser;
  }

  void Post(KeptList& entries) noexcept {
    const std::scoped_lock lock(mutex_);
    queue_.splice(queue_.end(), entries);
    changed_.notify_all();
  }

 private:
  Releaser() {
    std::thread([this] { Serve(); }).detach();
    std::atexit([] { Get().Stop(); });
  }

  void Serve() {
    const cuda::RelaxedCapture relaxed;
    for (std::unique_lock lock(mutex_);; lock.lock()) {
      is_busy_ = false;
      changed_.notify_all();
      changed_.wait(lock, [&] { return !queue_.empty() && !is_stopped_; });
      is_busy_ = true;
      KeptList next;
      next.splice(next.end(), queue_, queue_.begin());
      lock.unlock();
      Release(next);
    }
  }

  static void Release(KeptList& entries) {
    try {
      const cuda::DeviceGuard guard(entries.front().device);
      entries.front().await();
      entries.clear();
    } catch (const DeviceError&) {
      entries.clear();  // A GPU that has failed runs nothing more.
    }
  }

  // What is left stays, since the libraries that own it are about to be torn down.
  void Stop() {
    if (getpid() != process_) return;
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    changed_.wait(lock, [&] { return !is_busy_; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  KeptList queue_;
  bool is_busy_ = false;
  bool is_stopped_ = false;
  pid_t process_ = getpid();
};

void GiveToGraph(cudaGraph_t graph, KeptList entries) {
  auto held = std::make_unique<KeptList>(std::move(entries));
  const auto post = [](void* pointer) {
    Releaser::Get().Post(*std::unique_ptr<KeptList>(static_cast<KeptList*>(pointer)));
  };
  cudaUserObject_t object = nullptr;
  cuda::Check(cudaUserObjectCreate(&object, held.get(), post, 1, cudaUserObjectNoDestructorSync),
              "attach memory to a graph");
  [[maybe_unused]] const KeptList* owned_by_object = held.release();
  cuda::Check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
              "attach memory to a graph");
}

}  // namespace

void KeepUntilDone(Device device, std::optional<Stream> stream, std::shared_ptr<const void> owner) {
  if (!device.is_cuda()) return;
  const cuda::DeviceGuard guard(device);
  Releaser& releaser = Releaser::Get();
  KeptList entries = {{device, std::move(owner)}};
  if (!stream) {
    entries.front().await = cuda::AwaitAllStreams;
    return releaser.Post(entries);
  }
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  cuda::Check(cudaStreamGetCaptureInfo(cuda::Native(*stream), &status, nullptr, &graph),
              "query the stream");
  if (status == cudaStreamCaptureStatusActive) return GiveToGraph(graph, std::move(entries));
  cuda::Event event = cuda::MakeEvent(cudaEventDisableTiming | cudaEventBlockingSync);
  cuda::Record(event, *stream);
  entries.front().await = [done = std::shared_ptr<CUevent_st>(std::move(event))] {
    cuda::Check(cudaEventSynchronize(done.get()), "finish the stream's work");
  };
  releaser.Post(entries);
}

}  // namespace phi::inline v1
