#include "phi/kernels/gpudnn/graph.h"

#include "phi/kernels/gpu/conv/layout/staging.h"

namespace phi::inline v1::gpudnn {
namespace {

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
  cudnnBackendAttributeName_t convolution;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
};

#define PHI_PASS_NAMES(operation, pass, x, w, y)                  \
  PassNames {                                                     \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_ALPHA,          \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_BETA,           \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC, {    \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x,              \
          CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##w,          \
          CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y           \
    }                                                             \
  }

// In the order of ConvPass.
constexpr std::array kPassNames = {PHI_PASS_NAMES(FORWARD, FORWARD, X, W, Y),
                                   PHI_PASS_NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
                                   PHI_PASS_NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY)};

cudnnDataType_t DataTypeOf(DType dtype) {
  if (dtype == DType::kFloat16) return CUDNN_DATA_HALF;
  if (dtype == DType::kBFloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::kFloat32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

// cuDNN takes two or three spatial axes, and has more engines for two.
int FirstAxis(const ConvShape& shape) {
  const ConvAxis& depth = shape.axes[0];
  return depth.input > 1 || depth.output > 1 || depth.taps > 1 || depth.padding > 0 ? 0 : 1;
}

Descriptor DescribeTensor(const ConvProblem& problem, const ConvTensor& tensor, std::int64_t id) {
  const auto list = [&](const ConvDims& dims) {
    std::vector<std::int64_t> values = {dims.outer, dims.channel};
    for (int axis = FirstAxis(problem.shape); axis < kConvAxes; ++axis)
      values.push_back(dims.spatial[axis]);
    return values;
  };
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, DataTypeOf(problem.dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, list(tensor.sizes))
      .Set(CUDNN_ATTR_TENSOR_STRIDES, list(tensor.strides))
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, gpu::kStagedAlignment)
      .Finalize();
}

// More engines take even padding.
std::int64_t PaddingAfter(const ConvAxis& axis) {
  return HasEvenPadding(axis) ? axis.padding : std::max<std::int64_t>(axis.overhang(), 0);
}

Descriptor DescribeConvolution(const ConvProblem& problem) {
  const auto axes = std::span(problem.shape.axes).subspan(FirstAxis(problem.shape));
  const auto list = [&](auto field) {
    std::vector<std::int64_t> values(axes.size());
    std::ranges::transform(axes, values.begin(), field);
    return values;
  };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
           DataTypeOf(ComputeDType(problem.dtype)))
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(axes))
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, list(&ConvAxis::padding))
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, list(PaddingAfter))
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, list(&ConvAxis::dilation))
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, list(&ConvAxis::stride))
      .Finalize();
}

}  // namespace

bool HasEvenPadding(const ConvAxis& axis) {
  return axis.padding >= axis.overhang() && axis.padding < axis.overhang() + axis.stride;
}

Descriptor BuildGraph(const ConvProblem& problem, cudnnHandle_t handle) {
  const PassNames& names = kPassNames[static_cast<int>(problem.pass)];
  Descriptor operation(names.operation);
  const std::array tensors = {problem.input, problem.filter, problem.output};
  for (std::size_t i = 0; i < tensors.size(); ++i)
    operation.Set(names.tensors[i], DescribeTensor(problem, tensors[i], kTensorIds[i]));
  operation.Set(names.convolution, DescribeConvolution(problem));
  if (problem.dtype == DType::kFloat64) {
    operation.Set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).Set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation.Finalize())
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .Finalize();
}

}  // namespace phi::inline v1::gpudnn
