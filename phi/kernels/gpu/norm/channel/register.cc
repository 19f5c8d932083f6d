// The batch, group and instance norms and their gradients, with a residual and an activation.
#include "phi/kernels/gpu/register.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/gpu/norm/channel/kernels.h"

namespace phi::inline v1::gpu {
namespace {

using Passes = std::shared_ptr<const NormPasses>;

// A batch norm's small planes would each give a team too little to do. So every pixel of a sample
// counts as a channel, and the samples as its pixels.
NormWork WorkOf(ChannelNorm norm) {
  constexpr std::int64_t kLeastSamples = 16;
  constexpr std::int64_t kMostPixels = 256;
  std::int64_t repeats = 1;
  if (norm.spans_batch && !norm.interleaved && norm.samples >= kLeastSamples && norm.pixels > 0 &&
      norm.pixels <= kMostPixels && norm.channels * norm.pixels <= INT32_MAX) {
    norm.group = repeats = norm.pixels;
    norm.x_pitch = norm.channels *= repeats;
    norm.pixels = std::exchange(norm.samples, 1);
    norm.interleaved = true;
  }
  if (norm.samples * norm.channels > INT32_MAX)
    Reject("a norm on the GPU takes at most ", INT32_MAX, " channels in all its samples, not ",
           norm.samples * norm.channels);
  const auto divisor = [](std::int64_t size) { return Divisor(std::max<std::int64_t>(size, 1)); };
  return {norm, divisor(norm.channels), divisor(norm.group), Divisor(repeats)};
}

// The first of its ways that serves a run's operands runs. The last serves any.
class ChannelNormKernel final : public Kernel {
 public:
  ChannelNormKernel(const NormWork& work, std::initializer_list<Passes> ways) : work_(work) {
    const ChannelNorm& norm = work.norm;
    std::int64_t rows = 0;
    for (const Passes& passes : ways) {
      if (!passes || (!ways_.empty() && passes == ways_.front().passes)) continue;
      ways_.push_back({passes});
      if (norm.is_gradient && !norm.spans_batch)
        ways_.back().parameter_grads = PlanParameterGrads(norm, passes->parts.value);
      rows = std::max(rows, passes->samples * passes->parts.value);
    }
    workspace_.Reserve(Bytes<NormSums>(rows * norm.channels));
    mail_ = workspace_.Reserve(Bytes<NormSums>(norm.sets() * ways_.front().passes->parts.value));
    records_ =
        workspace_.Reserve(norm.dtype == DType::kFloat64 ? Bytes<SetRecord<double>>(norm.sets())
                                                         : Bytes<SetRecord<float>>(norm.sets()));
  }

  std::size_t workspace_bytes() const override { return workspace_.size(); }
  std::string variant() const override { return ways_.front().passes->variant(); }

  void Run(const KernelArgs& args) const override {
    NormWork work = work_;
    work.norm = work_.norm.Bound(args);
    work.partials = static_cast<NormSums*>(args.workspace);
    work.mail = reinterpret_cast<NormSums*>(Advance(args.workspace, mail_));
    work.records = Advance(args.workspace, records_);
    for (const auto& [passes, parameter_grads] : ways_) {
      work.parts = passes->parts;
      if (!passes->Run(args.context.stream(), work)) continue;
      if (parameter_grads && (work.norm.out.scale_grad || work.norm.out.bias_grad))
        parameter_grads(args.context.stream(), work);
      return;
    }
  }

 private:
  struct Way {
    Passes passes;
    std::function<void(Stream, const NormWork&)> parameter_grads = {};
  };

  template <class T>
  static std::int64_t Bytes(std::int64_t count) {
    return CheckedMultiply(count, sizeof(T));
  }

  NormWork work_;
  std::vector<Way> ways_;
  WorkspaceLayout workspace_;
  std::int64_t mail_;
  std::int64_t records_;
};

Offer OfferChannelNorm(const Problem& problem, Context& /*context*/) {
  constexpr std::size_t kMaxToTime = 8;
  const NormWork work = WorkOf(ChannelNorm(problem));
  const Passes packs = PlanThreeLaunches(work.norm, /*takes_packs=*/true);
  const Passes scalars = PlanThreeLaunches(work.norm, /*takes_packs=*/false);
  auto ranked = PlanOneLaunch(work.norm, problem.tuning ? kMaxToTime : 1);
  ranked.emplace(1, packs ? packs : scalars);
  Offer offer;
  for (const auto& [ratio, first] : ranked) {
    if (problem.tuning || offer.kernels.empty())
      offer.kernels.push_back(
          std::make_shared<ChannelNormKernel>(work, std::initializer_list{first, packs, scalars}));
  }
  return offer;
}

}  // namespace

void RegisterChannelNormKernels(Registry& registry) {
  for (const std::string_view op : kChannelNormOps) {
    for (const DType dtype : kFloatDTypes)
      registry.AddCandidate(
          {std::string(op), Backend::kGpu, dtype},
          {"teams", OfferChannelNorm, 0, /*last_resort=*/true, NormParameterNames()});
  }
}

}  // namespace phi::inline v1::gpu
