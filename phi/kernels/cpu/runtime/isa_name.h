#pragma once

namespace phi::inline v1::cpu {

#if defined(__AVX512F__)
inline constexpr const char* kIsaName = "avx512";
#elif defined(__AVX2__)
inline constexpr const char* kIsaName = "avx2";
#else
inline constexpr const char* kIsaName = "baseline";
#endif

}  // namespace phi::inline v1::cpu
