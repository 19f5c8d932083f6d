#include "phi/kernels/gpu/matmul/staging.h"

#include <algorithm>

#include "phi/core/arithmetic.h"
#include "phi/infermeta/quantize.h"
#include "phi/kernels/gpu/elementwise/cast.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

enum Operand : std::uint8_t { kA, kB, kC, kOperands };
constexpr std::array<std::int64_t Offsets::*, kOperands> kStepOf = {&Offsets::a, &Offsets::b,
                                                                    &Offsets::c};

// Lays an operand's copy out, from its innermost dim on.
class Repacking {
 public:
  /// Changes the operand's steps in `problem` to those of the copy.
  Repacking(Contraction& problem, Operand operand)
      : dtype_(operand == kC ? problem.result_dtype : problem.dtype), step_(kStepOf[operand]) {
    const std::span columns(&problem.columns, 1);
    const std::span<ContractionDim> line = operand == kC ? columns : problem.terms.dims();
    const std::size_t aligned_dims = problem.is_windowed ? 1 : line.size();
    Add(line.first(aligned_dims));
    elements_ = RoundUp(elements_, kLineAlignment / SizeOf(dtype_));
    if (operand == kA && problem.is_windowed) {
      for (WindowAxis& axis : problem.window) Add(axis.size, axis.stride);
      Add(problem.rows.dims().subspan(kWindowAxes));
    } else {
      Add(line.subspan(aligned_dims));
      Add(operand == kB ? columns : problem.rows.dims());
    }
    const auto moves = [&](const ContractionDim& dim) { return dim.step.*step_ != 0; };
    if (std::ranges::any_of(problem.batch.dims(), moves)) Add(problem.batch.dims());
  }

  std::int64_t bytes() const { return CheckedMultiply(elements_, SizeOf(dtype_)); }

  std::shared_ptr<const Kernel> MakeCopy(Context& context, Device device, bool inwards) const {
    const TensorMeta own{dtype_, shape_, own_strides_, device};
    const TensorMeta copy{dtype_, shape_, copy_strides_, device};
    const Problem cast{.device = device,
                       .dtype = dtype_,
                       .inputs = {inwards ? own : copy},
                       .outputs = {inwards ? copy : own}};
    return MakeCast(MakeIterationSpace(cast, kCastRecipe), cast, context);
  }

 private:
  void Add(std::span<ContractionDim> dims) {
    for (ContractionDim& dim : dims) Add(dim.size, dim.step.*step_);
  }

  void Add(std::int64_t size, std::int64_t& stride) {
    if (size > 1) {
      shape_.push_back(size);
      own_strides_.push_back(stride);
      copy_strides_.push_back(elements_);
    }
    stride = elements_;
    elements_ = CheckedMultiply(elements_, size);
  }

  DType dtype_;
  std::int64_t Offsets::*step_;
  std::int64_t elements_ = 1;
  Dims shape_;
  Dims own_strides_;
  Dims copy_strides_;
};

// A problem with some of its operands in the workspace.
struct Staging {
  Staging(const Contraction& original, unsigned operands) : problem(original) {
    for (const Operand operand : {kA, kB, kC}) {
      if ((operands >> operand & 1U) != 0)
        offsets[operand] = workspace.Reserve(repackings[operand].emplace(problem, operand).bytes());
    }
    problem.Merge();
    problem.workspace_limit -= std::min(problem.workspace_limit, workspace.size());
  }

  Contraction problem;
  std::array<std::optional<Repacking>, kOperands> repackings;
  std::array<std::int64_t, kOperands> offsets = {};
  WorkspaceLayout workspace;
};

class StagedProduct final : public Kernel {
 public:
  StagedProduct(const Staging& staging, std::shared_ptr<const Kernel> product, Context& context)
      : product_(std::move(product)),
        places_{staging.problem.a_input, staging.problem.b_input, staging.problem.c_output},
        offsets_(staging.offsets),
        copied_bytes_(static_cast<std::int64_t>(staging.workspace.size())) {
    for (const Operand operand : {kA, kB, kC}) {
      if (const std::optional<Repacking>& repacking = staging.repackings[operand]) {
        copies_[operand] =
            repacking->MakeCopy(context, staging.problem.device, /*inwards=*/operand != kC);
        bytes_[operand] = repacking->bytes();
      }
    }
  }

  void Run(const KernelArgs& args) const override {
    std::array<const void*, kOutZeroPointInput + 1> inputs = {};
    std::array<void*, 2> outputs = {};
    std::ranges::copy(args.inputs, inputs.begin());
    std::ranges::copy(args.outputs, outputs.begin());
    for (const Operand factor : {kA, kB}) {
      if (!copies_[factor]) continue;
      const void*& data = inputs[places_[factor]];
      data = packed_[factor]
                 ? packed_[factor].get()
                 : Copy(args.context, factor, data, Advance(args.workspace, offsets_[factor]));
    }
    void*& result = outputs[places_[kC]];
    if (copies_[kC]) result = Advance(args.workspace, offsets_[kC]);
    product_->Run({args.context, inputs, outputs, Advance(args.workspace, copied_bytes_)});
    if (copies_[kC]) Copy(args.context, kC, result, args.outputs[places_[kC]]);
  }

  std::size_t workspace_bytes() const override {
    return copied_bytes_ + product_->workspace_bytes();
  }
  std::string variant() const override { return product_->variant(); }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* data) const override {
    const Operand factor = input == places_[kA] ? kA : kB;
    if (input != places_[factor]) return nullptr;
    const auto kernel = std::make_shared<StagedProduct>(*this);
    if (!copies_[factor]) {
      kernel->product_ = product_->Packed(packer, input, data);
      return kernel->product_ ? kernel : nullptr;
    }
    kernel->packed_[factor] = packer.Pack(
        bytes_[factor], [&](void* copy) { Copy(packer.context(), factor, data, copy); });
    return kernel;
  }

 private:
  void* Copy(Context& context, Operand operand, const void* from, void* to) const {
    copies_[operand]->Run({context, {&from, 1}, {&to, 1}, nullptr});
    return to;
  }

  std::shared_ptr<const Kernel> product_;
  std::array<int, kOperands> places_;
  std::array<std::int64_t, kOperands> offsets_;
  std::int64_t copied_bytes_;
  std::array<std::int64_t, kOperands> bytes_ = {};
  std::array<std::shared_ptr<const Kernel>, kOperands> copies_;
  std::array<std::shared_ptr<const void>, kC> packed_;
};

}  // namespace

Offer OfferWithCopies(const Contraction& problem, Context& context,
                      Offer (*prepare)(const Contraction&, Context&)) {
  Offer plain = prepare(problem, context);
  if (!plain.kernels.empty()) return plain;
  std::vector<Staging> stagings;
  for (unsigned operands = 1; operands < 1U << kOperands; ++operands)
    stagings.emplace_back(problem, operands);
  std::ranges::stable_sort(stagings, {},
                           [](const Staging& staging) { return staging.workspace.size(); });
  for (const Staging& staging : stagings) {
    if (staging.workspace.size() > problem.workspace_limit) break;
    Offer offer = prepare(staging.problem, context);
    for (std::shared_ptr<const Kernel>& kernel : offer.kernels)
      kernel = std::make_shared<StagedProduct>(staging, kernel, context);
    if (offer.kernels.empty()) continue;
    for (const Operand operand : {kA, kB, kC}) {
      const std::optional<Repacking>& repacking = staging.repackings[operand];
      if (!repacking || offer.estimate.seconds == 0) continue;
      const double seconds = Speeds::Current().PassSeconds(Times(2, repacking->bytes()));
      offer.estimate.seconds += seconds;
      if (operand == kB) offer.estimate.packing_seconds += seconds;
    }
    return offer;
  }
  return plain;
}

}  // namespace phi::inline v1::gpu
