#include "gpu.h"

#include <stdexcept>

namespace runtime {
namespace {

void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

Gpu::Gpu(std::size_t bytes) : bytes_(bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes));
  memory_.reset(memory);
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream);
}

void Gpu::Capture(const std::function<void()>& enqueue) {
  Check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
  enqueue();
  cudaGraph_t recorded = nullptr;
  Check(cudaStreamEndCapture(stream(), &recorded));
  const Owned<CUgraph_st> owner(recorded, cudaGraphDestroy);
  cudaGraphExec_t graph = nullptr;
  Check(cudaGraphInstantiate(&graph, recorded));
  graph_.reset(graph);
}

void Gpu::Replay() const {
  Check(cudaGraphLaunch(graph_.get(), stream()));
  Check(cudaStreamSynchronize(stream()));
}

}  // namespace runtime
