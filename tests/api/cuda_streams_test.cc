// Streams, graphs, CUDA contexts and the memory that they hold.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <thread>
#include <utility>

#include "tests/support/buffer.h"
#include "tests/support/cuda_driver.h"

namespace phi::testing {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kGiB = 1 << 30;

constexpr unsigned kDriverVersion = 12050;
#define DRIVER_FUNCTION(name) FindDriverFunction<decltype(&(name))>(#name, kDriverVersion)

std::int64_t FreeBytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  return static_cast<std::int64_t>(free);
}

// Holds a stream back until it is opened, or for two seconds.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) { cudaLaunchHostFunc(stream, Wait, this); }
  ~Gate() {
    Open();
    cudaDeviceSynchronize();
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void Open() { is_open_ = true; }
  bool was_passed() const { return was_passed_; }

 private:
  static void Wait(void* self) {
    Gate& gate = *static_cast<Gate*>(self);
    for (int wait = 0; !gate.is_open_ && wait < 2000; ++wait) std::this_thread::sleep_for(1ms);
    gate.was_passed_ = true;
  }

  std::atomic<bool> is_open_ = false;
  std::atomic<bool> was_passed_ = false;
};

class Graph {
 public:
  template <class Body>
  Graph(cudaStream_t stream, const Body& body) {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(body());
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&executable_, graph), cudaSuccess);
    cudaGraphDestroy(graph);
  }
  ~Graph() { cudaGraphExecDestroy(executable_); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void Launch(cudaStream_t stream) const {
    EXPECT_EQ(cudaGraphLaunch(executable_, stream), cudaSuccess);
  }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

class CudaStreams : public ::testing::Test {
 protected:
  void SetUp() override {
    if (CudaDeviceCount() == 0) GTEST_SKIP() << "There is no GPU";
    for (cudaStream_t& stream : streams_) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  }
  void TearDown() override {
    for (cudaStream_t stream : streams_) {
      if (stream != nullptr) cudaStreamDestroy(stream);
    }
  }

  Tensor Filled(const Dims& shape, double value, DType dtype = DType::kFloat32) {
    const Tensor one = Upload(plain_, Device::Cuda(), dtype, FilledArray({1}, value));
    Tensor tensor = plain_.Allocate({dtype, shape, {}, Device::Cuda()});
    Cast(plain_, one.AsStrided(shape, Dims::Filled(shape.size(), 0)), dtype, &tensor);
    plain_.Synchronize();
    return tensor;
  }

  ::testing::AssertionResult IsFilledWith(const Tensor& tensor, double value) {
    cudaDeviceSynchronize();
    const Tensor errors = AbsMax(plain_, Subtract(plain_, tensor, value));
    return Near(Download(plain_, errors), FilledArray(errors.shape(), 0), {0, 1e-3 * value});
  }

  Context plain_;
  std::array<cudaStream_t, 2> streams_ = {};
};

TEST_F(CudaStreams, AGraphReplaysAfterEvictionAndWorkspaceGrowth) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    Context context({.stream = streams_[0], .cache_capacity = 2});
    Tensor input = Filled({2, 16, 8, 8}, 1, dtype);
    const Tensor filter = Filled({16, 16, 2, 2}, 1, dtype);
    Tensor out;
    const Graph graph(streams_[0], [&] { out = Add(context, Conv2d(context, input, filter), 1); });
    graph.Launch(streams_[0]);
    for (const std::int64_t size : {20, 40, 60}) {
      const Tensor larger = Filled({2, 16, size, size}, 7, dtype);
      Conv2d(context, larger, filter);
      context.Synchronize();
    }
    Add(context, input, input, &input);
    graph.Launch(streams_[0]);
    EXPECT_TRUE(IsFilledWith(out, 129));
  }
}

TEST_F(CudaStreams, TwoGraphsOfOneContextReplayAtOnce) {
  Context context({.stream = streams_[0]});
  const Tensor filter = Filled({64, 64, 3, 3}, 1);
  const std::array inputs = {Filled({4, 64, 58, 58}, 1), Filled({4, 64, 58, 58}, 2)};
  std::array outputs = {Filled({4, 64, 56, 56}, 0), Filled({4, 64, 56, 56}, 0)};
  const auto run = [&](int i) {
    for (int repeat = 0; repeat < 20; ++repeat) Conv2d(context, inputs[i], filter, {}, &outputs[i]);
  };
  run(0);
  const Graph first(streams_[0], [&] { run(0); });
  const Graph second(streams_[0], [&] { run(1); });
  for (int round = 0; round < 20; ++round) {
    cudaDeviceSynchronize();
    first.Launch(streams_[0]);
    second.Launch(streams_[1]);
    ASSERT_TRUE(IsFilledWith(outputs[0], 576));
    ASSERT_TRUE(IsFilledWith(outputs[1], 1152));
  }
}

TEST_F(CudaStreams, AContextMayLiveInsideACapture) {
  for (const char* kernel : {"", "cudnn"}) {
    const Tensor input = Filled({2, 64, 18, 18}, 1);
    const Tensor filter = Filled({64, 64, 3, 3}, 1);
    Tensor out = Filled({2, 64, 16, 16}, 0);
    const Graph graph(streams_[0], [&] {
      Context context({.stream = streams_[0], .force_kernel = kernel});
      Conv2d(context, input, filter, {}, &out);
    });
    graph.Launch(streams_[0]);
    EXPECT_TRUE(IsFilledWith(out, 576));
  }
}

TEST_F(CudaStreams, AGraphReusesItsMemoryAndTakesItAlong) {
  const Tensor x = Filled({kGiB / 16}, 1);
  Tensor out = Filled(x.shape(), 0);
  Context context({.stream = streams_[0]});
  Add(context, x, 1, &out);
  context.Synchronize();
  const std::int64_t before = FreeBytes();
  {
    const Graph graph(streams_[0], [&] {
      Tensor y = x;
      for (int op = 1; op < 40; ++op) y = Add(context, y, 1);
      Add(context, y, 1, &out);
    });
    graph.Launch(streams_[0]);
    context.Synchronize();
    EXPECT_LT(before - FreeBytes(), kGiB);
  }
  for (int wait = 0; wait < 2000 && before - FreeBytes() > 64 * kMiB; ++wait)
    std::this_thread::sleep_for(1ms);
  EXPECT_LE(before - FreeBytes(), 64 * kMiB);
  EXPECT_TRUE(IsFilledWith(out, 41));
}

TEST_F(CudaStreams, ThreadsThatTakeTurnsHaveTheirOwnPerThreadStreams) {
  Context context({.stream = cudaStreamPerThread});
  const Tensor x = Filled({kMiB}, 1);
  Tensor copy = Filled({kMiB}, 0);
  Add(context, Add(context, x, 1), 0, &copy);
  context.Synchronize();
  Gate gate(cudaStreamPerThread);
  // This thread's intermediate is dropped while its work is still queued.
  const void* const queued = Add(context, x, 1).data();
  std::jthread([&] {
    const Tensor other = Add(context, x, 5);
    cudaEvent_t done = nullptr;
    cudaEventCreate(&done);
    cudaEventRecord(done, cudaStreamPerThread);
    std::this_thread::sleep_for(50ms);
    EXPECT_TRUE(other.data() != queued || cudaEventQuery(done) == cudaErrorNotReady);
    gate.Open();
    EXPECT_TRUE(IsFilledWith(other, 6));
    cudaEventDestroy(done);
  }).join();
}

TEST_F(CudaStreams, AHugeOutputThatIsDroppedIsFreeForOthers) {
  for (cudaStream_t stream : {cudaStream_t{}, streams_[0]}) {
    Context context({.stream = stream});
    const std::int64_t bytes = FreeBytes() / 10 * 6;
    context.Allocate({DType::kUInt8, {bytes}, {}, Device::Cuda()});
    void* other = nullptr;
    EXPECT_EQ(cudaMalloc(&other, bytes), cudaSuccess);
    cudaFree(other);
    cudaGetLastError();
  }
}

TEST_F(CudaStreams, AWarmStepNeverWaitsForTheGpu) {
  const std::int64_t bytes = FreeBytes() / 80;
  const Tensor x = Filled({bytes / 4}, 1);
  for (cudaStream_t stream : {cudaStream_t{}, streams_[0]}) {
    Context context({.stream = stream});
    const auto step = [&] {
      std::array<Tensor, 8> outputs;
      for (Tensor& output : outputs) output = Add(context, x, 1);
    };
    step();
    context.Synchronize();
    const Gate gate(stream);
    step();
    step();
    EXPECT_FALSE(gate.was_passed());
  }
}

TEST_F(CudaStreams, TensorsMayOutliveTheirStreamAndAreFreedOnlyAfterItsWork) {
  const Tensor x = Filled({kGiB / 4}, 1);
  Tensor out = Filled(x.shape(), 0);
  Add(plain_, x, 1, &out);
  plain_.Synchronize();
  const std::int64_t before = FreeBytes();
  std::optional<Gate> gate;
  {
    Context context({.stream = streams_[1]});
    const Tensor y = Add(context, x, 2);
    gate.emplace(streams_[1]);
    Add(context, y, 2, &out);
    cudaStreamDestroy(std::exchange(streams_[1], nullptr));
  }
  EXPECT_TRUE(gate->was_passed());
  EXPECT_LE(before - FreeBytes(), 64 * kMiB);
  EXPECT_TRUE(IsFilledWith(out, 5));
}

TEST_F(CudaStreams, AnotherContextMayBeDestroyedDuringACapture) {
  Tensor x = Filled({kMiB}, 1);
  std::optional<Context> other(std::in_place, ContextOptions{.stream = streams_[1]});
  Add(*other, x, 1);
  other->Synchronize();
  Context context({.stream = streams_[0]});
  const Graph graph(streams_[0], [&] {
    Add(context, x, 1, &x);
    other.reset();
  });
  graph.Launch(streams_[0]);
  EXPECT_TRUE(IsFilledWith(x, 2));
}

TEST_F(CudaStreams, TheCallersOwnCudaContextStaysCurrent) {
  CUcontext own = nullptr;
  CUctxCreateParams params{};
  using Create = CUresult (*)(CUcontext*, CUctxCreateParams*, unsigned, CUdevice);
  ASSERT_EQ(FindDriverFunction<Create>("cuCtxCreate", kDriverVersion)(&own, &params, 0, 0),
            CUDA_SUCCESS);
  {
    Context context;
    const auto filled = [&](const Dims& shape) {
      return Upload(context, Device::Cuda(), DType::kFloat16, FilledArray(shape, 1),
                    Layout::kChannelsLast);
    };
    const Tensor out = Conv2d(context, filled({4, 64, 50, 50}), filled({64, 64, 3, 3}));
    CUcontext current = nullptr;
    DRIVER_FUNCTION(cuCtxGetCurrent)(&current);
    EXPECT_EQ(current, own);
    EXPECT_TRUE(Near(Download(context, out), FilledArray(out.shape(), 576)));
  }
  DRIVER_FUNCTION(cuCtxDestroy)(own);
}

TEST_F(CudaStreams, AThreadThatUsesOnlyTheSecondGpuLeavesTheFirstAlone) {
  if (CudaDeviceCount() < 2) GTEST_SKIP() << "It takes two GPUs";
  std::jthread([] {
    Context context({.cuda_device = 1});
    Add(context, Upload(context, Device::Cuda(1), DType::kFloat32, FilledArray({4}, 1)), 1);
    CUcontext current = nullptr;
    DRIVER_FUNCTION(cuCtxGetCurrent)(&current);
    EXPECT_EQ(current, nullptr);
  }).join();
}

}  // namespace
}  // namespace phi::testing
