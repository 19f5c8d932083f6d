// An epilogue on its own, for the common case that no layout changes.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class EpiloguePass {
 public:
  /// Nothing unless all the tensors are packed alike, in whole vectors.
  static std::optional<EpiloguePass> For(DType dtype, const ConvTensor& from, const ConvTensor& to,
                                         const Epilogue& epilogue, const ConvTensor& residual);

  /// Returns false, and does nothing, if a pointer is misaligned.
  bool TryRun(Stream stream, const void* from, void* to, const Epilogue& epilogue) const;

  struct Params {
    int vectors;
    /// A vector's index, divided by `inner` and modulo `outer`, gives its place in the bias.
    Divisor inner;
    Divisor outer;
    bool channels_last;
    Epilogue epilogue;
    const void* from;
    void* to;
  };

 private:
  Params params_{};
  Launch<Params> launch_;
};

}  // namespace phi::inline v1::gpu
