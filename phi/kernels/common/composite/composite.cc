#include "phi/kernels/common/composite/composite.h"

namespace phi::inline v1 {
namespace {

constexpr std::size_t kMaxStepOperands = 8;

DType DTypeOfStep(const OpDef& op, List<View> inputs, List<View> outputs) {
  const auto is_tensor = [](const View& view) { return view.meta.is_tensor(); };
  if (op.name == "where") inputs = inputs.subspan(1);
  const auto first = std::ranges::find_if(inputs, is_tensor);
  const DType dtype = (first != inputs.end() ? *first : outputs.front()).meta.dtype;
  const bool mixes = op.elementwise && std::ranges::any_of(inputs, [&](const View& view) {
                       return is_tensor(view) && view.meta.dtype == DType::kFloat32;
                     });
  return mixes ? DType::kFloat32 : dtype;
}

}  // namespace

View View::Slice(int dim, std::int64_t first, std::int64_t size, std::int64_t step) const {
  View slice = *this;
  slice.offset += first * meta.strides[dim] * SizeOf(meta.dtype);
  slice.meta.shape[dim] = size;
  slice.meta.strides[dim] *= step;
  return slice;
}

View View::As(const Dims& shape, const Dims& strides) const {
  View other = *this;
  other.meta.shape = shape;
  other.meta.strides = strides;
  return other;
}

void Composite::Run(const KernelArgs& args) const {
  const auto address = [&](const View& view) -> void* {
    switch (view.source) {
      case View::Source::kInput:
        return Advance(const_cast<void*>(args.inputs[view.index]), view.offset);
      case View::Source::kOutput:
        return Advance(args.outputs[view.index], view.offset);
      case View::Source::kWorkspace:
        return Advance(args.workspace, view.offset);
      case View::Source::kScalar:
        return const_cast<Scalar*>(&scalars_[view.index]);
      case View::Source::kNone:
        break;
    }
    return nullptr;
  };
  for (const Step& step : steps_) {
    std::array<const void*, kMaxStepOperands> inputs;
    std::array<void*, kMaxStepOperands> outputs;
    std::ranges::transform(step.inputs, inputs.begin(), address);
    std::ranges::transform(step.outputs, outputs.begin(), address);
    step.kernel->Run({args.context,
                      {inputs.data(), step.inputs.size()},
                      {outputs.data(), step.outputs.size()},
                      Advance(args.workspace, static_cast<std::int64_t>(temporaries_.size()))});
  }
}

View Composer::Temporary(DType dtype, const Dims& shape) {
  return {{dtype, shape, RowMajorStrides(shape), problem_.device},
          View::Source::kWorkspace,
          0,
          composite_.temporaries_.Reserve(CheckedMultiply(NumElements(shape), SizeOf(dtype)))};
}

View Composer::Number(Scalar value, DType dtype) {
  composite_.scalars_.push_back(value);
  return {TensorMeta::HostScalar(dtype), View::Source::kScalar,
          static_cast<int>(composite_.scalars_.size()) - 1};
}

void Composer::Add(std::string_view op, List<View> inputs, List<View> outputs,
                   AttributeMap attributes) {
  if (std::ranges::none_of(outputs, [](const View& view) {
        return view.meta.is_tensor() && NumElements(view.meta.shape) > 0;
      }))
    return;
  const OpDef& def = registry_.FindOp(op);
  Problem step{&def, problem_.device, DTypeOfStep(def, inputs, outputs)};
  for (const View& view : inputs) step.inputs.push_back(view.meta);
  for (const View& view : outputs) step.outputs.push_back(view.meta);
  step.attributes = std::move(attributes);
  for (const AttributeDef& each : def.attributes)
    step.attributes.emplace(each.name, each.default_value);
  step.workspace_limit =
      problem_.workspace_limit - std::min(problem_.workspace_limit, composite_.temporaries_.size());
  for (const RegisteredCandidate& entry : registry_.Candidates(op, step.device.type, step.dtype)) {
    const Offer offer = entry.candidate->prepare(step, context_);
    if (offer.kernels.empty()) continue;
    composite_.steps_.push_back(
        {offer.kernels[0], {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}});
    composite_.largest_step_ =
        std::max(composite_.largest_step_, offer.kernels[0]->workspace_bytes());
    return;
  }
  refusal_ = StrCat("no kernel takes its step ", op);
}

Offer Composer::Finish() {
  return refusal_.empty() ? Offer::Accept(std::make_shared<Composite>(std::move(composite_)))
                          : Offer::Decline(refusal_);
}

void AddComposite(Registry& registry, Backend backend, List<std::string_view> ops,
                  List<DType> dtypes, Composition compose) {
  const auto prepare = [&registry, compose](const Problem& problem, Context& context) {
    Composer composer(registry, problem, context);
    compose(composer);
    return composer.Finish();
  };
  for (const std::string_view op : ops) {
    for (const DType dtype : dtypes)
      registry.AddCandidate({std::string(op), backend, dtype},
                            {"composite", prepare, 0, /*last_resort=*/true});
  }
}

}  // namespace phi::inline v1
