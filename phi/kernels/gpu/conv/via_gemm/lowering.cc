#include "phi/kernels/gpu/conv/via_gemm/lowering.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

// Where the matrices lie in the workspace.
struct Offsets {
  explicit Offsets(const Lowering& lowering) {
    WorkspaceLayout layout;
    const auto reserve = [&](const std::optional<Lowering::Pass>& pass) {
      return layout.Reserve(pass ? pass->bytes : 0);
    };
    a = reserve(lowering.a);
    b = reserve(lowering.b);
    c = reserve(lowering.c);
    end = layout.size();
  }

  std::int64_t a;
  std::int64_t b;
  std::int64_t c;
  std::size_t end;
};

class LoweredKernel final : public ConvKernel {
 public:
  LoweredKernel(const ConvProblem& problem, const Lowering& lowering,
                std::shared_ptr<const Gemm> gemm)
      : pass_(problem.pass),
        epilogue_(problem.epilogue),
        lowering_(lowering),
        offsets_(lowering),
        gemm_(std::move(gemm)) {}

  void Run(const ConvArgs& args) const override {
    const Stream stream = args.context.stream();
    const auto lower = [&](const std::optional<Lowering::Pass>& pass, const void* tensor,
                           std::int64_t offset) -> const void* {
      if (!pass) return tensor;
      pass->run(stream, tensor, Advance(args.workspace, offset), {});
      return Advance(args.workspace, offset);
    };
    const bool filter_grad = pass_ == ConvPass::kFilterGrad;
    const void* b = packed_
                        ? packed_.get()
                        : lower(lowering_.b, filter_grad ? args.input : args.filter, offsets_.b);
    const void* a = lower(lowering_.a, filter_grad ? args.output : args.source(), offsets_.a);
    void* c = lowering_.c ? Advance(args.workspace, offsets_.c) : args.result;
    gemm_->Run(args.context, a, b, c, args.Bind(lowering_.product.epilogue),
               Advance(args.workspace, static_cast<std::int64_t>(offsets_.end)));
    if (lowering_.c) lowering_.c->run(stream, c, args.result, args.Bind(epilogue_));
  }

  std::size_t workspace_bytes() const override { return offsets_.end + gemm_->workspace_bytes(); }
  std::string variant() const override { return gemm_->variant(); }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    if (!lowering_.b) return nullptr;
    const auto kernel = std::make_shared<LoweredKernel>(*this);
    kernel->packed_ = packer.Pack(lowering_.b->bytes, [&](void* packed) {
      lowering_.b->run(packer.context().stream(), filter, packed, {});
    });
    return kernel;
  }

 private:
  ConvPass pass_;
  Epilogue epilogue_;
  Lowering lowering_;
  Offsets offsets_;
  std::shared_ptr<const Gemm> gemm_;
  std::shared_ptr<const void> packed_;
};

}  // namespace

GemmProblem ProductOfWindows(const ConvProblem& problem, std::int64_t input_pitch,
                             std::int64_t output_pitch) {
  const std::int64_t pixels = problem.shape.batch * problem.shape.output_pixels();
  const std::int64_t window = problem.shape.taps() * problem.shape.in_channels;
  const std::int64_t outputs = problem.shape.out_channels;
  const MatrixStrides input{std::max(input_pitch, window), 1};
  const MatrixStrides output{std::max(output_pitch, outputs), 1};
  if (problem.pass == ConvPass::kForward)
    return {problem.dtype, 1, pixels, outputs, window, input, {1, window}, output};
  if (problem.pass == ConvPass::kInputGrad)
    return {problem.dtype, 1, pixels, window, outputs, output, {window, 1}, input};
  return {problem.dtype, 1, outputs, window, pixels, {1, output.row}, input, {window, 1}};
}

ConvOffer OfferLowered(const ConvProblem& problem, Context& context, const Lowering& lowering) {
  const std::size_t bytes = Offsets(lowering).end;
  if (bytes > problem.workspace_limit)
    return ConvOffer::Decline(StrCat("its matrices need ", bytes, " bytes of workspace, and ",
                                     problem.workspace_limit, " are allowed"));
  const BasicOffer<Gemm> products =
      OfferGemm(lowering.product, context, problem.workspace_limit - bytes, problem.tuning);
  ConvOffer offer = ConvOffer::Decline(products.reason);
  offer.estimate = products.estimate;
  for (const auto* pass : {&lowering.a, &lowering.b, &lowering.c}) {
    if (!*pass) continue;
    const double seconds = Speeds::Current().PassSeconds(Times(1.3, (*pass)->bytes));
    offer.estimate.seconds += seconds;
    if (pass == &lowering.b) offer.estimate.packing_seconds = seconds;
  }
  for (const auto& gemm : products.kernels)
    offer.kernels.push_back(std::make_shared<LoweredKernel>(problem, lowering, gemm));
  return offer;
}

}  // namespace phi::inline v1::gpu
