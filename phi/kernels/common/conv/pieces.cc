#include "phi/kernels/common/conv/pieces.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1 {
namespace {

void Slice(ConvTensor& tensor, std::int64_t& start, int axis, std::int64_t first,
           std::int64_t count) {
  start += first * tensor.strides.spatial[axis];
  tensor.sizes.spatial[axis] = count;
}

// Gives the dims of size 1 the strides that kernels expect of them.
ConvProblem Tidied(ConvProblem problem) {
  for (ConvTensor* tensor :
       {&problem.input, &problem.filter, &problem.output, &problem.residual_layout}) {
    if (tensor->elements() > 0)
      *tensor = ConvTensor::Of(tensor->meta(problem.dtype, problem.device), false);
  }
  return problem;
}

class Pieces final : public ConvKernel {
 public:
  void Add(const ConvPiece& piece, std::shared_ptr<const ConvKernel> kernel) {
    const std::int64_t size = SizeOf(piece.problem.dtype);
    const ConvPass pass = piece.problem.pass;
    const std::int64_t result = pass == ConvPass::kForward     ? piece.output
                                : pass == ConvPass::kInputGrad ? piece.input
                                                               : piece.filter;
    steps_.push_back({std::move(kernel), piece.input * size, piece.filter * size,
                      piece.output * size, result * size, piece.residual * size});
  }

  void Run(const ConvArgs& args) const override {
    const auto at = [](const void* data, std::int64_t offset) {
      return data != nullptr ? Advance(data, offset) : nullptr;
    };
    for (const Step& step : steps_) {
      step.kernel->Run({args.context, at(args.input, step.input), at(args.filter, step.filter),
                        at(args.output, step.output), Advance(args.result, step.result), args.bias,
                        at(args.residual, step.residual), args.workspace, args.alarm});
    }
  }

  std::size_t workspace_bytes() const override {
    std::size_t most = 0;
    for (const Step& step : steps_) most = std::max(most, step.kernel->workspace_bytes());
    return most;
  }
  std::string variant() const override { return steps_.front().kernel->variant(); }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    const auto packed = std::make_shared<Pieces>(*this);
    for (Step& step : packed->steps_) {
      if (auto kernel = step.kernel->WithPackedFilter(packer, Advance(filter, step.filter)))
        step.kernel = std::move(kernel);
    }
    return packed;
  }

 private:
  struct Step {
    std::shared_ptr<const ConvKernel> kernel;
    /// In bytes.
    std::int64_t input;
    std::int64_t filter;
    std::int64_t output;
    std::int64_t result;
    std::int64_t residual;
  };

  std::vector<Step> steps_;
};

}  // namespace

void ConvPiece::SliceInput(int axis, std::int64_t first, std::int64_t count) {
  Slice(problem.input, input, axis, first, problem.shape.axes[axis].input = count);
  if (problem.pass == ConvPass::kInputGrad)
    Slice(problem.residual_layout, residual, axis, first, count);
}

void ConvPiece::SliceOutput(int axis, std::int64_t first, std::int64_t count) {
  Slice(problem.output, output, axis, first, problem.shape.axes[axis].output = count);
  if (problem.pass == ConvPass::kForward)
    Slice(problem.residual_layout, residual, axis, first, count);
}

void ConvPiece::SliceFilter(int axis, std::int64_t first, std::int64_t count) {
  Slice(problem.filter, filter, axis, first, problem.shape.axes[axis].taps = count);
  if (count == 1) problem.shape.axes[axis].dilation = 1;
}

ConvOffer OfferPieces(std::span<const ConvPiece> pieces,
                      const std::function<ConvOffer(const ConvProblem&)>& offer) {
  // Variant i of the whole takes variant i of each piece.
  std::vector<Pieces> variants;
  ConvOffer all;
  for (const ConvPiece& piece : pieces) {
    const ConvOffer own = offer(Tidied(piece.problem));
    if (own.kernels.empty()) return ConvOffer::Decline(own.reason);
    all.estimate.seconds += own.estimate.seconds;
    all.estimate.packing_seconds += own.estimate.packing_seconds;
    if (variants.empty()) variants.resize(own.kernels.size());
    for (std::size_t i = 0; i < variants.size(); ++i)
      variants[i].Add(piece, own.kernels[std::min(i, own.kernels.size() - 1)]);
  }
  for (Pieces& variant : variants)
    all.kernels.push_back(std::make_shared<Pieces>(std::move(variant)));
  return all;
}

}  // namespace phi::inline v1
