// Softmax, its logarithm, its cross-entropy and their gradients, as their kernels see them.
#pragma once

#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/common/reduce/axis_view.h"

namespace phi::inline v1 {

/// Each line along the middle dim of `view` is one distribution. Lines count in memory order.
struct SoftmaxProblem {
  enum class Form : std::uint8_t { kSoftmax, kLogSoftmax, kCrossEntropy };

  explicit SoftmaxProblem(const Problem& problem);

  /// A hard label, as it was given.
  PHI_INLINE std::int64_t LabelOf(const void* labels, std::int64_t line) const {
    const std::int64_t pixel = line / label_channels;
    const std::int64_t place =
        label_channels == 1
            ? line
            : (pixel / label_pixels * label_channels + line % label_channels) * label_pixels +
                  pixel % label_pixels;
    return LoadInteger(label_dtype, labels, place);
  }
  PHI_INLINE bool IsValid(std::int64_t label) const {
    return label == ignore_index || (label >= 0 && label < view.size);
  }

  Form form;
  bool is_gradient;
  DType dtype;
  AxisView view;

  bool soft_label = false;
  /// Or else the cross-entropy's input is a distribution already.
  bool use_softmax = true;
  std::int64_t ignore_index = 0;
  DType label_dtype = DType::kInt64;
  /// Labels without the axis of the classes are row-major, even where the lines are channels-last.
  std::int64_t label_channels = 1;
  std::int64_t label_pixels = 1;
};

}  // namespace phi::inline v1
