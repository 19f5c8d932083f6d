// Typed functions that give an image another size.
#pragma once

#include "phi/api/call.h"

namespace phi::inline v1 {

/// Give `size` or `scale`. The defaults are those of Paddle's ops; half-pixel centres, which its
/// and PyTorch's functions use, need `.align_corners = false, .align_mode = 0`.
struct InterpOptions {
  /// Of each spatial dim.
  Dims size = {};
  /// One for each spatial dim, or one for all.
  std::array<double, 3> scale = {};
  bool align_corners = true;
  int align_mode = 1;
  /// ONNX's names. They take the place of the two above.
  std::string_view coordinate_mode = "auto";
  std::string_view nearest_mode = "auto";
  double cubic_coeff_a = -0.75;
  std::string_view data_format = "NCHW";
};

class PHI_API InterpFunction {
 public:
  constexpr InterpFunction(std::string_view op, std::string_view grad) : op_(op), grad_(grad) {}

  void operator()(Context& context, const Tensor& x, const InterpOptions& options,
                  Tensor* output) const;
  Tensor operator()(Context& context, const Tensor& x, const InterpOptions& options) const;
  void Grad(Context& context, const Tensor& x, const Tensor& output_grad,
            const InterpOptions& options, Tensor* x_grad) const;

 private:
  std::string_view op_;
  std::string_view grad_;
};

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.
inline constexpr InterpFunction NearestInterp{"nearest_interp", "nearest_interp_grad"};
inline constexpr InterpFunction LinearInterp{"linear_interp", "linear_interp_grad"};
inline constexpr InterpFunction BilinearInterp{"bilinear_interp", "bilinear_interp_grad"};
inline constexpr InterpFunction TrilinearInterp{"trilinear_interp", "trilinear_interp_grad"};
inline constexpr InterpFunction BicubicInterp{"bicubic_interp", "bicubic_interp_grad"};
// NOLINTEND(readability-identifier-naming)

}  // namespace phi::inline v1
