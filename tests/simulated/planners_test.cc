// The GPU planners keep within the limits of each kind of GPU. No GPU is needed.
#include <set>

#include "tests/simulated/simulated_gpu.h"
#include "tests/support/conv_case.h"
#include "tests/support/matmul_case.h"
#include "tests/support/sample_problems.h"

namespace phi::testing {

void PrintTo(const GpuModel& model, std::ostream* out) { *out << "sm_" << model.architecture; }

namespace {

TensorMeta OnGpu(DType dtype, const Dims& shape, bool is_channels_last = false) {
  TensorMeta meta = Validated({dtype, shape, {}, Device::Cuda()});
  if (!is_channels_last) return meta;
  meta.strides[1] = 1;
  for (int dim = 2; dim < meta.rank(); ++dim) meta.strides[dim] *= shape[1];
  return meta;
}

Signature SignatureFor(std::string op, std::vector<TensorMeta> inputs, List<Attribute> attributes) {
  Signature signature = SignatureOf(op, {}, attributes);
  signature.inputs = std::move(inputs);
  return signature;
}

class Planners : public ::testing::TestWithParam<GpuModel> {
 protected:
  Planners() { Simulate(GetParam()); }

  // Nothing reads the addresses, which only have to lie apart.
  static void Launch(Context& context, const Plan& plan) {
    std::uintptr_t address = 0;
    const auto next_address = [&] { return std::bit_cast<std::byte*>(address += 1ULL << 40); };
    const auto view = [&](const TensorMeta& meta) {
      return meta.is_tensor() ? Tensor(next_address(), meta) : Tensor();
    };
    std::vector<Input> inputs;
    for (const TensorMeta& meta : plan.signature().inputs) inputs.emplace_back(view(meta));
    std::vector<Tensor> tensors(plan.outputs().size());
    std::vector<Tensor*> outputs;
    for (const TensorMeta& meta : plan.outputs()) {
      Tensor& tensor = tensors[outputs.size()] = view(meta);
      outputs.push_back(tensor.defined() ? &tensor : nullptr);
    }
    const std::int64_t before = SimulatedLaunches();
    plan.Run(context, inputs, outputs, {next_address(), plan.workspace_bytes()});
    EXPECT_GT(SimulatedLaunches(), before);
  }

  // The default plan, and some of the kernels that each candidate offers to the tuner.
  void LaunchEveryCandidate(const Signature& signature) {
    Context tuning({.threads = 1, .tuning = true});
    std::vector<std::string> kernels = {""};
    for (const Verdict& verdict : Explain(tuning, signature))
      std::ranges::sample(verdict.kernels, std::back_inserter(kernels), 2, random_);
    for (const std::string& kernel : kernels) {
      SCOPED_TRACE(kernel + " on " + ToString(signature));
      Context context({.threads = 1, .force_kernel = kernel});
      const Plan plan(context, signature);
      Launch(context, plan);
      launched_.insert(kernel.substr(0, kernel.find(':')));
    }
  }

  void ExpectEveryCandidateLaunched(std::string_view op, DType dtype) const {
    for (const auto& entry : GlobalRegistry().Candidates(op, DeviceType::kCuda, dtype)) {
      const std::string& name = entry.candidate->name;
      const bool needs_library =
          name == "cudnn" || name == "cublaslt" || name == "winograd" || name.ends_with("_gemm");
      const bool fits = !name.ends_with("_sm90") || GetParam().architecture == 90;
      if (name == "fallback") continue;  // Tuning leaves it out when another accepts.
      EXPECT_EQ(launched_.contains(name), fits && !needs_library) << name;
    }
  }

  Random random_{1};
  std::set<std::string> launched_;
};

TEST_P(Planners, FitConvolutions) {
  for (const ConvClass kind : kAllConvClasses) {
    for (int trial = 0; trial < 16 && !HasFailure(); ++trial) {
      ConvCase c = RandomConvCase(random_, kind, 1e9);
      if (trial % 3 == 0) c.batch *= 64;
      const DType dtype = trial % 8 < 5 ? DType::kBFloat16 : DType::kFloat32;
      const auto meta = [&](const Dims& shape) { return OnGpu(dtype, shape, trial % 2 == 0); };
      const TensorMeta input = meta(c.input_shape());
      const TensorMeta filter = meta(c.filter_shape());
      const TensorMeta output = meta(c.output_shape());
      LaunchEveryCandidate(SignatureFor("fused_" + c.op() + "_add_act",
                                        {input, filter, OnGpu(dtype, {output.shape[1]}), output},
                                        c.attributes()));
      for (const int skipped : {0, 1}) {
        Signature grad = SignatureFor(c.op() + "_grad", {input, filter, output}, c.attributes());
        grad.outputs.resize(2);
        grad.outputs[skipped] = TensorMeta::Absent();
        LaunchEveryCandidate(grad);
      }
    }
  }
  ExpectEveryCandidateLaunched("conv2d", DType::kBFloat16);
}

TEST_P(Planners, RoundNoSumBeforeItsEpilogue) {
  Context context({.threads = 1, .force_kernel = "depthwise_large_stride"});
  const auto half = [](const Dims& shape) { return OnGpu(DType::kBFloat16, shape); };
  Signature fused{"fused_conv2d_add_act",
                  {half({2, 8, 36, 20}), half({8, 1, 8, 8}), half({8})},
                  {{"groups", 8}, {"paddings", 2}, {"strides", 4}}};
  EXPECT_EQ(Plan(context, fused).kernel(), "depthwise_large_stride");
  fused.outputs = {OnGpu(DType::kBFloat16, {2, 8, 9, 5}, /*is_channels_last=*/true)};
  EXPECT_TRUE(Refuses<NotFoundError>([&] { Plan(context, fused); }, {"would round the sums"}));
}

// Three channels are padded, which needs a repair for NaN, and that needs the residual.
TEST_P(Planners, KeepNoCopyOfAResidualInAGraph) {
  const std::vector inputs = {OnGpu(DType::kBFloat16, {32, 3, 224, 224}, true),
                              OnGpu(DType::kBFloat16, {64, 3, 3, 3}, true),
                              OnGpu(DType::kBFloat16, {32, 64, 112, 112}, true)};
  Graph graph;
  const auto input = [&](int i) { return graph.Input(inputs[i].dtype, inputs[i].shape); };
  graph.Output(graph.Apply("fused_conv2d_add_act", {input(0), input(1), {}, input(2)},
                           {{"strides", 2}, {"paddings", 1}}));
  Context context({.threads = 1});
  const GraphPlan plan(context, graph, inputs, {inputs[2]});
  EXPECT_LT(plan.workspace_bytes(), NumElements(inputs[2].shape) * SizeOf(DType::kBFloat16));
}

TEST_P(Planners, FitInt8ProductsAndConvolutions) {
  for (int trial = 0; trial < 100 && !HasFailure(); ++trial) {
    MatmulCase product = RandomMatmulCase(random_);
    product.rows *= product.x_is_vector ? 1 : 1 + trial % 2 * 20;
    if (NumElements(product.out_shape()) > 0) {
      LaunchEveryCandidate(SignatureFor(
          "matmul",
          {OnGpu(DType::kInt8, product.x_shape()), OnGpu(DType::kInt8, product.y_shape())},
          product.attributes()));
    }
    const ConvCase c =
        RandomConvCase(random_, kAllConvClasses[trial % kAllConvClasses.size()], 1e9);
    if (c.op() != "conv2d") continue;
    LaunchEveryCandidate(SignatureFor(
        "conv2d",
        {OnGpu(DType::kInt8, c.input_shape(), true), OnGpu(DType::kInt8, c.filter_shape(), true)},
        c.attributes()));
  }
  ExpectEveryCandidateLaunched("conv2d", DType::kInt8);
}

TEST_P(Planners, FitEveryOp) {
  Context context({.threads = 1});
  std::vector<Signature> problems = SampleProblems(Device::Cuda());
  for (const std::int64_t size : {7, 1000, 12288, 50257, 1 << 20}) {
    const TensorMeta rows = OnGpu(DType::kFloat32, {300, size});
    const TensorMeta row = OnGpu(DType::kFloat32, {size});
    problems.insert(problems.end(),
                    {{"softmax", {rows}},
                     {"softmax", {rows}, {{"axis", 0}}},
                     {"abs_max", {rows}},
                     {"quantize_rows", {rows}},
                     {"multiply_grad", {rows, row, rows}},
                     {"fused_bias_residual_layernorm", {rows, row, rows, row, row}}});
  }
  for (const bool is_last : {false, true}) {
    for (const Dims& shape :
         {Dims{128, 256, 56, 56}, Dims{128, 2048, 7, 7}, Dims{2, 320, 64, 64}}) {
      const TensorMeta image = OnGpu(DType::kBFloat16, shape, is_last);
      problems.insert(problems.end(), {{"batch_norm", {image}},
                                       {"group_norm", {image}, {{"groups", 32}}},
                                       {"instance_norm", {image}}});
    }
  }
  for (const Signature& signature : problems) {
    SCOPED_TRACE(ToString(signature));
    Launch(context, Plan(context, signature));
  }
}

// An A100, an RTX 3090, an H100 and an RTX 5090.
INSTANTIATE_TEST_SUITE_P(, Planners,
                         ::testing::Values(GpuModel{80, 108, 163 << 10, 164 << 10, 2048},
                                           GpuModel{86, 82, 99 << 10, 100 << 10, 1536},
                                           GpuModel{90, 132, 227 << 10, 228 << 10, 2048},
                                           GpuModel{120, 170, 99 << 10, 100 << 10, 1536}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace phi::testing
