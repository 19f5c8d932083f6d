// Adds an op, a backend, and a candidate that comes before a built-in one. Try:
//   phi-ops --plugin libphi_example_plugin.so explain 'relu x=float32[8]'

#include <algorithm>

#include "max_pool.h"

namespace example {
namespace {

constexpr phi::Backend kPlainLoops = {"PLAIN_LOOPS", phi::DeviceType::kCpu};

class ShortRelu final : public phi::Kernel {
 public:
  explicit ShortRelu(std::int64_t size) : size_(size) {}

  void Run(const phi::KernelArgs& args) const override {
    const auto* x = static_cast<const float*>(args.inputs[0]);
    std::transform(x, x + size_, static_cast<float*>(args.outputs[0]),
                   [](float value) { return value < 0 ? 0 : value; });
  }

 private:
  std::int64_t size_;
};

phi::Offer PrepareShortRelu(const phi::Problem& problem, phi::Context& /*context*/) {
  const phi::TensorMeta& x = problem.inputs[0];
  const phi::TensorMeta packed{phi::DType::kFloat32, x.shape};
  // An elementwise op's kernel may be handed 16-bit floats under the float32 key.
  if (x.dtype != packed.dtype || !SameLayout(x, packed) || !SameLayout(problem.outputs[0], packed))
    return phi::Offer::Decline("it takes packed float32");
  if (NumElements(x.shape) > 64) return phi::Offer::Decline("it takes up to 64 elements");
  return phi::Offer::Accept(std::make_shared<ShortRelu>(NumElements(x.shape)));
}

}  // namespace
}  // namespace example

PHI_PLUGIN(registry) {
  example::AddMaxPool(registry);
  // Built-in priorities are below 1000.
  registry.AddCandidate({"relu", example::kPlainLoops, phi::DType::kFloat32},
                        {"short_relu", example::PrepareShortRelu, /*priority=*/1000});
}
