#include <cuda_runtime_api.h>

#include "tests/support/buffer.h"

namespace phi::testing {
namespace {

TEST(CudaGraph, ReplaysAfterEvictionAndWorkspaceGrowth) {
  if (CudaDeviceCount() == 0) GTEST_SKIP() << "There is no GPU";
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    Context context({.stream = stream, .cache_capacity = 2});
    const auto filled = [&](const Dims& shape, Value value) {
      return Upload(context, Device::Cuda(), dtype, FilledArray(shape, value));
    };
    Tensor input = filled({2, 16, 8, 8}, 1);
    const Tensor filter = filled({16, 16, 2, 2}, 1);
    Tensor out = filled({2, 16, 7, 7}, 0);
    const auto run = [&] {
      Conv2d(context, input, filter, {}, &out);
      Add(context, out, 1, &out);
    };
    run();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    run();
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);

    for (const std::int64_t size : {20, 40, 60})
      Conv2d(context, filled({2, 16, size, size}, 7), filter);
    Add(context, input, input, &input);
    ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    EXPECT_TRUE(Near(Download(context, out), FilledArray(out.shape(), 129)));
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
  }
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace phi::testing
