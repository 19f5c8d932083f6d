// Typed functions for reductions. Output pointers are taken as Call takes them.
#pragma once

#include "phi/api/call.h"

namespace phi::inline v1 {

struct ReduceOptions {
  /// Empty for all of them.
  Dims axis = {};
  /// The reduced dims stay, with size 1.
  bool keepdim = false;
};

class PHI_API ReduceFunction {
 public:
  constexpr ReduceFunction(std::string_view op, std::string_view grad) : op_(op), grad_(grad) {}

  void operator()(Context& context, const Tensor& x, const ReduceOptions& options,
                  Tensor* out) const;
  Tensor operator()(Context& context, const Tensor& x, const ReduceOptions& options = {}) const;
  /// A sum or a mean does not read `out`, which may then be undefined.
  void Grad(Context& context, const Tensor& x, const Tensor& out, const Tensor& out_grad,
            const ReduceOptions& options, Tensor* x_grad) const;

 private:
  std::string_view op_;
  std::string_view grad_;
};

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.
inline constexpr ReduceFunction Sum{"sum", "sum_grad"};
inline constexpr ReduceFunction Mean{"mean", "mean_grad"};
inline constexpr ReduceFunction Max{"max", "max_grad"};
inline constexpr ReduceFunction Min{"min", "min_grad"};
inline constexpr ReduceFunction Amax{"amax", "amax_grad"};
inline constexpr ReduceFunction Amin{"amin", "amin_grad"};
// NOLINTEND(readability-identifier-naming)

struct ArgOptions {
  int axis = -1;
  bool keepdims = false;
  /// Gives one row-major index into the whole tensor.
  bool flatten = false;
  DType dtype = DType::kInt64;
};

PHI_API void Argmax(Context& context, const Tensor& x, const ArgOptions& options, Tensor* out);
PHI_API Tensor Argmax(Context& context, const Tensor& x, const ArgOptions& options = {});
PHI_API void Argmin(Context& context, const Tensor& x, const ArgOptions& options, Tensor* out);
PHI_API Tensor Argmin(Context& context, const Tensor& x, const ArgOptions& options = {});

}  // namespace phi::inline v1
