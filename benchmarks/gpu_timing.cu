#include <stdexcept>

#include "benchmarks/gpu_timing.h"

namespace phi::benchmarks {
namespace {

__global__ void DoNothing() {}

void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Replay {
  ~Replay() {
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
  }

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
};

}  // namespace

Stream ReplayStream() { return cudaStreamPerThread; }

std::function<double()> CaptureReplay(Context& context, const std::function<void()>& enqueue) {
  const cudaStream_t stream = cudaStreamPerThread;
  const auto replay = std::make_shared<Replay>();
  context.set_stream(stream);
  enqueue();
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  enqueue();
  Check(cudaStreamEndCapture(stream, &replay->graph));
  Check(cudaGraphInstantiate(&replay->executable, replay->graph));
  Check(cudaEventCreate(&replay->start));
  Check(cudaEventCreate(&replay->stop));
  return [=] {
    // The first launch keeps the device busy while the timed one is queued.
    Check(cudaGraphLaunch(replay->executable, stream));
    Check(cudaEventRecord(replay->start, stream));
    Check(cudaGraphLaunch(replay->executable, stream));
    Check(cudaEventRecord(replay->stop, stream));
    Check(cudaEventSynchronize(replay->stop));
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, replay->start, replay->stop));
    return milliseconds * 1e-3;
  };
}

void LaunchBareKernel(Stream stream) {
  DoNothing<<<1, 32, 0, static_cast<cudaStream_t>(stream)>>>();
}

}  // namespace phi::benchmarks
