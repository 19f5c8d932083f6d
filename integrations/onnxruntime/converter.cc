#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

template <class T>
std::vector<T> ElementsOf(Graph& graph, Context& context, Value value, DType dtype) {
  if (!value) return {};
  if (graph.meta(value).dtype != dtype) value = graph.Apply("cast", {value}, {{"dtype", dtype}});
  const Tensor elements = graph.Evaluate(context, value);
  return {elements.data<const T>(), elements.data<const T>() + elements.numel()};
}

}  // namespace

Integers Conversion::IntegersAt(std::size_t index) const {
  return ElementsOf<std::int64_t>(graph_, context_, input(index), DType::kInt64);
}

std::vector<double> Conversion::RealsAt(std::size_t index) const {
  return ElementsOf<double>(graph_, context_, input(index), DType::kFloat64);
}

Value Conversion::Filled(const Dims& sizes, DType type, double number) {
  return Expand(Cast(Constant({&number, {DType::kFloat64}}), type), sizes);
}

Value Conversion::Reshape(Value x, const Dims& sizes) {
  if (sizes == shape(x)) return x;
  // The graph would read a size of 0 as that of the input.
  if (NumElements(sizes) == 0 && NumElements(shape(x)) == 0) return Filled(sizes, dtype(x), 0);
  return graph_.Reshape(x, sizes, node.name);
}

std::int64_t Conversion::Product(const Dims& sizes, int first, int end) {
  return NumElements(
      Dims(std::span(sizes.begin() + first, sizes.begin() + std::min(end, sizes.size()))));
}

int Conversion::DimOf(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    throw InvalidArgumentError("there is no axis " + std::to_string(axis) + " among " +
                               std::to_string(rank));
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

const Converters& AllConverters() {
  static const Converters kConverters = [] {
    Converters converters;
    AddEinsumConverter(converters);
    AddElementwiseConverters(converters);
    AddLayerConverters(converters);
    AddQuantizedConverters(converters);
    AddReductionConverters(converters);
    AddResizeConverters(converters);
    AddShapeConverters(converters);
    return converters;
  }();
  return kConverters;
}

}  // namespace phi::ort
