// What the core needs from the CUDA runtime, without its headers. Internal.
// In a build without CUDA, absent.cc takes the place of the other sources in this folder.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "phi/core/device.h"

namespace phi::inline v1::cuda {

/// A CUcontext. It may be null, as on a thread that has not used CUDA.
using DriverContext = void*;

/// Unless this thread's context is on GPU `index`, makes that GPU's primary context current, and
/// returns the context to put back.
std::optional<DriverContext> EnterDevice(int index);
void RestoreContext(DriverContext context) noexcept;
/// Of the current context. No other context ever has it.
std::uint64_t ContextId();

/// Gives this thread a context on a GPU for a scope. Does nothing for the CPU.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device) {
    if (device.is_cuda()) previous_ = EnterDevice(device.index);
  }
  ~DeviceGuard() {
    if (previous_) RestoreContext(*previous_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  std::optional<DriverContext> previous_;
};

void PushRange(const char* name);
void PopRange();

/// Names a scope's GPU work for profilers, through NVTX. Does nothing for the CPU.
class NamedRange {
 public:
  NamedRange(Device device, const char* name) : is_open_(device.is_cuda()) {
    if (is_open_) PushRange(name);
  }
  ~NamedRange() {
    if (is_open_) PopRange();
  }
  NamedRange(const NamedRange&) = delete;
  NamedRange& operator=(const NamedRange&) = delete;

 private:
  bool is_open_;
};

/// The GPU's model, and the driver's CUDA version.
std::string DescribeDevice(int index);

/// For GPU memory only. Making it touches no GPU.
std::unique_ptr<Allocator> MakeAllocator();

/// Work with equal ids runs in order. A handle does not tell that: cudaStreamPerThread is another
/// stream on each thread, a destroyed stream's handle is used again, and a graph replays anywhere.
struct QueueId {
  std::optional<std::uint64_t> capture;
  std::uint64_t stream;

  // NOLINTNEXTLINE(modernize-use-nullptr): the compiler writes the comparison with 0.
  friend auto operator<=>(const QueueId&, const QueueId&) = default;
};

QueueId QueueOf(Stream stream);

void Copy(void* to, const void* from, std::size_t bytes, Stream stream);
void Fill(void* data, int byte, std::size_t bytes, Stream stream);
void Synchronize(Stream stream);

/// On a stream that is being captured, enqueues steps that each wait only for the earlier ones that
/// `waits` lists. Its last entry is for whatever the stream gets next.
void CaptureBranches(Stream stream, std::span<const std::vector<int>> waits,
                     const std::function<void(int)>& enqueue);

/// The seconds that the device spends on the work that `enqueue` puts on the stream that it is
/// given. The work is replayed as a graph, so that the host's launch costs do not count.
double Time(const std::function<void(Stream)>& enqueue);

}  // namespace phi::inline v1::cuda
