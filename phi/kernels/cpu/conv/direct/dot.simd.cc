// A convolution with no padding as the matrix product that it is, summed by dot products.
//
// A forward pass sums along the channels, and so needs them last. A filter gradient sums along the
// pixels, and so needs the channels first. Nothing is packed or transposed.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/matmul/candidates.h"

namespace phi::inline v1::cpu {
namespace {

Contraction ForwardProduct(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  const auto& [input, filter, output] =
      std::tie(problem.input.strides, problem.filter.strides, problem.output.strides);
  const ConvDims& residual = problem.residual().strides;
  Contraction product{
      .dtype = problem.dtype, .result_dtype = problem.dtype, .epilogue = problem.epilogue};
  product.columns = {
      shape.group_out_channels(),
      {.b = filter.outer, .c = output.channel, .channel = 1, .residual = residual.channel}};
  product.terms.Append({shape.group_in_channels(), {.a = input.channel, .b = filter.channel}});
  product.batch.Append({shape.groups, Offsets{.a = shape.group_in_channels() * input.channel}.After(
                                          product.columns.step, product.columns.size)});
  for (int i = kConvAxes - 1; i >= 0; --i) {
    const ConvAxis& axis = shape.axes[i];
    product.terms.Append(
        {axis.taps, {.a = axis.dilation * input.spatial[i], .b = filter.spatial[i]}});
    product.rows.Append({axis.output,
                         {.a = axis.stride * input.spatial[i],
                          .c = output.spatial[i],
                          .residual = residual.spatial[i]}});
  }
  product.rows.Append(
      {shape.batch, {.a = input.outer, .c = output.outer, .residual = residual.outer}});
  return product;
}

Contraction FilterGradProduct(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  const auto& [input, filter, output] =
      std::tie(problem.input.strides, problem.filter.strides, problem.output.strides);
  Contraction product{.dtype = problem.dtype, .result_dtype = problem.dtype};
  const ContractionDim rows = {shape.group_out_channels(),
                               {.a = output.channel, .c = filter.outer}};
  product.rows.Append(rows);
  product.columns = {shape.group_in_channels(), {.b = input.channel, .c = filter.channel}};
  for (int i = kConvAxes - 1; i >= 0; --i) {
    const ConvAxis& axis = shape.axes[i];
    product.terms.Append(
        {axis.output, {.a = output.spatial[i], .b = axis.stride * input.spatial[i]}});
    // The longest of the dims that only the input steps over makes the columns.
    ContractionDim taps = {axis.taps,
                           {.b = axis.dilation * input.spatial[i], .c = filter.spatial[i]}};
    if (taps.size > product.columns.size) std::swap(taps, product.columns);
    product.batch.Append(taps);
  }
  product.terms.Append({shape.batch, {.a = output.outer, .b = input.outer}});
  product.batch.Append({shape.groups, Offsets{.b = shape.group_in_channels() * input.channel}.After(
                                          rows.step, rows.size)});
  return product;
}

class AsProduct final : public ConvKernel {
 public:
  explicit AsProduct(std::shared_ptr<const Kernel> product) : product_(std::move(product)) {}

  // In the order of matmul's inputs.
  void Run(const ConvArgs& args) const override {
    const bool is_forward = args.filter != nullptr;
    const std::array inputs = {is_forward ? args.input : args.output,
                               is_forward ? args.filter : args.input, args.bias, args.residual};
    product_->Run({args.context, inputs, {&args.result, 1}, args.workspace});
  }
  std::size_t workspace_bytes() const override { return product_->workspace_bytes(); }
  std::string variant() const override { return kIsaName; }

 private:
  std::shared_ptr<const Kernel> product_;
};

}  // namespace

ConvOffer OfferDotConv(const ConvProblem& problem, Context& context) {
  if (problem.pass == ConvPass::kInputGrad)
    return ConvOffer::Decline("it does not compute input gradients");
  if (std::ranges::any_of(problem.shape.axes, [](const ConvAxis& axis) {
        return axis.padding > 0 || axis.overhang() > 0;
      }))
    return ConvOffer::Decline("it takes no padding");
  Contraction product =
      problem.pass == ConvPass::kForward ? ForwardProduct(problem) : FilterGradProduct(problem);
  product.Merge();
  const Offer offer = OfferDot(product, context);
  if (offer.kernels.empty()) return ConvOffer::Decline(offer.reason);
  return ConvOffer::Accept(std::make_shared<AsProduct>(offer.kernels.front()), offer.estimate);
}

}  // namespace phi::inline v1::cpu
