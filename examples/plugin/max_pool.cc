#include "max_pool.h"

#include "pool_window.h"

namespace example {
namespace {

// `axis` is 0 for the height and 1 for the width.
PoolAxis AxisOf(const phi::TensorMeta& x, const phi::AttributeMap& attributes, int axis) {
  const auto read = [&](const std::string& name) {
    const phi::Dims& list = attributes.at(name).list();
    if (list.empty() || list.size() > 2 || list[axis % list.size()] < 1)
      throw phi::InvalidArgumentError(name + " must be one or two sizes of 1 or more, got " +
                                      ToString(list));
    return list[axis % list.size()];
  };
  PoolAxis result{x.shape[2 + axis], phi::kUnknownDim, read("kernel_size"), read("strides")};
  if (result.input == phi::kUnknownDim) return result;
  if (result.input < result.window)
    throw phi::InvalidArgumentError("the window is larger than the image " + ToString(x.shape));
  result.output = (result.input - result.window) / result.stride + 1;
  return result;
}

std::vector<phi::TensorMeta> InferMaxPool(phi::List<phi::TensorMeta> inputs,
                                          const phi::AttributeMap& attributes) {
  const phi::TensorMeta& x = inputs[0];
  if (x.rank() != 4)
    throw phi::InvalidArgumentError("x must have rank 4, got " + ToString(x.shape));
  return {
      {x.dtype,
       {x.shape[0], x.shape[1], AxisOf(x, attributes, 0).output, AxisOf(x, attributes, 1).output}}};
}

Pooling PoolingOf(const phi::Problem& problem) {
  const phi::TensorMeta& x = problem.inputs[0];
  return {AxisOf(x, problem.attributes, 0), AxisOf(x, problem.attributes, 1),
          NumElements(problem.outputs[0].shape)};
}

class CpuMaxPool final : public phi::Kernel {
 public:
  explicit CpuMaxPool(const phi::Problem& problem) : pooling_(PoolingOf(problem)) {}

  void Run(const phi::KernelArgs& args) const override {
    // A std::function holds two references without allocating.
    args.context.RunTasks(args.context.options().threads, [this, &args](int task) {
      const std::int64_t share = pooling_.results / args.context.options().threads + 1;
      for (std::int64_t i = task * share; i < std::min((task + 1) * share, pooling_.results); ++i)
        static_cast<float*>(args.outputs[0])[i] =
            pooling_.Result(static_cast<const float*>(args.inputs[0]), i);
    });
  }

 private:
  Pooling pooling_;
};

#ifdef WITH_CUDA
class CudaMaxPool final : public phi::Kernel {
 public:
  explicit CudaMaxPool(const phi::Problem& problem) : pooling_(PoolingOf(problem)) {}

  void Run(const phi::KernelArgs& args) const override {
    if (const char* failure =
            LaunchPooling(pooling_, static_cast<const float*>(args.inputs[0]),
                          static_cast<float*>(args.outputs[0]), args.context.stream()))
      throw phi::DeviceError(failure);
  }

 private:
  Pooling pooling_;
};
#endif

template <class K>
phi::Offer Prepare(const phi::Problem& problem, phi::Context& /*context*/) {
  return phi::Offer::Accept(std::make_shared<K>(problem));
}

}  // namespace

void AddMaxPool(phi::Registry& registry) {
  // With this layout, the library copies any operand that is not row-major.
  registry.AddOp({.name = "max_pool2d",
                  .inputs = {{"x"}},
                  .outputs = {{"out"}},
                  .attributes = {{"kernel_size", phi::AttributeType::kList, phi::Dims{2}},
                                 {"strides", phi::AttributeType::kList, phi::Dims{2}}},
                  .infer_meta = InferMaxPool,
                  .layout = phi::OperandLayout::kRowMajor,
                  .summary = "The largest element of each window.",
                  .samples = {"x=float32[1,2,6,6]"}});
  registry.AddCandidate({"max_pool2d", phi::Backend::kCpu, phi::DType::kFloat32},
                        {"windows", Prepare<CpuMaxPool>});
#ifdef WITH_CUDA
  registry.AddCandidate({"max_pool2d", phi::Backend::kGpu, phi::DType::kFloat32},
                        {"windows", Prepare<CudaMaxPool>});
#endif
}

}  // namespace example
