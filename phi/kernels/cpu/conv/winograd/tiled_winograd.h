// What the two schedules of Winograd's forward pass and input gradient share.
//
// F(4x4, 3x3) over height and width: 36 products give what takes 144 directly. The depth axis, if
// there is one, stays a plain sum.
#pragma once

#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/conv/winograd/squares.h"
#include "phi/kernels/cpu/gemm/microkernel.h"

namespace phi::inline v1::cpu {

/// The packed filter is [group][panel][point][depth tap][source channel][column].
class TiledWinograd : public TiledConv {
 public:
  TiledWinograd(const ConvProblem& given, int threads);

  void PackFilter(std::int64_t part, const void* filter, void* packed) const final;
  std::string PackedLayout() const final { return "points"; }
  double PackingCycles() const final;

 protected:
  const float* MatrixOf(const void* packed, std::int64_t panel, std::int64_t point) const {
    return static_cast<const float*>(packed) + (panel * winograd::kPoints + point) * matrix_size_;
  }
  /// Fills the tile from its squares' products, which start a panel's width apart. `scratch` has
  /// finishing_bytes.
  void Finish(const Work& work, const float* products, std::int64_t point_stride,
              void* scratch) const;
  /// Of a box's two transforms.
  double TransformCycles() const;
  /// Once the boxes are cut.
  std::int64_t finishing_bytes() const;

  std::int64_t width_;
  /// Of one group.
  std::int64_t panels_;
  std::int64_t depth_;
  /// One point's weights for one panel.
  std::int64_t matrix_size_;
  winograd::Squares squares_;

 private:
  static constexpr std::int64_t kChunkSources = 16;
  static constexpr std::int64_t kChunkPitch = kMicrokernelVectors * kLanes;
  /// One depth tap of the weights between a few source channels and a panel.
  using FilterChunk = float[winograd::kTaps * winograd::kTaps][kChunkSources][kChunkPitch];

  void LoadChunk(const void* filter, std::int64_t panel, std::int64_t depth_tap, Range sources,
                 FilterChunk& chunk) const;
  /// `pixels` lie in a patch of kChunkSources channels, which `patch` has room for.
  void ComputeDirectly(const Work& work, std::span<Site> pixels, float* patch) const;
};

}  // namespace phi::inline v1::cpu
