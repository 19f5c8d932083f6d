// A filter gradient that blocks compute in parts, which are then added in a fixed order.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class SplitK {
 public:
  /// How many parts the problem's workspace has room for.
  static std::int64_t MostParts(const ConvProblem& problem);

  /// What it takes to add so many.
  static double Seconds(const ConvProblem& problem, std::int64_t parts);

  /// Each part is a packed filter in `order`, in the dtype's compute type.
  SplitK(const ConvProblem& problem, std::int64_t parts, ChannelOrder order = ChannelOrder::kLast);

  const ConvTensor& layout() const { return layout_; }
  std::size_t bytes() const { return bytes_; }
  void Reduce(Stream stream, const void* parts, void* filter, std::uint64_t* alarm = nullptr) const;

  struct Params {
    int elements;
    int parts;
    /// The threads that share one element's sum: a power of two.
    int teams;
    /// The dims inside a part, innermost first, and the strides that they have in the filter.
    std::array<Divisor, kConvAxes + 1> sizes;
    std::array<std::int64_t, kConvAxes + 2> strides;
    const void* from;
    void* to;
    std::uint64_t* alarm;
  };

 private:
  ConvTensor layout_;
  std::size_t bytes_;
  Params params_{};
  Launch<Params> launch_;
};

}  // namespace phi::inline v1::gpu
