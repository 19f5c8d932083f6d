#include "phi/kernels/gpu/conv/layout/staging.h"

#include <utility>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/layout/relayout.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

// A tensor's stand-in in the workspace, and the copy to or from it.
struct Stage {
  std::int64_t offset;
  Relayout copy;
};

// What the variants of one offer share.
struct Staging {
  std::optional<Stage> input;
  std::optional<Stage> filter;
  std::optional<Stage> output;
  std::optional<Stage> result;
  /// The epilogue, in place on a result that needs no stand-in.
  std::optional<Relayout> finish;
  Epilogue epilogue;
  Demands demands;
  ConvProblem inner;
  std::size_t bytes = 0;
  bool has_slices = false;
  std::shared_ptr<const ConvKernel> fallback;
};

class StagedKernel final : public ConvKernel {
 public:
  StagedKernel(std::shared_ptr<const Staging> staging, std::shared_ptr<const ConvKernel> inner)
      : staging_(std::move(staging)), inner_(std::move(inner)) {}

  void Run(const ConvArgs& args) const override {
    const Staging& staging = *staging_;
    if (!Aligned(args)) return staging.fallback->Run(args);
    const Stream stream = args.context.stream();
    ConvArgs inner = args;
    if (packed_filter_) inner.filter = packed_filter_.get();
    bool is_first = true;
    for (const auto& [stage, data] :
         {std::pair(&staging.filter, &inner.filter), std::pair(&staging.input, &inner.input),
          std::pair(&staging.output, &inner.output)}) {
      if (!*stage || (data == &inner.filter && packed_filter_)) continue;
      void* const stand_in = Advance(args.workspace, (*stage)->offset);
      std::exchange(is_first, false) ? (*stage)->copy.Run(stream, *data, stand_in)
                                     : (*stage)->copy.RunAlongside(stream, *data, stand_in);
      *data = stand_in;
    }
    inner.workspace = Advance(args.workspace, staging.bytes);
    if (staging.result) inner.result = Advance(args.workspace, staging.result->offset);
    if (staging.result || staging.finish) inner.bias = inner.residual = nullptr;
    inner_->Run(inner);
    if (staging.result || staging.finish)
      (staging.result ? staging.result->copy : *staging.finish)
          .Run(stream, inner.result, args.result, args.Bind(staging.epilogue));
  }

  std::size_t workspace_bytes() const override {
    return std::max(staging_->bytes + inner_->workspace_bytes(),
                    staging_->fallback->workspace_bytes());
  }
  // Tuning files hold this name, which marks any image that is not packed as the kernel wants it.
  std::string variant() const override {
    const Staging& staging = *staging_;
    const bool is_marked = staging.input || staging.output || staging.result || staging.has_slices;
    return inner_->variant() + (is_marked ? ",staged" : "");
  }

  std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& packer,
                                                     const void* filter) const override {
    const auto packed = std::make_shared<StagedKernel>(*this);
    if (staging_->filter) {
      const ConvProblem& inner = staging_->inner;
      packed->packed_filter_ = packer.Pack(
          inner.filter.elements() * SizeOf(inner.dtype),
          [&](void* copy) { staging_->filter->copy.Run(packer.context().stream(), filter, copy); });
      filter = packed->packed_filter_.get();
    }
    if (auto inner = inner_->WithPackedFilter(packer, filter)) packed->inner_ = std::move(inner);
    return packed;
  }

 private:
  bool Aligned(const ConvArgs& args) const {
    const Staging& staging = *staging_;
    const Demands& demands = staging.demands;
    const ConvPass pass = staging.inner.pass;
    const auto fits = [](bool demanded, const std::optional<Stage>& stage, const void* data) {
      return !demanded || stage || IsAligned(data, kStagedAlignment);
    };
    const bool result_demanded = (pass == ConvPass::kForward     ? demands.output
                                  : pass == ConvPass::kInputGrad ? demands.input
                                                                 : demands.filter)
                                     .has_value();
    return fits(demands.input.has_value(), staging.input, args.input) &&
           fits(demands.filter.has_value(), staging.filter, args.filter) &&
           fits(demands.output.has_value(), staging.output, args.output) &&
           fits(result_demanded, staging.result, args.result) &&
           fits(result_demanded && demands.fuses_epilogue, staging.result, args.residual);
  }

  std::shared_ptr<const Staging> staging_;
  std::shared_ptr<const ConvKernel> inner_;
  std::shared_ptr<const void> packed_filter_;
};

Staging PlanStaging(const ConvProblem& problem, const Demands& demands) {
  Staging staging{.epilogue = problem.epilogue, .demands = demands, .inner = problem};
  ConvProblem& inner = staging.inner;
  const bool has_residual = problem.epilogue.has_residual;
  const ConvTensor& residual = problem.residual();
  WorkspaceLayout layout;
  ConvShape& shape = inner.shape;
  shape.in_channels = RoundUp(shape.in_channels, demands.channel_multiple);
  shape.out_channels = RoundUp(shape.out_channels, demands.channel_multiple);
  const auto lies_well = [&](const ConvTensor& tensor, ChannelOrder order, bool is_image) {
    if (tensor.IsPacked(order)) return true;
    const std::int64_t pitch = PixelPitch(tensor);
    const bool is_slice =
        demands.takes_slices && is_image && order == ChannelOrder::kLast && pitch > 0 &&
        (pitch | tensor.sizes.channel) * SizeOf(problem.dtype) % kStagedAlignment == 0;
    staging.has_slices |= is_slice;
    return is_slice;
  };
  const auto meet = [&](ConvTensor& tensor, std::int64_t outer, std::int64_t channels,
                        std::optional<ChannelOrder> order, std::optional<Stage>& stage) {
    if (!order) return;
    const ConvTensor given = tensor;
    tensor = ConvTensor::Packed({outer, channels, given.sizes.spatial}, *order);
    const bool is_result = &tensor == &inner.result();
    // The residual may be the result, so a kernel that does not read it must not write there.
    if (given.sizes == tensor.sizes && lies_well(given, *order, &tensor != &inner.filter) &&
        !(is_result && has_residual &&
          !(demands.fuses_epilogue && lies_well(residual, *order, true)))) {
      if (!given.IsPacked(*order)) tensor = given;
      if (is_result && residual.IsPacked(*order))
        inner.residual_layout = ConvTensor::Packed(tensor.sizes, *order);
      return;
    }
    const std::int64_t offset = layout.Reserve(tensor.elements() * SizeOf(problem.dtype));
    if (is_result) {
      staging.result =
          Stage{offset, Relayout(problem.dtype, tensor, given, problem.epilogue, residual)};
    } else {
      stage = Stage{offset, Relayout(problem.dtype, given, tensor)};
    }
  };
  meet(inner.input, shape.batch, shape.in_channels, demands.input, staging.input);
  meet(inner.filter, shape.out_channels, shape.group_in_channels(), demands.filter, staging.filter);
  meet(inner.output, shape.batch, shape.out_channels, demands.output, staging.output);
  if (!staging.result && !demands.fuses_epilogue && !problem.epilogue.empty())
    staging.finish.emplace(problem.dtype, problem.result(), problem.result(), problem.epilogue,
                           residual);
  if (staging.result || staging.finish) inner.epilogue = {};
  staging.bytes = layout.size();
  return staging;
}

// The copies that come first run alongside one another.
void AddCopies(const Staging& staging, Estimate& estimate) {
  const ConvProblem& inner = staging.inner;
  const auto bytes = [&](bool is_copied, const ConvTensor& tensor) {
    return is_copied ? Times(2, tensor.elements(), SizeOf(inner.dtype)) : 0;
  };
  const auto seconds = [](double moved) {
    return moved > 0 ? Speeds::Current().PassSeconds(moved) : 0;
  };
  const double images = bytes(staging.input.has_value(), inner.input) +
                        bytes(staging.output.has_value(), inner.output);
  const double before = seconds(images + bytes(staging.filter.has_value(), inner.filter));
  estimate.packing_seconds += before - seconds(images);
  estimate.seconds += before + seconds(bytes(staging.result || staging.finish, inner.result()) *
                                       (staging.epilogue.has_residual ? 1.5 : 1));
}

// Nothing says where a slice starts, and graphs make many, so one that is misaligned must be quick.
std::shared_ptr<const ConvKernel> ForMisalignedCalls(ConvProblem problem, Context& context,
                                                     bool has_slices, std::size_t bytes_at_hand) {
  problem.tuning = false;
  if (has_slices) {
    for (const auto offerer : {OfferDepthwiseTiled, OfferIgemmMultistage}) {
      if (const ConvOffer offer = offerer(problem, context); !offer.kernels.empty())
        return offer.kernels.front();
    }
  }
  problem.workspace_limit = bytes_at_hand;
  return OfferFallbackConv(problem, context).kernels.front();
}

}  // namespace

std::int64_t PixelPitch(const ConvTensor& image) {
  const BoxDims sizes = PixelDims(image.sizes);
  const BoxDims strides = PixelDims(image.strides);
  std::int64_t pitch = image.sizes.channel;
  std::int64_t pixels = 1;
  for (int dim = kBoxDims - 1; dim >= 0; pixels *= sizes[dim--]) {
    if (sizes[dim] == 1) continue;
    if (pixels == 1) pitch = strides[dim];
    if (strides[dim] != pitch * pixels) return 0;
  }
  return image.strides.channel == 1 && pitch >= image.sizes.channel ? pitch : 0;
}

ConvOffer OfferStaged(const ConvProblem& problem, Context& context, const Demands& demands,
                      const std::function<ConvOffer(const ConvProblem&)>& offer) {
  const ConvTensor residual = problem.residual();
  for (const ConvTensor* tensor : {&problem.input, &problem.filter, &problem.output, &residual}) {
    if (!SharedTile::Reaches(*tensor))
      return ConvOffer::Decline("a tensor is too large for 32-bit offsets");
  }
  // A broadcast tensor spans far less than its packed stand-in.
  const std::int64_t padding = demands.channel_multiple - 1;
  for (const auto& [sizes, strides] : {problem.input, problem.filter, problem.output}) {
    if (!SharedTile::Reaches(
            ConvTensor::Packed({sizes.outer + (sizes == problem.filter.sizes ? padding : 0),
                                sizes.channel + padding, sizes.spatial},
                               ChannelOrder::kLast)))
      return ConvOffer::Decline("a tensor's copy would be too large for 32-bit offsets");
  }
  const auto staging = std::make_shared<Staging>(PlanStaging(problem, demands));
  if (demands.fuses_epilogue && staging->result && !problem.epilogue.empty() &&
      IsHalf(problem.dtype))
    return ConvOffer::Decline("a copy of its result would round the sums before their epilogue");
  if (staging->bytes > problem.workspace_limit)
    return ConvOffer::Decline(StrCat("its copies need ", staging->bytes,
                                     " bytes of workspace, and ", problem.workspace_limit,
                                     " are allowed"));
  staging->inner.workspace_limit -= staging->bytes;
  ConvOffer result = offer(staging->inner);
  if (result.kernels.empty()) return result;
  AddCopies(*staging, result.estimate);
  staging->fallback =
      ForMisalignedCalls(problem, context, staging->has_slices,
                         staging->bytes + result.kernels.front()->workspace_bytes());
  for (auto& kernel : result.kernels) kernel = std::make_shared<StagedKernel>(staging, kernel);
  return result;
}

}  // namespace phi::inline v1::gpu
