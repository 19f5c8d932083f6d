#include "integrations/onnxruntime/model.h"

namespace phi::ort {
namespace {

template <int kCountSlot, int kListSlot, class Object, class Item>
std::vector<Item> ListOf(abi::Getter<kCountSlot, Object, std::size_t> count,
                         abi::Lister<kListSlot, Object, Item> list, const Object* object) {
  std::vector<Item> items(abi::Get(count, object));
  abi::Check(list(object, items.data(), items.size()));
  return items;
}

Operand ReadOperand(const abi::ValueInfo* info) {
  if (info == nullptr) return {};
  Operand operand{abi::Get(abi::kGetValueInfoName, info)};
  const abi::TypeInfo* type = abi::Get(abi::kGetValueInfoTypeInfo, info);
  if (const abi::TensorInfo* tensor =
          type != nullptr ? abi::Get(abi::kCastTypeInfoToTensorInfo, type) : nullptr) {
    operand.dtype = DTypeOf(abi::Get(abi::kGetTensorElementType, tensor));
    if (abi::kTensorHasShape(tensor))
      operand.shape = ListOf(abi::kGetDimensionsCount, abi::kGetDimensions, tensor);
  }
  operand.is_model_output = abi::Get(abi::kValueInfoIsGraphOutput, info);
  if (abi::Get(abi::kValueInfoIsConstantInitializer, info))
    operand.constant = abi::Get(abi::kValueInfoGetInitializerValue, info);
  return operand;
}

std::vector<Operand> ReadOperands(const std::vector<const abi::ValueInfo*>& infos) {
  std::vector<Operand> operands(infos.size());
  std::ranges::transform(infos, operands.begin(), ReadOperand);
  return operands;
}

template <class Sequence>
Sequence ReadSequence(const abi::Attribute* attribute, abi::AttributeType type) {
  std::size_t bytes = 0;
  // With no room, it fails and tells how much it needs.
  if (abi::Status* status = abi::kReadOpAttr(attribute, type, nullptr, 0, &bytes))
    abi::kReleaseStatus(status);
  Sequence items(bytes / sizeof(typename Sequence::value_type), {});
  if (bytes > 0) abi::Check(abi::kReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

std::optional<Node::Attribute> ReadAttribute(const abi::Attribute* attribute) {
  switch (const abi::AttributeType type = abi::Get(abi::kOpAttrGetType, attribute)) {
    case abi::kInt:
      return ReadSequence<Integers>(attribute, type).at(0);
    case abi::kFloat:
      return ReadSequence<std::vector<float>>(attribute, type).at(0);
    case abi::kInts:
      return ReadSequence<Integers>(attribute, type);
    case abi::kString:
      return ReadSequence<std::string>(attribute, type);
    case abi::kTensor: {
      const std::shared_ptr<abi::Value> value(abi::Get(abi::kOpAttrGetTensor, attribute),
                                              abi::kReleaseValue);
      const Tensor view = ViewOf(value.get());
      return view.defined() ? Tensor(view.data<const void>(), view.meta(), value) : view;
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<DType> DTypeOf(std::int64_t code) {
  constexpr auto kCodes = std::to_array<std::pair<int, DType>>({{1, DType::kFloat32},
                                                                {2, DType::kUInt8},
                                                                {3, DType::kInt8},
                                                                {5, DType::kInt16},
                                                                {6, DType::kInt32},
                                                                {7, DType::kInt64},
                                                                {9, DType::kBool},
                                                                {10, DType::kFloat16},
                                                                {11, DType::kFloat64},
                                                                {16, DType::kBFloat16}});
  const auto* found = std::ranges::find(kCodes, code, &std::pair<int, DType>::first);
  return found != kCodes.end() ? std::optional(found->second) : std::nullopt;
}

Tensor ViewOf(const abi::Value* value) {
  int code = 0;
  const std::int64_t* shape = nullptr;
  std::size_t rank = 0;
  abi::Check(abi::kGetTensorTypeAndShape(value, &code, &shape, &rank));
  const std::optional<DType> dtype = DTypeOf(code);
  return dtype
             ? Tensor(abi::Get(abi::kGetTensorData, value), {*dtype, Dims(std::span(shape, rank))})
             : Tensor();
}

Node ReadNode(const abi::Node* handle) {
  Node node{abi::Get(abi::kNodeGetName, handle), abi::Get(abi::kNodeGetOperatorType, handle),
            abi::Get(abi::kNodeGetSinceVersion, handle)};
  node.handle = handle;
  if (const std::string domain = abi::Get(abi::kNodeGetDomain, handle);
      !domain.empty() && domain != "ai.onnx")
    node.op = domain + "." + node.op;
  node.inputs = ReadOperands(ListOf(abi::kNodeGetNumInputs, abi::kNodeGetInputs, handle));
  node.outputs = ReadOperands(ListOf(abi::kNodeGetNumOutputs, abi::kNodeGetOutputs, handle));
  node.captures =
      ReadOperands(ListOf(abi::kNodeGetNumImplicitInputs, abi::kNodeGetImplicitInputs, handle));
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0].name;
  for (const abi::Attribute* attribute :
       ListOf(abi::kNodeGetNumAttributes, abi::kNodeGetAttributes, handle)) {
    if (auto value = ReadAttribute(attribute))
      node.attributes.emplace(abi::Get(abi::kOpAttrGetName, attribute), std::move(*value));
  }
  return node;
}

std::vector<Node> ReadNodes(const abi::Graph* graph) {
  std::vector<Node> nodes;
  for (const abi::Node* handle : ListOf(abi::kGraphGetNumNodes, abi::kGraphGetNodes, graph))
    nodes.push_back(ReadNode(handle));
  return nodes;
}

}  // namespace phi::ort
