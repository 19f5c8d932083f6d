#include "phi/kernels/cpu/window/block_layout.h"

#include <utility>

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1::cpu {

Strand LongestStrand(const BlockLayout& block, const BoxDims& residual_strides, BoxDims& sizes) {
  const auto distance = [&](int dim) {
    return sizes[dim] == 1 ? INT64_MAX : std::abs(block.strides[dim]);
  };
  const int inner = std::ranges::min(std::array{3, 2, 1, 0}, {}, distance);
  const std::int64_t length = std::exchange(sizes[inner], 1);
  Strand strand{
      length, block.strides[inner], residual_strides[inner], block.scratch_strides[inner], length,
      0};
  for (int dim = kBoxDims - 1; dim >= 0; --dim) {
    if (sizes[dim] == 1 || block.strides[dim] != strand.count * strand.stride ||
        residual_strides[dim] != strand.count * strand.residual_stride)
      continue;
    const std::int64_t gap = block.scratch_strides[dim] - strand.count * strand.pitch;
    strand.count *= std::exchange(sizes[dim], 1);
    if (gap != 0) {
      strand.row_gap = gap;
      break;
    }
    strand.row_length = strand.count;
  }
  return strand;
}

BlockLayout PlanarLayout(DType dtype, std::int64_t channels, std::int64_t channel_stride,
                         std::int64_t pitch, BoxDims sizes, const BoxDims& strides,
                         const BoxDims& scratch_strides, std::int64_t residual_channel_stride,
                         const BoxDims& residual_strides) {
  BlockLayout block{dtype, sizes[3], strides[3]};
  block.residual_channel_stride = residual_strides[3];
  for (int dim = 2; dim >= 0; --dim) {
    if (sizes[dim] == 1 || scratch_strides[dim] != block.channels) continue;
    if (block.channels == 1)
      std::tie(block.channel_stride, block.residual_channel_stride) =
          std::pair(strides[dim], residual_strides[dim]);
    if (strides[dim] == block.channels * block.channel_stride &&
        residual_strides[dim] == block.channels * block.residual_channel_stride)
      block.channels *= std::exchange(sizes[dim], 1);
  }
  const auto with = [](std::int64_t first, const BoxDims& dims) {
    return BoxDims{first, dims[0], dims[1], dims[2]};
  };
  block.sizes = with(channels, sizes);
  block.strides = with(channel_stride, strides);
  block.scratch_strides = with(pitch, scratch_strides);
  block.residual_strides = with(residual_channel_stride, residual_strides);
  return block;
}

BlockLayout WholePairsOf(BlockLayout block) {
  const bool of_channels = std::exchange(block.pairing, Pairing::kNone) == Pairing::kChannels;
  (of_channels ? block.channels : block.sizes[0]) /= 2;
  const bool are_neighbours = ((of_channels ? block.channel_stride : block.strides[0]) *= 2) == 2;
  const auto is_even = [](std::int64_t stride) { return stride % 2 == 0; };
  if (!are_neighbours || !is_even(block.channel_stride)) return block;
  BlockLayout words = block;
  for (int dim = 0; dim < kBoxDims; ++dim) {
    if (block.sizes[dim] > 1 && !is_even(block.strides[dim])) return block;
    words.strides[dim] /= 2;
  }
  words.channel_stride /= 2;
  words.dtype = DType::kFloat32;
  return words;
}

double MoveCycles(const BlockLayout& block, bool unpacks) {
  if (block.pairing != Pairing::kNone) {
    // A few channels have loops of their own.
    if (block.pairing == Pairing::kChannels && block.channels <= 4)
      return Times(Volume(block.sizes), block.channel_stride == 1 ? 2 : 1) + 150;
    BlockLayout words = WholePairsOf(block);
    words.sizes[0] = Paired(block.sizes, block.pairing)[0];
    return MoveCycles(words) * (words.dtype == block.dtype ? 1.5 : 1);
  }
  BoxDims outer = block.sizes;
  const Strand strand = LongestStrand(block, {}, outer);
  const std::int64_t channels = block.channels;
  // The squares of channels by pixels that a transposing copy takes.
  const double whole = Times(channels / kLanes, strand.count / kLanes);
  const double all = Times(CeilDiv(channels, kLanes), CeilDiv(strand.count, kLanes));
  const double gathering = 15 + 1.5 * kLanes;
  double cycles = 0;
  if (strand.pitch == channels && strand.stride == channels &&
      (block.channel_stride == 1 || channels == 1)) {
    cycles = Times(strand.count / strand.row_length) *
             (Times(strand.row_length, channels, 2.0 / kLanes) + 8);
  } else if (strand.stride == 1 && block.channel_stride != 1) {
    cycles =
        channels == 3 && strand.pitch == 3 ? 10 * all : kLanes * (4 * whole + 9 * (all - whole));
  } else if (strand.stride == 2 && block.channel_stride > 2 && !unpacks) {
    cycles = kLanes * (6 * whole + gathering * (all - whole));
  } else {
    const double each = block.channel_stride == 1               ? 2
                        : block.channel_stride == 2 && !unpacks ? 4
                                                                : gathering;
    const double tail = channels % kLanes == 0 ? 0 : block.channel_stride == 1 ? 5 : gathering;
    cycles = Times(strand.count) * (3 + Times(channels / kLanes) * each + tail);
  }
  return Times(Volume(outer)) * (cycles + 30) + 120;
}

}  // namespace phi::inline v1::cpu
