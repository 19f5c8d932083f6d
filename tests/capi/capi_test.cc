#include <gtest/gtest.h>

#include <filesystem>
#include <numeric>
#include <utility>

#include "phi/capi/phi_c.h"
#include "phi/phi.h"

namespace {

::testing::AssertionResult Fails(phi_status status, phi_status expected, std::string_view part) {
  if (status == expected && std::string_view(phi_last_error()).find(part) != std::string_view::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << status << ": " << phi_last_error();
}

class CInterface : public ::testing::Test {
 protected:
  CInterface() { EXPECT_EQ(phi_context_create(nullptr, &context_), PHI_OK); }
  ~CInterface() override { phi_context_destroy(context_); }

  void Recreate(const phi_options& options) {
    phi_context_destroy(context_);
    ASSERT_EQ(phi_context_create(&options, &context_), PHI_OK);
  }
  phi_status Call(const char* op, const std::vector<phi_tensor>& inputs,
                  const std::vector<phi_attribute>& attributes = {}) {
    return phi_call(context_, op, {inputs.data(), static_cast<int>(inputs.size()), &out_, 1},
                    attributes.data(), static_cast<int>(attributes.size()));
  }

  static constexpr std::array<std::int64_t, 2> kShape = {2, 2};
  using Floats = std::array<float, 4>;
  phi_context* context_ = nullptr;
  Floats values_ = {1, -2, 3, 4};
  Floats results_ = {};
  phi_tensor x_ = {values_.data(), PHI_FLOAT32, 2, kShape.data()};
  phi_tensor out_ = {results_.data(), PHI_FLOAT32, 2, kShape.data()};
};

TEST_F(CInterface, TakesStridesScalarsAndEachTypeOfAttribute) {
  constexpr std::array<std::int64_t, 2> kTransposed = {1, 2};
  std::int64_t ten = 10;
  phi_tensor transposed = x_;
  transposed.strides = kTransposed.data();
  ASSERT_EQ(Call("multiply", {transposed, {.data = &ten, .dtype = PHI_INT64, .kind = PHI_SCALAR}}),
            PHI_OK);
  EXPECT_EQ(results_, (Floats{10, 30, -20, 40}));
  ASSERT_EQ(Call("scale", {x_},
                 {{.name = "scale", .type = PHI_ATTRIBUTE_INTEGER, .integer = 2},
                  {.name = "bias", .type = PHI_ATTRIBUTE_REAL, .real = 0.5},
                  {.name = "bias_after_scale", .type = PHI_ATTRIBUTE_INTEGER}}),
            PHI_OK);
  EXPECT_EQ(results_, (Floats{3, -3, 7, 9}));

  constexpr std::array<std::int64_t, 3> kImage = {1, 1, 4};
  constexpr std::array<std::int64_t, 3> kFilter = {1, 1, 2};
  constexpr std::array<std::int64_t, 2> kPaddings = {1, 0};
  out_ = {results_.data(), PHI_FLOAT32, 3, kImage.data()};
  ASSERT_EQ(Call("fused_conv1d_add_act",
                 {{values_.data(), PHI_FLOAT32, 3, kImage.data()},
                  {values_.data(), PHI_FLOAT32, 3, kFilter.data()},
                  {.kind = PHI_ABSENT}},
                 {{.name = "paddings",
                   .type = PHI_ATTRIBUTE_LIST,
                   .list = kPaddings.data(),
                   .list_size = 2},
                  {.name = "activation", .type = PHI_ATTRIBUTE_TEXT, .text = "identity"}}),
            PHI_OK);
  EXPECT_EQ(results_, (Floats{-2, 5, -8, -5}));
}

TEST_F(CInterface, APlanIsDescribedTunedPackedAndRun) {
  const std::array inputs = {x_, x_};
  std::array<phi_plan*, 3> plans = {};
  ASSERT_EQ(phi_plan_parse(context_, "matmul x=float32[2,2] y=float32[2,2]", plans.data()), PHI_OK);
  ASSERT_EQ(phi_plan_tuned(plans[0], context_, &plans[1]), PHI_OK);
  ASSERT_EQ(phi_plan_packed(plans[1], context_, "y", &x_, &plans[2]), PHI_OK);
  Recreate(phi_default_options());
  phi_plan_info info;
  ASSERT_EQ(phi_plan_describe(plans[2], &info), PHI_OK);
  EXPECT_STREQ(info.problem, "matmul device=cpu x=float32[2,2] y=float32[2,2]");
  phi_tensor out = info.outputs[0];
  out.data = results_.data();
  std::vector<char> workspace(info.workspace_bytes);
  ASSERT_EQ(phi_plan_run(plans[2], context_, {inputs.data(), 2, &out, 1}, workspace.data(),
                         workspace.size()),
            PHI_OK);
  EXPECT_EQ(results_, (Floats{-5, -10, 15, 10}));
  for (phi_plan* plan : plans) phi_plan_destroy(plan);
}

TEST_F(CInterface, APlanLeavesOutputsOutOrInfersThem) {
  x_.data = nullptr;
  const std::array inputs = {x_, x_, x_};
  const std::array outputs = {phi_tensor{.kind = PHI_ABSENT}, phi_tensor{.kind = PHI_INFERRED}};
  phi_plan* plan = nullptr;
  phi_plan_info info;
  ASSERT_EQ(phi_plan_create(context_, "add_grad", {inputs.data(), 3, outputs.data(), 2}, nullptr, 0,
                            &plan),
            PHI_OK);
  ASSERT_EQ(phi_plan_describe(plan, &info), PHI_OK);
  EXPECT_EQ(info.outputs[0].kind, PHI_ABSENT);
  EXPECT_EQ(info.outputs[1].strides[0], 2);
  phi_plan_destroy(plan);
}

TEST_F(CInterface, UsesTheCallersCallbacks) {
  struct Log {
    int allocations = 0;
    int tasks = 0;
    std::string problem;
  } log;
  phi_options options = phi_default_options();
  options.user = &log;
  options.threads = 3;
  options.allocate = [](void* user, std::size_t bytes, phi_device, void*) {
    return ++static_cast<Log*>(user)->allocations, std::malloc(bytes);
  };
  options.deallocate = [](void* user, void* data, std::size_t, phi_device, void*) {
    --static_cast<Log*>(user)->allocations, std::free(data);
  };
  options.parallel_for = [](void* user, std::int32_t count, void (*task)(void*, std::int32_t),
                            void* work) {
    for (int i = 0; i < count; ++i, ++static_cast<Log*>(user)->tasks) task(work, i);
  };
  options.trace = [](void* user, const char* problem, const char*) {
    static_cast<Log*>(user)->problem = problem;
  };
  Recreate(options);
  constexpr std::array<std::int64_t, 2> kLarge = {256, 256};
  std::vector<float> ones(256 * 256, 1);
  std::vector<float> sums(ones.size());
  x_ = {ones.data(), PHI_FLOAT32, 2, kLarge.data()};
  out_ = {sums.data(), PHI_FLOAT32, 2, kLarge.data()};
  ASSERT_EQ(Call("matmul", {x_, x_}), PHI_OK);
  EXPECT_EQ(sums, std::vector<float>(ones.size(), 256));
  EXPECT_EQ(log.allocations, 1);
  EXPECT_GE(log.tasks, 3);
  EXPECT_TRUE(log.problem.starts_with("matmul device=cpu x=float32[256,256]"));
  Recreate(phi_default_options());
  EXPECT_EQ(log.allocations, 0);
}

TEST_F(CInterface, TakesOptionsOfAnEarlierOrLaterSize) {
  struct Later {
    phi_options options;
    std::int64_t added;
  } later = {{}, -1};
  phi_options_init(&later.options, sizeof(later));
  EXPECT_EQ(later.added, 0);
  Recreate(later.options);

  // What lies past a shorter struct is neither written nor read.
  constexpr std::size_t kEarlier = offsetof(phi_options, allocator_is_stream_ordered);
  const std::unique_ptr<void, decltype(&std::free)> earlier(std::malloc(kEarlier), std::free);
  phi_options_init(static_cast<phi_options*>(earlier.get()), kEarlier);
  phi_context* context = nullptr;
  ASSERT_EQ(phi_context_create(static_cast<phi_options*>(earlier.get()), &context), PHI_OK);
  phi_context_destroy(context);

  const phi_options zeros = {};
  EXPECT_TRUE(
      Fails(phi_context_create(&zeros, &context), PHI_INVALID_ARGUMENT, "phi_default_options"));
}

TEST_F(CInterface, PackedWeightsStandForTheirOriginal) {
  phi_weights* weights = nullptr;
  phi_tensor packed;
  Floats original = values_;
  const phi_tensor y = {original.data(), PHI_FLOAT32, 2, kShape.data()};
  ASSERT_EQ(phi_weights_create(context_, &y, &weights), PHI_OK);
  ASSERT_EQ(phi_weights_tensor(weights, &packed), PHI_OK);
  original = {};
  ASSERT_EQ(Call("matmul", {x_, packed}), PHI_OK);
  EXPECT_EQ(results_, (Floats{-5, -10, 15, 10}));
  out_ = packed;
  EXPECT_TRUE(Fails(Call("relu", {x_}), PHI_INVALID_ARGUMENT, "output"));
  phi_weights_destroy(weights);
}

TEST_F(CInterface, KeepsTunedChoices) {
  const std::string file = ::testing::TempDir() + "phi_c_tuning.txt";
  phi_options options = phi_default_options();
  options.tuning = true;
  ASSERT_EQ(phi_tuning_table_create(&options.tuning_table), PHI_OK);
  Recreate(options);
  constexpr std::array<std::int64_t, 4> kImage = {1, 16, 8, 8};
  constexpr std::array<std::int64_t, 4> kFilter = {16, 1, 1, 1};
  std::vector<float> zeros(1024);
  std::vector<float> sums(1024);
  out_ = {sums.data(), PHI_FLOAT32, 4, kImage.data()};
  ASSERT_EQ(Call("conv2d",
                 {{zeros.data(), PHI_FLOAT32, 4, kImage.data()},
                  {zeros.data(), PHI_FLOAT32, 4, kFilter.data()}},
                 {{.name = "groups", .type = PHI_ATTRIBUTE_INTEGER, .integer = 16}}),
            PHI_OK);
  ASSERT_EQ(phi_tuning_table_save(options.tuning_table, file.c_str()), PHI_OK);
  EXPECT_EQ(phi_tuning_table_load(options.tuning_table, file.c_str()), PHI_OK);
  phi::TuningTable table;
  table.Load(file);
  EXPECT_EQ(table.size(), 1);
  std::filesystem::remove(file);
  EXPECT_TRUE(
      Fails(phi_tuning_table_load(options.tuning_table, file.c_str()), PHI_NOT_FOUND, file));
  phi_tuning_table_destroy(options.tuning_table);
}

TEST_F(CInterface, ListsTheRegistry) {
  using Lines = std::vector<std::string>;
  Lines lines;
  ASSERT_EQ(
      phi_list_ops([](void* user, const char* op) { static_cast<Lines*>(user)->emplace_back(op); },
                   &lines),
      PHI_OK);
  EXPECT_EQ(std::exchange(lines, {}), phi::GlobalRegistry().OpNames());
  const auto add_parameter = [](void* user, std::int32_t role, const char* name,
                                const char* value) {
    static_cast<Lines*>(user)->push_back(std::to_string(role) + name +
                                         (value != nullptr ? value : ""));
  };
  ASSERT_EQ(phi_list_parameters("softmax", add_parameter, &lines), PHI_OK);
  EXPECT_EQ(std::exchange(lines, {}), (Lines{"0x", "2out", "3axis-1"}));
  const auto add_kernel = [](void* user, const char* backend, phi_dtype dtype, const char* name) {
    if (dtype == PHI_FLOAT64)
      static_cast<Lines*>(user)->push_back(std::string(backend) + " " + name);
  };
  ASSERT_EQ(phi_list_kernels("softmax", add_kernel, &lines), PHI_OK);
  EXPECT_EQ(lines.front(), "CPU rows");
  EXPECT_EQ(phi_version(), phi::Version());
}

TEST_F(CInterface, NamesBadArguments) {
  EXPECT_TRUE(Fails(Call("rleu", {x_}), PHI_NOT_FOUND, "did you mean 'relu'"));
  EXPECT_TRUE(Fails(Call(nullptr, {x_}), PHI_INVALID_ARGUMENT, "'op' is null"));
  EXPECT_TRUE(Fails(Call("relu", {{values_.data(), 264, 2, kShape.data()}}), PHI_INVALID_ARGUMENT,
                    "'dtype' has the unknown code 264"));
  EXPECT_TRUE(Fails(Call("relu", {{values_.data(), PHI_FLOAT32, -1}}), PHI_INVALID_ARGUMENT,
                    "'shape' must have 0 to 9"));
  EXPECT_TRUE(Fails(Call("relu", {{values_.data(), PHI_FLOAT32, 2}}), PHI_INVALID_ARGUMENT,
                    "input 0: 'shape' is null"));
  EXPECT_TRUE(Fails(Call("add", {x_, {.data = values_.data()}}), PHI_INVALID_ARGUMENT,
                    "input 1: 'dtype' has the unknown code 0"));
  EXPECT_TRUE(Fails(Call("scale", {x_}, {{.name = "scale", .real = 2}}), PHI_INVALID_ARGUMENT,
                    "attribute 0: 'scale' has the unknown type 0"));
  EXPECT_TRUE(Fails(Call("relu", {{nullptr, PHI_FLOAT32, 2, kShape.data()}}), PHI_INVALID_ARGUMENT,
                    "null data"));
  EXPECT_TRUE(Fails(Call("add", {x_, {.data = &x_, .dtype = PHI_INT8, .kind = PHI_SCALAR}}),
                    PHI_INVALID_ARGUMENT, "a scalar must be"));
  EXPECT_TRUE(Fails(Call("relu", std::vector(1025, x_)), PHI_INVALID_ARGUMENT,
                    "'inputs' must have 0 to 1024"));
  EXPECT_TRUE(Fails(Call("relu", {x_}, {{.name = "a", .type = 7}}), PHI_INVALID_ARGUMENT,
                    "unknown type 7"));
  EXPECT_TRUE(Fails(phi_plan_run(nullptr, context_, {}, nullptr, 0), PHI_INVALID_ARGUMENT,
                    "'plan' is null"));
  EXPECT_TRUE(Fails(phi_context_synchronize(nullptr), PHI_INVALID_ARGUMENT, "'context' is null"));
  EXPECT_TRUE(Fails(phi_load_plugin("absent.so"), PHI_NOT_FOUND, "absent.so"));
  EXPECT_EQ(results_, Floats{});
}

TEST_F(CInterface, BuildsPlansAndRunsAGraph) {
  constexpr std::array<std::int64_t, 2> kAnyRows = {-1, 2};
  constexpr std::array<std::int64_t, 2> kSwap = {1, 0};
  double half = 0.5;
  const phi_tensor number = {.data = &half, .dtype = PHI_FLOAT64, .kind = PHI_SCALAR};
  phi_graph* graph = nullptr;
  std::array<phi_value, 2> values = {};
  auto& [x, other] = values;
  ASSERT_EQ(phi_graph_create(&graph), PHI_OK);
  ASSERT_EQ(phi_graph_input(graph, PHI_FLOAT32, kAnyRows.data(), 2, "x", &x), PHI_OK);
  ASSERT_EQ(phi_graph_constant(graph, context_, &x_, &other), PHI_OK);
  ASSERT_EQ(phi_graph_call(graph, "matmul", values.data(), 2, nullptr, 0, "layer", &x, 1), PHI_OK);
  ASSERT_EQ(phi_graph_constant(graph, context_, &number, &other), PHI_OK);
  EXPECT_TRUE(Fails(phi_graph_call(graph, "matmul", values.data(), 2, nullptr, 0, "bad", &x, 1),
                    PHI_INVALID_ARGUMENT, "node 'bad': matmul: input 'y' must be a tensor"));
  ASSERT_EQ(phi_graph_call(graph, "add", values.data(), 2, nullptr, 0, nullptr, &x, 1), PHI_OK);
  ASSERT_EQ(phi_graph_view(graph, PHI_TRANSPOSE, x, kSwap.data(), 2, nullptr, &x), PHI_OK);
  EXPECT_TRUE(Fails(phi_graph_output(graph, 7), PHI_INVALID_ARGUMENT, "another graph"));
  ASSERT_EQ(phi_graph_output(graph, x), PHI_OK);
  phi_compiled_graph* compiled = nullptr;
  ASSERT_EQ(phi_graph_compile(graph, context_, &compiled), PHI_OK);
  phi_graph_destroy(graph);

  const Floats expected = {-4.5, 15.5, -9.5, 10.5};
  ASSERT_EQ(phi_compiled_graph_run(compiled, context_, {&x_, 1, &out_, 1}), PHI_OK);
  EXPECT_EQ(std::exchange(results_, {}), expected);
  phi_graph_plan* plan = nullptr;
  ASSERT_EQ(phi_compiled_graph_plan(compiled, context_, &x_, 1, &plan), PHI_OK);
  phi_compiled_graph_destroy(compiled);
  phi_graph_plan_info info;
  ASSERT_EQ(phi_graph_plan_describe(plan, &info), PHI_OK);
  EXPECT_EQ(info.outputs[0].shape[1], 2);
  EXPECT_NE(std::string_view(info.listing).find("layer"), std::string_view::npos);
  std::vector<char> workspace(info.workspace_bytes);
  ASSERT_EQ(
      phi_graph_plan_run(plan, context_, {&x_, 1, &out_, 1}, workspace.data(), workspace.size()),
      PHI_OK);
  EXPECT_EQ(results_, expected);
  phi_graph_plan_destroy(plan);
}

TEST_F(CInterface, LetsNoExceptionOut) {
  phi::OpDef op = phi::GlobalRegistry().FindOp("relu");
  op.name = "throwing";
  op.infer_meta = [](phi::List<phi::TensorMeta> inputs,
                     const phi::AttributeMap&) -> std::vector<phi::TensorMeta> {
    if (inputs[0].rank() == 0) throw 1;
    if (inputs[0].rank() == 1) throw std::bad_alloc();
    throw std::runtime_error("a stranger's error");
  };
  phi::GlobalRegistry().AddOp(op);
  EXPECT_TRUE(Fails(Call("throwing", {x_}), PHI_UNKNOWN_ERROR, "a stranger's error"));
  x_.rank = 1;
  EXPECT_TRUE(Fails(Call("throwing", {x_}), PHI_RESOURCE_EXHAUSTED, "out of memory"));
  x_.rank = 0;
  EXPECT_TRUE(Fails(Call("throwing", {x_}), PHI_UNKNOWN_ERROR, "not a std::exception"));
}

}  // namespace
