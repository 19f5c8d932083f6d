#include "tools/operands.h"

#include <algorithm>
#include <random>

namespace phi::tools {
namespace {

// Repeats a block of random numbers, which is much faster than drawing them all.
Tensor RandomTensor(Context& context, const TensorMeta& meta, float most, std::int64_t offset,
                    std::size_t seed) {
  constexpr std::int64_t kPeriod = 4099;
  const ByteRange range = ByteRangeOf(meta);
  const std::int64_t elements = range.size() / SizeOf(meta.dtype) + offset;
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> block(std::clamp<std::int64_t>(elements, 1, kPeriod));
  std::ranges::generate(block, [&] { return uniform(random) * most; });
  const Tensor source =
      context.CopyTo(meta.device, Tensor(block.data(), {DType::kFloat32, {std::ssize(block)}}));
  Tensor storage = context.Allocate(
      {meta.dtype, {elements / source.numel() + 1, source.numel()}, {}, meta.device});
  const Tensor values = meta.dtype == DType::kBool ? GreaterThan(context, source, 0) : source;
  Cast(context, values.AsStrided(storage.shape(), {0, 1}), meta.dtype, &storage);
  if (meta.device.is_cuda()) context.Synchronize();
  return storage.AsStrided(meta.shape, meta.strides, offset - range.begin / SizeOf(meta.dtype));
}

Input One(DTypeKind kind) {
  if (kind == DTypeKind::kBool) return true;
  if (kind == DTypeKind::kInteger) return 1;
  if (kind == DTypeKind::kFloat) return 1.0;
  return std::complex(1.0);
}

}  // namespace

Operands::Operands(Context& context, const Plan& plan, std::int64_t offset) {
  const Signature& signature = plan.signature();
  const std::vector<InputDef> defs =
      InputsOf(GlobalRegistry().FindOp(signature.op), signature.inputs.size());
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorMeta& meta = signature.inputs[i];
    const float most = defs[i].needs_valid_values                  ? 0
                       : KindOf(meta.dtype) == DTypeKind::kInteger ? 100
                                                                   : 1;
    inputs.push_back(
        meta.is_tensor()
            ? RandomTensor(context, meta, most, i + 1 == signature.inputs.size() ? offset : 0, i)
            : Tensor());
  }
  for (const TensorMeta& meta : plan.outputs())
    outputs.push_back(meta.is_tensor() ? context.Allocate(meta) : Tensor());
}

std::vector<Input> Operands::Inputs(const Plan& plan) const {
  std::vector<Input> views(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (const TensorMeta& meta = plan.signature().inputs[i]; meta.is_scalar())
      views[i] = One(KindOf(meta.dtype));
  }
  return views;
}

std::vector<Tensor*> Operands::Outputs() {
  std::vector<Tensor*> pointers;
  pointers.reserve(outputs.size());
  for (Tensor& output : outputs) pointers.push_back(output.defined() ? &output : nullptr);
  return pointers;
}

}  // namespace phi::tools
