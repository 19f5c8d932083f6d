#include "phi/kernels/common/matmul/candidate.h"

#include "phi/core/text.h"
#include "phi/infermeta/matmul.h"
#include "phi/infermeta/quantize.h"
#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/common/quantize/functors.h"

namespace phi::inline v1 {
namespace {

// Dims are counted from the last, as broadcasting aligns them. A missing one has size 1.
std::int64_t SizeFromEnd(const TensorMeta& meta, int dim) {
  return dim < meta.rank() ? meta.shape[meta.rank() - 1 - dim] : 1;
}
std::int64_t StrideFromEnd(const TensorMeta& meta, int dim) {
  return SizeFromEnd(meta, dim) == 1 ? 0 : meta.strides[meta.rank() - 1 - dim];
}

ByteFormat FormatOf(const TensorMeta& operand, const TensorMeta& zero_point) {
  return {operand.dtype == DType::kUInt8, zero_point.is_tensor(), StrideFromEnd(zero_point, 0)};
}

Contraction Outline(const Problem& problem) {
  const auto wanted = std::ranges::find_if(problem.outputs, &TensorMeta::is_tensor);
  Contraction outline{.device = problem.device,
                      .dtype = IsByte(problem.dtype) ? DType::kInt8 : problem.dtype,
                      .result_dtype = wanted->dtype,
                      .c_output = static_cast<int>(wanted - problem.outputs.begin()),
                      .workspace_limit = problem.workspace_limit,
                      .tuning = problem.tuning};
  const bool is_affine = problem.inputs.size() > kOutZeroPointInput;
  if (is_affine) {
    outline.a_format = FormatOf(problem.inputs[0], problem.inputs[kRowZeroPointInput]);
    outline.b_format = FormatOf(problem.inputs[1], problem.inputs[kColumnZeroPointInput]);
    outline.c_format = FormatOf(*wanted, problem.inputs[kOutZeroPointInput]);
  }
  if (outline.is_scaled()) {
    outline.scaling = {is_affine ? 1 : static_cast<float>(functors::kInt8Unit),
                       StrideFromEnd(problem.inputs[kColumnScaleInput], 0),
                       !is_affine && RoundsTiesAway(problem.attributes)};
    outline.epilogue = Epilogue::Of(problem, problem.inputs[kBiasInput], TensorMeta::Absent());
  }
  return outline;
}

TensorMeta RowScaleOf(const Contraction& outline, const Problem& problem) {
  return outline.is_scaled() ? problem.inputs[kRowScaleInput] : TensorMeta();
}

// A stack of matrices, or of their transposes.
struct Matrices {
  TensorMeta meta;
  bool is_transposed = false;

  std::int64_t rows() const { return SizeFromEnd(meta, is_transposed ? 0 : 1); }
  std::int64_t columns() const { return SizeFromEnd(meta, is_transposed ? 1 : 0); }
  std::int64_t row_stride() const { return StrideFromEnd(meta, is_transposed ? 0 : 1); }
  std::int64_t column_stride() const { return StrideFromEnd(meta, is_transposed ? 1 : 0); }
};

void AddDims(const Matrices& a, const Matrices& b, const Matrices& c, const TensorMeta& row_scale,
             Contraction& product, const Matrices& residual = {}) {
  product.rows.Append({c.rows(),
                       {.a = a.row_stride(),
                        .c = c.row_stride(),
                        .row_scale = StrideFromEnd(row_scale, 0),
                        .residual = residual.row_stride()}});
  product.columns = {c.columns(),
                     {.b = b.column_stride(),
                      .c = c.column_stride(),
                      .channel = 1,
                      .residual = residual.column_stride()}};
  product.terms.Append({a.columns(), {.a = a.column_stride(), .b = b.row_stride()}});
  for (int dim = 2; dim < std::max(a.meta.rank(), b.meta.rank()); ++dim) {
    const std::int64_t size = SizeFromEnd(SizeFromEnd(a.meta, dim) == 1 ? b.meta : a.meta, dim);
    // A gradient sums over the dims that its input was repeated on.
    DimList& list = SizeFromEnd(c.meta, dim) == size ? product.batch : product.terms;
    list.Append({size,
                 {.a = StrideFromEnd(a.meta, dim),
                  .b = StrideFromEnd(b.meta, dim),
                  .c = StrideFromEnd(c.meta, dim),
                  .row_scale = StrideFromEnd(row_scale, dim - 1),
                  .residual = StrideFromEnd(residual.meta, dim)}});
  }
  product.Merge();
}

Contraction DescribeMatmul(const Problem& problem) {
  Contraction product = Outline(problem);
  const MatmulGeometry geometry(problem.inputs[0], problem.inputs[1], problem.attributes);
  Matrices residual;
  if (product.dtype != DType::kInt8)
    product.epilogue =
        Epilogue::Of(problem, problem.inputs[kMatmulBias], problem.inputs[kMatmulResidual]);
  if (product.epilogue.has_residual)
    residual = {geometry.ViewOfResult(problem.inputs[kMatmulResidual])};
  AddDims({geometry.ViewOfX(problem.inputs[0])}, {geometry.ViewOfY(problem.inputs[1])},
          {geometry.ViewOfResult(problem.outputs[0])}, RowScaleOf(product, problem), product,
          residual);
  return product;
}

Contraction DescribeMatmulGrad(const Problem& problem) {
  constexpr int kOutGrad = 2;
  Contraction product = Outline(problem);
  const MatmulGeometry geometry(problem.inputs[0], problem.inputs[1], problem.attributes);
  const Matrices out_grad{geometry.ViewOfResult(problem.inputs[kOutGrad])};
  if (product.c_output == 0) {
    product.a_input = kOutGrad;
    AddDims(out_grad, {geometry.ViewOfY(problem.inputs[1]), /*is_transposed=*/true},
            {geometry.ViewOfX(problem.outputs[0])}, {}, product);
  } else {
    product.b_input = kOutGrad;
    AddDims({geometry.ViewOfX(problem.inputs[0]), /*is_transposed=*/true}, out_grad,
            {geometry.ViewOfY(problem.outputs[1])}, {}, product);
  }
  return product;
}

Contraction DescribeConv(const Problem& problem) {
  Contraction product = Outline(problem);
  const ConvGeometry geometry = InferConv({problem.inputs[0].rank() - 2}, problem.inputs[0],
                                          problem.inputs[1], problem.attributes);
  const ConvShape& shape = geometry.shape;
  const ConvDims input = ConvTensor::Of(problem.inputs[0], geometry.channels_last_format).strides;
  const ConvDims filter = ConvTensor::Of(problem.inputs[1], false).strides;
  const ConvDims output = ConvTensor::Of(problem.outputs[0], geometry.channels_last_format).strides;
  const std::int64_t depth = shape.group_in_channels();
  const std::int64_t columns = shape.group_out_channels();
  product.batch.Append({shape.groups,
                        {.a = depth * input.channel,
                         .b = columns * filter.outer,
                         .c = columns * output.channel,
                         .channel = columns}});
  product.columns = {columns, {.b = filter.outer, .c = output.channel, .channel = 1}};
  product.terms.Append({depth, {.a = input.channel, .b = filter.channel}});
  product.is_windowed =
      (depth == 1 && columns == 1) || std::ranges::any_of(shape.axes, [](const ConvAxis& axis) {
        return axis.taps > 1 || axis.padding > 0 || axis.overhang() > 0;
      });
  for (int i = 0; i < kWindowAxes; ++i) {
    const int dim = kConvAxes - 1 - i;
    const ConvAxis& axis = shape.axes[dim];
    ContractionDim pixels{axis.output, {.c = output.spatial[dim]}};
    ContractionDim taps{axis.taps, {.b = filter.spatial[dim]}};
    if (product.is_windowed) {
      product.window[i] = {axis.input, input.spatial[dim], axis.padding};
      pixels.step.position[i] = axis.stride;
      taps.step.position[i] = axis.dilation;
    } else if (axis.output > 1) {
      pixels.step.a = axis.stride * input.spatial[dim];
    }
    product.rows.Append(pixels);
    product.terms.Append(taps);
  }
  product.rows.Append({shape.batch,
                       {.a = input.outer,
                        .c = output.outer,
                        .row_scale = StrideFromEnd(RowScaleOf(product, problem), 0)}});
  product.Merge();
  return product;
}

std::int64_t MaxInt32Terms(const Contraction& product) {
  const auto largest = [](const ByteFormat& format) { return format.is_shifted() ? 255 : 128; };
  return INT32_MAX / (largest(product.a_format) * largest(product.b_format));
}

bool MayOverflowInt32(const Contraction& product) {
  return product.dtype == DType::kInt8 && product.terms.size() > MaxInt32Terms(product);
}

void Add(Registry& registry, const KernelKey& key, Contraction (*describe)(const Problem&),
         List<ContractionCandidate> candidates) {
  for (const ContractionCandidate& candidate : candidates) {
    const auto prepare = [describe, candidate](const Problem& problem, Context& context) {
      const Contraction product = describe(problem);
      if (MayOverflowInt32(product) && !product.is_scaled())
        Reject("a sum of ", product.terms.size(),
               " int8 products may not fit in int32, which holds ", MaxInt32Terms(product),
               "; the quantized ops take any number, if they scale their sums");
      const bool is_empty =
          NumElements(problem.inputs[product.a_input].shape) == 0 || product.terms.size() == 0;
      if (is_empty && !candidate.last_resort) return Offer::Decline("an operand is empty");
      if (MayOverflowInt32(product) && !candidate.last_resort)
        return Offer::Decline("the sums may not fit in int32");
      return candidate.prepare(product, context);
    };
    registry.AddCandidate(key,
                          {candidate.name, prepare, candidate.priority, candidate.last_resort});
  }
}

}  // namespace

void AddFloatContractions(Registry& registry, Backend backend,
                          List<ContractionCandidate> candidates) {
  for (const DType dtype : kFloatDTypes) {
    Add(registry, {"matmul", backend, dtype}, DescribeMatmul, candidates);
    Add(registry, {"matmul_grad", backend, dtype}, DescribeMatmulGrad, candidates);
  }
}

void AddInt8Contractions(Registry& registry, Backend backend,
                         List<ContractionCandidate> candidates) {
  for (const char* op : {"matmul", "quantized_matmul"})
    Add(registry, {op, backend, DType::kInt8}, DescribeMatmul, candidates);
  for (const char* op : {"conv2d", "depthwise_conv2d", "quantized_conv2d"})
    Add(registry, {op, backend, DType::kInt8}, DescribeConv, candidates);
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    Add(registry, {"qlinear_matmul", backend, dtype}, DescribeMatmul, candidates);
    for (const char* op : {"qlinear_conv1d", "qlinear_conv2d"})
      Add(registry, {op, backend, dtype}, DescribeConv, candidates);
  }
}

}  // namespace phi::inline v1
