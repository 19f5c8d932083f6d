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

Isa BestIsa() {
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::kBaseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

std::string_view ToString(Isa isa) {
  if (isa == Isa::kAvx512) return "avx512";
  return isa == Isa::kAvx2 ? "avx2" : "baseline";
}

}  // namespace phi::inline v1
