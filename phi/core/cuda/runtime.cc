// Contexts, streams and timing.
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <memory>

#include "phi/core/cuda/cuda.h"
#include "phi/core/cuda/status.h"

namespace phi::inline v1 {
namespace cuda {
namespace {

// The runtime knows only primary contexts.
struct Driver {
  static const Driver& Get() {
    static const Driver kDriver;
    return kDriver;
  }

  decltype(&cuCtxGetCurrent) get_context = PHI_DRIVER_FUNCTION(cuCtxGetCurrent);
  decltype(&cuCtxSetCurrent) set_context = PHI_DRIVER_FUNCTION(cuCtxSetCurrent);
  decltype(&cuCtxGetId) context_id = PHI_DRIVER_FUNCTION(cuCtxGetId);
};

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

std::optional<DriverContext> EnterDevice(int index) {
  int device = 0;
  CUcontext context = nullptr;
  Check(cudaGetDevice(&device), "find a GPU");
  Driver::Get().get_context(&context);
  if (context != nullptr && device == index) return std::nullopt;
  Check(cudaSetDevice(index), "select the GPU");
  // With no context, the thread keeps this one only if any call to the runtime would have bound it.
  return device == index ? std::nullopt : std::optional<DriverContext>(context);
}

// NOLINTNEXTLINE(bugprone-exception-escape): EnterDevice has loaded the driver.
void RestoreContext(DriverContext context) noexcept {
  Driver::Get().set_context(static_cast<CUcontext>(context));
}

std::uint64_t ContextId() {
  unsigned long long id = 0;
  if (Driver::Get().context_id(nullptr, &id) != CUDA_SUCCESS)
    throw DeviceError("CUDA failed to identify the current context");
  return id;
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

void Copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, Native(stream)), "copy memory");
}

void Fill(void* data, int byte, std::size_t bytes, Stream stream) {
  Check(cudaMemsetAsync(data, byte, bytes, Native(stream)), "fill memory");
}

void Synchronize(Stream stream) {
  Check(cudaStreamSynchronize(Native(stream)), "finish the stream's work");
}

QueueId QueueOf(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  Check(cudaStreamGetCaptureInfo(Native(stream), &status, &id), "query the stream");
  // A stream does not tell its own id while it is captured.
  if (status != cudaStreamCaptureStatusNone) return {id, reinterpret_cast<std::uintptr_t>(stream)};
  Check(cudaStreamGetId(Native(stream), &id), "query the stream");
  return {std::nullopt, id};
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

bool IsCapturing(Device device, Stream stream) {
  if (!device.is_cuda() || stream == nullptr) return false;
  const cuda::DeviceGuard guard(device);
  return cuda::QueueOf(stream).capture.has_value();
}

}  // namespace phi::inline v1
