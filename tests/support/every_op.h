// For tests that run every op, on the CPU and on the GPU.

#pragma once

#include "tests/support/sample_problems.h"
#include "tests/support/target.h"
#include "tools/operands.h"

namespace phi::testing {

/// The bytes of packed tensors.
inline std::vector<std::string> BitsOf(Context& context, const std::vector<Tensor>& tensors) {
  std::vector<std::string> bits;
  bits.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    if (tensor.defined())
      bits.emplace_back(context.CopyTo(Device::Cpu(), tensor).data<char>(),
                        ByteRangeOf(tensor.meta()).size());
  }
  return bits;
}

}  // namespace phi::testing
