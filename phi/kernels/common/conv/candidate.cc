#include "phi/kernels/common/conv/candidate.h"

#include "phi/infermeta/conv_ops.h"
#include "phi/kernels/common/numeric/element_type.h"

namespace phi::inline v1 {
namespace {

constexpr int kNone = -1;

// One pass, with the op's inputs that feed it.
struct Term {
  ConvPass pass;
  int input = kNone;
  int filter = kNone;
  int output = kNone;
  int bias = kNone;
  int residual = kNone;
  /// Its residual is the result of the term before it.
  bool accumulates = false;
};

// The terms of an op's output `result`, as if the op were not transposed.
std::vector<Term> PlainTerms(ConvRole role, int result) {
  using enum ConvPass;
  switch (role) {
    case ConvRole::kPlain:
      return {{kForward, 0, 1}};
    case ConvRole::kFused:
      return {{kForward, 0, 1, kNone, 2, 3}};
    case ConvRole::kGrad:
      return {result == 0 ? Term{kInputGrad, kNone, 1, 2} : Term{kFilterGrad, 0, kNone, 2}};
    case ConvRole::kDoubleGrad:
      if (result == 2) return {{kForward, 3, 1}, {kForward, 0, 4}};
      return {result == 0 ? Term{kInputGrad, kNone, 4, 2} : Term{kFilterGrad, 3, kNone, 2}};
  }
  return {};
}

bool LacksOperand(const Problem& problem, const Term& term) {
  return std::ranges::any_of(std::array{term.input, term.filter, term.output}, [&](int slot) {
    return slot != kNone && problem.inputs[slot].is_absent();
  });
}

std::vector<Term> TermsOf(const ConvOp& op, const Problem& problem, int result) {
  std::vector<Term> terms = PlainTerms(op.role, result);
  if (terms.size() == 2) {
    if (LacksOperand(problem, terms[0])) std::swap(terms[0], terms[1]);
    if (LacksOperand(problem, terms[1])) terms.pop_back();
  }
  for (Term& term : terms) {
    term.accumulates = &term != &terms.front();
    if (!op.kind.transposed) continue;
    std::swap(term.input, term.output);
    if (term.pass != ConvPass::kFilterGrad)
      term.pass = term.pass == ConvPass::kForward ? ConvPass::kInputGrad : ConvPass::kForward;
  }
  return terms;
}

// An absent operand counts as zero, which a sum over nothing gives without reading it.
void EmptyTheSum(ConvProblem& pass) {
  ConvShape& shape = pass.shape;
  (pass.pass == ConvPass::kForward     ? shape.in_channels
   : pass.pass == ConvPass::kInputGrad ? shape.out_channels
                                       : shape.batch) = 0;
}

ConvProblem Describe(const ConvOp& op, const Problem& problem, const TensorMeta& result,
                     const Term& term) {
  const ConvGeometry geometry =
      InferConv(op.kind, problem.inputs[0], problem.inputs[1], problem.attributes);
  const auto view = [&](int slot, bool is_image) {
    const TensorMeta& meta = slot == kNone ? result : problem.inputs[slot];
    return meta.is_absent() ? ConvTensor{}
                            : ConvTensor::Of(meta, is_image && geometry.channels_last_format);
  };
  ConvProblem pass{term.pass,
                   problem.device,
                   problem.dtype,
                   geometry.shape,
                   view(term.input, true),
                   view(term.filter, false),
                   view(term.output, true),
                   {},
                   problem.workspace_limit,
                   problem.tuning};
  if (LacksOperand(problem, term)) EmptyTheSum(pass);
  if (term.accumulates) {
    pass.epilogue.has_residual = true;
    pass.residual_layout = pass.result();
  } else if (op.role == ConvRole::kFused) {
    pass.epilogue = Epilogue::Of(problem, problem.inputs[term.bias], problem.inputs[term.residual]);
    pass.residual_layout = view(term.residual, true);
    pass.may_run_in_place = problem.may_run_in_place;
  }
  return pass;
}

// One of an op's outputs, as a sum of passes.
class SumOfPasses final : public Kernel {
 public:
  explicit SumOfPasses(int result) : result_(result) {}

  void Add(const Term& term, std::shared_ptr<const ConvKernel> kernel) {
    passes_.push_back({term, std::move(kernel)});
  }

  void Run(const KernelArgs& args) const override {
    const auto at = [&](int slot) { return slot == kNone ? nullptr : args.inputs[slot]; };
    void* result = args.outputs[result_];
    for (const auto& [term, kernel] : passes_) {
      kernel->Run({args.context, at(term.input), at(term.filter), at(term.output), result,
                   at(term.bias), term.accumulates ? result : at(term.residual), args.workspace});
    }
  }

  std::size_t workspace_bytes() const override {
    return std::max(passes_.front().kernel->workspace_bytes(),
                    passes_.back().kernel->workspace_bytes());
  }

  std::string variant() const override { return passes_.front().kernel->variant(); }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* data) const override {
    if (std::ranges::count(passes_, input, [](const Pass& pass) { return pass.term.filter; }) == 0)
      return nullptr;
    const auto packed = std::make_shared<SumOfPasses>(*this);
    for (auto& [term, kernel] : packed->passes_) {
      if (term.filter != input) continue;
      if (auto with_filter = kernel->WithPackedFilter(packer, data))
        kernel = std::move(with_filter);
    }
    return packed;
  }

  std::string PackedLayout(int input) const override {
    const auto& [term, kernel] = passes_.front();
    return passes_.size() == 1 && term.filter == input ? kernel->PackedLayout() : "";
  }

  Unpacker UnpackerOf(int input) const override {
    const auto& [term, kernel] = passes_.front();
    return passes_.size() == 1 && term.filter == input ? kernel->FilterUnpacker() : nullptr;
  }

 private:
  struct Pass {
    Term term;
    std::shared_ptr<const ConvKernel> kernel;
  };

  int result_;
  std::vector<Pass> passes_;
};

// The fast kernels' plans hold lists that grow with these.
bool HasHugeWindow(const ConvShape& shape) {
  const std::int64_t channels = std::max(shape.group_in_channels(), shape.group_out_channels());
  return shape.taps() > 1 << 18 || channels * shape.taps() > 1 << 24;
}

int WantedOutput(const Problem& problem) {
  return static_cast<int>(std::ranges::find_if(problem.outputs, &TensorMeta::is_tensor) -
                          problem.outputs.begin());
}

Offer Prepare(const ConvOp& op, const ConvCandidate& candidate, const Problem& problem,
              Context& context) {
  const int result = WantedOutput(problem);
  // Variant i of the sum takes variant i of each term.
  std::vector<SumOfPasses> sums;
  Estimate estimate;
  for (const Term& term : TermsOf(op, problem, result)) {
    const ConvProblem pass = Describe(op, problem, problem.outputs[result], term);
    if (pass.is_empty() && !candidate.last_resort) return Offer::Decline("an operand is empty");
    if (HasHugeWindow(pass.shape) && !candidate.last_resort)
      return Offer::Decline("a window has over 2^18 taps, or over 2^24 terms");
    const ConvOffer offer = candidate.prepare(pass, context);
    if (offer.kernels.empty()) return Offer::Decline(offer.reason);
    estimate.seconds += offer.estimate.seconds;
    estimate.packing_seconds += offer.estimate.packing_seconds;
    if (sums.empty()) sums.assign(offer.kernels.size(), SumOfPasses(result));
    for (std::size_t i = 0; i < sums.size(); ++i)
      sums[i].Add(term, offer.kernels[std::min(i, offer.kernels.size() - 1)]);
  }
  Offer offer{.estimate = estimate};
  for (SumOfPasses& sum : sums)
    offer.kernels.push_back(std::make_shared<SumOfPasses>(std::move(sum)));
  return offer;
}

}  // namespace

void AddConvCandidates(Registry& registry, Backend backend, List<ConvCandidate> candidates) {
  for (const ConvOp& op : ConvOps()) {
    for (const DType dtype : kFloatDTypes) {
      for (const ConvCandidate& candidate : candidates) {
        registry.AddCandidate({op.name, backend, dtype},
                              {candidate.name, std::bind_front(Prepare, std::cref(op), candidate),
                               candidate.priority, candidate.last_resort});
      }
    }
  }
}

}  // namespace phi::inline v1
