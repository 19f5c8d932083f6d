#include "tests/support/list_ops.h"

#include <numeric>

namespace phi::testing {
namespace {

using Body = void (*)(const Problem& problem, const KernelArgs& args);

class PlainKernel final : public Kernel {
 public:
  PlainKernel(Problem problem, Body body) : problem_(std::move(problem)), body_(body) {}
  void Run(const KernelArgs& args) const override { body_(problem_, args); }

 private:
  Problem problem_;
  Body body_;
};

void Add(Registry& registry, OpDef op, Body body) {
  op.layout = OperandLayout::kRowMajor;
  registry.AddOp(op);
  registry.AddCandidate({op.name, Backend::kCpu, DType::kFloat32},
                        {"loop", [body](const Problem& problem, Context&) {
                           return Offer::Accept(std::make_shared<PlainKernel>(problem, body));
                         }});
}

void Scale(const void* from, std::int64_t count, double weight, void* to) {
  const auto* values = static_cast<const float*>(from);
  std::transform(values, values + count, static_cast<float*>(to),
                 [weight](float value) { return static_cast<float>(value * weight); });
}

double WeightOf(const Problem& problem, std::size_t index) {
  const std::span<const double> weights = problem.attributes.find("weights")->second.reals();
  return index < weights.size() ? weights[index] : 1;
}

std::vector<TensorMeta> InferJoin(List<TensorMeta> inputs, const AttributeMap& /*attributes*/) {
  std::int64_t size = 0;
  for (const TensorMeta& input : inputs) size += NumElements(input.shape);
  return {{inputs[0].dtype, {size}}};
}

void Join(const Problem& problem, const KernelArgs& args) {
  auto* to = static_cast<float*>(args.outputs[0]);
  for (std::size_t i = 0; i < args.inputs.size(); ++i) {
    const std::int64_t size = NumElements(problem.inputs[i].shape);
    Scale(args.inputs[i], size, WeightOf(problem, i), std::exchange(to, to + size));
  }
}

std::vector<TensorMeta> InferJoinGrad(List<TensorMeta> inputs, const AttributeMap& /*attributes*/) {
  std::vector<TensorMeta> outputs;
  for (const TensorMeta& x : inputs) outputs.push_back({x.dtype, x.shape});
  outputs.pop_back();
  return outputs;
}

void JoinGrad(const Problem& problem, const KernelArgs& args) {
  const auto* from = static_cast<const float*>(args.inputs.back());
  for (std::size_t i = 0; i < args.outputs.size(); ++i) {
    const std::int64_t size = NumElements(problem.inputs[i].shape);
    if (args.outputs[i] != nullptr) Scale(from, size, WeightOf(problem, i), args.outputs[i]);
    from += size;
  }
}

std::vector<TensorMeta> InferCut(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const std::span<const std::int64_t> sections = attributes.at("sections").integers();
  if (std::reduce(sections.begin(), sections.end()) != NumElements(inputs[0].shape))
    throw InvalidArgumentError("the sections must add up to the size of x");
  std::vector<TensorMeta> outputs;
  for (const std::int64_t size : sections) outputs.push_back({inputs[0].dtype, {size}});
  return outputs;
}

void Cut(const Problem& problem, const KernelArgs& args) {
  const auto* from = static_cast<const float*>(args.inputs[0]);
  const auto sections = problem.attributes.find("sections")->second.integers();
  for (std::size_t i = 0; i < sections.size(); from += sections[i++]) {
    if (args.outputs[i] != nullptr) Scale(from, sections[i], 1, args.outputs[i]);
  }
}

std::vector<TensorMeta> InferTake(List<TensorMeta> inputs, const AttributeMap& /*attributes*/) {
  return {{inputs[0].dtype, inputs[1].shape}};
}

void Take(const Problem& problem, const KernelArgs& args) {
  for (std::int64_t i = 0; i < NumElements(problem.inputs[1].shape); ++i) {
    const std::int64_t index = static_cast<const std::int64_t*>(args.inputs[1])[i];
    if (index < 0 || index >= NumElements(problem.inputs[0].shape))
      throw InvalidArgumentError("an index is out of range");
    static_cast<float*>(args.outputs[0])[i] = static_cast<const float*>(args.inputs[0])[index];
  }
}

}  // namespace

void AddListOps(Registry& registry) {
  const InputDef vectors = {.name = "x", .is_list = true};
  const AttributeDef weights = {"weights", AttributeType::kRealList, std::vector<double>()};
  std::string twelve = "weights=[0.5,2.0]";
  for (int i = 0; i < 12; ++i) twelve += " x[" + std::to_string(i) + "]=float32[3]";
  Add(registry,
      {.name = "join",
       .inputs = {vectors},
       .outputs = {{"out"}},
       .attributes = {weights},
       .infer_meta = InferJoin,
       .promotion = Promotion::kTable,
       .samples = {twelve}},
      Join);
  Add(registry,
      {.name = "join_grad",
       .inputs = {vectors, {"out_grad", InputRole::kFollower}},
       .outputs = {{.name = "x_grad", .gradient_of = 0, .is_list = true}},
       .attributes = {weights},
       .infer_meta = InferJoinGrad,
       .promotion = Promotion::kTable,
       .samples = {twelve + " out_grad=float32[36]"}},
      JoinGrad);
  Add(registry,
      {.name = "cut",
       .inputs = {{"x"}},
       .outputs = {{.name = "out", .is_list = true}},
       .attributes = {{"sections", AttributeType::kIntegerList, Dims{}}},
       .infer_meta = InferCut,
       .samples = {"x=float32[12] sections=[1,1,1,1,1,1,1,1,1,1,2]"}},
      Cut);
  Add(registry,
      {.name = "take",
       .inputs = {{"x"}, {.name = "index", .role = InputRole::kFixed, .needs_valid_values = true}},
       .outputs = {{"out"}},
       .infer_meta = InferTake,
       .samples = {"x=float32[2] index=int64[40]"}},
      Take);
}

}  // namespace phi::testing
