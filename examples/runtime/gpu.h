// The runtime's own CUDA resources.

#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <span>

namespace runtime {

class Gpu {
 public:
  explicit Gpu(std::size_t bytes);

  std::span<std::byte> memory() const { return {static_cast<std::byte*>(memory_.get()), bytes_}; }
  cudaStream_t stream() const { return stream_.get(); }

  /// Records the work that `enqueue` puts on the stream as one graph.
  void Capture(const std::function<void()>& enqueue);
  /// Runs that graph, and waits for it.
  void Replay() const;

 private:
  template <class T>
  using Owned = std::unique_ptr<T, cudaError_t (*)(T*)>;

  std::size_t bytes_;
  Owned<void> memory_{nullptr, cudaFree};
  Owned<CUstream_st> stream_{nullptr, cudaStreamDestroy};
  Owned<CUgraphExec_st> graph_{nullptr, cudaGraphExecDestroy};
};

}  // namespace runtime
