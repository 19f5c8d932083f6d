// Copies an image or a filter to another layout, applying an epilogue on the way.
#pragma once

#include "phi/kernels/gpu/conv/layout/epilogue_pass.h"
#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

class Relayout {
 public:
  /// SharedTile::Reaches each tensor. They may differ in their first two dims: `to` is cut short,
  /// or filled up with zeros.
  Relayout(DType dtype, ConvTensor from, ConvTensor to, const Epilogue& epilogue = {},
           const ConvTensor& residual_layout = {});

  /// `from` may be `to`, if their layouts are the same.
  void Run(Stream stream, const void* from, void* to, const Epilogue& epilogue = {}) const;

  /// Starts while the kernel before it still runs. That must be one of ours, and share no memory
  /// with it.
  void RunAlongside(Stream stream, const void* from, void* to) const;

  struct Params {
    SharedTile from;
    SharedTile to;
    SharedTile residual;
    BoxDivisor boxes;
    /// The channels are cut into jobs of one shared tile each.
    Divisor jobs;
    Divisor line_vecs;
    int from_channels;
    int channels;
    bool runs_alongside;
    Epilogue epilogue;
  };

 private:
  Params Bound(const void* from, void* to, const Epilogue& epilogue) const;

  std::optional<EpiloguePass> in_one_layout_;
  Params params_{};
  Launch<Params> launch_;
};

}  // namespace phi::inline v1::gpu
