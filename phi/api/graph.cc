#include "phi/api/graph.h"

#include "phi/api/global_registry.h"
#include "phi/api/signature.h"
#include "phi/core/text.h"
#include "phi/graph/constants.h"
#include "phi/graph/views.h"

namespace phi::inline v1 {
namespace {

using graph::Program;
using graph::ValueId;

// A handle has the value's serial number above its index, so another graph's is noticed.
Graph::Value HandleOf(const Program& program, ValueId value) {
  return {std::uint64_t{program[value].serial} << 32 | static_cast<std::uint32_t>(value)};
}

ValueId IdOf(const Program& program, Graph::Value handle) {
  const auto index = static_cast<std::uint32_t>(handle.id);
  if (!handle) Reject("a value is needed, and none was given");
  if (index >= program.value_count() ||
      HandleOf(program, static_cast<ValueId>(index)).id != handle.id)
    Reject("a value belongs to another graph");
  return static_cast<ValueId>(index);
}

std::vector<Graph::Value> AddNode(Program& program, std::string_view op, List<Graph::Value> inputs,
                                  List<Attribute> attributes, std::string_view name) {
  const std::string label =
      name.empty() ? StrCat(graph::ShortName(op), "_", program.node_count()) : std::string(name);
  return graph::AboutNodes({label}, [&] {
    if (program.node_count() > kMaxGraphNodes)
      Reject("a graph has at most ", kMaxGraphNodes, " nodes");
    std::vector<ValueId> ids;
    for (const Graph::Value input : inputs)
      ids.push_back(input ? IdOf(program, input) : graph::kNoValue);
    AttributeMap map = SignatureOf(op, {}, attributes).attributes;
    std::vector<Graph::Value> outputs;
    for (const ValueId output : program.AddNamed(label, op, std::move(ids), std::move(map)).outputs)
      outputs.push_back(HandleOf(program, output));
    return outputs;
  });
}

}  // namespace

Graph::Graph() : program_(std::make_unique<Program>(std::make_shared<graph::ConstantPool>())) {}
Graph::Graph(const Graph& other) : program_(std::make_unique<Program>(*other.program_)) {}
Graph::~Graph() = default;

Graph& Graph::operator=(const Graph& other) {
  if (this != &other) program_ = std::make_unique<Program>(*other.program_);
  return *this;
}

Graph::Value Graph::Input(DType dtype, const Dims& shape, std::string_view name) {
  Validated({dtype, shape});
  const std::string label =
      name.empty() ? StrCat("input_", program_->inputs().size()) : std::string(name);
  return HandleOf(*program_, program_->AddInput(label, {dtype, shape}));
}

Graph::Value Graph::Constant(Context& context, const Tensor& tensor) {
  return Constant(phi::Input(tensor).packed_forms() != nullptr ? tensor
                                                               : PackedWeights(context, tensor));
}

Graph::Value Graph::Constant(const Tensor& weights) {
  if (phi::Input(weights).packed_forms() == nullptr)
    Reject("a constant that is not PackedWeights needs a context to copy it");
  return HandleOf(*program_, program_->AddConstant(weights));
}

Graph::Value Graph::Number(Scalar number) {
  return HandleOf(*program_, program_->AddNumber(number));
}

std::vector<Graph::Value> Graph::Call(std::string_view op, List<Value> inputs,
                                      List<Attribute> attributes, std::string_view name) {
  const auto find = [&] { return GlobalRegistry().FindOp(op).name; };
  return AddNode(*program_, name.empty() ? find() : graph::AboutNodes({std::string(name)}, find),
                 inputs, attributes, name);
}

Graph::Value Graph::Reshape(Value x, const Dims& shape, std::string_view name) {
  return AddNode(*program_, graph::kReshape, {x}, {{"shape", shape}}, name).front();
}

Graph::Value Graph::Transpose(Value x, const Dims& order, std::string_view name) {
  return AddNode(*program_, graph::kTranspose, {x}, {{"order", order}}, name).front();
}

Graph::Value Graph::Slice(Value x, int axis, std::int64_t start, std::int64_t stop,
                          std::int64_t step, std::string_view name) {
  return AddNode(*program_, graph::kSlice, {x}, {{"axis", axis}, {"range", {start, stop, step}}},
                 name)
      .front();
}

Graph::Value Graph::Expand(Value x, const Dims& shape, std::string_view name) {
  return AddNode(*program_, graph::kExpand, {x}, {{"shape", shape}}, name).front();
}

void Graph::Output(Value value) {
  if (!meta(value).is_tensor()) Reject("an output must be a tensor, got ", meta(value));
  program_->AddOutput(IdOf(*program_, value));
}

TensorMeta Graph::meta(Value value) const { return (*program_)[IdOf(*program_, value)].meta; }

bool Graph::is_constant(Value value) const { return program_->IsConstant(IdOf(*program_, value)); }

Tensor Graph::Evaluate(Context& context, Value value) const {
  if (!meta(value).is_tensor()) Reject("only a tensor can be evaluated, got ", meta(value));
  if (!is_constant(value)) Reject("the value depends on an input, so it has no elements yet");
  return graph::Evaluator(context).Compute(*program_, IdOf(*program_, value));
}

}  // namespace phi::inline v1
