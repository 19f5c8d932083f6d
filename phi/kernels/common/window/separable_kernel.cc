#include "phi/kernels/common/window/separable_kernel.h"

namespace phi::inline v1 {
namespace {

class OnePass final : public Kernel {
 public:
  OnePass(std::unique_ptr<const PlanesKernel> pass, std::int64_t planes, bool routes,
          std::string variant)
      : pass_(std::move(pass)), planes_(planes), routes_(routes), variant_(std::move(variant)) {}

  std::string variant() const override { return variant_; }
  std::size_t workspace_bytes() const override { return pass_->workspace_bytes(); }

  // The source is x or out_grad, which is the last input. A mask is input or output 1.
  void Run(const KernelArgs& args) const override {
    const void* mask = args.outputs.size() > 1 ? args.outputs[1] : nullptr;
    if (routes_) mask = args.inputs[1];
    pass_->Prepare(args.context, args.workspace);
    pass_->Run(args.context, args.workspace, planes_, args.inputs.back(), args.outputs[0],
               static_cast<std::int32_t*>(const_cast<void*>(mask)));
  }

 private:
  std::unique_ptr<const PlanesKernel> pass_;
  std::int64_t planes_;
  bool routes_;
  std::string variant_;
};

// The gradient of a max pooling that kept no mask. It finds those of a few planes at a time.
class LocateAndRoute final : public Kernel {
 public:
  LocateAndRoute(const Problem& problem, const SeparableBackend& backend)
      : pooling_(problem, /*transposed=*/false),
        planes_(pooling_.planes),
        variant_(backend.variant) {
    const std::int64_t mask_bytes =
        pooling_.result_pixels() * pooling_.channels * sizeof(std::int32_t);
    Separable transposed(problem, /*transposed=*/true);
    pooling_.planes = transposed.planes =
        EvenPart(planes_, std::max<std::int64_t>(backend.mask_bytes / mask_bytes, 1));
    locate_ = backend.fold(pooling_, /*locates=*/true);
    route_ = backend.route(transposed);
    layout_.Reserve(locate_->workspace_bytes());
    route_workspace_ = layout_.Reserve(route_->workspace_bytes());
    mask_ = layout_.Reserve(pooling_.planes * mask_bytes);
  }

  std::string variant() const override { return variant_; }
  std::size_t workspace_bytes() const override { return layout_.size(); }

  void Run(const KernelArgs& args) const override {
    void* route_workspace = Advance(args.workspace, route_workspace_);
    auto* mask = reinterpret_cast<std::int32_t*>(Advance(args.workspace, mask_));
    locate_->Prepare(args.context, args.workspace);
    route_->Prepare(args.context, route_workspace);
    const std::int64_t pixel_bytes = pooling_.channels * SizeOf(pooling_.dtype);
    for (std::int64_t plane = 0; plane < planes_; plane += pooling_.planes) {
      const std::int64_t planes = std::min(pooling_.planes, planes_ - plane);
      const std::int64_t image = plane * pooling_.source_pixels() * pixel_bytes;
      locate_->Run(args.context, args.workspace, planes, Advance(args.inputs[0], image), nullptr,
                   mask);
      route_->Run(args.context, route_workspace, planes,
                  Advance(args.inputs.back(), plane * pooling_.result_pixels() * pixel_bytes),
                  Advance(args.outputs[0], image), mask);
    }
  }

 private:
  /// Of the planes that are taken together.
  Separable pooling_;
  std::int64_t planes_;
  std::string variant_;
  std::unique_ptr<const PlanesKernel> locate_;
  std::unique_ptr<const PlanesKernel> route_;
  WorkspaceLayout layout_;
  std::int64_t route_workspace_;
  std::int64_t mask_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeSeparableKernel(const Problem& problem,
                                                  const SeparableBackend& backend) {
  const bool is_gradient = !problem.op->forward_op.empty();
  const Separable separable(problem, is_gradient);
  const bool routes = is_gradient && separable.takes_max;
  if (routes && problem.op->inputs[1].name != "mask") {
    if (separable.result_pixels() > INT32_MAX)
      Reject("int32 cannot hold the places in an image of ", separable.result_pixels(), " pixels");
    return std::make_shared<LocateAndRoute>(problem, backend);
  }
  const bool locates = problem.outputs.size() > 1 && problem.outputs[1].is_tensor();
  return std::make_shared<OnePass>(
      routes ? backend.route(separable) : backend.fold(separable, locates), separable.planes,
      routes, backend.variant);
}

}  // namespace phi::inline v1
