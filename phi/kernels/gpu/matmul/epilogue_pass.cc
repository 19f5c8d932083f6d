// Bias, residual and activation after a library's product, as one pass over its result.
//
// The result is seen as an image whose channels are its columns, so the convolutions' pass serves.
#include <utility>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/layout/relayout.h"
#include "phi/kernels/gpu/matmul/candidates.h"

namespace phi::inline v1::gpu {
namespace {

ConvTensor ImageOf(const Contraction& problem, std::int64_t Offsets::*operand) {
  const DimList& batch = problem.batch;
  const auto arrange = [&](const auto& field) {
    return Dims{field(batch[2]), field(problem.columns), field(batch[1]), field(batch[0]),
                field(problem.rows[0])};
  };
  return ConvTensor::Of({problem.dtype, arrange([](const ContractionDim& dim) { return dim.size; }),
                         arrange([&](const ContractionDim& dim) { return dim.step.*operand; })},
                        /*channel_dim_is_last=*/false);
}

// The residual may be the result, so with one the sums go to the workspace first.
class FinishedProduct final : public Kernel {
 public:
  FinishedProduct(const Contraction& problem, const Relayout& finish, std::size_t sum_bytes,
                  std::shared_ptr<const Kernel> product)
      : problem_(problem), finish_(finish), sum_bytes_(sum_bytes), product_(std::move(product)) {}

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    void* const sums = sum_bytes_ > 0 ? args.workspace : data.c;
    product_->Run({args.context,
                   args.inputs,
                   {&sums, 1},
                   Advance(args.workspace, static_cast<std::int64_t>(sum_bytes_))});
    finish_.Run(args.context.stream(), sums, data.c, data.epilogue);
  }

  std::size_t workspace_bytes() const override { return sum_bytes_ + product_->workspace_bytes(); }
  std::string variant() const override { return product_->variant(); }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* data) const override {
    auto packed = product_->Packed(packer, input, data);
    return packed ? std::make_shared<FinishedProduct>(problem_, finish_, sum_bytes_, packed)
                  : nullptr;
  }

 private:
  Contraction problem_;
  Relayout finish_;
  std::size_t sum_bytes_;
  std::shared_ptr<const Kernel> product_;
};

}  // namespace

Offer OfferWithEpiloguePass(const Contraction& problem, Context& context,
                            Offer (*prepare)(const Contraction&, Context&)) {
  if (problem.epilogue.empty()) return prepare(problem, context);
  if (problem.batch.count() > 3) return Offer::Decline("its epilogue takes up to three batch dims");
  Contraction plain = problem;
  plain.epilogue = {};
  WorkspaceLayout layout;
  std::int64_t elements = 1;
  for (const std::span dims :
       {std::span(&plain.columns, 1), plain.rows.dims(), plain.batch.dims()}) {
    for (ContractionDim& dim : dims) {
      if (problem.epilogue.has_residual) dim.step.c = std::exchange(elements, elements * dim.size);
      dim.step.residual = 0;
    }
  }
  if (problem.epilogue.has_residual) layout.Reserve(elements * SizeOf(problem.dtype));
  const ConvTensor sums = ImageOf(plain, &Offsets::c);
  const ConvTensor result = ImageOf(problem, &Offsets::c);
  const ConvTensor residual = ImageOf(problem, &Offsets::residual);
  if (!std::ranges::all_of(std::array{sums, result, residual}, SharedTile::Reaches))
    return Offer::Decline("the result is too large for its epilogue's 32-bit offsets");
  plain.Merge();
  plain.workspace_limit -= std::min(plain.workspace_limit, layout.size());
  Offer offer = prepare(plain, context);
  const Relayout finish(problem.dtype, sums, result, problem.epilogue, residual);
  for (std::shared_ptr<const Kernel>& kernel : offer.kernels)
    kernel = std::make_shared<FinishedProduct>(problem, finish, layout.size(), kernel);
  return offer;
}

}  // namespace phi::inline v1::gpu
