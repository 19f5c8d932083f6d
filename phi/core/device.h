#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "phi/core/export.h"

namespace phi::inline v1 {

enum class DeviceType : std::uint8_t { kCpu, kCuda };

struct Device {
  DeviceType type = DeviceType::kCpu;
  int index = 0;

  static constexpr Device Cpu() { return {}; }
  static constexpr Device Cuda(int index = 0) { return {DeviceType::kCuda, index}; }

  constexpr bool is_cuda() const { return type == DeviceType::kCuda; }
  friend constexpr bool operator==(Device, Device) = default;
};

/// "cpu" or "cuda:N".
PHI_API std::string ToString(Device device);
PHI_API Device ParseDevice(std::string_view name);

/// A cudaStream_t. Null is CUDA's legacy default stream.
using Stream = void*;

/// 0 in a build without CUDA, and on a machine without a driver.
PHI_API int CudaDeviceCount();

/// Makes work queued on `waiter` from now on wait for the work already queued on `source`.
PHI_API void WaitForStream(Device device, Stream waiter, Stream source);

/// Whether work on `stream` goes into a CUDA graph.
PHI_API bool IsCapturing(Device device, Stream stream);

/// Keeps `owner` until the work already queued on `stream` is done, or on every stream if none is
/// given. If that work is being captured, the graph keeps it. A thread of the library lets go of
/// it.
PHI_API void KeepUntilDone(Device device, std::optional<Stream> stream,
                           std::shared_ptr<const void> owner);

/// The instruction sets that CPU kernels are compiled for, weakest first.
enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512 };

/// The strongest instruction set that this processor runs.
PHI_API Isa BestIsa();
PHI_API std::string_view ToString(Isa isa);

/// The source of every tensor and workspace that a context allocates.
class PHI_API Allocator {
 public:
  virtual ~Allocator() = default;

  /// Returns memory aligned to 16 bytes or more for use on `stream`, or null to refuse.
  virtual void* Allocate(std::size_t bytes, Device device, Stream stream) = 0;

  /// Gets the arguments of the matching Allocate, on any thread. Work queued on `stream` may still
  /// be using the memory.
  virtual void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept = 0;

  /// Whether GPU memory is cheap to take and give back, and stays with a CUDA graph that was
  /// captured meanwhile. A context then takes its GPU workspace for each call, and keeps none.
  virtual bool is_stream_ordered() const { return false; }
};

/// The C++ heap on the CPU, and CUDA's stream-ordered allocator on the GPU.
PHI_API std::shared_ptr<Allocator> MakeDefaultAllocator();

}  // namespace phi::inline v1
