// A norm's scale and bias, and their gradients. They are Real, or 16-bit like the data.
#pragma once

#include "phi/core/kernel.h"
#include "phi/kernels/common/numeric/element_type.h"

namespace phi::inline v1 {

/// What the ops call them, for Candidate::narrow_inputs.
inline std::vector<std::string> NormParameterNames() {
  return {"scale", "bias", "norm_weight", "norm_bias"};
}

class NormParameters {
 public:
  NormParameters() = default;
  explicit NormParameters(const Problem& problem) : dtype_(ComputeDType(problem.dtype)) {
    const std::vector<std::string> names = NormParameterNames();
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      const InputDef& def = problem.op->inputs[i];
      if (problem.inputs[i].is_tensor() && def.role == InputRole::kScale &&
          std::ranges::count(names, def.name) > 0)
        dtype_ = problem.inputs[i].dtype;
    }
  }

  PHI_INLINE bool are_narrow() const {
    return dtype_ == DType::kFloat16 || dtype_ == DType::kBFloat16;
  }

  /// It is all selections, so that a GPU's thread can have several of these loads in flight.
  template <class Real>
  PHI_INLINE Real Load(const void* data, std::int64_t index, Real if_absent) const {
    Real wide = if_absent;
    std::uint16_t bits = 0;
    const bool is_narrow = std::same_as<Real, float> && data != nullptr && are_narrow();
    if (is_narrow) bits = static_cast<const std::uint16_t*>(data)[index];
    if (data != nullptr && !is_narrow) wide = static_cast<const Real*>(data)[index];
    Float16 half;
    BFloat16 brain;
    half.bits = brain.bits = bits;
    const float narrow =
        dtype_ == DType::kFloat16 ? static_cast<float>(half) : static_cast<float>(brain);
    return is_narrow ? narrow : wide;
  }

  /// Unless `data` is null.
  template <class Real>
  PHI_INLINE void Store(void* data, std::int64_t index, Real value) const {
    if (data == nullptr) return;
    if (dtype_ == DType::kFloat16) {
      static_cast<Float16*>(data)[index] = Convert<Float16>(value);
    } else if (dtype_ == DType::kBFloat16) {
      static_cast<BFloat16*>(data)[index] = Convert<BFloat16>(value);
    } else {
      static_cast<Real*>(data)[index] = value;
    }
  }

 private:
  DType dtype_;
};

}  // namespace phi::inline v1
