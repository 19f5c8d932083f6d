// Runs one of our CUDA kernels as a ConvKernel.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/conv/estimate.h"
#include "phi/kernels/gpu/conv/split_k.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

/// The images of one call. A filter gradient reads `tiled`, and the other passes write it.
struct ConvImages {
  const void* source;
  const void* tiled;
  const void* residual;
};

/// The image that a kernel's boxes cut up.
inline const ConvTensor& TiledImage(const ConvProblem& problem) {
  return problem.pass == ConvPass::kInputGrad ? problem.input : problem.output;
}

/// `Params` has an `epilogue`, a `filter`, a `workspace`, and a Bind for the ConvImages.
template <class Params>
class LaunchedKernel final : public ConvKernel {
 public:
  /// `cycles` are an estimate of the busiest multiprocessor's.
  LaunchedKernel(const ConvProblem& problem, const Params& params, const Launch<Params>& launch,
                 double cycles, std::string name)
      : params_(params),
        launch_(launch),
        epilogue_(problem.epilogue),
        name_(std::move(name)),
        estimate_{SecondsOf(problem, cycles)} {}

  /// `pack` comes first, and copies the filter to so many bytes of the workspace. It `is_rare` if
  /// `Params::BindFilterInPlace` takes any aligned filter.
  void PackFilterWith(const Launch<Params>& pack, std::int64_t bytes, bool is_rare = false) {
    pack_ = pack;
    packed_bytes_ = bytes;
    if (is_rare) return;
    // The rest of that pass is a start that the kernel then has to make itself.
    const Speeds speeds = Speeds::Current();
    estimate_.packing_seconds = speeds.KernelSeconds(0, Times(2, bytes));
    estimate_.seconds += speeds.PassSeconds(Times(2, bytes));
  }

  /// The kernel leaves a filter gradient's parts in the workspace.
  void ReduceParts(const ConvProblem& problem, std::int64_t parts) {
    split_k_.emplace(problem, parts);
    estimate_.seconds += SplitK::Seconds(problem, parts);
  }

  ConvOffer Offer() const {
    return ConvOffer::Accept(std::make_shared<LaunchedKernel>(*this), estimate_);
  }

  void Run(const ConvArgs& args) const override {
    const Stream stream = args.context.stream();
    Params params = params_;
    params.Bind(ConvImages{args.source(), split_k_ ? args.output : args.result, args.residual});
    params.epilogue = args.Bind(epilogue_);
    params.filter = args.filter;
    params.workspace = packed_ ? const_cast<void*>(packed_.get()) : args.workspace;
    if (pack_ && !packed_ && !TakesFilterInPlace(params)) (*pack_)(stream, params);
    launch_(stream, params);
    if (split_k_) split_k_->Reduce(stream, args.workspace, args.result, args.alarm);
  }

  std::size_t workspace_bytes() const override {
    return split_k_ ? split_k_->bytes() : packed_ ? 0 : packed_bytes_;
  }
  std::string variant() const override { return name_; }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    if (!pack_) return nullptr;
    const auto kernel = std::make_shared<LaunchedKernel>(*this);
    kernel->packed_ = packer.Pack(packed_bytes_, [&](void* packed) {
      Params params = params_;
      params.filter = filter;
      params.workspace = packed;
      (*pack_)(packer.context().stream(), params);
    });
    return kernel;
  }

 private:
  static bool TakesFilterInPlace(Params& params) {
    if constexpr (requires { params.BindFilterInPlace(); }) {
      return params.BindFilterInPlace();
    } else {
      return false;
    }
  }

  Params params_;
  Launch<Params> launch_;
  Epilogue epilogue_;
  std::string name_;
  Estimate estimate_;
  std::optional<Launch<Params>> pack_;
  std::int64_t packed_bytes_ = 0;
  std::shared_ptr<const void> packed_;
  std::optional<SplitK> split_k_;
};

}  // namespace phi::inline v1::gpu
