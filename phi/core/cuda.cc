#include "phi/core/cuda.h"

#include <nvtx3/nvToolsExt.h>

#include <memory>

#include "phi/core/cuda_status.h"

namespace phi::inline v1 {
namespace cuda {
namespace {

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

cudaStream_t Native(Stream stream) { return static_cast<cudaStream_t>(stream); }

Event MakeEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return {event, cudaEventDestroy};
}

void Record(const Event& event, Stream stream) {
  Check(cudaEventRecord(event.get(), Native(stream)), "record an event");
}

using Executable = std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)>;

Executable Capture(cudaStream_t stream, const std::function<void(Stream)>& enqueue) {
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "start a capture");
  std::exception_ptr failure;
  try {
    enqueue(stream);
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
  Check(status, "capture a graph");
  if (failure) std::rethrow_exception(failure);
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  return {executable, cudaGraphExecDestroy};
}

}  // namespace

int ExchangeDevice(int index) {
  int previous = 0;
  Check(cudaGetDevice(&previous), "find a GPU");
  if (previous != index) Check(cudaSetDevice(index), "select the GPU");
  return previous;
}

void RestoreDevice(int index) noexcept { cudaSetDevice(index); }

void* Allocate(std::size_t bytes) {
  const RelaxedCapture relaxed;
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  Check(status, "allocate memory");
  return data;
}

void PushRange(const char* name) { nvtxRangePushA(name); }
void PopRange() { nvtxRangePop(); }

std::string DescribeDevice(int index) {
  cudaDeviceProp properties{};
  int driver = 0;
  Check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
  Check(cudaDriverGetVersion(&driver), "read the driver's version");
  return StrCat(properties.name, " with ", properties.multiProcessorCount,
                " multiprocessors, driver ", driver);
}

void Free(void* data) noexcept {
  const RelaxedCapture relaxed;
  cudaFree(data);
}

void Copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, Native(stream)), "copy memory");
}

void Fill(void* data, int byte, std::size_t bytes, Stream stream) {
  Check(cudaMemsetAsync(data, byte, bytes, Native(stream)), "fill memory");
}

void Synchronize(Stream stream) {
  Check(cudaStreamSynchronize(Native(stream)), "finish the stream's work");
}

bool IsCapturing(Stream stream) {
  if (stream == nullptr) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Check(cudaStreamIsCapturing(Native(stream), &status), "query the stream");
  return status != cudaStreamCaptureStatusNone;
}

double Time(const std::function<void(Stream)>& enqueue) {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, cudaStreamDestroy);
  enqueue(stream);  // Libraries load their code on first use.
  const Executable graph = Capture(stream, enqueue);
  const Event start = MakeEvent(cudaEventDefault);
  const Event stop = MakeEvent(cudaEventDefault);
  // The first replay keeps the device busy while the timed one is queued.
  Check(cudaGraphLaunch(graph.get(), stream), "launch a graph");
  Record(start, stream);
  Check(cudaGraphLaunch(graph.get(), stream), "launch a graph");
  Record(stop, stream);
  Check(cudaEventSynchronize(stop.get()), "finish timed work");
  float milliseconds = 0;
  Check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "read a timer");
  return milliseconds * 1e-3;
}

}  // namespace cuda

int CudaDeviceCount() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

void WaitForStream(Device device, Stream waiter, Stream source) {
  if (!device.is_cuda() || waiter == source) return;
  const cuda::DeviceGuard guard(device);
  const cuda::Event event = cuda::MakeEvent(cudaEventDisableTiming);
  cuda::Record(event, source);
  cuda::Check(cudaStreamWaitEvent(cuda::Native(waiter), event.get()), "order two streams");
}

}  // namespace phi::inline v1
