// What the core needs from the CUDA runtime, without its headers. Internal.
// cuda.cc implements it; in a build without CUDA, cuda_absent.cc does.
#pragma once

#include <cstddef>
#include <functional>

#include "phi/core/device.h"

namespace phi::inline v1::cuda {

/// Makes `index` the current GPU, and returns the one that was.
int ExchangeDevice(int index);
void RestoreDevice(int index) noexcept;

/// Makes a GPU current for a scope. Does nothing for the CPU.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device)
      : index_(device.index), previous_(device.is_cuda() ? ExchangeDevice(index_) : index_) {}
  ~DeviceGuard() {
    if (previous_ != index_) RestoreDevice(previous_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int index_;
  int previous_;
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

/// Null when the device is out of memory. Like Free, it is allowed while a graph is captured.
void* Allocate(std::size_t bytes);
void Free(void* data) noexcept;

void Copy(void* to, const void* from, std::size_t bytes, Stream stream);
void Fill(void* data, int byte, std::size_t bytes, Stream stream);
void Synchronize(Stream stream);
bool IsCapturing(Stream stream);

/// The seconds that the device spends on the work that `enqueue` puts on the stream that it is
/// given. The work is replayed as a graph, so that the host's launch costs do not count.
double Time(const std::function<void(Stream)>& enqueue);

}  // namespace phi::inline v1::cuda
