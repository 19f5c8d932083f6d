// Copies an image or a filter to another layout, applying an epilogue on the way.
#pragma once

#include "phi/kernels/gpu/conv/epilogue.h"
#include "phi/kernels/gpu/divisor.h"
#include "phi/kernels/gpu/launch.h"

namespace phi::inline v1::gpu {

class Relayout {
 public:
  static bool Serves(const ConvDims& sizes);

  Relayout(DType dtype, const ConvTensor& from, const ConvTensor& to,
           const ConvEpilogue& epilogue = {});

  /// `from` may be `to`, if their layouts are the same.
  void Run(Stream stream, const void* from, void* to, const Epilogue& epilogue = {}) const;

  struct Side {
    Side() = default;
    Side(const ConvTensor& tensor, int width);

    ConvDims strides;
    /// Threads step along channels, not along pixels.
    bool along_channels;
    /// A pixel's offset is its index times the innermost stride.
    bool is_flat;
    /// Whole vectors can be moved, if the pointer is aligned.
    bool has_vectors;
  };

  struct Params {
    int channels;
    int pixels;
    Divisor width;
    Divisor height;
    int tile_channels_log2;
    Divisor channel_tiles;
    Divisor pixel_tiles;
    Side from_side;
    Side to_side;
    Side residual_side;
    Epilogue epilogue;
    const void* from;
    void* to;
  };

 private:
  Params params_{};
  /// Indexed by whether the source, and the destination, move in vectors.
  std::array<std::array<Launch<Params>, 2>, 2> launches_;
};

}  // namespace phi::inline v1::gpu
