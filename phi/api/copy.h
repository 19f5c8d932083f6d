// Typed functions for the ops that move elements. Output pointers are taken as Call takes them.
#pragma once

#include "phi/api/call.h"

namespace phi::inline v1 {

PHI_API void Concat(Context& context, List<Input> x, int axis, Tensor* out);
PHI_API Tensor Concat(Context& context, List<Input> x, int axis);
/// `x_and_out_grad` are the parts, and then the gradient of the whole.
PHI_API void ConcatGrad(Context& context, List<Input> x_and_out_grad, int axis,
                        List<Tensor*> x_grad);

/// One of the sections may be -1, for the rest.
PHI_API void Split(Context& context, const Tensor& x, List<std::int64_t> sections, int axis,
                   List<Tensor*> out);
PHI_API void SplitGrad(Context& context, List<Input> out_grad, int axis, Tensor* x_grad);
/// Into as many equal parts as there are outputs.
PHI_API void SplitWithNum(Context& context, const Tensor& x, int axis, List<Tensor*> out);
PHI_API void SplitWithNumGrad(Context& context, List<Input> out_grad, int axis, Tensor* x_grad);

/// `paddings` holds a count before and one after for each dim, the first dim first.
PHI_API void Pad(Context& context, const Tensor& x, List<std::int64_t> paddings, double pad_value,
                 Tensor* out);
PHI_API Tensor Pad(Context& context, const Tensor& x, List<std::int64_t> paddings,
                   double pad_value = 0);
PHI_API void PadGrad(Context& context, const Tensor& x, const Tensor& out_grad,
                     List<std::int64_t> paddings, Tensor* x_grad);

struct Pad3dOptions {
  /// A count before and one after for each spatial dim, the last dim first; or one count for all.
  Dims paddings = {0};
  /// Or "reflect", "replicate" or "circular".
  std::string_view mode = "constant";
  double pad_value = 0;
  std::string_view data_format = "NCHW";
};

/// x has 1 to 3 spatial dims.
PHI_API void Pad3d(Context& context, const Tensor& x, const Pad3dOptions& options, Tensor* out);
PHI_API Tensor Pad3d(Context& context, const Tensor& x, const Pad3dOptions& options);
PHI_API void Pad3dGrad(Context& context, const Tensor& x, const Tensor& out_grad,
                       const Pad3dOptions& options, Tensor* x_grad);

struct ShuffleOptions {
  /// The side of a block of pixels.
  std::int64_t factor = 1;
  std::string_view data_format = "NCHW";
};

class PHI_API ShuffleFunction {
 public:
  constexpr ShuffleFunction(std::string_view op, std::string_view grad, std::string_view factor)
      : op_(op), grad_(grad), factor_(factor) {}

  void operator()(Context& context, const Tensor& x, const ShuffleOptions& options,
                  Tensor* out) const;
  Tensor operator()(Context& context, const Tensor& x, const ShuffleOptions& options) const;
  void Grad(Context& context, const Tensor& out_grad, const ShuffleOptions& options,
            Tensor* x_grad) const;

 private:
  std::string_view op_;
  std::string_view grad_;
  std::string_view factor_;
};

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.
inline constexpr ShuffleFunction PixelShuffle{"pixel_shuffle", "pixel_shuffle_grad",
                                              "upscale_factor"};
inline constexpr ShuffleFunction PixelUnshuffle{"pixel_unshuffle", "pixel_unshuffle_grad",
                                                "downscale_factor"};
// NOLINTEND(readability-identifier-naming)

}  // namespace phi::inline v1
