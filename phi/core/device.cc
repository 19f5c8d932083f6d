#include "phi/core/device.h"

#include <charconv>

#include "phi/core/text.h"

namespace phi::inline v1 {

std::string ToString(Device device) {
  return device.is_cuda() ? StrCat("cuda:", device.index) : "cpu";
}

Device ParseDevice(std::string_view name) {
  if (EqualsIgnoringCase(name, "cpu")) return Device::Cpu();
  if (EqualsIgnoringCase(name, "cuda")) return Device::Cuda();
  if (constexpr std::string_view kPrefix = "cuda:";
      EqualsIgnoringCase(name.substr(0, kPrefix.size()), kPrefix)) {
    int index = -1;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + kPrefix.size(), end, index).ptr == end && index >= 0) {
      return Device::Cuda(index);
    }
  }
  Reject("unknown device '", name, "'; expected cpu, cuda or cuda:N");
}

std::string_view ToString(Isa isa) {
  if (isa == Isa::kAvx512) return "avx512";
  return isa == Isa::kAvx2 ? "avx2" : "baseline";
}

}  // namespace phi::inline v1
