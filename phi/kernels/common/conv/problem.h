// The one description of a convolution that every backend's kernels work from.
#pragma once

#include <array>
#include <optional>

#include "phi/infermeta/conv.h"
#include "phi/kernels/common/epilogue.h"

namespace phi::inline v1 {

/// Which of a convolution's three tensors is computed from the other two.
enum class ConvPass : std::uint8_t { kForward, kInputGrad, kFilterGrad };

/// One number for each dim of an image [batch, channel, depth, height, width], or of a filter
/// [output channel, input channel of its group, depth, height, width].
struct ConvDims {
  std::int64_t outer = 0;
  std::int64_t channel = 0;
  std::array<std::int64_t, kConvAxes> spatial = {};

  constexpr std::int64_t pixels() const { return spatial[0] * spatial[1] * spatial[2]; }
  friend bool operator==(const ConvDims&, const ConvDims&) = default;
};

enum class ChannelOrder : std::uint8_t { kFirst, kLast };

struct ConvTensor {
  ConvDims sizes;
  /// In elements. A dim of size 1 has the stride that it would have in a packed tensor.
  ConvDims strides;

  static ConvTensor Packed(const ConvDims& sizes, ChannelOrder order);
  static ConvTensor Of(const TensorMeta& meta, bool channel_dim_is_last);

  std::int64_t elements() const { return sizes.outer * sizes.channel * sizes.pixels(); }
  /// A tensor with one channel or one pixel can be packed in both orders.
  bool IsPacked(ChannelOrder order) const;
  /// The order that it is packed in, or else the one that its strides are nearer to.
  ChannelOrder order() const;
  /// The elements from the lowest address to the highest.
  std::int64_t span() const;
  TensorMeta meta(DType dtype, Device device) const;
};

struct ConvProblem {
  ConvPass pass = ConvPass::kForward;
  Device device = {};
  DType dtype = DType::kFloat32;
  ConvShape shape = {};
  ConvTensor input = {};
  ConvTensor filter = {};
  ConvTensor output = {};
  /// A filter gradient has none.
  Epilogue epilogue = {};
  std::size_t workspace_limit = 0;
  bool tuning = false;
  ConvTensor residual_layout = {};
  /// Otherwise no call gives the result the residual's memory.
  bool may_run_in_place = true;

  ConvTensor& result() {
    return pass == ConvPass::kForward ? output : pass == ConvPass::kInputGrad ? input : filter;
  }
  const ConvTensor& result() const { return const_cast<ConvProblem*>(this)->result(); }
  /// With no residual, the result stands in for it.
  const ConvTensor& residual() const { return epilogue.has_residual ? residual_layout : result(); }
  /// The image that a forward pass or an input gradient reads.
  const ConvTensor& source() const { return pass == ConvPass::kInputGrad ? output : input; }
  /// Every sum is over nothing. The result itself always has elements.
  bool is_empty() const {
    return input.elements() == 0 || filter.elements() == 0 || output.elements() == 0;
  }
};

struct ConvArgs {
  Context& context;
  /// The one that the pass computes is null.
  const void* input;
  const void* filter;
  const void* output;
  void* result;
  const void* bias;
  const void* residual;
  void* workspace;
  /// If not null, a kernel reports here that some results must be computed again.
  std::uint64_t* alarm = nullptr;

  const void* source() const { return input != nullptr ? input : output; }
  Epilogue Bind(Epilogue epilogue) const {
    epilogue.bias = bias;
    epilogue.residual = residual;
    epilogue.alarm = alarm;
    return epilogue;
  }
};

/// As Kernel, for one pass.
class ConvKernel {
 public:
  virtual ~ConvKernel() = default;

  virtual void Run(const ConvArgs& args) const = 0;
  virtual std::size_t workspace_bytes() const { return 0; }
  virtual std::string variant() const { return {}; }
  virtual std::shared_ptr<const ConvKernel> WithPackedFilter(Packer& /*packer*/,
                                                             const void* /*filter*/) const {
    return nullptr;
  }
  virtual std::string PackedLayout() const { return {}; }
  virtual Unpacker FilterUnpacker() const { return nullptr; }
};

using ConvOffer = BasicOffer<ConvKernel>;

}  // namespace phi::inline v1
