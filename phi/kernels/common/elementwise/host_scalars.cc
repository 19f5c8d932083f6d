#include "phi/kernels/common/elementwise/host_scalars.h"

#include <cmath>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// -1 below the range of an integer dtype, 1 above it, and otherwise 0.
int SideOf(const Scalar& value, DType dtype) {
  if (KindOf(dtype) != DTypeKind::kInteger) return 0;
  const int bits = 8 * SizeOf(dtype);
  const std::int64_t high = dtype == DType::kUInt8 ? UINT8_MAX : INT64_MAX >> (64 - bits);
  const std::int64_t low = dtype == DType::kUInt8 ? 0 : -high - 1;
  const long double exact = KindOf(value.dtype()) <= DTypeKind::kInteger
                                ? static_cast<long double>(value.integer())
                                : std::trunc(value.real());
  return exact < low ? -1 : exact > high ? 1 : 0;
}

Scalar RoundedTo(DType dtype, const Scalar& value) {
  if (dtype == DType::kFloat16) return static_cast<float>(Convert<Float16>(value.real()));
  if (dtype == DType::kBFloat16) return static_cast<float>(Convert<BFloat16>(value.real()));
  return value;
}

class ScalarKernel final : public Kernel {
 public:
  ScalarKernel(const Problem& problem, ScalarUse use, const KernelMaker& make)
      : problem_(problem), use_(use), inner_(make(problem)) {
    if (use != ScalarUse::kComparand || KindOf(problem.dtype) != DTypeKind::kInteger) return;
    Problem constant = problem;
    std::ranges::fill(constant.inputs, TensorMeta::HostScalar(DType::kInt64));
    constant_ = make(constant);
  }

  void Run(const KernelArgs& args) const override {
    std::array<Scalar, kMaxArguments> scalars;
    std::array<const void*, kMaxArguments> inputs;
    std::ranges::copy(args.inputs, inputs.begin());
    const Kernel* kernel = inner_.get();
    for (std::size_t i = 0; i < args.inputs.size(); ++i) {
      if (!problem_.inputs[i].is_scalar()) continue;
      Scalar& value = scalars[i] = *static_cast<const Scalar*>(args.inputs[i]);
      inputs[i] = &value;
      if (use_ == ScalarUse::kOperand) {
        RequireFits(problem_.op->inputs[i].name, value, problem_.dtype);
      } else if (use_ == ScalarUse::kTruthValue) {
        value = value.real() != 0 || value.imag() != 0;
      } else if (const int side = SideOf(value, problem_.dtype); side == 0) {
        value = RoundedTo(problem_.dtype, value);
      } else {
        // Every element compares with it as 0 does with 1, or as 1 does with 0.
        static constexpr Scalar kZero = 0;
        static constexpr Scalar kOne = 1;
        inputs[i] = side > 0 ? &kOne : &kZero;
        inputs[1 - i] = side > 0 ? &kZero : &kOne;
        kernel = constant_.get();
      }
    }
    kernel->Run({args.context, {inputs.data(), args.inputs.size()}, args.outputs, args.workspace});
  }

  std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  std::string variant() const override { return inner_->variant(); }

 private:
  Problem problem_;
  ScalarUse use_;
  std::shared_ptr<const Kernel> inner_;
  /// Fills the output with the comparison of two scalars.
  std::shared_ptr<const Kernel> constant_;
};

}  // namespace

void RequireFits(std::string_view name, const Scalar& value, DType dtype) {
  if (SideOf(value, dtype) != 0)
    Reject("'", name, "' is ", AttributeValue(value), ", which does not fit in ", dtype);
}

std::shared_ptr<const Kernel> MakeWithScalars(const Problem& problem, ScalarUse use,
                                              const KernelMaker& make) {
  const bool are_as_given =
      use == ScalarUse::kOperand && KindOf(problem.dtype) != DTypeKind::kInteger;
  if (are_as_given || std::ranges::none_of(problem.inputs, &TensorMeta::is_scalar))
    return make(problem);
  return std::make_shared<ScalarKernel>(problem, use, make);
}

}  // namespace phi::inline v1
