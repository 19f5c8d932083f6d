#include "benchmarks/onednn_conv.h"

namespace phi::benchmarks {
namespace {

using dnnl::memory;
using Descs = std::array<memory::desc, 3>;

constexpr int kFilter = 1;

memory::dims ToVector(const Dims& dims) { return {dims.begin(), dims.end()}; }

memory::data_type TypeOf(const TensorMeta& meta) {
  return meta.dtype == DType::kBFloat16 ? memory::data_type::bf16 : memory::data_type::f32;
}

// oneDNN's filters are [group, output, input, ...], transposed or not.
memory::desc FilterDesc(const TensorMeta& meta, std::int64_t groups, bool transposed) {
  memory::dims shape = ToVector(meta.shape);
  memory::dims strides = ToVector(meta.strides);
  const std::int64_t group_stride = (shape[0] /= groups) * strides[0];
  if (transposed) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  if (groups > 1) {
    shape.insert(shape.begin(), groups);
    strides.insert(strides.begin(), group_stride);
  }
  return {shape, TypeOf(meta), strides};
}

memory::desc ImageDesc(const TensorMeta& meta) {
  return {ToVector(meta.shape), TypeOf(meta), ToVector(meta.strides)};
}

// `result` is the tensor to compute: the input, the filter or the output.
template <class Forward, class BackwardData, class BackwardWeights>
dnnl::primitive_desc Describe(const dnnl::engine& engine, dnnl::algorithm algorithm,
                              const Signature& signature, const Descs& descs, int result) {
  const auto list = [&](const char* name) {
    return ToVector(signature.attributes.at(name).list());
  };
  const memory::dims strides = list("strides");
  const memory::dims paddings = list("paddings");
  memory::dims gaps = list("dilations");
  for (std::int64_t& gap : gaps) --gap;
  const auto kind =
      result == 2 ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training;
  typename Forward::primitive_desc forward(engine, kind, algorithm, descs[0], descs[1], descs[2],
                                           strides, gaps, paddings, paddings);
  if (result == 0)
    return typename BackwardData::primitive_desc(engine, algorithm, descs[0], descs[1], descs[2],
                                                 strides, gaps, paddings, paddings, forward);
  if (result == 1)
    return typename BackwardWeights::primitive_desc(engine, algorithm, descs[0], descs[1], descs[2],
                                                    strides, gaps, paddings, paddings, forward);
  return forward;
}

}  // namespace

OneDnnConv::OneDnnConv(Context& context, const Signature& signature, const Operands& operands,
                       bool own_layout) {
  const int result = operands.outputs.size() == 1 ? 2 : operands.outputs[0].defined() ? 0 : 1;
  std::vector<Tensor> tensors = operands.inputs;
  tensors.resize(3);
  tensors[result] = result_ = context.Allocate(operands.outputs[result % 2].meta());

  const bool transposed = signature.op.find("transpose") != std::string::npos;
  const Descs given = {
      ImageDesc(tensors[0].meta()),
      FilterDesc(tensors[1].meta(), signature.attributes.at("groups").integer(), transposed),
      ImageDesc(tensors[2].meta())};
  Descs wanted = given;
  for (int i = 0; i < 3; ++i) {
    if (own_layout || i == kFilter)
      wanted[i] = {given[i].get_dims(), given[i].get_data_type(), memory::format_tag::any};
  }
  const dnnl::primitive_desc description =
      transposed ? Describe<dnnl::deconvolution_forward, dnnl::deconvolution_backward_data,
                            dnnl::deconvolution_backward_weights>(
                       engine_, dnnl::algorithm::deconvolution_direct, signature, wanted, result)
                 : Describe<dnnl::convolution_forward, dnnl::convolution_backward_data,
                            dnnl::convolution_backward_weights>(
                       engine_, dnnl::algorithm::convolution_auto, signature, wanted, result);

  const std::array names = {result == 0 ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
                            result == 1 ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS,
                            result == 2 ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST};
  Step conv{dnnl::primitive(description)};
  std::optional<Step> export_result;
  for (int i = 0; i < 3; ++i) {
    const memory callers(given[i], engine_, tensors[i].data());
    const memory::desc desc = description.query_md(dnnl::query::exec_arg_md, names[i]);
    const memory& own = conv.arguments[names[i]] =
        desc == given[i] ? callers : memory(desc, engine_);
    if (desc == given[i]) continue;
    if (i == result) {
      (i == kFilter ? export_filter_ : export_result) = Reorder(own, callers);
    } else if (const Step import = Reorder(callers, own); i == kFilter) {
      import.primitive.execute(stream_, import.arguments);
    } else {
      steps_.push_back(import);
    }
  }
  steps_.push_back(conv);
  if (export_result) steps_.push_back(*export_result);
}

OneDnnConv::Step OneDnnConv::Reorder(const memory& from, const memory& to) const {
  return {dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
}

void OneDnnConv::Run() {
  for (const Step& step : steps_) step.primitive.execute(stream_, step.arguments);
  stream_.wait();
}

const Tensor& OneDnnConv::Result() {
  if (export_filter_) export_filter_->primitive.execute(stream_, export_filter_->arguments);
  stream_.wait();
  return result_;
}

}  // namespace phi::benchmarks
