#include "phi/kernels/common/quantize/candidate.h"

#include "phi/core/text.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {
namespace {

constexpr int kZeroPointInput = 2;

// Exported models carry a zero point, and ignoring one that is not zero would give wrong numbers.
class ZeroPointCheck final : public Kernel {
 public:
  ZeroPointCheck(const TensorMeta& zero_point, std::shared_ptr<const Kernel> kernel)
      : meta_(zero_point), kernel_(std::move(kernel)) {}

  void Run(const KernelArgs& args) const override {
    Tensor values(args.inputs[kZeroPointInput], meta_);
    if (meta_.device.is_cuda()) {
      if (IsCapturing(meta_.device, args.context.stream()))
        Reject("'zero_point' cannot be checked while a graph is captured; leave it out");
      values = args.context.CopyTo(Device::Cpu(), values);
    }
    const std::int64_t stride = meta_.rank() == 1 ? meta_.strides[0] : 0;
    VisitDType(meta_.dtype, [&]<DType kDType>(DTypeTag<kDType>) {
      for (std::int64_t i = 0; i < values.numel(); ++i) {
        if (Convert<bool>(values.data<const TypeOf<kDType>>()[i * stride]))
          Reject("'zero_point' must be all zeros, but element ", i,
                 " is not; quantize_affine and dequantize_affine take any");
      }
    });
    kernel_->Run(args);
  }

  std::string variant() const override { return kernel_->variant(); }

 private:
  TensorMeta meta_;
  std::shared_ptr<const Kernel> kernel_;
};

// A scale or a zero point, with the shape of x.
TensorMeta Spread(const Problem& problem, const TensorMeta& scale) {
  if (!scale.is_tensor()) return scale;
  const TensorMeta& x = problem.inputs[0];
  TensorMeta view{scale.dtype, x.shape, Dims::Filled(x.rank(), 0), x.device};
  if (IsOneValue(scale)) return view;
  if (const std::optional<int> axis = QuantAxis(x, problem.attributes))
    view.strides[*axis] = scale.strides[0];
  return view;
}

Offer Prepare(const QuantizeFactories& factories, bool quantizes, const Problem& problem,
              Context& context) {
  Problem elementwise = problem;
  elementwise.inputs = {problem.inputs[0], Spread(problem, problem.inputs[1])};
  const bool copies = problem.attributes.at("only_observer").integer() != 0;
  const ElementwiseFactory& make = copies                               ? factories.cast
                                   : !quantizes                         ? factories.dequantize
                                   : RoundsTiesAway(problem.attributes) ? factories.ties_away
                                                                        : factories.ties_to_even;
  if (copies) elementwise.dtype = problem.inputs[0].dtype;
  auto kernel = make(MakeIterationSpace(elementwise, copies ? kCastRecipe : kQuantizeRecipe),
                     elementwise, context);
  if (const TensorMeta& zero_point = problem.inputs[kZeroPointInput]; zero_point.is_tensor())
    kernel = std::make_shared<ZeroPointCheck>(zero_point, kernel);
  return Offer::Accept(kernel);
}

Offer PrepareAffine(const ElementwiseFactory& make, Problem problem, Context& context) {
  constexpr Recipe kRecipe = {.op = "quantize_affine", .read_masks = kQuantizeRecipe.read_masks};
  for (const int input : {1, kZeroPointInput})
    problem.inputs[input] = Spread(problem, problem.inputs[input]);
  return Offer::Accept(make(MakeIterationSpace(problem, kRecipe), problem, context));
}

}  // namespace

void AddQuantizeCandidates(Registry& registry, Backend backend,
                           const QuantizeFactories& factories) {
  for (const DType dtype : kFloatDTypes) {
    for (const bool quantizes : {true, false}) {
      registry.AddCandidate({quantizes ? "quantize_linear" : "dequantize_linear", backend, dtype},
                            {"elementwise", std::bind_front(Prepare, factories, quantizes)});
    }
    if (dtype == DType::kFloat64) continue;
    registry.AddCandidate(
        {"quantize_affine", backend, dtype},
        {"elementwise", std::bind_front(PrepareAffine, factories.quantize_affine)});
    registry.AddCandidate(
        {"dequantize_affine", backend, dtype},
        {"elementwise", std::bind_front(PrepareAffine, factories.dequantize_affine)});
  }
}

}  // namespace phi::inline v1
