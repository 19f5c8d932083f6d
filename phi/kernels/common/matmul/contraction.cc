#include "phi/kernels/common/matmul/contraction.h"

#include "phi/core/text.h"
#include "phi/infermeta/matmul.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {

bool DimList::Absorb(const ContractionDim& dim) {
  if (dim.size == 1) return true;
  if (count_ == 0) {
    Append(dim);
    return true;
  }
  ContractionDim& outermost = dims_[count_ - 1];
  if (dim.step != Offsets{}.After(outermost.step, outermost.size)) return false;
  outermost.size *= dim.size;
  return true;
}

DimList DimList::Merged() const {
  DimList merged;
  for (int i = 0; i < count_; ++i) {
    if (!merged.Absorb(dims_[i])) merged.Append(dims_[i]);
  }
  return merged;
}

bool Contraction::has_small_indices() const {
  std::int64_t most = std::max({batch.size(), rows.size(), columns.size, terms.size()});
  for (int axis = 0; is_windowed && axis < kWindowAxes; ++axis) {
    const std::int64_t stride = rows[axis].step.position[axis];
    const std::int64_t dilation = terms[axis + 1].step.position[axis];
    most = std::max({most, window[axis].size, window[axis].padding, stride, dilation,
                     (rows[axis].size - 1) * stride + (terms[axis + 1].size - 1) * dilation});
  }
  return most <= kSmallIndex;
}

bool Contraction::HasAlignedTerms(int elements) const {
  bool is_aligned = terms[0].size == 1 || (terms[0].step.a == 1 && terms[0].step.b == 1);
  const auto add = [&](const ContractionDim& dim) {
    is_aligned &= dim.size == 1 || (dim.step.a % elements == 0 && dim.step.b % elements == 0);
  };
  for (int i = 0; i < kMaxRank; ++i) {
    add(batch[i]);
    add(rows[i]);
    if (i > 0) add(terms[i]);
  }
  add(columns);
  for (const WindowAxis& axis : window) add({axis.size, {.a = axis.stride}});
  return is_aligned;
}

bool Contraction::RepeatsB() const {
  for (int i = 0; i < batch.count(); ++i) {
    if (batch[i].size > 1 && batch[i].step.b == 0) return true;
  }
  return false;
}

std::string Contraction::DescribeB() const {
  std::string text = StrCat(dtype, " ", columns.size, ":", columns.step.b);
  for (const DimList* list : {&terms, &batch}) {
    text += ";";
    for (int i = 0; i < list->count(); ++i)
      text += StrCat(" ", (*list)[i].size, ":", (*list)[i].step.b);
  }
  return text;
}

void Contraction::Merge() {
  if (is_windowed) return;
  rows = rows.Merged();
  terms = terms.Merged();
  DimList kept;
  for (const ContractionDim& dim : batch.dims()) {
    if (dim.step.b != 0 || dim.step.channel != 0 || !rows.Absorb(dim)) kept.Append(dim);
  }
  batch = kept.Merged();
}

ContractionData Contraction::DataOf(const KernelArgs& args) const {
  const auto scale = [&](ScalingInput input) {
    return is_scaled() ? static_cast<const float*>(args.inputs[input]) : nullptr;
  };
  const auto zero_point = [&](const ByteFormat& format, ScalingInput input) {
    return format.has_zero_point ? args.inputs[input] : nullptr;
  };
  Epilogue bound = epilogue;
  if (bound.has_bias) bound.bias = args.inputs[is_scaled() ? int{kBiasInput} : kMatmulBias];
  if (bound.has_residual) bound.residual = args.inputs[kMatmulResidual];
  return {args.inputs[a_input],
          args.inputs[b_input],
          args.outputs[c_output],
          scale(kRowScaleInput),
          scale(kColumnScaleInput),
          scale(kOutScaleInput),
          zero_point(a_format, kRowZeroPointInput),
          zero_point(b_format, kColumnZeroPointInput),
          zero_point(c_format, kOutZeroPointInput),
          scaling.unit,
          1 / (scaling.unit * scaling.unit),
          bound};
}

}  // namespace phi::inline v1
